//! Runs one node on the spot, outside any arena: to fold constants, and where shapes depend on data.
#![allow(unsafe_code)]

use super::{Action, Host, Io, Operand, Operands, Operator, Place, Prepare, Prepared, Recycler, Setup, State, Value};
use crate::error::{Result, ensure, err};
use crate::tensor::{Bytes, Tensor, TensorType, make_room};
use crate::threads::Stop;

/// One input of a node that runs on the spot.
#[derive(Clone, Copy)]
pub(crate) struct Argument<'a> {
    pub ty: &'a TensorType,
    /// `None` will do for an operator that reads only shapes.
    pub bytes: Option<&'a [u8]>,
    /// The same bytes, if they never change.
    pub constant: Option<&'a Bytes>,
    /// The buffer that the bytes are in, if a result may keep a share of it.
    pub owner: Option<&'a Bytes>,
    /// The same, if a share must be given up before the node ends.
    pub lender: Option<&'a Bytes>,
}

impl<'a> Argument<'a> {
    fn of(operand: &'a Operand<'a>) -> Self {
        let &Operand { ref ty, constant, current } = operand;
        Self { ty, bytes: current.or(constant.map(|bytes| &bytes[..])), constant, owner: constant, lender: None }
    }
}

/// A kernel, and the inputs that it was prepared for.
struct Ready {
    prepared: Prepared,
    types: Vec<Option<TensorType>>,
    /// The inputs whose values chose the kernel, and those values end to end.
    consulted: Vec<usize>,
    consulted_bytes: Vec<u8>,
    /// The type of each output and its size in bytes, if the rule gave shapes.
    outputs: Vec<(TensorType, usize)>,
}

impl Ready {
    /// Reuses the lists of the `last` one, since a node in a loop may be prepared anew in every turn.
    fn new(
        last: Option<Self>,
        op: &dyn Operator,
        inputs: &[Option<Argument<'_>>],
        outputs: &[&Value],
        setup: &Setup,
    ) -> Result<Self> {
        let lists = last.map(|last| (last.types, last.consulted_bytes, last.outputs));
        let (mut types, mut consulted_bytes, mut inferred_outputs) = lists.unwrap_or_default();
        let operands = Operands::of_arguments(inputs, outputs);
        let inferred = operands.infer(op)?;
        ensure!(!operands.is_waiting(), NotReady, "an input is known only at run time");
        let cx = Prepare::new(operands, inferred, setup);
        let prepared = cx.prepare(op)?;

        types.clear();
        types.extend(inputs.iter().map(|input| Some(input.as_ref()?.ty.clone())));
        let consulted = cx.consulted();
        consulted_bytes.clear();
        for bytes in consulted.iter().map(|&index| bytes_of(&inputs[index])) {
            make_room(&mut consulted_bytes, bytes.len())?;
            consulted_bytes.extend_from_slice(bytes);
        }
        inferred_outputs.clear();
        for (shape, output) in cx.output_shapes().iter().zip(outputs) {
            inferred_outputs.push((output.with_shape(shape.into()), output.dtype.byte_size(shape.elements())?));
        }
        Ok(Self { prepared, types, consulted, consulted_bytes, outputs: inferred_outputs })
    }

    fn suits(&self, inputs: &[Option<Argument<'_>>]) -> bool {
        let is_same_type = |(ty, input): (&Option<TensorType>, &Option<Argument<'_>>)| {
            ty.as_ref() == input.as_ref().map(|input| input.ty)
        };
        let rest = self
            .consulted
            .iter()
            .try_fold(&self.consulted_bytes[..], |rest, &index| rest.strip_prefix(bytes_of(&inputs[index])));
        rest.is_some_and(<[u8]>::is_empty) && self.types.iter().zip(inputs).all(is_same_type)
    }
}

fn bytes_of<'a>(input: &Option<Argument<'a>>) -> &'a [u8] {
    input.as_ref().and_then(|input| input.bytes).unwrap_or_default()
}

/// Runs one node again and again, preparing it anew only when its inputs change in a way that matters.
#[derive(Default)]
pub(crate) struct Eager {
    ready: Option<Ready>,
    places: Vec<Place>,
    results: Vec<Option<Tensor>>,
}

