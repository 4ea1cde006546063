//! Recurrent layers. A plain LSTM has a kernel of its own, and any other cell is the body of a loop.

use std::sync::Arc;

use super::Row;
use super::control::Body;
use super::elementwise::{hard_sigmoid, thresholded};
use crate::error::{Result, ensure};
use crate::import::builder::Term;
use crate::import::onnx::attributes::lacking;
use crate::import::onnx::node::{Lowered, NodeReader};
use crate::kernels::recurrent::float::Activation as CellActivation;
use crate::ops::compare::Comparison::Less;
use crate::ops::fully_connected::WeightOrder::Plain;
use crate::ops::movement::ReverseSequence;
use crate::ops::recurrent::{GateInputs, Pass, Recurrent};
use crate::ops::unary::UnaryFunction::{self, Elu, LeakyRelu, Sigmoid, Softplus, Softsign, Tanh};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("GRU", |node| layer(node, Cell::Gru { resets_after: node.flag("linear_before_reset") }, node.first()?)),
    ("LSTM", |node| layer(node, Cell::Lstm, node.first()?)),
    ("RNN", |node| layer(node, Cell::Plain, node.first()?)),
];

// The positions of the optional inputs.
const BIASES: usize = 3;
const LENGTHS: usize = 4;
const FIRST_STATE: usize = 5;
const PEEPHOLES: usize = 7;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    Plain,
    Gru { resets_after: bool },
    Lstm,
}

#[derive(Clone, Copy, PartialEq)]
enum Activation {
    Unary(UnaryFunction),
    Affine(f64, f64),
    HardSigmoid(f64, f64),
    ScaledTanh(f64, f64),
    Thresholded(f64),
}

impl Cell {
    fn state_count(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }

    fn usual_activations(self) -> Vec<Activation> {
        let functions: &[UnaryFunction] = match self {
            Self::Plain => &[Tanh],
            Self::Gru { .. } => &[Sigmoid, Tanh],
            Self::Lstm => &[Sigmoid, Tanh, Tanh],
        };
        functions.iter().copied().map(Activation::Unary).collect()
    }
}

impl Activation {
    /// Those of all the directions. Each takes its parameters from two lists that they share.
    fn read_all(node: &NodeReader<'_>) -> Result<Vec<Self>> {
        let list =
            |name: &str| node.get(name).into_iter().flat_map(|list| &list.floats).map(|&number| f64::from(number));
        let mut alphas = list("activation_alpha");
        let mut betas = list("activation_beta");
        let mut alpha = |default: f64| alphas.next().unwrap_or(default);
        let mut beta = |default: f64| betas.next().unwrap_or(default);
        let mut activations = Vec::new();
        for name in node.get("activations").into_iter().flat_map(|list| &list.texts) {
            activations.push(match &name.to_ascii_lowercase()[..] {
                b"affine" => Self::Affine(alpha(1.0), beta(0.0)),
                b"elu" => Self::Unary(Elu(alpha(1.0) as f32)),
                b"hardsigmoid" => Self::HardSigmoid(alpha(0.2), beta(0.5)),
                b"leakyrelu" => Self::Unary(LeakyRelu(alpha(0.01) as f32)),
                b"relu" => Self::Unary(LeakyRelu(0.0)),
                b"scaledtanh" => Self::ScaledTanh(alpha(1.0), beta(1.0)),
                b"sigmoid" => Self::Unary(Sigmoid),
                b"softplus" => Self::Unary(Softplus),
                b"softsign" => Self::Unary(Softsign),
                b"tanh" => Self::Unary(Tanh),
                b"thresholdedrelu" => Self::Thresholded(alpha(1.0)),
                _ => return Err(lacking("activation", name)),
            });
        }
        Ok(activations)
    }

