//! Runs Whisper's decoder a token at a time. The converter's graph takes them all, and keeps nothing between calls.

use crate::error::{Result, bail, ensure, err};
use crate::graph::{Graph, Setup, Signature, Subgraph, ValueId};
use crate::interpreter::{Interpreter, InterpreterOptions};
use crate::kernels::Isa;
use crate::model::{Model, TensorInfo};
use crate::optimize::{self, Axis, Stepwise};
use crate::tensor::{DType, cast_mut};
use crate::threads::CancelToken;
use crate::view::TensorView;

const DECODE: &str = "decode";
const CONTEXT: &str = "context";
const STEP: &str = "step";

/// The first inputs of a step, and its first output.
const TOKEN: usize = 0;
const MASK: usize = 1;
const POSITION: usize = 2;
const FIRST_CACHE: usize = 3;
const LOGITS: usize = 0;

const HIDDEN: f32 = -0.7 * f32::MAX;

/// The tokens that start a transcript, one of text, and its end.
const LEAST_LENGTH: usize = 6;

pub(super) struct StepDecoder {
    interpreter: Interpreter,
    /// The most tokens that it takes, and how many it has.
    length: usize,
    position: usize,
    pub vocabulary: usize,
    logits: Vec<f32>,
}

impl StepDecoder {
    pub fn new(model: &Model, options: &InterpreterOptions) -> Result<Self> {
        model.check_files()?;
        let Ends { subgraph, axes, length, vocabulary } = Ends::of(model)?;
        let setup = Setup::standalone(Isa::from_environment()?);
        let decoder = optimize::flattened(&model.graph().subgraphs, subgraph, &setup);
        let Stepwise { context, step, cache_count } = optimize::stepwise(&decoder, &axes, &setup)?;
        let context_count = context.outputs.len();
        let mut graph = Graph {
            signatures: vec![signature(CONTEXT, 0, &context), signature(STEP, 1, &step)],
            subgraphs: vec![context, step],
            ..Graph::default()
        };
        graph.validate()?;
        graph.subgraphs.iter_mut().for_each(optimize::leave_weights_in_file);

        let mut options = options.clone();
        options.feeds.clear();
        options.fetches.clear();
        let mut interpreter = options.signature(STEP).create(&model.with_graph(graph))?;
        for cache in 0..cache_count {
            interpreter.carry(LOGITS + 1 + cache, FIRST_CACHE + cache)?;
        }
        interpreter.select_signature(Some(CONTEXT))?;
        for output in 0..context_count {
            interpreter.carry_to(output, Some(STEP), FIRST_CACHE + cache_count + output)?;
        }
        Ok(Self { interpreter, length, position: 0, vocabulary, logits: vec![0.0; vocabulary] })
    }

    /// Starts on the encoder's states for a new sound.
    pub fn listen(&mut self, states: TensorView<'_>, cancel: &CancelToken) -> Result<()> {
        self.position = 0;
        self.interpreter.select_signature(Some(CONTEXT))?;
        let input = self.interpreter.input(0)?;
        let fits = input.dtype() == states.dtype() && input.shape() == states.shape();
        ensure!(fits, ShapeMismatch, "the encoder's output is {states}, and '{DECODE}' takes {input}");
        self.interpreter.set_input(0, states)?;
        self.interpreter.invoke_with(cancel)?;
        self.interpreter.select_signature(Some(STEP))
    }

    pub fn is_full(&self) -> bool {
        self.position == self.length
    }

    /// The logits of the token after this one.
    pub fn feed(&mut self, token: u32, cancel: &CancelToken) -> Result<&mut [f32]> {
        self.interpreter.set_input_scalar(TOKEN, token)?;
        self.interpreter.set_input_scalar(POSITION, self.position as u32)?;
        self.position += 1;
        let mask: &mut [f32] = cast_mut(self.interpreter.input_mut(MASK)?.into_bytes());
        mask.fill(HIDDEN);
        mask[..self.position].fill(0.0);
        self.interpreter.invoke_with(cancel)?;
        self.interpreter.output(LOGITS)?.read_floats(&mut self.logits)?;
        Ok(&mut self.logits)
    }
}

/// The decoder's inputs and its output, told apart by their types and shapes.
struct Ends {
    subgraph: usize,
    /// Of the tokens, and of the mask's rows.
    axes: [Axis; 2],
    length: usize,
    vocabulary: usize,
}

impl Ends {
    fn of(model: &Model) -> Result<Self> {
        let decode = model.signature(DECODE).map_err(|error| error.within(&"a transcript needs Whisper"))?;
        let find = |dtypes: &[DType], rank: usize| {
            let fits = |input: &&TensorInfo| {
                dtypes.contains(&input.dtype()) && input.shape().is_some_and(|shape| shape.len() == rank)
            };
            decode.inputs().iter().find(fits)
        };
        let unfit =
            || err!(Unsupported, "'{DECODE}' must take the encoder's states, the tokens and a mask, and give logits");
        let tokens = find(&[DType::I32, DType::I64], 2).ok_or_else(unfit)?;
        let mask = find(&[DType::F32], 4).ok_or_else(unfit)?;
        let [_states, _tokens, _mask] = decode.inputs() else { return Err(unfit()) };
        let [logits] = decode.outputs() else { return Err(unfit()) };
        let Some(&[1, length, vocabulary]) = logits.shape() else { return Err(unfit()) };
        if tokens.shape() != Some(&[1, length])
            || mask.shape() != Some(&[1, 1, length, length])
            || length < LEAST_LENGTH
        {
            bail!(
                Unsupported,
                "the tokens, the mask and the logits of '{DECODE}' must have one length, of {LEAST_LENGTH} or more"
            );
        }
        let axes = [Axis { value: tokens.id, axis: 1 }, Axis { value: mask.id, axis: 2 }];
        Ok(Self { subgraph: decode.subgraph, axes, length, vocabulary })
    }
}

/// An entry point whose inputs and outputs are named by their positions.
fn signature(name: &str, subgraph: usize, graph: &Subgraph) -> Signature {
    let numbered = |ids: &[ValueId]| ids.iter().enumerate().map(|(position, &id)| (position.to_string(), id)).collect();
    Signature { name: name.into(), subgraph, inputs: numbered(&graph.inputs), outputs: numbered(&graph.outputs) }
}
