//! LSTMs and plain recurrent cells, over one step or a sequence, in one direction or both.

use super::{expect_state, float_pass, integer_pass};
use crate::error::{Result, bail, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared, Shapes, Value};
use crate::kernels::recurrent::Gates;
use crate::kernels::recurrent::float::Activation;
use crate::tensor::{DType, Shape};

/// Outputs: each pass's result at every step, or those joined; then each pass's new output state and cell state.
pub(crate) struct Recurrent {
    pub passes: Vec<Pass>,
    /// Whether a sequence is `[steps, batch, features]`, and not `[batch, steps, features]`. A matrix is one step.
    pub time_major: bool,
    pub join_outputs: bool,
    /// Whether each pass goes over the sequence once for every step in it, and outputs its last round.
    pub repeats: bool,
    /// Of the candidate and of the cell state. An integer cell always uses tanh.
    pub activation: Activation,
    /// Bounds on magnitudes; zero for none.
    pub cell_clip: f32,
    pub projection_clip: f32,
    /// Whether floats get a zero point when they are quantised to meet 8-bit weights.
    pub asymmetric: bool,
}

/// One run along the sequences. The numbers are those of the node's inputs.
pub(crate) struct Pass {
    pub backwards: bool,
    pub input: usize,
    /// A second sequence, which has weights of its own.
    pub extra_input: Option<usize>,
    /// In the order of [`crate::kernels::recurrent::gate`].
    pub gates: Vec<GateInputs>,
    pub output_state: usize,
    /// Only an LSTM has one.
    pub cell_state: Option<usize>,
    pub projection: Option<usize>,
    pub projection_bias: Option<usize>,
    /// For an integer cell, the quantisation of what is projected or output.
    pub hidden: Option<Value>,
}

pub(crate) struct GateInputs {
    pub weights: usize,
    pub extra_weights: usize,
    /// A matrix, or its diagonal.
    pub recurrent_weights: usize,
    pub bias: usize,
    pub peephole: Option<usize>,
    pub norm: Option<usize>,
    /// For an integer cell, the quantisation of what is normalised.
    pub sum: Option<Value>,
}

/// The sizes of a pass, and where its results go.
#[derive(Clone, Copy)]
pub(super) struct PassSizes {
    pub steps: usize,
    pub batch: usize,
    pub units: usize,
    /// The length of the output state: the units, unless they are projected.
    pub width: usize,
    pub time_major: bool,
    backwards: bool,
    rounds: usize,
    /// The node's outputs: the sequence, the output state, and after that the cell state.
    sequence_output: usize,
    pub state_output: usize,
    /// The length of the sequence's rows, and where in them this pass writes.
    row_len: usize,
    column: usize,
}

impl PassSizes {
    pub fn rows(&self) -> usize {
        self.steps * self.batch
    }

    pub fn times(&self) -> impl Iterator<Item = usize> {
        let round = (0..self.steps).map(|step| if self.backwards { self.steps - 1 - step } else { step });
        std::iter::repeat_n(round, self.rounds).flatten()
    }

    pub fn row(&self, time: usize, sequence: usize) -> usize {
        if self.time_major { time * self.batch + sequence } else { sequence * self.steps + time }
    }

    /// Row `row` of each gate's plane of `rows` rows.
    pub fn gates<'a, T>(&self, planes: &'a [T], rows: usize, row: usize) -> Gates<&'a [T]> {
        std::array::from_fn(|gate| {
            planes.get((gate * rows + row) * self.units..).and_then(|rest| rest.get(..self.units)).unwrap_or_default()
        })
    }

    /// Copies the output state to its place in the sequence.
    pub fn emit<T: Copy>(&self, time: usize, state: &[T], output: &mut [T]) {
        for (sequence, state) in state.chunks_exact(self.width).enumerate() {
            output[self.row(time, sequence) * self.row_len + self.column..][..self.width].copy_from_slice(state);
        }
    }
}

