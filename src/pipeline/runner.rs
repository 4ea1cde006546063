//! Takes one item from its decoded features to its answer.

use super::decode::{Canvas, Decoded, Feature, Geometry, ImageDecoder, Item, Slot, Workspace, position_of};
use super::frame::Picture;
use super::plan::Plan;
use super::ports::TensorKey;
use super::postprocess::{self, Outputs, Scene};
use super::spec::Spec;
use super::state::{Arrival, StatePolicy};
use super::tensors::Tensors;
use super::turned_box::TurnedBox;
use super::{Answer, Input, listener};
use crate::error::{Error, Result, ensure, err};
use crate::interpreter::Interpreter;
use crate::kernels::Isa;
use crate::model::Key;
use crate::tensor::{DType, Shape};
use crate::threads::CancelToken;
use crate::view::TensorView;

pub(super) struct Runner {
    /// Absent if the pipeline has no inference step.
    interpreter: Option<Interpreter>,
    #[cfg(feature = "speech")]
    transcriber: Option<super::speech::Transcriber>,
    pub isa: Isa,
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

    /// Gives the model the state that the next item should start from, and says whether that is its first.
    pub fn begin(&mut self, policy: StatePolicy, arrival: Arrival) -> bool {
        let starts_afresh = !policy.carries_over(self.last_arrival, arrival);
        if starts_afresh {
            self.reset_state();
        }
        self.last_arrival = arrival;
        starts_afresh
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
        let scene = Scene { geometry: drawn.map_err(|error| feature.blame(error))?, windows: &[], token_count: None };
        interpreter.invoke_with(&self.token)?;
        finish(plan, Outputs::Model(interpreter, &plan.output_names), &scene, &mut self.scratch, answer)
    }

    pub fn run_decoded(&mut self, plan: &Plan, item: Item<'_>, decoded: &[Decoded], answer: &mut Answer) -> Result<()> {
        self.check_cancelled()?;
        if listener::sound_features(plan).next().is_some() {
            return listener::hear_whole(self, plan, item, decoded, answer);
        }
        let token_count = decoded.iter().find_map(|decoded| decoded.token_count);
        let scene = Scene { geometry: geometry_of(plan, decoded), windows: &[], token_count };
        let mut tensors = gather(plan, decoded);
        match &mut self.interpreter {
            // The outputs are read where they lie.
            Some(interpreter) if plan.runs_model && plan.inference.is_none() => {
                preprocess(plan, &mut tensors)?;
                invoke(plan, interpreter, &self.token, &tensors)?;
                finish(plan, Outputs::Model(interpreter, &plan.output_names), &scene, &mut self.scratch, answer)
            }
            _ => {
                self.compute(plan, &mut tensors)?;
                finish(plan, Outputs::Stage(&tensors), &scene, &mut self.scratch, answer)
            }
        }
    }

    /// Replaces the features' tensors with what the postprocessors read.
    pub fn compute(&mut self, plan: &Plan, tensors: &mut Tensors) -> Result<()> {
        preprocess(plan, tensors)?;
        match &plan.inference {
            Some(stage) => stage.call(None, tensors, &mut |tensors| self.infer(plan, tensors)),
            None if plan.runs_model => self.infer(plan, tensors),
            None => Ok(()),
        }
    }

    /// Replaces the model's inputs with its outputs.
    fn infer(&mut self, plan: &Plan, tensors: &mut Tensors) -> Result<()> {
        let interpreter = self.interpreter.as_mut().ok_or_else(no_interpreter)?;
        invoke(plan, interpreter, &self.token, tensors)?;
        *tensors = Outputs::Model(interpreter, &plan.output_names).copy()?;
        Ok(())
    }
}

/// The steps of a run one by one, for a chain, which decides what each of its models sees.
impl Runner {
    pub fn interpreter(&mut self) -> Result<&mut Interpreter> {
        self.interpreter.as_mut().ok_or_else(no_interpreter)
    }

