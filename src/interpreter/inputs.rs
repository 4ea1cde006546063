//! The ways to give an interpreter its inputs. None of them computes anything, and a failed one changes nothing.

use super::Interpreter;
use crate::error::{Error, Result, ensure, err};
use crate::limits::Budget;
use crate::model::{Key, TensorInfo};
use crate::tensor::{Bytes, DType, Element, Shape, Strings, Tensor, TensorType};
use crate::view::{Label, Scalar, TensorView, TensorViewMut};

impl Interpreter {
    /// Copies a tensor into an input, which keeps the value until it is set again.
    ///
    /// The type must be the input's. The first dimension and the free ones may have new sizes, and so may any if the
    /// model declares no shape; other changes need [`Self::resize_input`] first. If the model cannot take the new
    /// sizes, the next invoke says so.
    pub fn set_input<'k>(&mut self, key: impl Into<Key<'k>>, tensor: TensorView<'_>) -> Result<()> {
        self.port(key.into())?.set(tensor)
    }

    /// Copies a flat array of the input's type into it.
    ///
    /// This and the other flat setters keep the input's shape, unless it is one free dimension.
    pub fn set_input_values<'k, T: Element>(&mut self, key: impl Into<Key<'k>>, values: &[T]) -> Result<()> {
        self.port(key.into())?.set_flat(T::DTYPE, values.len(), bytemuck::cast_slice(values))
    }

    /// Copies the bytes of a flat array into an input of any type, as [`TensorView::bytes`] lays them out.
    pub fn set_input_bytes<'k>(&mut self, key: impl Into<Key<'k>>, bytes: &[u8]) -> Result<()> {
        self.port(key.into())?.set_bytes(bytes)
    }

    /// Copies a flat array of strings into a string input.
    pub fn set_input_strings<'k>(&mut self, key: impl Into<Key<'k>>, strings: &[impl AsRef<[u8]>]) -> Result<()> {
        let bytes = Strings::encode(strings.len(), &|index| strings[index].as_ref())?;
        self.port(key.into())?.set_flat(DType::String, strings.len(), &bytes)
    }

    /// Converts a flat array of real numbers into a float or quantised input, as [`TensorViewMut::write_floats`] does.
    pub fn set_input_floats<'k>(&mut self, key: impl Into<Key<'k>>, floats: &[f32]) -> Result<()> {
        self.port(key.into())?.set_floats(floats)
    }

    /// Converts a number to the type of an input that has one element. A value that does not fit is an error.
    ///
    /// The number is stored as it is, even if the input is quantised.
    pub fn set_input_scalar<'k>(&mut self, key: impl Into<Key<'k>>, value: impl Into<Scalar>) -> Result<()> {
        self.port(key.into())?.into_mut()?.write_scalar(value.into())
    }

    /// Gives an input a shape of any rank. If the shape is new, the input is zeroed.
    pub fn resize_input<'k>(&mut self, key: impl Into<Key<'k>>, shape: &[usize]) -> Result<()> {
        self.port(key.into())?.resize(shape.into())
    }

    /// Gives an input another shape and other bytes, and hands back what it had.
    #[cfg(feature = "language")]
    pub(crate) fn replace_input(
        &mut self,
        name: &str,
        shape: Shape,
        allocate: &mut dyn FnMut(usize) -> Result<crate::tensor::Block>,
    ) -> Result<Tensor> {
        let Port { tensor, budget, .. } = self.port(name.into())?;
        let _scope = budget.enter();
        let ty = TensorType { shape, ..tensor.ty.clone() };
        let bytes = allocate(ty.byte_size()?)?.into();
        Ok(std::mem::replace(tensor, Tensor { ty, bytes }))
    }

    /// An input's present shape and value.
    pub fn input<'k>(&self, key: impl Into<Key<'k>>) -> Result<TensorView<'_>> {
        let entry = self.entry();
        let index = entry.inputs.index(key.into())?;
        Ok(entry.inputs.infos[index].view("input", entry.executor.slots()[entry.inputs.slots[index]].view()))
    }

    /// An input to fill in place, with no copy. It keeps its address until it is resized.
    pub fn input_mut<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<TensorViewMut<'_>> {
        self.port(key.into())?.into_mut()
    }

    fn port(&mut self, key: Key<'_>) -> Result<Port<'_>> {
        let entry = &mut self.entries[self.selected];
        let index = entry.inputs.index(key)?;
        let tensor = &mut entry.executor.slots_mut()[entry.inputs.slots[index]];
        Ok(Port { info: &entry.inputs.infos[index], tensor, budget: &mut self.budget })
    }
}

