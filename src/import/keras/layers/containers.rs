//! Models, and layers that hold other layers.

use crate::error::{Result, bail, ensure, err};
use crate::import::builder::Symbol;
use crate::import::keras::call::{Call, Outputs, single};
use crate::import::keras::spec::Spec;
use crate::import::keras::tree::{Arguments, Tree};
use crate::import::keras::wiring::{Port, Wiring};
use crate::import::keras::{config, interface};
use crate::tensor::DType;

pub(crate) fn sequential(call: &Call<'_>) -> Result<Outputs> {
    let mut flowing = given_inputs(call)?;
    for layer in &call.spec.children {
        flowing = match (layer.is("InputLayer"), flowing) {
            (true, Tree::Leaf(input)) => as_input(call, layer, &input)?.into(),
            (_, flowing) => call.model.call(layer, Arguments::of(flowing))?,
        };
    }
    Ok(flowing)
}

pub(crate) fn functional(call: &Call<'_>) -> Result<Outputs> {
    call.config.ignore("input_layers output_layers");
    let wiring = call.spec.wiring.as_ref().ok_or_else(|| err!(InvalidModel, "it lists no layers"))?;
    let results = wiring.calls.iter().map(|calls| vec![Progress::Waiting; calls.len().max(1)]).collect();
    let mut run = Run { call, wiring, results };
    let ports = wiring.inputs.keyed_leaves();
    let given = given_inputs(call)?;
    let leaves = given.leaves();
    let layer_name = |port: &Port| call.spec.children[port.layer].name.as_str();
    let by_key = ports.iter().map(|(key, port)| given.get(key.unwrap_or(layer_name(port)))?.leaves().first().copied());
    let inputs = by_key.collect::<Option<Vec<_>>>().unwrap_or(leaves);
    ensure!(inputs.len() == ports.len(), InvalidModel, "wants {} inputs, got {}", ports.len(), inputs.len());
    for ((_, port), input) in ports.into_iter().zip(inputs) {
        run.results[port.layer][0] = Progress::Done(vec![as_input(call, &call.spec.children[port.layer], input)?]);
    }
    // A layer that removes a mask makes the order matter. Otherwise depth first is better, as it keeps less alive.
    if call.spec.children.iter().any(|layer| call.model.removes_masks(layer)) {
        for id in wiring.keras_order() {
            run.compute(id.layer, id.call)?;
        }
    }
    let outputs = wiring.outputs.map(&mut |port| run.compute(port.layer, port.call).and_then(|()| run.output(port)))?;
    // Layers that feed only losses and metrics are dropped later, but their weights have a place in every list.
    for (layer, calls) in wiring.calls.iter().enumerate() {
        if !calls.is_empty() && matches!(run.results[layer][0], Progress::Waiting) {
            run.compute(layer, 0).ok();
        }
    }
    Ok(outputs)
}

/// A model's first argument, with the masks that the config passes for it.
fn given_inputs(call: &Call<'_>) -> Result<Outputs> {
    // A pipeline records its default, which a call for inference overrides.
    if !call.spec.is("Pipeline") {
        call.expect_inference()?;
    }
    Ok(match call.first_argument()? {
        Tree::Leaf(input) => input.with_mask(call.mask()).into(),
        Tree::List(_) => Tree::list_of(call.masked_inputs()?).unpacked(),
        other => other.clone(),
    })
}

/// Gives a tensor the type that an input layer declares, and its rank if they differ by a last dimension of one.
fn as_input(call: &Call<'_>, layer: &Spec, input: &Symbol) -> Result<Symbol> {
    let (dtype, shape) = interface::declared_input(layer)?.unwrap_or((input.dtype, input.shape.clone()));
    let mut conformed = input.cast(if dtype.is_float() && input.dtype.is_float() { input.dtype } else { dtype })?;
    if input.rank() + 1 == shape.len() && shape.last() == Some(&Some(1)) {
        conformed = conformed.expand(input.rank())?;
    } else if input.rank() == shape.len() + 1 && input.depth()? == Some(1) {
        conformed = conformed.squeeze(shape.len())?;
    }
    let conformed =
        conformed.expect_rank(shape.len()).map_err(|error| error.within(layer))?.with_mask(input.mask.clone());
    call.model.traces.borrow_mut().entry(layer.identity).or_insert_with(|| vec![(dtype, shape)]);
    Ok(conformed)
}

#[derive(Clone)]
enum Progress {
    Waiting,
    Started,
    Done(Vec<Symbol>),
}

/// One call of a Functional model.
struct Run<'a> {
    call: &'a Call<'a>,
    wiring: &'a Wiring,
    /// For each call of each layer.
    results: Vec<Vec<Progress>>,
}

