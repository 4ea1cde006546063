//! Runs one node on the spot, outside any arena: to fold constants, and where shapes depend on data.
#![allow(unsafe_code)]

use super::{Action, Host, Inferred, Io, Operand, Operands, Operator, Place, Prepare, Prepared, Setup, State, Value};
use crate::error::{Result, ensure, err};
use crate::tensor::{Block, Bytes, Tensor, TensorType};
use crate::threads::Stop;

/// Buffers of dead tensors, kept for the next ones.
#[derive(Default)]
pub(crate) struct Recycler(Vec<Bytes>);

impl Recycler {
    const MOST: usize = 32;

    /// `len` unshared bytes with arbitrary contents.
    pub fn take(&mut self, len: usize) -> Result<Bytes> {
        let fitting = (0..self.0.len()).filter(|&index| self.0[index].capacity() >= len);
        if let Some(index) = fitting.min_by_key(|&index| self.0[index].capacity()) {
            let mut bytes = self.0.swap_remove(index);
            if bytes.reuse(len) {
                return Ok(bytes);
            }
        }
        // Every kept buffer is too small. Dropping one stops a growing tensor from leaving a trail of them.
        self.0.pop();
        let block = Block::zeroed(len).or_else(|_| {
            // The others may be what stands in the way.
            self.0.clear();
            Block::zeroed(len)
        });
        Ok(block?.into())
    }

    pub fn copy_of(&mut self, bytes: &[u8]) -> Result<Bytes> {
        let mut copy = self.take(bytes.len())?;
        copy.make_mut()?.copy_from_slice(bytes);
        Ok(copy)
    }

    pub fn give(&mut self, mut bytes: Bytes) {
        // An ONNX graph's many lists of sizes would crowd out the buffers that cost most to make again.
        #[cfg(feature = "onnx")]
        if self.0.len() == Self::MOST
            && bytes.get_mut().is_some()
            && let Some(smallest) = self.0.iter_mut().min_by_key(|kept| kept.capacity())
            && smallest.capacity() < bytes.capacity()
        {
            *smallest = bytes;
            return;
        }
        if self.0.len() < Self::MOST && bytes.get_mut().is_some() {
            self.0.push(bytes);
        }
    }
}

/// A kernel, and the inputs that it was prepared for.
struct Ready {
    inferred: Inferred,
    prepared: Prepared,
    types: Vec<Option<TensorType>>,
    consulted: Vec<(usize, Bytes)>,
}

impl Ready {
    fn new(op: &dyn Operator, inputs: &[Option<Operand<'_>>], outputs: &[&Value], setup: &Setup) -> Result<Self> {
        let operands = Operands::new(inputs, outputs);
        let inferred = operands.infer(op)?;
        ensure!(!operands.is_waiting(), NotReady, "an input is known only at run time");
        let cx = Prepare::new(operands, inferred.clone(), setup);
        let prepared = cx.prepare(op)?;
        let copy = |index: usize| Ok((index, Bytes::copy_of(bytes_of(&inputs[index]))?));
        Ok(Self {
            inferred,
            prepared,
            types: inputs.iter().map(|input| Some(input.as_ref()?.ty.clone())).collect(),
            consulted: cx.consulted().into_iter().map(copy).collect::<Result<_>>()?,
        })
    }

    fn suits(&self, inputs: &[Option<Operand<'_>>]) -> bool {
        self.types.iter().map(Option::as_ref).eq(inputs.iter().map(|input| Some(&input.as_ref()?.ty)))
            && self.consulted.iter().all(|(index, bytes)| bytes_of(&inputs[*index]) == &bytes[..])
    }
}

fn bytes_of<'a>(input: &Option<Operand<'a>>) -> &'a [u8] {
    input.as_ref().and_then(|input| input.current.or(input.constant.map(|bytes| &bytes[..]))).unwrap_or_default()
}

