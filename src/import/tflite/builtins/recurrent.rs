//! Recurrent layers.
//!
//! In the file they update their state tensors in place. Each row lists those among its outputs as well, and
//! `variables::separate` then gives every update a value of its own.

use std::sync::Arc;

use crate::error::{Result, bail, ensure, err};
use crate::graph::Operator;
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::import::tflite::schema::{
    activation, bidirectional_sequence_lstm, bidirectional_sequence_rnn, lstm, lstm_kernel_type, rnn, sequence_lstm,
    sequence_rnn, svdf,
};
use crate::kernels::recurrent::float::Activation;
use crate::ops::recurrent::{BasicLstm, GateInputs, Pass, Recurrent, Svdf};

pub(super) const ROWS: &[Row] = &[
    ("BIDIRECTIONAL_SEQUENCE_LSTM", bidirectional_lstm),
    ("BIDIRECTIONAL_SEQUENCE_RNN", bidirectional_rnn),
    ("LSTM", lstm_step),
    ("RNN", |node| {
        let passes = vec![rnn_pass(ONE_WAY_RNN)];
        finish(layer(node, passes, rnn::ACTIVATION, rnn::ASYMMETRIC_INPUTS)?, node)
    }),
    ("SVDF", |node| {
        const STATE_INPUT: usize = 4;
        let layer = Svdf {
            rank: node.options.size(svdf::RANK)?,
            activation: activation(node, svdf::ACTIVATION)?,
            asymmetric: node.options.flag(svdf::ASYMMETRIC_INPUTS)?,
        };
        update_in_place(node, STATE_INPUT)?;
        op(layer)
    }),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", |node| {
        let passes = vec![lstm_pass(node, ONE_WAY_LSTM)?];
        let layer = Recurrent {
            time_major: node.options.flag(sequence_lstm::TIME_MAJOR)?,
            cell_clip: node.options.get(sequence_lstm::CELL_CLIP)?,
            projection_clip: node.options.get(sequence_lstm::PROJECTION_CLIP)?,
            ..layer(node, passes, sequence_lstm::ACTIVATION, sequence_lstm::ASYMMETRIC_INPUTS)?
        };
        finish(layer, node)
    }),
    ("UNIDIRECTIONAL_SEQUENCE_RNN", |node| {
        let passes = vec![rnn_pass(ONE_WAY_RNN)];
        let layer = Recurrent {
            time_major: node.options.flag(sequence_rnn::TIME_MAJOR)?,
            ..layer(node, passes, sequence_rnn::ACTIVATION, sequence_rnn::ASYMMETRIC_INPUTS)?
        };
        finish(layer, node)
    }),
];

/// The position of the sequence among the inputs of all these operators.
const SEQUENCE_INPUT: usize = 0;

/// A position past the inputs of any of these operators.
const ABSENT: usize = 64;

/// Where the inputs of one pass of a plain RNN are.
#[derive(Clone, Copy)]
struct RnnInputs {
    weights: usize,
    recurrent_weights: usize,
    bias: usize,
    state: usize,
    /// For a second sequence.
    extra_weights: usize,
}

const ONE_WAY_RNN: RnnInputs = RnnInputs { weights: 1, recurrent_weights: 2, bias: 3, state: 4, extra_weights: ABSENT };

/// Where the groups of one pass of an LSTM's inputs start. A group has an input for each [`Gate`], in order.
#[derive(Clone, Copy)]
struct LstmInputs {
    weights: usize,
    recurrent_weights: usize,
    /// The candidate has none.
    peepholes: usize,
    biases: usize,
    /// The weights, then the bias.
    projection: usize,
    /// The output's, then the cell's.
    states: usize,
    /// For a second sequence.
    extra_weights: usize,
    norms: usize,
}

const ONE_WAY_LSTM: LstmInputs = LstmInputs {
    weights: 1,
    recurrent_weights: 5,
    peepholes: 9,
    biases: 12,
    projection: 16,
    states: 18,
    extra_weights: ABSENT,
    norms: 20,
};

/// An LSTM's gates, in the order of the file.
#[derive(Clone, Copy)]
enum Gate {
    Input,
    Forget,
    Candidate,
    Output,
}