/// One input, borrowed for a change.
struct Port<'a> {
    info: &'a TensorInfo,
    tensor: &'a mut Tensor,
    /// Entered only to resize.
    budget: &'a mut Budget,
}

impl<'a> Port<'a> {
    fn label(&self) -> Label<'a> {
        Label("input", self.info.name())
    }

    fn set(self, given: TensorView<'_>) -> Result<()> {
        let label = self.label();
        let Self { info, tensor, budget } = self;
        let bytes = given.bytes();
        let TensorType { dtype, shape, .. } = &tensor.ty;
        ensure!(given.dtype() == *dtype, TypeMismatch, "{label} wants {info}, got {given}");
        if dtype.is_sized() && bytes.len() == tensor.bytes.len() && given.shape().iter().eq(shape.iter()) {
            // A foreign caller may pass the input's own bytes, which must not be copied onto themselves.
            if bytes.as_ptr() != tensor.bytes.as_ptr() {
                match tensor.bytes.get_to_overwrite() {
                    Some(own) => own.copy_from_slice(bytes),
                    None => tensor.bytes = Bytes::copy_of(bytes)?,
                }
            }
            return Ok(());
        }
        ensure!(
            info.may_resize(shape, given.shape()),
            ShapeMismatch,
            "{label} wants {info}, got {given}; to change a size that the model fixes, resize the input first"
        );
        let _scope = budget.enter();
        let within = |error: Error| error.within(&label);
        let shape = given.labelled(label).check()?;
        tensor.bytes.replace_with(&|| Bytes::copy_of(bytes)).map_err(within)?;
        tensor.ty.shape = shape;
        Ok(())
    }

    /// The shape for `count` values that come without one.
    fn flat_shape(&self, count: usize) -> Shape {
        let is_list = self.tensor.ty.shape.rank() == 1 && self.info.is_free(0);
        if is_list { [count].into() } else { self.tensor.ty.shape.clone() }
    }

    fn set_flat(self, dtype: DType, count: usize, bytes: &[u8]) -> Result<()> {
        let label = self.label();
        let ty = &self.tensor.ty;
        let shape = self.flat_shape(count);
        ensure!(dtype == ty.dtype, TypeMismatch, "{label} wants {ty}, got {count} of {dtype}");
        let wanted = shape.elements();
        ensure!(count == wanted, SizeMismatch, "{label} is {ty}, which takes {wanted} values, got {count}");
        self.set(TensorView::from_bytes(dtype, &shape, bytes))
    }

    fn set_bytes(self, bytes: &[u8]) -> Result<()> {
        let dtype = self.tensor.ty.dtype;
        let count = match dtype {
            DType::String => Strings::parse(bytes).map_err(|error| error.within(&self.label()))?.len(),
            _ => bytes.len().checked_div(dtype.size()).unwrap_or(self.tensor.ty.shape.elements()),
        };
        let shape = self.flat_shape(count);
        self.set(TensorView::from_bytes(dtype, &shape, bytes))
    }

    fn set_floats(mut self, floats: &[f32]) -> Result<()> {
        let shape = self.flat_shape(floats.len());
        if self.tensor.ty.dtype == DType::F32 {
            return self.set_flat(DType::F32, floats.len(), bytemuck::cast_slice(floats));
        }
        if shape == self.tensor.ty.shape {
            return self.into_mut()?.write_floats(floats);
        }
        let mut resized = self.zeros(shape)?;
        Port { info: self.info, tensor: &mut resized, budget: self.budget }.into_mut()?.write_floats(floats)?;
        *self.tensor = resized;
        Ok(())
    }

    fn resize(self, shape: Shape) -> Result<()> {
        if shape != self.tensor.ty.shape {
            let label = self.label();
            let ty = TensorType { shape, ..self.tensor.ty.clone() };
            let _scope = self.budget.enter();
            let zeros = || Ok(Tensor::zeros(ty.clone())?.bytes);
            self.tensor.bytes.replace_with(&zeros).map_err(|error| error.within(&label))?;
            self.tensor.ty = ty;
        }
        Ok(())
    }

    fn zeros(&mut self, shape: Shape) -> Result<Tensor> {
        let label = self.label();
        let _scope = self.budget.enter();
        Tensor::zeros(TensorType { shape, ..self.tensor.ty.clone() }).map_err(|error| error.within(&label))
    }

    fn into_mut(self) -> Result<TensorViewMut<'a>> {
        let label = self.label();
        let Tensor { ty, bytes } = self.tensor;
        if !ty.dtype.is_sized() {
            return Err(err!(TypeMismatch, "{label} is {ty}, which cannot be written in place or from numbers"));
        }
        Ok(TensorViewMut::new(ty, bytes.make_mut()?, label))
    }
}
