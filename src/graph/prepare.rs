//! What an operator sees while it prepares.

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Action, Node, Prepared, Subgraph, Value, WeightCache};
use crate::error::{Result, bail, ensure, err};
use crate::kernels::Isa;
use crate::tensor::{Bytes, DType, Shape, Tensor, TensorRef, TensorType};
use crate::threads::Pool;

/// What all the kernels of an interpreter are prepared with.
pub(crate) struct Setup {
    pub isa: Isa,
    /// Whether dense float layers may multiply in half precision.
    pub half_precision: bool,
    pub pool: Pool,
    pub weights: Arc<WeightCache>,
}

impl Setup {
    /// One thread, and a cache of its own.
    pub fn standalone(isa: Isa) -> Self {
        Self { isa, half_precision: false, pool: Pool::new(1), weights: Arc::default() }
    }
}

/// One input of a node.
#[derive(Clone)]
pub(crate) struct Operand<'a> {
    pub ty: TensorType,
    /// The values, if they never change.
    pub constant: Option<&'a Bytes>,
    /// The values of this run, for a node that is prepared as it runs.
    pub current: Option<&'a [u8]>,
}

/// A node's inputs and declared outputs, and the machine that it will run on.
pub(crate) struct Prepare<'a> {
    inputs: Vec<Option<Operand<'a>>>,
    outputs: Vec<&'a Value>,
    setup: &'a Setup,
    waiting: Cell<bool>,
    consulted: RefCell<Vec<usize>>,
}

impl<'a> Prepare<'a> {
    pub fn new(inputs: Vec<Option<Operand<'a>>>, outputs: Vec<&'a Value>, setup: &'a Setup) -> Self {
        Self { inputs, outputs, setup, waiting: Cell::new(false), consulted: RefCell::default() }
    }

    /// The context of `node`, if the shapes of all its inputs are known.
    pub fn of_node(node: &Node, graph: &'a Subgraph, setup: &'a Setup) -> Option<Self> {
        let operand =
            |value: &'a Value| Some(Operand { ty: value.ty()?, constant: value.constant.as_ref(), current: None });
        let inputs = node.inputs.iter().map(|id| id.map_or(Some(None), |id| operand(&graph[id]).map(Some)));
        Some(Self::new(inputs.collect::<Option<_>>()?, node.outputs.iter().map(|&id| &graph[id]).collect(), setup))
    }

    /// The context that an operator would have if the node lacked its last input.
    #[cfg(feature = "graphdef")]
    pub fn without_last_input(&self) -> Self {
        Self::new(self.inputs[..self.inputs.len().saturating_sub(1)].to_vec(), self.outputs.clone(), self.setup)
    }

    pub fn isa(&self) -> Isa {
        self.setup.isa
    }

    pub fn pool(&self) -> &'a Pool {
        &self.setup.pool
    }

    pub fn setup(&self) -> &'a Setup {
        self.setup
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// Checks how many inputs, absent ones included, and outputs the node has.
    pub fn expect_arity(&self, inputs: RangeInclusive<usize>, outputs: usize) -> Result<()> {
        let (count, least, most) = (self.inputs.len(), *inputs.start(), *inputs.end());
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
                self.consulted.borrow_mut().push(index);
                Ok(TensorRef { ty, bytes })
            }
            (None, None) => {
                self.waiting.set(true);
                Err(err!(NotReady, "input {index} is known only at run time"))
            }
        }
    }

    /// [`Self::value`] of an input that lists sizes or axes.
    pub fn ints(&self, index: usize) -> Result<Vec<i64>> {
        self.value(index)?.to_short_list().map_err(|error| error.within(&format_args!("input {index}")))
    }

    /// [`Self::value`] of an input that holds one integer.
    pub fn int(&self, index: usize) -> Result<i64> {
        match self.ints(index)?[..] {
            [value] => Ok(value),
            _ => Err(err!(ShapeMismatch, "input {index} wants one integer, got {}", self.input(index)?)),
        }
    }

    /// Whether preparing failed only for want of a value that a run will supply.
    pub fn is_waiting(&self) -> bool {
        self.waiting.get()
    }

    /// The inputs whose run-time values the kernel was chosen by.
    pub fn consulted(&self) -> Vec<usize> {
        self.consulted.take()
    }

    /// Holds inferred shapes to the node's outputs and to the limits.
    pub fn check_shapes(&self, shapes: &[Shape]) -> Result<()> {
        let (wanted, count) = (shapes.len(), self.outputs.len());
        ensure!(wanted == count, InvalidModel, "wants {wanted} outputs, got {count}");
        shapes
            .iter()
            .zip(&self.outputs)
            .try_for_each(|(shape, output)| output.dtype.byte_size(shape.checked_elements()?).map(drop))
    }

    /// Holds an operator's answer to everything that the executor's memory safety rests on.
    pub fn check(&self, prepared: &Prepared) -> Result<()> {
        let Some(shapes) = &prepared.shapes else { return Ok(()) };
        self.check_shapes(shapes)?;
        let Action::View(offsets) = &prepared.action else {
            let opaque = self.outputs.iter().find(|output| !output.dtype.is_sized());
            return opaque.map_or(Ok(()), |output| Err(err!(Unsupported, "cannot produce {}", output.dtype)));
        };
        let input = self.input(0)?;
        ensure!(offsets.len() == shapes.len(), Internal, "a view has no offset");
        for ((shape, &offset), output) in shapes.iter().zip(offsets).zip(&self.outputs) {
            let fits = if input.dtype.is_sized() && output.dtype.is_sized() {
                let end = output.dtype.byte_size(shape.elements())?.saturating_add(offset);
                let size = output.dtype.size().max(1);
                end <= input.byte_size()? && offset.is_multiple_of(size) && size <= input.dtype.size().max(1)
            } else {
                output.dtype == input.dtype && shape.elements() == input.shape.elements()
            };
            ensure!(fits, TypeMismatch, "cannot see {input} as {} {shape}", output.dtype);
        }
        Ok(())
    }

    fn operand(&self, index: usize) -> Result<&Operand<'a>> {
        self.inputs.get(index).and_then(Option::as_ref).ok_or_else(|| err!(InvalidModel, "input {index} is missing"))
    }
}