impl Gate {
    /// Its position among the gates that have a peephole.
    fn peephole(self) -> Option<usize> {
        match self {
            Self::Input => Some(0),
            Self::Forget => Some(1),
            Self::Candidate => None,
            Self::Output => Some(2),
        }
    }
}

/// An integer LSTM has an intermediate tensor for each gate's sum, and then this one for the hidden state.
const HIDDEN_INTERMEDIATE: usize = 4;

/// The number of intermediate tensors that marks an LSTM whose gate products have 8 bits.
const INTERMEDIATES_OF_BYTE_GATES: usize = 12;

fn lstm_step(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    match node.options.get(lstm::KERNEL_TYPE)? {
        lstm_kernel_type::FULL => {}
        lstm_kernel_type::BASIC => return op(BasicLstm),
        other => bail!(Unsupported, "kernel type {other} is unknown"),
    }
    let passes = vec![lstm_pass(node, ONE_WAY_LSTM)?];
    let layer = Recurrent {
        cell_clip: node.options.get(lstm::CELL_CLIP)?,
        projection_clip: node.options.get(lstm::PROJECTION_CLIP)?,
        ..layer(node, passes, lstm::ACTIVATION, lstm::ASYMMETRIC_INPUTS)?
    };
    finish(layer, node)
}

fn bidirectional_lstm(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    use bidirectional_sequence_lstm::*;
    const FORWARDS: LstmInputs = LstmInputs { states: 35, extra_weights: 40, norms: ABSENT, ..ONE_WAY_LSTM };
    const BACKWARDS: LstmInputs = LstmInputs {
        weights: 18,
        recurrent_weights: 22,
        peepholes: 26,
        biases: 29,
        projection: 33,
        states: 37,
        extra_weights: 44,
        norms: ABSENT,
    };
    const SECOND_SEQUENCE: usize = 39;
    let passes = both_ways(node, lstm_pass(node, FORWARDS)?, lstm_pass(node, BACKWARDS)?, SECOND_SEQUENCE);
    let layer = Recurrent {
        join_outputs: node.options.flag(MERGE_OUTPUTS)?,
        time_major: node.options.flag_or_true(TIME_MAJOR)?,
        cell_clip: node.options.get(CELL_CLIP)?,
        projection_clip: node.options.get(PROJECTION_CLIP)?,
        ..layer(node, passes.into(), ACTIVATION, ASYMMETRIC_INPUTS)?
    };
    finish(layer, node)
}

/// It has two oddities of LiteRT's, which are kept so that answers do not change.
fn bidirectional_rnn(node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    use bidirectional_sequence_rnn::*;
    const FORWARDS: RnnInputs = RnnInputs { extra_weights: 10, ..ONE_WAY_RNN };
    const BACKWARDS: RnnInputs = RnnInputs { weights: 5, recurrent_weights: 6, bias: 7, state: 8, extra_weights: 11 };
    const SECOND_SEQUENCE: usize = 9;
    let time_major = node.options.flag(TIME_MAJOR)?;
    let [forwards, mut backwards] = both_ways(node, rnn_pass(FORWARDS), rnn_pass(BACKWARDS), SECOND_SEQUENCE);
    // In batch-major order, the backward pass never takes an input of its own.
    if !time_major {
        backwards.input = SEQUENCE_INPUT;
    }
    let has_byte_weights = node.input(FORWARDS.weights).is_some_and(|id| !node.graph[id].dtype.is_float());
    let layer = Recurrent {
        time_major,
        join_outputs: node.options.flag(MERGE_OUTPUTS)?,
        // In time-major order, 8-bit weights make both passes go round once for each step.
        repeats: time_major && has_byte_weights,
        ..layer(node, vec![forwards, backwards], ACTIVATION, ASYMMETRIC_INPUTS)?
    };
    finish(layer, node)
}

/// `position`, if the node has an input there.
fn present(node: &NodeReader<'_>, position: usize) -> Option<usize> {
    node.input(position).map(|_| position)
}

