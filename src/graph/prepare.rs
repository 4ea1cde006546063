//! What an operator sees while it chooses a kernel.

use std::ops::Deref;
use std::sync::Arc;

use super::{Action, Inferred, Operands, Operator, Prepared, WeightCache};
use crate::error::{Result, bail, ensure};
use crate::kernels::Isa;
use crate::tensor::Shape;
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

/// A node's [`Operands`], the shapes that its rule gave for them, and the machine that it will run on.
pub(crate) struct Prepare<'a> {
    operands: Operands<'a>,
    inferred: Inferred,
    setup: &'a Setup,
}

impl<'a> Deref for Prepare<'a> {
    type Target = Operands<'a>;

    fn deref(&self) -> &Operands<'a> {
        &self.operands
    }
}

impl<'a> Prepare<'a> {
    /// `inferred` is what [`Operands::infer`] gave for `operands`.
    pub fn new(operands: Operands<'a>, inferred: Inferred, setup: &'a Setup) -> Self {
        Self { operands, inferred, setup }
    }

    /// The context that an operator would have if the node lacked its last input.
    #[cfg(feature = "graphdef")]
    pub fn without_last_input(&self) -> Self {
        Self::new(self.operands.without_last_input(), self.inferred.clone(), self.setup)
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

    /// Whether the rule gave shapes.
    pub fn has_output_shapes(&self) -> bool {
        self.inferred.shapes().is_some()
    }

    /// The shapes that the rule gave, which are within the limits. Empty if it gave none.
    pub fn output_shapes(&self) -> &[Shape] {
        self.inferred.shapes().unwrap_or_default()
    }

    /// One of [`Self::output_shapes`], for an operator whose rule gives them.
    pub fn output_shape(&self, index: usize) -> &Shape {
        &self.output_shapes()[index]
    }

    /// Asks `op` for its kernel, and holds the answer to everything that the executor's memory safety rests on.
    pub fn prepare(&self, op: &dyn Operator) -> Result<Prepared> {
        let prepared = op.prepare(self)?;
        match (&prepared.action, self.inferred.shapes()) {
            (Action::Dynamic(_), _) => {}
            (_, None) => bail!(Internal, "a kernel has no shapes for its outputs"),
            (Action::Run(_), Some(_)) => self.check_outputs_are_sized()?,
            (Action::View(offsets), Some(shapes)) => self.check_views(shapes, offsets)?,
        }
        Ok(prepared)
    }

    fn check_outputs_are_sized(&self) -> Result<()> {
        for index in 0..self.output_count() {
            let dtype = self.output(index)?.dtype;
            ensure!(dtype.is_sized(), Unsupported, "cannot produce {dtype}");
        }
        Ok(())
    }

    fn check_views(&self, shapes: &[Shape], offsets: &[usize]) -> Result<()> {
        let input = self.input(0)?;
        ensure!(offsets.len() == shapes.len(), Internal, "a view has no offset");
        for (index, (shape, &offset)) in shapes.iter().zip(offsets).enumerate() {
            let dtype = self.output(index)?.dtype;
            let fits = if input.dtype.is_sized() && dtype.is_sized() {
                let end = dtype.byte_size(shape.elements())?.saturating_add(offset);
                let alignment = dtype.size().max(1);
                let is_aligned = offset.is_multiple_of(alignment) && alignment <= input.dtype.size().max(1);
                end <= input.byte_size()? && is_aligned
            } else {
                dtype == input.dtype && shape.elements() == input.shape.elements()
            };
            ensure!(fits, TypeMismatch, "cannot see {input} as {dtype} {shape}");
        }
        Ok(())
    }
}