impl Eager {
    /// Gives a result for each of the `outputs`, for the caller to take.
    pub fn run(
        &mut self,
        op: &dyn Operator,
        inputs: &[Option<Argument<'_>>],
        outputs: &[&Value],
        setup: &Setup,
        host: &mut dyn Host,
        recycler: &mut Recycler,
    ) -> Result<&mut [Option<Tensor>]> {
        let ready = match &mut self.ready {
            Some(ready) if ready.suits(inputs) => ready,
            _ => {
                let ready = Ready::new(self.ready.take(), op, inputs, outputs, setup)?;
                self.ready.insert(ready)
            }
        };
        let Ready { prepared: Prepared { action, scratch_bytes, .. }, outputs: inferred, .. } = ready;
        let is_dynamic = matches!(action, Action::Dynamic(_));
        self.results.clear();
        match action {
            Action::View(offsets) => {
                let whole = bytes_of(&inputs[0]);
                let owner = inputs[0].and_then(|input| input.owner);
                for ((ty, size), &offset) in inferred.iter().zip(&*offsets) {
                    let part = if ty.dtype.is_sized() { &whole[offset..][..*size] } else { whole };
                    self.results.push(Some(Tensor { bytes: recycler.share_or_copy(owner, part)?, ty: ty.clone() }));
                }
            }
            Action::Run(kernel) | Action::Dynamic(kernel) => {
                let writable = |bytes: &mut Bytes| bytes.make_mut().map(|to| Place::new(to.as_mut_ptr(), to.len()));
                self.places.clear();
                self.places.extend(inputs.iter().map(|input| Place::of(bytes_of(input))));
                for (ty, size) in inferred.iter().filter(|_| !is_dynamic) {
                    let mut bytes = recycler.take(*size)?;
                    self.places.push(writable(&mut bytes)?);
                    self.results.push(Some(Tensor { ty: ty.clone(), bytes }));
                }
                let mut scratch = (*scratch_bytes > 0).then(|| recycler.take(*scratch_bytes)).transpose()?;
                self.places.push(scratch.as_mut().map_or(Ok(Place::empty()), writable)?);
                self.results.resize_with(outputs.len(), || None);
                let set_by_kernel = if is_dynamic { &mut self.results[..] } else { &mut [] };
                // SAFETY: the inputs are borrowed for this call; the outputs and the scratch are unshared buffers.
                let io = unsafe { Io::new(&self.places, inputs.len(), set_by_kernel, &setup.pool, host, recycler) };
                kernel(&io.with_arguments(inputs))?;
                scratch.into_iter().for_each(|bytes| recycler.give(bytes));
            }
        }
        if is_dynamic {
            hold_to_rule(&mut self.results, outputs, inferred)?;
        }
        Ok(&mut self.results)
    }
}

/// Checks the results that a dynamic kernel has made, and gives them the quantisation that the model declares.
fn hold_to_rule(results: &mut [Option<Tensor>], outputs: &[&Value], inferred: &[(TensorType, usize)]) -> Result<()> {
    for (index, (result, output)) in results.iter_mut().zip(outputs).enumerate() {
        let ty = &mut result.as_mut().ok_or_else(|| err!(InvalidModel, "output {index} is never written"))?.ty;
        ensure!(ty.dtype == output.dtype, TypeMismatch, "output {index} wants {}, got {ty}", output.dtype);
        // The nodes that follow may have been fused for the shape that the rule gave.
        let is_as_inferred = inferred.get(index).is_none_or(|(inferred, _)| inferred.shape == ty.shape);
        ensure!(is_as_inferred, Internal, "the kernel's shapes are not those that were inferred");
        ty.quantization.clone_from(&output.quantization);
    }
    Ok(())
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

    fn repeat(&mut self, condition: usize, _: usize, values: &mut Vec<Tensor>, recycler: &mut Recycler) -> Result<()> {
        self.call(condition, &[], values, recycler)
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
    let inputs: Vec<_> = inputs.iter().map(|input| input.as_ref().map(Argument::of)).collect();
    let ready = Ready::new(None, op, &inputs, outputs, setup)?;
    ensure!(ready.prepared.steps <= most_steps, LimitExceeded, "it is too much work");
    let mut eager = Eager { ready: Some(ready), ..Eager::default() };
    let results = eager.run(op, &inputs, outputs, setup, &mut Detached::default(), &mut Recycler::default())?;
    Ok(results.iter_mut().filter_map(Option::take).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;
    use crate::graph::Inferred;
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
