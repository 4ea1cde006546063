//! Recurrent layers.
//!
//! In the file they update their state tensors in place. Each row lists those among its outputs as well, and
//! `variables::separate` then gives every update a value of its own.

use std::sync::Arc;

use crate::error::{Result, bail, ensure, err};
use crate::graph::Operator;
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::kernels::recurrent::float::Activation;
use crate::ops::recurrent::{BasicLstm, GateInputs, Pass, Recurrent, Svdf};

pub(super) const ROWS: &[Row] = &[
    ("BIDIRECTIONAL_SEQUENCE_LSTM", |node| {
        let forwards = lstm_pass(node, LstmInputs { first: 1, states: 35, extra_weights: 40, norms: None })?;
        let backwards = lstm_pass(node, LstmInputs { first: 18, states: 37, extra_weights: 44, norms: None })?;
        let (join_outputs, time_major) = (node.options.flag(3)?, node.options.get_or(4, 1u8)? != 0);
        let passes = both_ways(node, forwards, backwards, 39);
        finish(Recurrent { join_outputs, time_major, ..lstm(node, passes, 5)? }, node)
    }),
    ("BIDIRECTIONAL_SEQUENCE_RNN", |node| {
        let (time_major, join_outputs) = (node.options.flag(0)?, node.options.flag(2)?);
        // Two oddities of LiteRT, kept so that answers do not change. In batch-major order the backward pass never
        // takes its own input, and in time-major order 8-bit weights make both passes go round once for each step.
        let mut passes = both_ways(node, rnn_pass(1, 10), rnn_pass(5, 11), 9);
        passes[1].input = if time_major { passes[1].input } else { 0 };
        let weights = node.inputs.get(1).copied().flatten();
        let repeats = time_major && weights.is_some_and(|id| !node.graph[id].dtype.is_float());
        finish(Recurrent { time_major, join_outputs, repeats, ..layer(node, passes, 1, 3)? }, node)
    }),
    ("LSTM", |node| match node.options.get::<i8>(3)? {
        0 => finish(lstm(node, vec![lstm_pass(node, ONE_WAY)?], 4)?, node),
        1 => op(BasicLstm),
        other => bail!(Unsupported, "kernel type {other} is unknown"),
    }),
    ("RNN", |node| finish(layer(node, vec![rnn_pass(1, ABSENT)], 0, 1)?, node)),
    ("SVDF", |node| {
        let options = node.options;
        let svdf =
            Svdf { rank: options.size_or(0, 0)?, activation: activation(node, 1)?, asymmetric: options.flag(2)? };
        update_in_place(node, 4)?;
        op(svdf)
    }),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", |node| {
        let time_major = node.options.flag(3)?;
        finish(Recurrent { time_major, ..lstm(node, vec![lstm_pass(node, ONE_WAY)?], 4)? }, node)
    }),
    ("UNIDIRECTIONAL_SEQUENCE_RNN", |node| {
        finish(Recurrent { time_major: node.options.flag(0)?, ..layer(node, vec![rnn_pass(1, ABSENT)], 1, 2)? }, node)
    }),
];

/// A position past the inputs of any of these operators.
const ABSENT: usize = 64;

/// Where the groups of an LSTM's inputs start. In each group the gates are input, forget, candidate and output.
struct LstmInputs {
    /// Of the input weights, which are followed by the recurrent weights, peepholes, biases and projection.
    first: usize,
    states: usize,
    extra_weights: usize,
    norms: Option<usize>,
}

const ONE_WAY: LstmInputs = LstmInputs { first: 1, states: 18, extra_weights: ABSENT, norms: Some(20) };

fn present(node: &NodeReader<'_>, index: usize) -> Option<usize> {
    node.inputs.get(index).copied().flatten().map(|_| index)
}

