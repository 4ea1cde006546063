//! Runs a subgraph once for each step of some sequences, carrying states from step to step.

use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared, Shapes};
use crate::tensor::{Shape, Tensor, TensorType};

/// Inputs: `sequences` tensors of shape `[batch, time, ...]`, then the states. The body takes one step of each
/// sequence and the states, and gives the next states, which are this node's outputs after the last step.
///
/// The first state is the recurrence's output.
#[derive(Clone, Copy)]
pub(crate) struct Scan {
    pub body: usize,
    pub sequences: usize,
    /// Whether to start from the last step.
    pub backwards: bool,
    /// Whether the first output has the first state of every step, as `[batch, time, ...]` in the order of running.
    pub collects: bool,
    /// The number under which the other states are kept from one invoke to the next, in place of the inputs.
    pub memory: Option<i64>,
}

#[derive(Default)]
struct Remembered(Vec<Tensor>);

impl Operator for Scan {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let count = cx.output_count();
        cx.expect_arity(self.sequences + count..=self.sequences + count, count)?;
        let first = &cx.input(0)?.shape;
        let output = &cx.input(self.sequences)?.shape;
        ensure!(self.sequences > 0 && first.rank() >= 2, ShapeMismatch, "wants a sequence, got shape {first}");
        let batch = first[0];
        let steps = first[1];
        for index in 0..cx.input_count() {
            let TensorType { dtype, shape, .. } = cx.input(index)?;
            let leading = &first[..if index < self.sequences { 2 } else { 1 }];
            let fits = shape.starts_with(leading) && dtype.size() > 0;
            ensure!(
                fits,
                ShapeMismatch,
                "input {index} has shape {shape}, and the sequence has {batch} of {steps} steps"
            );
        }
        let mut shapes = Shapes::new();
        for index in 0..count {
            let state = cx.input(self.sequences + index)?;
            cx.expect_output(index, state.dtype)?;
            shapes.push(state.shape.clone());
        }
        if self.collects {
            shapes[0] = Shape::joined(&[&[batch, steps], &output[1..]]);
        }
        Ok(Inferred::Shapes(shapes))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let mut types = Vec::new();
        for index in 0..cx.input_count() {
            let input = cx.input(index)?;
            let mut ty = TensorType::new(input.dtype, &input.shape);
            if index < self.sequences {
                ty.shape.remove(1);
            }
            types.push(ty);
        }
        let first = &cx.input(0)?.shape;
        let mut scanner = Scanner {
            scan: *self,
            batch: first[0],
            steps: first[1],
            types,
            arguments: Vec::new(),
            results: Vec::new(),
        };
        Ok(Prepared::new(move |io| scanner.all_steps(io)))
    }

    fn has_effects(&self) -> bool {
        self.memory.is_some()
    }

    fn subgraphs(&self) -> Vec<usize> {
        vec![self.body]
    }
}

struct Scanner {
    scan: Scan,
    batch: usize,
    steps: usize,
    /// Those of the body's inputs.
    types: Vec<TensorType>,
    /// Made by the first run, and then reused.
    arguments: Vec<Tensor>,
    results: Vec<Tensor>,
}

impl Scanner {
    fn all_steps(&mut self, io: &Io<'_>) -> Result<()> {
        self.load_states(io)?;
        let output = io.output::<u8>(0);
        let steps = if self.batch == 0 { 0 } else { self.steps };
        for step in 0..steps {
            io.host().check_cancelled()?;
            self.take_step(io, if self.scan.backwards { steps - 1 - step } else { step })?;
            if self.scan.collects {
                self.collect(step, output);
            }
        }
        let states = self.states();
        if !self.scan.collects {
            output.copy_from_slice(&states[0].bytes);
        }
        (1..states.len()).for_each(|index| io.output(index).copy_from_slice(&states[index].bytes));
        self.remember_states(io)
    }

    fn states(&self) -> &[Tensor] {
        &self.arguments[self.scan.sequences..]
    }

    /// Takes the states from the inputs, or from the last invoke if they are kept.
    fn load_states(&mut self, io: &Io<'_>) -> Result<()> {
        if self.arguments.is_empty() {
            self.arguments = self.types.iter().cloned().map(Tensor::zeros).collect::<Result<_>>()?;
        }
        for (index, state) in self.arguments.iter_mut().enumerate().skip(self.scan.sequences) {
            state.bytes.make_mut()?.copy_from_slice(io.input(index));
        }
        let Some(memory) = self.scan.memory else { return Ok(()) };
        let mut host = io.host();
        let Remembered(remembered) = host.state().entry(memory);
        for (Tensor { ty, bytes }, kept) in self.arguments[self.scan.sequences + 1..].iter_mut().zip(remembered) {
            ensure!(*ty == kept.ty, ShapeMismatch, "its state is {}: reset that before it becomes {ty}", kept.ty);
            bytes.make_mut()?.copy_from_slice(&kept.bytes);
        }
        Ok(())
    }

    /// Runs the body on position `time` of the sequences, and makes its results the states.
    fn take_step(&mut self, io: &Io<'_>, time: usize) -> Result<()> {
        for (index, slice) in self.arguments[..self.scan.sequences].iter_mut().enumerate() {
            let size = slice.bytes.len() / self.batch;
            for (entry, row) in slice.bytes.make_mut()?.chunks_exact_mut(size.max(1)).enumerate() {
                row.copy_from_slice(&io.input(index)[(entry * self.steps + time) * size..][..size]);
            }
        }
        io.call(self.scan.body, &self.arguments, &mut self.results)?;
        let states = &mut self.arguments[self.scan.sequences..];
        let fits = self.results.iter().map(|result| &result.ty).eq(states.iter().map(|state| &state.ty));
        ensure!(fits, ShapeMismatch, "a step changes the shape of a state, which starts as {}", states[0].ty);
        states.swap_with_slice(&mut self.results);
        Ok(())
    }

    /// Copies the first state to position `step` of the output.
    fn collect(&self, step: usize, output: &mut [u8]) {
        let state = &self.states()[0].bytes;
        let size = state.len() / self.batch;
        for (entry, row) in state.chunks_exact(size.max(1)).enumerate() {
            output[(entry * self.steps + step) * size..][..size].copy_from_slice(row);
        }
    }

    fn remember_states(&self, io: &Io<'_>) -> Result<()> {
        let Some(memory) = self.scan.memory else { return Ok(()) };
        let states = &self.states()[1..];
        let mut host = io.host();
        let Remembered(remembered) = host.state().entry(memory);
        // Only the first invoke, and the first after a reset, add any.
        remembered.extend_from_slice(&states[remembered.len()..]);
        for (kept, state) in remembered.iter_mut().zip(states) {
            kept.bytes.make_mut()?.copy_from_slice(&state.bytes);
        }
        Ok(())
    }
}