/// Runs a pass, given the bytes of the output sequence and the scratch.
pub(super) type PassKernel = Box<dyn FnMut(&Io<'_>, &mut [u8], &mut [u8]) -> Result<()> + Send>;

impl Recurrent {
    /// The sizes of each pass, and the shapes of the node's outputs.
    fn measure(&self, cx: &Operands<'_>) -> Result<(Vec<PassSizes>, Shapes)> {
        let sequences = if self.join_outputs { 1 } else { self.passes.len() };
        let first = cx.input_of(0, &[DType::F32, DType::I8])?;
        let (steps, batch) = match first.shape[..] {
            [batch, _] => (1, batch),
            [steps, batch, _] if self.time_major => (steps, batch),
            [batch, steps, _] => (steps, batch),
            _ => bail!(ShapeMismatch, "wants an input of rank 2 or 3, got {first}"),
        };
        let last = first.shape.rank() - 1;
        let mut shapes = Shapes::from_elem(Shape::joined(&[&first.shape[..last], &[0]]), sequences);
        let mut all_sizes = Vec::new();
        for (index, pass) in self.passes.iter().enumerate() {
            for input in pass.extra_input.into_iter().chain([pass.input]) {
                let input = cx.input_of(input, &[first.dtype])?;
                let matches = input.shape.rank() == last + 1 && input.shape[..last] == first.shape[..last];
                ensure!(matches, ShapeMismatch, "the sequences {first} and {input} differ in batch or length");
            }
            let rows = |index: usize| Ok(cx.input(index)?.shape.fixed::<2>()?[0]);
            let units = rows(pass.gates[0].weights)?;
            let width = pass.projection.map_or(Ok(units), rows)?;
            ensure!(units > 0 && width > 0, ShapeMismatch, "the cell has no units");
            let sequence_output = index.min(sequences - 1);
            let state_output = shapes.len();
            cx.expect_output(sequence_output, first.dtype)?;
            let cell_dtype = if first.dtype == DType::I8 { DType::I16 } else { DType::F32 };
            expect_state(cx, pass.output_state, state_output, first.dtype, [batch, width])?;
            shapes.push(cx.input(pass.output_state)?.shape.clone());
            if let Some(cell_state) = pass.cell_state {
                expect_state(cx, cell_state, state_output + 1, cell_dtype, [batch, units])?;
                shapes.push(cx.input(cell_state)?.shape.clone());
            }
            let column = shapes[sequence_output][last];
            shapes[sequence_output][last] += width;
            all_sizes.push(PassSizes {
                steps,
                batch,
                units,
                width,
                time_major: self.time_major || last == 1,
                backwards: pass.backwards,
                rounds: if self.repeats { steps } else { 1 },
                sequence_output,
                state_output,
                // Known once all the passes that share the row have their columns.
                row_len: 0,
                column,
            });
        }
        all_sizes.iter_mut().for_each(|sizes| sizes.row_len = shapes[sizes.sequence_output][last]);

        Ok((all_sizes, shapes))
    }
}

impl Operator for Recurrent {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let (_, shapes) = self.measure(cx)?;
        ensure!(self.cell_clip >= 0.0 && self.projection_clip >= 0.0, InvalidModel, "a clip is negative");
        Ok(Inferred::Shapes(shapes))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let (all_sizes, _) = self.measure(cx)?;
        let prepare = if cx.input(0)?.dtype == DType::I8 { integer_pass::prepare } else { float_pass::prepare };
        let mut kernels = Vec::new();
        let mut scratch = 0;
        let mut macs = 0u64;
        for (pass, sizes) in self.passes.iter().zip(all_sizes) {
            let (kernel, bytes) = prepare(cx, self, pass, sizes)?;
            kernels.push((kernel, sizes));
            scratch = bytes.max(scratch);
            let matrices = pass.gates.iter().flat_map(|gate| [gate.weights, gate.recurrent_weights]);
            for index in matrices.chain(pass.projection) {
                macs = macs.saturating_add(cx.input(index)?.shape.elements() as u64 * sizes.rows() as u64);
            }
        }
        let prepared = Prepared::new(move |io| {
            let scratch: &mut [u8] = io.scratch();
            let mut output: &mut [u8] = &mut [];
            for (kernel, sizes) in &mut kernels {
                if sizes.column == 0 {
                    output = io.output(sizes.sequence_output);
                }
                kernel(io, output, scratch)?;
            }
            Ok(())
        });
        Ok(prepared.with_scratch(scratch).with_macs(macs))
    }
}