fn lstm_pass(node: &NodeReader<'_>, inputs: LstmInputs) -> Result<Pass> {
    let has_byte_gates = node.intermediates.len() == INTERMEDIATES_OF_BYTE_GATES;
    ensure!(!has_byte_gates, Unsupported, "an LSTM with 8-bit gate products is not supported: quantise it with 16-bit");
    let intermediate = |index: usize| node.intermediates.get(index).copied().flatten().map(|id| node.graph[id].clone());
    let gate = |gate: Gate| GateInputs {
        weights: inputs.weights + gate as usize,
        extra_weights: inputs.extra_weights + gate as usize,
        recurrent_weights: inputs.recurrent_weights + gate as usize,
        bias: inputs.biases + gate as usize,
        peephole: gate.peephole().and_then(|position| present(node, inputs.peepholes + position)),
        norm: present(node, inputs.norms + gate as usize).filter(|_| inputs.norms != ABSENT),
        sum: intermediate(gate as usize),
    };
    // The operator takes the input gate last, because an LSTM that couples it to the forget gate has none.
    let mut gates = vec![gate(Gate::Candidate), gate(Gate::Forget), gate(Gate::Output)];
    if node.input(inputs.weights + Gate::Input as usize).is_some() {
        gates.push(gate(Gate::Input));
    }
    let projection = present(node, inputs.projection);
    Ok(Pass {
        cell_state: Some(inputs.states + 1),
        projection,
        projection_bias: projection.and(present(node, inputs.projection + 1)),
        hidden: intermediate(HIDDEN_INTERMEDIATE),
        ..forward_pass(gates, inputs.states)
    })
}

fn rnn_pass(RnnInputs { weights, recurrent_weights, bias, state, extra_weights }: RnnInputs) -> Pass {
    let gate = GateInputs { weights, extra_weights, recurrent_weights, bias, peephole: None, norm: None, sum: None };
    forward_pass(vec![gate], state)
}

fn forward_pass(gates: Vec<GateInputs>, output_state: usize) -> Pass {
    Pass {
        backwards: false,
        input: SEQUENCE_INPUT,
        extra_input: None,
        gates,
        output_state,
        cell_state: None,
        projection: None,
        projection_bias: None,
        hidden: None,
    }
}

/// A second sequence feeds both passes if it has weights. Without any, it is the input of the backward pass.
fn both_ways(node: &NodeReader<'_>, forwards: Pass, backwards: Pass, second_sequence: usize) -> [Pass; 2] {
    let feeds_both = node.input(forwards.gates[0].extra_weights).is_some();
    let extra_input = feeds_both.then_some(second_sequence);
    let input = present(node, second_sequence).filter(|_| !feeds_both).unwrap_or(SEQUENCE_INPUT);
    [Pass { extra_input, ..forwards }, Pass { backwards: true, input, extra_input, ..backwards }]
}

/// A time-major layer with no clipping, which each row then amends.
fn layer(node: &NodeReader<'_>, passes: Vec<Pass>, activation_field: u16, asymmetric_field: u16) -> Result<Recurrent> {
    Ok(Recurrent {
        passes,
        time_major: true,
        join_outputs: false,
        repeats: false,
        activation: activation(node, activation_field)?,
        cell_clip: 0.0,
        projection_clip: 0.0,
        asymmetric: node.options.flag(asymmetric_field)?,
    })
}

fn activation(node: &NodeReader<'_>, field: u16) -> Result<Activation> {
    Ok(match node.options.get(field)? {
        activation::TANH => Activation::Tanh,
        activation::SIGN_BIT => Activation::SignBit,
        _ => Activation::Clamp(node.clamp(field)?),
    })
}

/// Lists the layer's states among the node's outputs, and ends the row.
fn finish(layer: Recurrent, node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    let mut states = layer.passes.iter().flat_map(|pass| [Some(pass.output_state), pass.cell_state]).flatten();
    states.try_for_each(|state| update_in_place(node, state))?;
    op(layer)
}

fn update_in_place(node: &mut NodeReader<'_>, input: usize) -> Result<()> {
    let state = node.input(input).ok_or_else(|| err!(InvalidModel, "input {input}, a state, is missing"))?;
    node.outputs.push(state);
    Ok(())
}
