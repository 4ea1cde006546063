//! Takes one item from its decoded features to its answer.

use super::Answer;
use super::decode::{Canvas, Decoded, Geometry, Item, Slot, Workspace, position_of};
use super::plan::Plan;
use super::ports::TensorKey;
use super::postprocess::{self, Outputs, Scene};
use super::spec::Spec;
use super::tensors::{self, Tensors};
use crate::error::{Error, Result, ensure, err};
use crate::interpreter::Interpreter;
use crate::model::Key;
use crate::tensor::{DType, Shape, Tensor, try_push, try_resize, with_room};
use crate::threads::CancelToken;
use crate::view::TensorView;

pub(super) struct Runner {
    /// Absent if the pipeline has no inference step.
    interpreter: Option<Interpreter>,
    pub token: CancelToken,
    scratch: postprocess::Scratch,
}

/// The model's input, for the image kernel to fill.
struct ModelInput<'a> {
    interpreter: &'a mut Interpreter,
    index: usize,
    spec: &'a Spec,
}

impl Canvas for ModelInput<'_> {
    fn claim(&mut self, _: DType, shape: Shape) -> Result<&mut [u8]> {
        self.interpreter.resize_input(self.index, &self.spec.fit(&shape)?)?;
        Ok(self.interpreter.input_mut(self.index)?.into_bytes())
    }
}

impl Runner {
    pub fn new(interpreter: Option<Interpreter>) -> Self {
        Self { interpreter, token: CancelToken::new(), scratch: postprocess::Scratch::default() }
    }

    pub fn reset_state(&mut self) {
        self.interpreter.iter_mut().for_each(Interpreter::reset_state);
    }

    pub fn check_cancelled(&self) -> Result<()> {
        ensure!(!self.token.is_cancelled(), Cancelled, "the run was cancelled");
        Ok(())
    }

    /// The way of a camera's frames: if the item is one picture that goes to the model as it is, draws it straight
    /// into the model's input and answers. This allocates nothing.
    pub fn run_picture(
        &mut self,
        plan: &Plan,
        item: Item<'_>,
        workspace: &mut Workspace,
        answer: &mut Answer,
    ) -> Option<Result<()>> {
        let ([feature], &[(name, input)], Some(interpreter)) = (&plan.features[..], item, &mut self.interpreter) else {
            return None;
        };
        let Slot { input: index, resized, .. } = &feature.slots[0];
        let index = index.filter(|_| plan.feeds_model() && !plan.takes_example)?;
        let spec = resized.as_ref().unwrap_or(&plan.ports.inputs[index].spec);
        let image = feature.direct().filter(|image| image.draws(spec.dtype))?;
        let mut run = || {
            position_of(&plan.features, name)?;
            let drawn = feature
                .check(input)
                .and_then(|()| image.draw(input, workspace, &mut ModelInput { interpreter, index, spec }));
            let scene = Scene { geometry: drawn.map_err(|error| feature.blame(error))?, windows: &[] };
            interpreter.invoke_with(&self.token)?;
            finish(plan, Outputs::Model(interpreter, &plan.output_names), &scene, &mut self.scratch, answer)
        };
        Some(run())
    }

    pub fn run_decoded(&mut self, plan: &Plan, decoded: &[Decoded], answer: &mut Answer) -> Result<()> {
        let geometry: Geometry = decoded.iter().find_map(|decoded| decoded.geometry).unwrap_or(plan.geometry);
        let features = || plan.features.iter().zip(decoded);
        let mut counts =
            features().filter_map(|(feature, decoded)| Some(feature.windows()?.count(&decoded.tensors[0])));
        let window_count = counts.next();
        ensure!(counts.all(|count| Some(count) == window_count), ShapeMismatch, "the sounds differ in length");

        let (mut results, mut windows) = (Vec::new(), Vec::new());
        for window in 0..window_count.unwrap_or(1) {
            self.check_cancelled()?;
            let mut tensors = Tensors::default();
            for (feature, decoded) in features() {
                let mut values = decoded.tensors.clone();
                if let Some(cutter) = feature.windows() {
                    let seconds;
                    (values[0], seconds) = cutter.cut(&values[0], window)?;
                    try_resize(&mut windows, window + 1, seconds)?;
                }
                feature.slots.iter().zip(values).for_each(|(slot, tensor)| tensors.push(slot.name.clone(), tensor));
            }
            if let Some(stage) = &plan.preprocess {
                stage.call(None, &mut tensors, &mut |_| Ok(()))?;
            }
            match (&plan.inference, &mut self.interpreter) {
                (None, Some(interpreter)) if plan.runs_model && window_count.is_none() => {
                    invoke(plan, interpreter, &self.token, &tensors)?;
                    let outputs = Outputs::Model(interpreter, &plan.output_names);
                    return finish(plan, outputs, &Scene { geometry, windows: &[] }, &mut self.scratch, answer);
                }
                (Some(stage), _) => stage.call(None, &mut tensors, &mut |tensors| self.infer(plan, tensors))?,
                _ if plan.runs_model => self.infer(plan, &mut tensors)?,
                _ => {}
            }
            try_push(&mut results, tensors)?;
        }
        let tensors = if window_count.is_some() { stack_windows(&results)? } else { results.swap_remove(0) };
        finish(plan, Outputs::Stage(&tensors), &Scene { geometry, windows: &windows }, &mut self.scratch, answer)
    }