/// Runs one node again and again, preparing it anew only when its inputs change in a way that matters.
#[derive(Default)]
pub(crate) struct Eager {
    ready: Option<Box<Ready>>,
    places: Vec<Place>,
    results: Vec<Option<Tensor>>,
}

impl Eager {
    /// Every present input must have `constant` or `current` values. Results may share the buffers in `owners`.
    #[allow(clippy::too_many_arguments)]
    pub fn run(
        &mut self,
        op: &dyn Operator,
        inputs: &[Option<Operand<'_>>],
        owners: &[Option<&Bytes>],
        outputs: &[&Value],
        setup: &Setup,
        host: &mut dyn Host,
        recycler: &mut Recycler,
    ) -> Result<impl Iterator<Item = Tensor> + use<'_>> {
        let ready = match self.ready.take().filter(|ready| ready.suits(inputs)) {
            Some(ready) => ready,
            None => Box::new(Ready::new(op, inputs, outputs, setup)?),
        };
        let Ready { inferred, prepared: Prepared { action, scratch_bytes, .. }, .. } = &mut **self.ready.insert(ready);
        let shapes = inferred.shapes().unwrap_or_default();
        let is_dynamic = matches!(action, Action::Dynamic(_));
        let types = shapes.iter().zip(outputs).map(|(shape, output)| output.with_shape(shape.clone()));
        self.results.clear();
        match action {
            Action::View(offsets) => {
                let whole = bytes_of(&inputs[0]);
                for (ty, &offset) in types.zip(&*offsets) {
                    let part = if ty.dtype.is_sized() { &whole[offset..][..ty.byte_size()?] } else { whole };
                    let shared = owners[0].and_then(|bytes| bytes.share(part));
                    self.results.push(Some(Tensor { bytes: shared.map_or_else(|| recycler.copy_of(part), Ok)?, ty }));
                }
            }
            Action::Run(kernel) | Action::Dynamic(kernel) => {
                let writable = |bytes: &mut Bytes| bytes.make_mut().map(|to| Place::new(to.as_mut_ptr(), to.len()));
                self.places.clear();
                self.places.extend(inputs.iter().map(|input| Place::of(bytes_of(input))));
                for ty in types.filter(|_| !is_dynamic) {
                    let mut bytes = recycler.take(ty.byte_size()?)?;
                    self.places.push(writable(&mut bytes)?);
                    self.results.push(Some(Tensor { ty, bytes }));
                }
                let mut scratch = (*scratch_bytes > 0).then(|| recycler.take(*scratch_bytes)).transpose()?;
                self.places.push(scratch.as_mut().map_or(Ok(Place::empty()), writable)?);
                self.results.resize(outputs.len(), None);
                let set_by_kernel = if is_dynamic { &mut self.results[..] } else { &mut [] };
                // SAFETY: the inputs are borrowed for this call; the outputs and the scratch are unshared buffers.
                let io = unsafe { Io::new(&self.places, inputs.len(), set_by_kernel, &setup.pool, host, recycler) };
                kernel(&io.with_owners(owners))?;
                scratch.into_iter().for_each(|bytes| recycler.give(bytes));
            }
        }
        for (index, (result, output)) in self.results.iter_mut().zip(outputs).enumerate() {
            let ty = &mut result.as_mut().ok_or_else(|| err!(InvalidModel, "output {index} is never written"))?.ty;
            ensure!(ty.dtype == output.dtype, TypeMismatch, "output {index} wants {}, got {ty}", output.dtype);
            // The nodes that follow may have been fused for the shape that the rule gave.
            let is_as_inferred = shapes.get(index).is_none_or(|shape| *shape == ty.shape);
            ensure!(is_as_inferred, Internal, "the kernel's shapes are not those that were inferred");
            ty.quantization.clone_from(&output.quantization);
        }
        Ok(self.results.drain(..).flatten())
    }
}

/// The host of a node that runs outside any interpreter.
#[derive(Default)]
struct Detached(State);