    /// Gives the model's one input a `region` of the picture, or else all of it.
    pub fn draw(
        &mut self,
        plan: &Plan,
        picture: &Picture<'_>,
        region: Option<TurnedBox>,
        workspace: &mut Workspace,
    ) -> Result<Geometry> {
        let slot = &plan.features[0].slots[0];
        let (decoder, index) = plan.picture_decoder().zip(slot.input).ok_or_else(|| err!(Internal, "no picture"))?;
        let spec = slot.resized.as_ref().unwrap_or(&plan.ports.inputs[index].spec);
        let interpreter = self.interpreter()?;
        if decoder.draws(spec.dtype) {
            return decoder.draw_picture(picture, region, workspace, &mut ModelInput { interpreter, index, spec });
        }
        let mut drawn = Vec::new();
        let geometry = decoder.draw_picture(picture, region, workspace, &mut drawn)?;
        let tensor = decoder.finish(drawn)?;
        let shape = spec.fit(&tensor.ty.shape)?;
        interpreter.resize_input(index, &shape)?;
        interpreter.set_input(index, TensorView::from_bytes(tensor.ty.dtype, &shape, &tensor.bytes))?;
        Ok(geometry)
    }

    pub fn invoke(&mut self) -> Result<()> {
        self.interpreter.as_mut().ok_or_else(no_interpreter)?.invoke_with(&self.token)
    }

    pub fn output(&self, position: usize) -> Result<TensorView<'_>> {
        self.interpreter.as_ref().ok_or_else(no_interpreter)?.output(position)
    }

    /// Adds what the outputs make of the last invoke to the answer.
    pub fn answer(&mut self, plan: &Plan, geometry: Geometry, answer: &mut Answer) -> Result<()> {
        let outputs = Outputs::Model(self.interpreter.as_ref().ok_or_else(no_interpreter)?, &plan.output_names);
        finish(plan, outputs, &Scene { geometry, windows: &[], token_count: None }, &mut self.scratch, answer)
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

    pub fn transcribe(
        &mut self,
        plan: &Plan,
        transcript: &super::speech::Transcript,
        speech: super::speech::Speech<'_, '_>,
        answer: &mut Answer,
    ) -> Result<()> {
        let Self { interpreter: Some(encoder), transcriber: Some(transcriber), isa, token, .. } = self else {
            return Err(no_interpreter());
        };
        let sound = &plan.features[0];
        let windows = sound.windows().ok_or_else(|| err!(Internal, "a transcript has no sound"))?;
        let mut encode = |part: &[f32], listen: &mut dyn FnMut(TensorView<'_>) -> Result<()>| {
            let mut tensors = Tensors::default();
            tensors.push(sound.slots[0].name.clone(), windows.input(part, *isa, token)?);
            invoke(plan, encoder, token, &tensors)?;
            listen(encoder.output(transcript.states)?)
        };
        transcriber.transcribe(transcript, speech, windows, &mut encode, answer)
    }
}

fn no_interpreter() -> Error {
    err!(Internal, "the pipeline has no interpreter")
}

/// That of the item's first picture.
pub(super) fn geometry_of(plan: &Plan, decoded: &[Decoded]) -> Geometry {
    decoded.iter().find_map(|decoded| decoded.geometry).unwrap_or(plan.geometry)
}

/// The features' tensors for one run of the model.
pub(super) fn gather(plan: &Plan, decoded: &[Decoded]) -> Tensors {
    let mut tensors = Tensors::default();
    for (feature, decoded) in plan.features.iter().zip(decoded) {
        for (slot, tensor) in feature.slots.iter().zip(&decoded.tensors) {
            tensors.push(slot.name.clone(), tensor.clone());
        }
    }
    tensors
}

fn preprocess(plan: &Plan, tensors: &mut Tensors) -> Result<()> {
    plan.preprocess.as_ref().map_or(Ok(()), |stage| stage.call(None, tensors, &mut |_| Ok(())))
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

pub(super) fn finish(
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
