//! Takes one item from its decoded features to its answer.

use super::decode::{Canvas, Decoded, Feature, ImageDecoder, Item, Slot, Workspace, position_of};
use super::plan::Plan;
use super::ports::TensorKey;
use super::postprocess::{self, Outputs, Scene};
use super::spec::Spec;
use super::state::{Arrival, StatePolicy};
use super::tensors::{self, Tensors};
use super::{Answer, Input};
use crate::error::{Error, Result, ensure, err};
use crate::interpreter::Interpreter;
use crate::kernels::Isa;
use crate::model::Key;
use crate::tensor::{DType, Shape, try_push, try_resize, with_room};
use crate::threads::CancelToken;
use crate::view::TensorView;

pub(super) struct Runner {
    /// Absent if the pipeline has no inference step.
    interpreter: Option<Interpreter>,
    #[cfg(feature = "speech")]
    transcriber: Option<super::speech::Transcriber>,
    isa: Isa,
    pub token: CancelToken,
    scratch: postprocess::Scratch,
    /// That of the item which the model's state is from.
    last_arrival: Arrival,
}

/// An item of one picture that goes to the model as it is, as a camera's frames do.
pub(super) struct DirectPicture<'a> {
    feature: &'a Feature,
    decoder: &'a ImageDecoder,
    /// The model's input, and the shape that it takes.
    index: usize,
    spec: &'a Spec,
    input: Input<'a>,
}

impl<'a> DirectPicture<'a> {
    pub fn find(plan: &'a Plan, item: Item<'a>) -> Option<Self> {
        let [feature] = &plan.features[..] else { return None };
        let &[(name, input)] = item else { return None };
        position_of(&plan.features, name).ok()?;
        let slot = &feature.slots[0];
        let index = slot.input.filter(|_| plan.feeds_model() && !plan.takes_example)?;
        let spec = slot.resized.as_ref().unwrap_or(&plan.ports.inputs[index].spec);
        let decoder = feature.direct().filter(|decoder| decoder.draws(spec.dtype))?;
        Some(Self { feature, decoder, index, spec, input })
    }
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
    pub fn new(interpreter: Option<Interpreter>, isa: Isa) -> Self {
        Self {
            interpreter,
            #[cfg(feature = "speech")]
            transcriber: None,
            isa,
            token: CancelToken::new(),
            scratch: postprocess::Scratch::default(),
            last_arrival: Arrival::InStream,
        }
    }

    /// Gives the model the state that the next item should start from.
    pub fn begin(&mut self, policy: StatePolicy, arrival: Arrival) {
        if !policy.carries_over(self.last_arrival, arrival) {
            self.reset_state();
        }
        self.last_arrival = arrival;
    }

    pub fn reset_state(&mut self) {
        self.interpreter.iter_mut().for_each(Interpreter::reset_state);
    }

    pub fn check_cancelled(&self) -> Result<()> {
        ensure!(!self.token.is_cancelled(), Cancelled, "the run was cancelled");
        Ok(())
    }

    /// Draws the picture straight into the model's input, and answers. This allocates nothing.
    pub fn run_picture(
        &mut self,
        plan: &Plan,
        picture: &DirectPicture<'_>,
        workspace: &mut Workspace,
        answer: &mut Answer,
    ) -> Result<()> {
        let &DirectPicture { feature, decoder, index, spec, input } = picture;
        let interpreter = self.interpreter.as_mut().ok_or_else(no_interpreter)?;
        feature.check(input).map_err(|error| feature.blame(error))?;
        let drawn = decoder.draw(input, workspace, &mut ModelInput { interpreter, index, spec });
        let scene = Scene { geometry: drawn.map_err(|error| feature.blame(error))?, windows: &[] };
        interpreter.invoke_with(&self.token)?;
        finish(plan, Outputs::Model(interpreter, &plan.output_names), &scene, &mut self.scratch, answer)
    }