impl Run<'_> {
    /// Makes a call, after those that it depends on. A stack of its own keeps deep models off the thread's.
    fn compute(&mut self, layer: usize, call: usize) -> Result<()> {
        let mut stack = vec![(layer, call, false)];
        while let Some((layer, call, is_ready)) = stack.pop() {
            let spec = &self.call.spec.children[layer];
            let (progress, arguments) = match (self.results[layer].get(call), self.wiring.calls[layer].get(call)) {
                (Some(Progress::Done(_)), _) => continue,
                (Some(progress), Some(arguments)) => (progress, arguments),
                _ if spec.is("InputLayer") => {
                    bail!(InvalidModel, "{spec} is used, and is not among the model's inputs")
                }
                _ => bail!(InvalidModel, "{spec} has no call {call}"),
            };
            if is_ready {
                let outputs = self.call.model.call(spec, arguments.map(&mut |port| self.output(port))?)?;
                self.results[layer][call] = Progress::Done(outputs.leaves().into_iter().cloned().collect());
                if spec.is("MultiHeadAttention") {
                    arguments.leaves().into_iter().for_each(|port| self.unmask(spec, port));
                }
                continue;
            }
            ensure!(matches!(progress, Progress::Waiting), InvalidModel, "{spec} depends on its own output");
            self.results[layer][call] = Progress::Started;
            stack.push((layer, call, true));
            let mut sources = arguments.leaves();
            // TF.js computes the last argument first, which decides what mask is left over for a layer.
            if !self.call.dialect().is_tfjs() {
                sources.reverse();
            }
            stack.extend(sources.into_iter().map(|port| (port.layer, port.call, false)));
        }
        Ok(())
    }

    fn unmask(&mut self, by: &Spec, port: &Port) {
        if let Progress::Done(outputs) = &mut self.results[port.layer][port.call]
            && outputs[port.output].mask.is_some()
            && self.call.follows_keras3("the mask on an input of attention")
            && self.call.model.removes_masks(by)
        {
            outputs[port.output] = outputs[port.output].with_mask(None);
        }
    }

    fn output(&self, port: &Port) -> Result<Symbol> {
        match self.results[port.layer].get(port.call) {
            Some(Progress::Done(outputs)) if port.output < outputs.len() => Ok(outputs[port.output].clone()),
            _ => Err(err!(InvalidModel, "{} has no output {}", self.call.spec.children[port.layer], port.output)),
        }
    }
}

pub(crate) fn linear_model(call: &Call<'_>) -> Result<Outputs> {
    let units = call.config.size("units")?;
    let mut sum = None::<Symbol>;
    for (index, input) in call.inputs()?.iter().enumerate() {
        let part = if index == 0 { "/layers/dense".to_owned() } else { format!("/layers/dense_{index}") };
        let term =
            input.cast(DType::F32)?.dense(&call.weight_of(&part, "kernel", &[input.depth()?, Some(units)])?)?;
        sum = Some(sum.map_or(Ok(term.clone()), |sum| sum.add(&term))?);
    }
    Ok(call.finish(&sum.ok_or_else(|| err!(InvalidModel, "it is called with no input"))?)?.into())
}

pub(crate) fn wide_deep_model(call: &Call<'_>) -> Result<Outputs> {
    let [wide, deep] = match call.first_argument()? {
        Tree::List(pair) if pair.len() == 2 => [&pair[0], &pair[1]],
        both => [both, both],
    };
    let run = |role, input: &Outputs| single(&call.model.call(call.spec.child(role)?, Arguments::of(input.clone()))?);
    Ok(call.activate("activation", "linear", &run("linear_model", wide)?.add(&run("dnn_model", deep)?)?)?.into())
}

/// Runs the inner layer once, with the time steps as part of the batch.
pub(crate) fn time_distributed(call: &Call<'_>) -> Result<Outputs> {
    let first = call.inputs()?.into_iter().next().ok_or_else(|| err!(InvalidModel, "it is called with no input"))?;
    let mask = call.mask();
    let sizes = first.sizes()?;
    let inputs = call.first_argument()?.map(&mut |input| {
        ensure!(input.rank() >= 3, ShapeMismatch, "wants a tensor of rank 3 or more, got {input}");
        let inner_mask = mask.as_ref().filter(|mask| mask.rank() > 2).map(|mask| mask.merge(0..2)).transpose()?;
        Ok(input.merge(0..2)?.with_mask(inner_mask))
    })?;
    call.model.call(call.spec.child("layer")?, Arguments::of(inputs))?.map(&mut |output| {
        let split = |merged: &Symbol| merged.replace_axes(0..merged.axis(0)? + 1, &sizes[..2]);
        let mask = match (&output.mask, &mask) {
            (Some(inner), _) => Some(split(inner)?),
            (None, Some(outer)) => Some(super::merging::any_along(outer, &(2..outer.rank()).collect::<Vec<_>>())?),
            (None, None) => None,
        };
        Ok(split(output)?.with_mask(mask.filter(|_| call.passes_masks_through_time())))
    })
}

/// Training has already normalised the inner layer's kernel.
pub(crate) fn spectral_normalization(call: &Call<'_>) -> Result<Outputs> {
    call.expect_inference()?;
    let layer = call.spec.child("layer")?;
    let outputs = call.model.call(layer, Arguments::of(call.input()?))?;
    let width = ["units", "filters", "output_dim"].iter().find_map(|&key| config::integer(layer.options.get(key)?));
    let width =
        width.filter(|_| !layer.class_name.ends_with("Transpose")).and_then(|width| usize::try_from(width).ok());
    call.statistic("vector_u", &[Some(1), width])?;
    Ok(outputs)
}