impl Host for Detached {
    fn state(&mut self) -> &mut State {
        &mut self.0
    }

    fn stop(&self) -> &Stop<'_> {
        Stop::never()
    }

    fn call(&mut self, subgraph: usize, _: &[Tensor], _: &mut Vec<Tensor>, _: &mut Recycler) -> Result<()> {
        Err(err!(Internal, "subgraph {subgraph} cannot run outside an interpreter"))
    }
}

/// Runs `op` once. `outputs` declare the element types and quantisation of the results.
pub(crate) fn evaluate(
    op: &dyn Operator,
    inputs: &[Option<Operand<'_>>],
    outputs: &[&Value],
    setup: &Setup,
) -> Result<Vec<Tensor>> {
    evaluate_within(u64::MAX, op, inputs, outputs, setup)
}

/// The same, unless its [`Prepared::steps`] are more than `most_steps`.
pub(crate) fn evaluate_within(
    most_steps: u64,
    op: &dyn Operator,
    inputs: &[Option<Operand<'_>>],
    outputs: &[&Value],
    setup: &Setup,
) -> Result<Vec<Tensor>> {
    let ready = Ready::new(op, inputs, outputs, setup)?;
    ensure!(ready.prepared.steps <= most_steps, LimitExceeded, "it is too much work");
    let mut eager = Eager { ready: Some(Box::new(ready)), ..Eager::default() };
    let owners: Vec<_> = inputs.iter().map(|input| input.as_ref()?.constant).collect();
    Ok(eager.run(op, inputs, &owners, outputs, setup, &mut Detached::default(), &mut Recycler::default())?.collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;
    use crate::kernels::Isa;
    use crate::tensor::DType;

    /// Says `inferred`, and then gives two zeros.
    struct TwoZeros {
        inferred: Inferred,
        is_dynamic: bool,
    }

    impl Operator for TwoZeros {
        fn infer(&self, _: &Operands<'_>) -> Result<Inferred> {
            Ok(self.inferred.clone())
        }

        fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
            if self.is_dynamic {
                return Ok(Prepared::dynamic(|io| io.set_output(0, Tensor::from_slice([2], &[0u8; 2])?)));
            }
            Ok(Prepared::new(|io| {
                io.output(0).copy_from_slice(&[0u8; 2]);
                Ok(())
            }))
        }
    }

    fn failure(inferred: Inferred, is_dynamic: bool) -> Option<ErrorKind> {
        let output = Value::new("output", DType::U8);
        let results = evaluate(&TwoZeros { inferred, is_dynamic }, &[], &[&output], &Setup::standalone(Isa::best()));
        results.err().map(|error| error.kind())
    }

    #[test]
    #[cfg(feature = "onnx")]
    fn small_buffers_do_not_crowd_out_a_large_one() {
        let mut recycler = Recycler::default();
        for len in [8; Recycler::MOST].into_iter().chain([4096]) {
            recycler.give(Block::zeroed(len).unwrap().into());
        }
        assert!(recycler.take(1024).unwrap().capacity() >= 4096);
    }

    #[test]
    fn a_kernel_is_held_to_its_rule() {
        assert_eq!(failure(Inferred::one([2]), false), None);
        assert_eq!(failure(Inferred::one([2]), true), None);
        assert_eq!(failure(Inferred::AtRunTime, true), None);
        assert_eq!(failure(Inferred::one([3]), true), Some(ErrorKind::Internal));
        assert_eq!(failure(Inferred::AtRunTime, false), Some(ErrorKind::Internal));
    }

    #[test]
    fn a_rule_is_held_to_the_node_and_the_limits() {
        assert_eq!(failure(Inferred::each(&[]), false), Some(ErrorKind::InvalidModel));
        assert_eq!(failure(Inferred::one([usize::MAX, 2]), false), Some(ErrorKind::LimitExceeded));
    }
}
