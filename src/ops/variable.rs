//! Tensors that keep their values from one invoke to the next.

use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared, State};
use crate::tensor::{DType, Shape, Tensor, TensorType};

/// The handle of a variable or a hash table: its number, in a `shape` of one element.
pub(crate) struct Handle {
    pub id: i32,
    pub shape: Shape,
}

impl Operator for Handle {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(0..=0, 1)?;
        let dtype = cx.output(0)?.dtype;
        ensure!(matches!(dtype, DType::Resource | DType::I32), TypeMismatch, "output 0 wants resource, got {dtype}");
        Ok(Inferred::one(&self.shape))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let id = self.id;
        Ok(Prepared::new(move |io| {
            io.output(0).fill(id);
            Ok(())
        }))
    }
}

/// Checks that input 0 is a handle.
pub(super) fn expect_handle(cx: &Operands<'_>) -> Result<()> {
    let handle = cx.input_of(0, &[DType::Resource, DType::I32])?;
    ensure!(handle.shape.elements() == 1, ShapeMismatch, "input 0 wants one handle, got {handle}");
    Ok(())
}

/// The number in input 0.
pub(super) fn handle(io: &Io<'_>) -> i64 {
    io.input::<i32>(0)[0].into()
}

/// What the interpreter's [`State`] has for a variable: nothing before it is assigned, or while a plan holds it.
#[derive(Default)]
pub(crate) struct Variable(pub Option<Tensor>);

impl Variable {
    fn value(&mut self) -> Result<&mut Tensor> {
        self.0.as_mut().ok_or_else(|| err!(NotReady, "reads a variable that nothing has assigned"))
    }

    /// The value, which must have the element type and the size of `wanted`.
    pub fn expect(&mut self, wanted: &TensorType) -> Result<&mut Tensor> {
        let value = self.value()?;
        let ty = &value.ty;
        ensure!(ty.dtype == wanted.dtype, TypeMismatch, "wants {wanted}, and the variable holds {ty}");
        let has_its_size = value.bytes.len() == wanted.dtype.byte_size(wanted.shape.elements())?;
        ensure!(has_its_size, ShapeMismatch, "wants {wanted}, and the variable holds {ty}");
        Ok(value)
    }
}

fn variable<'a>(state: &'a mut State, io: &Io<'_>) -> &'a mut Variable {
    state.entry(handle(io))
}

/// Input: a handle.
pub(crate) struct ReadVariable {
    /// The variable's shape, if that is fixed. What follows the node then has static shapes.
    pub shape: Option<Shape>,
}

impl Operator for ReadVariable {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        expect_handle(cx)?;
        Ok(match &self.shape {
            Some(shape) if cx.output(0)?.dtype.is_sized() => Inferred::one(shape),
            _ => Inferred::AtRunTime,
        })
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        if !cx.has_output_shapes() {
            return Ok(Prepared::dynamic(|io| io.set_output(0, variable(io.host().state(), io).value()?.clone())));
        }
        let wanted = cx.output(0)?.with_shape(cx.output_shape(0).clone());
        Ok(Prepared::new(move |io| {
            io.output(0).copy_from_slice(&variable(io.host().state(), io).expect(&wanted)?.bytes);
            Ok(())
        }))
    }

    fn has_effects(&self) -> bool {
        true
    }
}

/// Inputs: a handle, and the new value.
pub(crate) struct AssignVariable;

impl Operator for AssignVariable {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(2..=2, 0)?;
        expect_handle(cx)?;
        cx.input(1)?;
        Ok(Inferred::each(&[]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let ty = cx.input(1)?.clone();
        if !ty.dtype.is_sized() {
            return Ok(Prepared::dynamic(move |io| {
                let value = Tensor { ty: ty.clone(), bytes: io.shared(1)? };
                io.host().state().entry::<Variable>(handle(io)).0 = Some(value);
                Ok(())
            }));
        }
        Ok(Prepared::new(move |io| {
            let mut host = io.host();
            let value = io.input::<u8>(1);
            let Variable(variable) = host.state().entry(handle(io));
            let same = variable.as_mut().filter(|held| held.ty.dtype == ty.dtype && held.ty.shape == ty.shape);
            match same.and_then(|held| held.bytes.get_mut()) {
                Some(bytes) => bytes.copy_from_slice(value),
                None => *variable = Some(Tensor { ty: ty.clone(), bytes: io.recycler().copy_of(value)? }),
            }
            Ok(())
        }))
    }

    fn has_effects(&self) -> bool {
        true
    }
}

/// Gives a variable's value where it lies, until a [`StoreVariable`]. The optimiser makes these two of a variable's reads
/// and assignments, and the executor does their work itself.
pub(crate) struct LoadVariable {
    pub variable: i32,
    pub shape: Shape,
}

impl Operator for LoadVariable {
    fn infer(&self, _: &Operands<'_>) -> Result<Inferred> {
        Ok(Inferred::one(&self.shape))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        Err(err!(Internal, "a variable is loaded outside a plan"))
    }

    fn has_effects(&self) -> bool {
        true
    }
}

/// Input: the variable's new value, if it has one.
pub(crate) struct StoreVariable {
    pub variable: i32,
}

impl Operator for StoreVariable {
    fn infer(&self, _: &Operands<'_>) -> Result<Inferred> {
        Ok(Inferred::each(&[]))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        Err(err!(Internal, "a variable is stored outside a plan"))
    }

    fn has_effects(&self) -> bool {
        true
    }
}