    fn apply(self, x: Term<'_>) -> Term<'_> {
        match self {
            Self::Unary(function) => x.unary(function),
            Self::Affine(alpha, beta) => x * alpha + beta,
            Self::HardSigmoid(alpha, beta) => hard_sigmoid(x, alpha, beta),
            Self::ScaledTanh(alpha, beta) => (x * beta).unary(Tanh) * alpha,
            Self::Thresholded(alpha) => thresholded(x, alpha),
        }
    }
}

/// One direction of a layer.
struct Direction<'a> {
    cell: Cell,
    /// Which of the directions' weights are its own.
    number: i64,
    is_backwards: bool,
    activations: Vec<Activation>,
    /// `[steps, batch, features]`.
    sequence: Term<'a>,
    /// Those of all the directions, for the input and for the state.
    weights: [Term<'a>; 2],
    /// The same, if there are any.
    biases: Option<Term<'a>>,
    states: Vec<Term<'a>>,
}

pub(super) fn layer<'a>(node: &NodeReader<'a>, cell: Cell, [x, weights, recurrent]: [Term<'a>; 3]) -> Lowered<'a> {
    ensure!(x.dtype() == DType::F32, Unsupported, "Serin lacks this operator for {}", x.dtype());
    // The weights tell this too.
    node.get("hidden_size");
    node.assume("input_forget", 0)?;
    let choices: [(&str, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = node.choice("direction", &choices)?;
    let is_batch_first = node.flag("layout");
    let swapped = |x: Term<'a>| if is_batch_first { x.transpose(&[1, 0, 2]) } else { x };
    let sequence = swapped(x);
    let usual = cell.usual_activations();
    let listed = Activation::read_all(node)?;
    let zeros = x.number(0.0).fill(sequence.size(1).concat(&[recurrent.size(2)], 0));

    let mut results = Vec::new();
    for (number, &is_backwards) in (0..).zip(directions) {
        let state = |index: usize| node.optional(FIRST_STATE + index).map_or(zeros, |given| swapped(given).row(number));
        let direction = Direction {
            cell,
            number,
            is_backwards,
            activations: listed.chunks_exact(usual.len()).nth(number as usize).unwrap_or(&usual).to_vec(),
            sequence,
            weights: [weights, recurrent],
            biases: node.optional(BIASES),
            states: (0..cell.state_count()).map(state).collect(),
        };
        let has_extras = node.optional(LENGTHS).or(node.optional(PEEPHOLES)).is_some() || node.get("clip").is_some();
        let is_plain_lstm = cell == Cell::Lstm && direction.activations == usual && !has_extras;
        results.push(if is_plain_lstm { direction.with_kernel() } else { direction.with_loop(node)? });
    }
    let joined = |output: usize, axis: i64| {
        let parts: Vec<Term<'a>> = results.iter().map(|result| result[output].expand(axis)).collect();
        parts[0].concat(&parts[1..], axis)
    };
    let steps = if is_batch_first { joined(0, 1).transpose(&[2, 0, 1, 3]) } else { joined(0, 1).of_rank(Some(4)) };
    let states = (1..=cell.state_count()).map(|output| swapped(joined(output, 0)));
    Ok([steps].into_iter().chain(states).collect())
}

impl<'a> Direction<'a> {
    /// The output of every step, and then the last states.
    fn with_kernel(&self) -> Vec<Term<'a>> {
        /// Where the file has the candidate and the forget, output and input gates.
        const GATES: [usize; 4] = [3, 2, 1, 0];
        let sheet = self.sequence.sheet;
        let [weights, recurrent] = self.weights.map(|all| all.row(self.number));
        let bias = self.biases.map_or_else(
            || weights.number(0.0).fill(weights.size(0).flat()),
            |all| all.row(self.number).split(0, 2).into_iter().reduce(|a, b| a + b).unwrap_or(all),
        );
        let mut inputs = vec![self.sequence, self.states[0], self.states[1]];
        let [weights, recurrent, bias] = [weights, recurrent, bias].map(|gates| {
            inputs.extend(gates.split(0, GATES.len()));
            inputs.len() - GATES.len()
        });
        let gate = |gate: usize| GateInputs {
            weights: weights + gate,
            extra_weights: 0,
            recurrent_weights: recurrent + gate,
            bias: bias + gate,
            peephole: None,
            norm: None,
            sum: None,
        };
        let pass = Pass {
            backwards: self.is_backwards,
            input: 0,
            extra_input: None,
            gates: GATES.map(gate).into(),
            output_state: 1,
            cell_state: Some(2),
            projection: None,
            projection_bias: None,
            hidden: None,
        };
        let op = Recurrent {
            passes: vec![pass],
            time_major: true,
            join_outputs: false,
            repeats: false,
            activation: CellActivation::Tanh,
            cell_clip: 0.0,
            projection_clip: 0.0,
            asymmetric: false,
        };
        sheet.emit(Arc::new(op), &inputs, &[DType::F32; 3])
    }

    /// As [`Self::with_kernel`].
    fn with_loop(&self, node: &NodeReader<'a>) -> Lowered<'a> {
        let lengths = node.optional(LENGTHS).map(|lengths| lengths.cast(DType::I64));
        let directed = |x: Term<'a>| match lengths {
            _ if !self.is_backwards => x,
            Some(lengths) => x.apply(ReverseSequence { sequence_axis: 0, batch_axis: 1 }, &[lengths]),
            None => x.reverse(&[0]),
        };
        // The inputs of all the steps are multiplied at once.
        let input_bias = self.biases.map(|all| all.row(self.number).split(0, 2)[0]);
        let products = directed(self.sequence).dense(self.weights[0].row(self.number), Plain, input_bias);

        let body = Body::new(node);
        let round = body.start(products.size(0), None, &self.states);
        let own = |all: Term<'a>| body.capture(all).row(self.number);
        let step = Step {
            activations: &self.activations,
            clip: node.get("clip").map(|clip| clip.float),
            from_input: body.capture(products).gather(round.index, 0),
            weights: own(self.weights[1]),
            bias: self.biases.map(|all| own(all).split(0, 2)[1]),
            states: &round.carried,
        };
        let mut next = match self.cell {
            Cell::Plain => vec![step.activate(0, step.sums())],
            Cell::Gru { resets_after } => vec![step.gru(resets_after)],
            Cell::Lstm => step.lstm(node.optional(PEEPHOLES).map(own)),
        };
        let mut output = next[0];
        if let Some(lengths) = lengths {
            // Past its end, a sequence keeps its states and gives zeros.
            let is_running = round.index.compare(Less, body.capture(lengths).expand(1));
            output = is_running.select(output, output.number(0.0));
            next.iter_mut().zip(&round.carried).for_each(|(next, &last)| *next = is_running.select(*next, last));
        }
        next.push(output);
        let mut results = body.repeat(&round, round.condition, &next)?;
        results.rotate_right(1);
        results[0] = directed(results[0]);
        Ok(results)
    }
}

/// One step of a cell. The gates lie side by side in each row.
struct Step<'s, 'a> {
    activations: &'s [Activation],
    clip: Option<f32>,
    from_input: Term<'a>,
    /// Those that multiply the state.
    weights: Term<'a>,
    bias: Option<Term<'a>>,
    states: &'s [Term<'a>],
}

impl<'a> Step<'_, 'a> {
    fn activate(&self, which: usize, sum: Term<'a>) -> Term<'a> {
        self.activations[which].apply(self.clip.map_or(sum, |clip| sum.clamp(-clip.abs(), clip.abs())))
    }

    fn sums(&self) -> Term<'a> {
        self.states[0].dense(self.weights, Plain, self.bias) + self.from_input
    }

    fn gru(&self, resets_after: bool) -> Term<'a> {
        let state = self.states[0];
        let from_input = self.from_input.split(1, 3);
        let weights = self.weights.split(0, 3);
        let biases = self.bias.map(|bias| bias.split(0, 3));
        let product = |gate: usize, x: Term<'a>| x.dense(weights[gate], Plain, biases.as_ref().map(|all| all[gate]));
        let [update, reset] = [0, 1].map(|gate| self.activate(0, product(gate, state) + from_input[gate]));
        let remembered = if resets_after { reset * product(2, state) } else { product(2, reset * state) };
        let candidate = self.activate(1, remembered + from_input[2]);
        candidate + update * (state - candidate)
    }

    fn lstm(&self, peepholes: Option<Term<'a>>) -> Vec<Term<'a>> {
        let sums = self.sums().split(1, 4);
        let peepholes = peepholes.map(|all| all.split(0, 3));
        let gate = |gate: usize, cell: Term<'a>| {
            self.activate(0, sums[gate].plus(peepholes.as_ref().map(|all| all[gate] * cell)))
        };
        let [input, output, forget, candidate] = [0, 1, 2, 3];
        let cell = gate(forget, self.states[1]) * self.states[1]
            + gate(input, self.states[1]) * self.activate(1, sums[candidate]);
        vec![gate(output, cell) * self.activations[2].apply(cell), cell]
    }
}
