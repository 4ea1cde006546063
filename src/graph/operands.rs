//! What an operator's rule may see of a node. Nothing here tells of the machine.

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::{Argument, Inferred, Node, Operator, Subgraph, Value};
use crate::error::{Result, bail, ensure, err};
use crate::tensor::{Bytes, DType, Shape, Tensor, TensorRef, TensorType};

/// Sizes or axes, as a model gives them; on the stack for the usual ranks.
pub(crate) type Ints = SmallVec<[i64; 6]>;

/// A node with no more inputs than this, and no more outputs, is inferred with no allocation.
const USUAL_COUNT: usize = 5;

/// One input of a node.
#[derive(Clone)]
pub(crate) struct Operand<'a> {
    pub ty: TensorType,
    /// The values, if they never change.
    pub constant: Option<&'a Bytes>,
    /// The values of this run, for a node that is prepared as it runs.
    pub current: Option<&'a [u8]>,
}

impl<'a> Operand<'a> {
    /// A value of a graph, if its shape is known.
    pub fn of(value: &'a Value) -> Option<Self> {
        Some(Self { ty: value.ty()?, constant: value.constant.as_ref(), current: None })
    }
}

/// A node's inputs and declared outputs.
pub(crate) struct Operands<'a> {
    /// `None` is an optional input that is absent.
    inputs: SmallVec<[Option<Operand<'a>>; USUAL_COUNT]>,
    outputs: SmallVec<[&'a Value; USUAL_COUNT]>,
    waiting: Cell<bool>,
    consulted: RefCell<Vec<usize>>,
}

impl<'a> Operands<'a> {
    pub fn new(inputs: &[Option<Operand<'a>>], outputs: &[&'a Value]) -> Self {
        let mut operands = Self::empty();
        inputs.iter().for_each(|input| operands.inputs.push(input.clone()));
        outputs.iter().for_each(|output| operands.outputs.push(output));
        operands
    }

    pub fn of_arguments(inputs: &[Option<Argument<'a>>], outputs: &[&'a Value]) -> Self {
        let mut operands = Self::new(&[], outputs);
        let operand =
            |input: Argument<'a>| Operand { ty: input.ty.clone(), constant: input.constant, current: input.bytes };
        inputs.iter().for_each(|input| operands.inputs.push(input.map(operand)));
        operands
    }

    /// The operands of `node`, if the shapes of all its inputs are known.
    pub fn of_node(node: &Node, graph: &'a Subgraph) -> Option<Self> {
        let mut operands = Self::empty();
        operands.inputs.reserve(node.inputs.len());
        for input in &node.inputs {
            operands.inputs.push(match input {
                Some(id) => Some(Operand::of(&graph[*id])?),
                None => None,
            });
        }
        node.outputs.iter().for_each(|&id| operands.outputs.push(&graph[id]));
        Some(operands)
    }

    fn empty() -> Self {
        Self {
            inputs: SmallVec::new(),
            outputs: SmallVec::new(),
            waiting: Cell::new(false),
            consulted: RefCell::default(),
        }
    }

    /// The operands that the node would have if it lacked its last input.
    #[cfg(feature = "graphdef")]
    pub fn without_last_input(&self) -> Self {
        Self::new(&self.inputs[..self.inputs.len().saturating_sub(1)], &self.outputs)
    }

    /// Asks the rule of `op`, and holds its answer to the node's outputs and to the limits.
    ///
    /// A rule that wants a value which only a run will supply gives [`Inferred::AtRunTime`].
    pub fn infer(&self, op: &dyn Operator) -> Result<Inferred> {
        match op.infer(self) {
            Ok(Inferred::Shapes(shapes)) => self.check_shapes(&shapes).map(|()| Inferred::Shapes(shapes)),
            Err(_) if self.is_waiting() => Ok(Inferred::AtRunTime),
            unknown_or_failed => unknown_or_failed,
        }
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// Checks how many inputs, absent ones included, and outputs the node has.
    pub fn expect_arity(&self, inputs: RangeInclusive<usize>, outputs: usize) -> Result<()> {
        let count = self.inputs.len();
        let (least, most) = inputs.into_inner();
        ensure!(count >= least, InvalidModel, "wants at least {least} inputs, got {count}");
        ensure!(count <= most, InvalidModel, "wants at most {most} inputs, got {count}");
        ensure!(self.outputs.len() == outputs, InvalidModel, "wants {outputs} outputs, got {}", self.outputs.len());
        Ok(())
    }

    pub fn input(&self, index: usize) -> Result<&TensorType> {
        Ok(&self.operand(index)?.ty)
    }

    pub fn optional_input(&self, index: usize) -> Option<&TensorType> {
        Some(&self.inputs.get(index)?.as_ref()?.ty)
    }

    /// The input, which must have one of `dtypes`.
    pub fn input_of(&self, index: usize, dtypes: &[DType]) -> Result<&TensorType> {
        let input = self.input(index)?;
        if !dtypes.contains(&input.dtype) {
            let names: Vec<&str> = dtypes.iter().map(|dtype| dtype.name()).collect();
            bail!(Unsupported, "input {index} wants {}, got {input}", names.join(" or "));
        }
        Ok(input)
    }

    /// An output as the model declares it. Its element type and quantisation bind the kernel; its shape does not.
    pub fn output(&self, index: usize) -> Result<&'a Value> {
        self.outputs.get(index).copied().ok_or_else(|| err!(InvalidModel, "output {index} is missing"))
    }

    /// Checks that the model declares an output with the element type that the kernel writes.
    pub fn expect_output(&self, index: usize, dtype: DType) -> Result<&'a Value> {
        let output = self.output(index)?;
        ensure!(output.dtype == dtype, TypeMismatch, "output {index} wants {dtype}, got {}", output.dtype);
        Ok(output)
    }

    /// [`Self::expect_output`] of every output.
    pub fn expect_outputs(&self, dtype: DType) -> Result<()> {
        (0..self.outputs.len()).try_for_each(|index| self.expect_output(index, dtype).map(drop))
    }

    pub fn is_constant(&self, index: usize) -> bool {
        matches!(self.inputs.get(index), Some(Some(Operand { constant: Some(_), .. })))
    }

    /// The input, if its values never change: weights to pack, a table to build.
    pub fn constant(&self, index: usize) -> Option<Tensor> {
        let operand = self.inputs.get(index)?.as_ref()?;
        Some(Tensor { bytes: operand.constant?.clone(), ty: operand.ty.clone() })
    }

    /// The values of an input that decides a shape or a kernel, such as axes or sizes.
    ///
    /// If they are computed at run time this fails; pass the error on, and the node is prepared again when they are
    /// known, and whenever they change.
    pub fn value(&self, index: usize) -> Result<TensorRef<'_>> {
        let Operand { ty, constant, current } = self.operand(index)?;
        match (constant, current) {
            (Some(bytes), _) => Ok(TensorRef { ty, bytes }),
            (None, Some(bytes)) => {
                let mut consulted = self.consulted.borrow_mut();
                if !consulted.contains(&index) {
                    consulted.push(index);
                }
                Ok(TensorRef { ty, bytes })
            }
            (None, None) => {
                self.waiting.set(true);
                Err(err!(NotReady, "input {index} is known only at run time"))
            }
        }
    }

    /// [`Self::value`] of an input that lists sizes or axes.
    pub fn ints(&self, index: usize) -> Result<Ints> {
        let value = self.value(index)?;
        let mut ints = Ints::new();
        let fits_on_stack = value.ty.shape.elements() <= ints.inline_size();
        match value.ty.dtype {
            DType::I32 if fits_on_stack => value.values::<i32>().iter().for_each(|&int| ints.push(int.into())),
            DType::I64 if fits_on_stack => value.values::<i64>().iter().for_each(|&int| ints.push(int)),
            _ => ints = value.to_short_list().map_err(|error| error.within(&format_args!("input {index}")))?.into(),
        }
        Ok(ints)
    }

    /// [`Self::value`] of an input that holds one integer.
    pub fn int(&self, index: usize) -> Result<i64> {
        match self.ints(index)?[..] {
            [value] => Ok(value),
            _ => Err(err!(ShapeMismatch, "input {index} wants one integer, got {}", self.input(index)?)),
        }
    }

    /// Whether the rule, or preparing, failed only for want of a value that a run will supply.
    pub fn is_waiting(&self) -> bool {
        self.waiting.get()
    }

    /// The inputs whose run-time values the shapes or the kernel were chosen by.
    pub fn consulted(&self) -> Vec<usize> {
        self.consulted.take()
    }

    fn check_shapes(&self, shapes: &[Shape]) -> Result<()> {
        let count = self.outputs.len();
        ensure!(shapes.len() == count, InvalidModel, "wants {} outputs, got {count}", shapes.len());
        for (shape, output) in shapes.iter().zip(&self.outputs) {
            output.dtype.byte_size(shape.checked_elements()?)?;
        }
        Ok(())
    }

    fn operand(&self, index: usize) -> Result<&Operand<'a>> {
        self.inputs.get(index).and_then(Option::as_ref).ok_or_else(|| err!(InvalidModel, "input {index} is missing"))
    }
}
