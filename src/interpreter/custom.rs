//! The trait that the app's operators implement, and its bridge to the engine's own.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::tensor::{Shape, Tensor, TensorRef, TensorType};
use crate::view::{Label, TensorView, TensorViewMut};

/// The code for one node of one interpreter. See [`Resolver::add`](crate::Resolver::add).
pub trait CustomOperator: Send + 'static {
    /// The shape of each output for inputs of these shapes, where `None` is an absent input.
    ///
    /// The default, `None`, says that only the values can tell; such outputs cost an allocation in each invoke.
    /// Answers are remembered, so this is not called each time that the shapes change.
    fn output_shapes(&self, inputs: &[Option<&[usize]>]) -> Result<Option<Vec<Vec<usize>>>> {
        let _ = inputs;
        Ok(None)
    }

    /// Computes every element of every output.
    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> Result<()>;
}

/// The inputs and outputs of one run of a [`CustomOperator`].
pub struct Evaluation<'a> {
    io: &'a dyn Buffers,
    inputs: &'a [Option<TensorType>],
    outputs: &'a [TensorType],
    /// The outputs' bytes, if their shapes are known.
    fixed: Option<SmallVec<[&'a mut [u8]; 4]>>,
}

/// [`Io`] without its lifetime, which would otherwise show in the public type.
trait Buffers {
    fn input(&self, index: usize) -> &[u8];
    fn set_output(&self, index: usize, tensor: Tensor) -> Result<()>;
    fn check_cancelled(&self) -> Result<()>;
}

impl Buffers for Io<'_> {
    fn input(&self, index: usize) -> &[u8] {
        self.input(index)
    }

    fn set_output(&self, index: usize, tensor: Tensor) -> Result<()> {
        self.set_output(index, tensor)
    }

    fn check_cancelled(&self) -> Result<()> {
        self.host().check_cancelled()
    }
}

impl<'a> Evaluation<'a> {
    /// The number of inputs, absent ones included.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// An input. An absent one gives [`ErrorKind::NotFound`](crate::ErrorKind::NotFound).
    pub fn input(&self, index: usize) -> Result<TensorView<'a>> {
        let count = self.inputs.len();
        ensure!(index < count, IndexOutOfRange, "there is no input {index}: the node has {count}");
        let ty = self.inputs[index].as_ref().ok_or_else(|| err!(NotFound, "input {index} is absent"))?;
        Ok(TensorView::of(TensorRef { ty, bytes: self.io.input(index) }, Label("the input", "")))
    }

    /// An output to fill in place, if [`CustomOperator::output_shapes`] gave shapes and no output holds strings.
    pub fn output_mut(&mut self, index: usize) -> Result<TensorViewMut<'_>> {
        let ty = self.output_type(index)?;
        let unshaped = || err!(NotReady, "output {index} has no size yet: set it from a tensor");
        Ok(TensorViewMut::new(ty, self.fixed.as_mut().ok_or_else(unshaped)?[index], Label("the output", "")))
    }

    /// Sets an output to a copy of `tensor`.
    pub fn set_output(&mut self, index: usize, tensor: TensorView<'_>) -> Result<()> {
        let ty = self.output_type(index)?;
        ensure!(ty.dtype == tensor.dtype(), TypeMismatch, "output {index} wants {}, got {tensor}", ty.dtype);
        let Some(fixed) = &mut self.fixed else { return self.io.set_output(index, tensor.to_buf()?.0) };
        ensure!(tensor.check()? == ty.shape, ShapeMismatch, "output {index} wants {ty}, got {tensor}");
        fixed[index].copy_from_slice(tensor.bytes());
        Ok(())
    }

    /// Fails if the invoke has been cancelled. An operator that may run for long asks now and then.
    pub fn check_cancelled(&self) -> Result<()> {
        self.io.check_cancelled()
    }

    fn output_type(&self, index: usize) -> Result<&'a TensorType> {
        let count = self.outputs.len();
        self.outputs.get(index).ok_or_else(|| err!(IndexOutOfRange, "there is no output {index}: the node has {count}"))
    }
}

/// The app's operator as one of the engine's. The plans for different shapes share its one instance.
#[derive(Clone)]
pub(super) struct Custom(Arc<Mutex<Instance>>);

struct Instance {
    operator: Box<dyn CustomOperator>,
    /// The last input shapes and the answer to them. Planning asks twice, and must hear the same.
    inferred: Option<(Vec<Option<Shape>>, Shapes)>,
}

type Shapes = Option<Vec<Shape>>;

impl Custom {
    pub fn new(operator: Box<dyn CustomOperator>) -> Self {
        Self(Arc::new(Mutex::new(Instance { operator, inferred: None })))
    }

    fn lock(&self) -> MutexGuard<'_, Instance> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn output_shapes(&self, inputs: Vec<Option<Shape>>) -> Result<Shapes> {
        let mut instance = self.lock();
        if let Some((_, shapes)) = instance.inferred.as_ref().filter(|(asked, _)| *asked == inputs) {
            return Ok(shapes.clone());
        }
        let sizes: Vec<_> = inputs.iter().map(|shape| Some(&shape.as_ref()?[..])).collect();
        let sizes = instance.operator.output_shapes(&sizes)?;
        let shapes: Shapes = sizes.map(|shapes| shapes.iter().map(|shape| shape[..].into()).collect());
        instance.inferred = Some((inputs, shapes.clone()));
        Ok(shapes)
    }
}

impl Operator for Custom {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let input_shapes = (0..cx.input_count()).map(|at| Some(cx.optional_input(at)?.shape.clone())).collect();
        let count = cx.output_count();
        let are_sized = (0..count).all(|at| cx.output(at).is_ok_and(|output| output.dtype.is_sized()));
        let Some(shapes) = self.output_shapes(input_shapes)?.filter(|_| are_sized) else {
            return Ok(Inferred::AtRunTime);
        };
        ensure!(shapes.len() == count, Callback, "has {count} outputs, and its operator gave {} shapes", shapes.len());
        Ok(Inferred::each(&shapes))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let inputs: Vec<Option<TensorType>> = (0..cx.input_count()).map(|at| cx.optional_input(at).cloned()).collect();
        let shape = |at: usize| cx.output_shapes().get(at).cloned().unwrap_or_default();
        let outputs: Vec<TensorType> =
            (0..cx.output_count()).map(|at| Ok(cx.output(at)?.with_shape(shape(at)))).collect::<Result<_>>()?;
        let is_fixed = cx.has_output_shapes();
        let custom = self.clone();
        let kernel = move |io: &Io<'_>| {
            let fixed = is_fixed.then(|| (0..outputs.len()).map(|index| io.output(index)).collect());
            custom.lock().operator.evaluate(&mut Evaluation { io, inputs: &inputs, outputs: &outputs, fixed })
        };
        Ok(if is_fixed { Prepared::new(kernel) } else { Prepared::dynamic(kernel) })
    }

    // The app's code may have state, so it is never folded.
    fn has_effects(&self) -> bool {
        true
    }
}