    /// Replaces the model's inputs with its outputs.
    fn infer(&mut self, plan: &Plan, tensors: &mut Tensors) -> Result<()> {
        let interpreter = self.interpreter.as_mut().ok_or_else(|| err!(Internal, "the pipeline has no interpreter"))?;
        invoke(plan, interpreter, &self.token, tensors)?;
        *tensors = Outputs::Model(interpreter, &plan.output_names).copy()?;
        Ok(())
    }
}

/// Gives each tensor to the model's input that its feature names, or that has its name, and invokes.
fn invoke(plan: &Plan, interpreter: &mut Interpreter, token: &CancelToken, tensors: &Tensors) -> Result<()> {
    let mut fed = Vec::new();
    for (name, tensor) in tensors.entries() {
        let slot = plan.features.iter().flat_map(|feature| &feature.slots).find(|slot| slot.name == *name);
        let index = match slot {
            Some(Slot { input: Some(index), .. }) => *index,
            // A feature that only the app's own stage reads.
            Some(_) => continue,
            None => TensorKey::Name(name.to_string()).find(&plan.ports.inputs)?,
        };
        let port = &plan.ports.inputs[index];
        let blame = |error: Error| error.within(&format_args!("the model's input '{}'", port.name.escape_debug()));
        let shape =
            slot.and_then(|slot| slot.resized.as_ref()).unwrap_or(&port.spec).fit(&tensor.ty.shape).map_err(blame)?;
        if tensor.ty.dtype == DType::F32 && (port.spec.dtype.is_float() || port.quantization.is_some()) {
            interpreter.resize_input(index, &shape)?;
            interpreter.input_mut(index)?.write_floats(tensor.values())?;
        } else {
            interpreter.set_input(index, TensorView::from_bytes(tensor.ty.dtype, &shape, &tensor.bytes))?;
        }
        if !fed.contains(&Key::Index(index)) {
            fed.push(Key::Index(index));
        }
    }
    interpreter.check_inputs(&fed)?;
    interpreter.invoke_with(token)
}

/// Gives each output a first axis that runs over the windows, in place of a batch of one.
fn stack_windows(results: &[Tensors]) -> Result<Tensors> {
    let mut stacked = Tensors::default();
    for (position, (name, _)) in results[0].entries().iter().enumerate() {
        let part = |tensors: &Tensors| {
            let tensor: &Tensor = &tensors.entries()[tensors.position(Key::Index(position))?].1;
            let shape = tensor.ty.shape.strip_prefix(&[1]).filter(|rest| !rest.is_empty()).unwrap_or(&tensor.ty.shape);
            Ok(tensors::reshaped(tensor.clone(), shape.into()))
        };
        let mut parts = with_room(results.len())?;
        for result in results {
            parts.push(part(result)?);
        }
        stacked.push(name.clone(), tensors::stack(&parts)?);
    }
    Ok(stacked)
}

fn finish(
    plan: &Plan,
    outputs: Outputs<'_>,
    scene: &Scene<'_>,
    scratch: &mut postprocess::Scratch,
    answer: &mut Answer,
) -> Result<()> {
    let Some(stage) = &plan.postprocess else {
        return postprocess::run(&plan.outputs, outputs, scene, scratch, answer);
    };
    let mut tensors = outputs.copy()?;
    stage.call(None, &mut tensors, &mut |tensors| {
        answer.clear();
        postprocess::run(&plan.outputs, Outputs::Stage(tensors), scene, scratch, answer)?;
        std::mem::swap(tensors, &mut answer.tensors);
        Ok(())
    })?;
    answer.tensors = tensors;
    Ok(())
}