fn lstm_pass(node: &NodeReader<'_>, LstmInputs { first, states, extra_weights, norms }: LstmInputs) -> Result<Pass> {
    let has_byte_gates = node.intermediates.len() == 12;
    ensure!(!has_byte_gates, Unsupported, "an LSTM with 8-bit gate products is not supported: quantise it with 16-bit");
    let intermediate = |index: usize| node.intermediates.get(index).copied().flatten().map(|id| node.graph[id].clone());
    let gate = |position: usize, peephole: Option<usize>| GateInputs {
        weights: first + position,
        extra_weights: extra_weights + position,
        recurrent_weights: first + 4 + position,
        bias: first + 11 + position,
        peephole: peephole.and_then(|peephole| present(node, first + 8 + peephole)),
        norm: norms.and_then(|norms| present(node, norms + position)),
        sum: intermediate(position),
    };
    let mut gates = vec![gate(2, None), gate(1, Some(1)), gate(3, Some(2))];
    gates.extend(present(node, first).map(|_| gate(0, Some(0))));
    Ok(Pass {
        gates,
        output_state: states,
        cell_state: Some(states + 1),
        projection: present(node, first + 15),
        projection_bias: present(node, first + 15).and(present(node, first + 16)),
        hidden: intermediate(4),
        ..rnn_pass(first, extra_weights)
    })
}

/// The inputs from `first` on are the weights, the recurrent weights, the bias and the state.
fn rnn_pass(first: usize, extra_weights: usize) -> Pass {
    let (recurrent_weights, bias) = (first + 1, first + 2);
    Pass {
        backwards: false,
        input: 0,
        extra_input: None,
        gates: vec![GateInputs {
            weights: first,
            extra_weights,
            recurrent_weights,
            bias,
            peephole: None,
            norm: None,
            sum: None,
        }],
        output_state: first + 3,
        cell_state: None,
        projection: None,
        projection_bias: None,
        hidden: None,
    }
}

/// A second sequence feeds both passes if it has weights. Without any, it is the input of the backward pass.
fn both_ways(node: &NodeReader<'_>, forwards: Pass, backwards: Pass, second: usize) -> Vec<Pass> {
    let extra_input = present(node, forwards.gates[0].extra_weights).map(|_| second);
    let input = present(node, second).filter(|_| extra_input.is_none()).unwrap_or(0);
    vec![Pass { extra_input, ..forwards }, Pass { backwards: true, input, extra_input, ..backwards }]
}

fn layer(node: &NodeReader<'_>, passes: Vec<Pass>, activation_field: u16, asymmetric_field: u16) -> Result<Recurrent> {
    let (activation, asymmetric) = (activation(node, activation_field)?, node.options.flag(asymmetric_field)?);
    Ok(Recurrent {
        passes,
        time_major: true,
        join_outputs: false,
        repeats: false,
        activation,
        cell_clip: 0.0,
        projection_clip: 0.0,
        asymmetric,
    })
}

fn lstm(node: &NodeReader<'_>, passes: Vec<Pass>, asymmetric_field: u16) -> Result<Recurrent> {
    let (cell_clip, projection_clip) = (node.options.get(1)?, node.options.get(2)?);
    Ok(Recurrent { cell_clip, projection_clip, ..layer(node, passes, 0, asymmetric_field)? })
}

fn activation(node: &NodeReader<'_>, field: u16) -> Result<Activation> {
    Ok(match node.options.get::<i8>(field)? {
        4 => Activation::Tanh,
        5 => Activation::SignBit,
        _ => Activation::Clamp(node.clamp(field)?),
    })
}

fn finish(layer: Recurrent, node: &mut NodeReader<'_>) -> Result<Arc<dyn Operator>> {
    let mut states = layer.passes.iter().flat_map(|pass| [Some(pass.output_state), pass.cell_state]).flatten();
    states.try_for_each(|state| update_in_place(node, state))?;
    op(layer)
}

fn update_in_place(node: &mut NodeReader<'_>, input: usize) -> Result<()> {
    let state = node.inputs.get(input).copied().flatten();
    node.outputs.push(state.ok_or_else(|| err!(InvalidModel, "input {input}, a state, is missing"))?);
    Ok(())
}