    pub fn run_decoded(&mut self, plan: &Plan, decoded: &[Decoded], answer: &mut Answer) -> Result<()> {
        #[cfg(feature = "speech")]
        if let Some(transcript) = &plan.transcript {
            return self.transcribe(plan, transcript, &decoded[0].tensors[0], answer);
        }
        let geometry = decoded.iter().find_map(|decoded| decoded.geometry).unwrap_or(plan.geometry);
        let window_count = count_windows(plan, decoded)?;
        let mut results = Vec::new();
        let mut windows = Vec::new();
        for window in 0..window_count.unwrap_or(1) {
            self.check_cancelled()?;
            let mut tensors = gather(plan, decoded, window, self.isa, &mut windows)?;
            if let Some(stage) = &plan.preprocess {
                stage.call(None, &mut tensors, &mut |_| Ok(()))?;
            }
            match (&plan.inference, &mut self.interpreter) {
                // The outputs of a single run are read where they lie.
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
        let interpreter = self.interpreter.as_mut().ok_or_else(no_interpreter)?;
        invoke(plan, interpreter, &self.token, tensors)?;
        *tensors = Outputs::Model(interpreter, &plan.output_names).copy()?;
        Ok(())
    }
}

#[cfg(feature = "speech")]
impl Runner {
    /// Adds Whisper's decoder, if the plan has a transcript.
    pub fn with_transcriber(
        self,
        plan: &Plan,
        model: &crate::model::Model,
        options: &crate::interpreter::InterpreterOptions,
    ) -> Result<Self> {
        let transcriber = plan.transcript.as_ref().map(|it| super::speech::Transcriber::new(model, it, options));
        Ok(Self { transcriber: transcriber.transpose()?, ..self })
    }

    fn transcribe(
        &mut self,
        plan: &Plan,
        transcript: &super::speech::Transcript,
        clip: &crate::tensor::Tensor,
        answer: &mut Answer,
    ) -> Result<()> {
        let Self { interpreter: Some(encoder), transcriber: Some(transcriber), isa, token, .. } = self else {
            return Err(no_interpreter());
        };
        let sound = &plan.features[0];
        let windows = sound.windows().ok_or_else(|| err!(Internal, "a transcript has no sound"))?;
        let mut encode = |part, listen: &mut dyn FnMut(TensorView<'_>) -> Result<()>| {
            let mut tensors = Tensors::default();
            tensors.push(sound.slots[0].name.clone(), windows.of_part(clip, part, *isa)?);
            invoke(plan, encoder, token, &tensors)?;
            listen(encoder.output(transcript.states)?)
        };
        transcriber.transcribe(transcript, (clip, windows), &mut encode, token, answer)
    }
}

fn no_interpreter() -> Error {
    err!(Internal, "the pipeline has no interpreter")
}

/// Gives nothing for an item without sound.
fn count_windows(plan: &Plan, decoded: &[Decoded]) -> Result<Option<usize>> {
    let features = plan.features.iter().zip(decoded);
    let mut counts = features.filter_map(|(feature, decoded)| Some(feature.windows()?.count(&decoded.tensors[0])));
    let first = counts.next();
    ensure!(counts.all(|count| Some(count) == first), ShapeMismatch, "the sounds differ in length");
    Ok(first)
}

/// The features' tensors for one run of the model. If there is sound, `seconds` gains the times of this window.
fn gather(plan: &Plan, decoded: &[Decoded], window: usize, isa: Isa, seconds: &mut Vec<[f32; 2]>) -> Result<Tensors> {
    let mut tensors = Tensors::default();
    for (feature, decoded) in plan.features.iter().zip(decoded) {
        let mut values = decoded.tensors.clone();
        if let Some(windows) = feature.windows() {
            let cut = windows.cut(&values[0], window, isa)?;
            values[0] = cut.samples;
            try_resize(seconds, window + 1, cut.seconds)?;
        }
        for (slot, tensor) in feature.slots.iter().zip(values) {
            tensors.push(slot.name.clone(), tensor);
        }
    }
    Ok(tensors)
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
        let resized = slot.and_then(|slot| slot.resized.as_ref());
        let shape = resized.unwrap_or(&port.spec).fit(&tensor.ty.shape).map_err(blame)?;
        if tensor.ty.dtype == DType::F32 && (port.spec.dtype.is_float() || port.quantization.is_some()) {
            interpreter.resize_input(index, &shape)?;
            interpreter.input_mut(index)?.write_floats(tensor.values())?;
        } else {
            // Only an explicit resize changes a size that the model fixes.
            if resized.is_some() {
                interpreter.resize_input(index, &shape)?;
            }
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
            let tensor = tensors.at(position)?;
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
