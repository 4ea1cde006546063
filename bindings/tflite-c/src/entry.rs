//! The tensors of one subgraph, under TensorFlow Lite's rules.
//!
//! A tensor keeps its address for the life of the interpreter. Its data is NULL until tensors are allocated, and then
//! points straight into the engine until the next resize or, for an output of data-dependent size, the next invoke.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_int;
use std::ptr;

use serin::{DType, Error, ErrorKind, Interpreter, Result, TensorInfo, TensorView};

use crate::int_array::IntArray;
use crate::report::Reporter;
use crate::tensor::{Tensor, allocation};

/// The app holds pointers to these, and does not use them during a call on their interpreter.
type Tensors = Box<[UnsafeCell<Tensor>]>;

pub struct Entry {
    /// `None` for the primary graph.
    signature: Option<String>,
    pub inputs: Tensors,
    pub outputs: Tensors,
    is_allocated: Cell<bool>,
}

/// The tensors, for a caller that holds the engine and so runs alone.
#[allow(clippy::mut_from_ref)]
fn exclusive(tensors: &Tensors) -> impl Iterator<Item = (usize, &mut Tensor)> {
    // SAFETY: see `Tensors`.
    tensors.iter().map(|tensor| unsafe { &mut *tensor.get() }).enumerate()
}

impl Entry {
    pub fn new(
        signature: Option<&str>,
        inputs: &[TensorInfo],
        outputs: &[TensorInfo],
        reporter: Reporter,
    ) -> Result<Self> {
        let tensors = |infos: &[TensorInfo]| -> Result<Tensors> {
            infos.iter().map(|info| Tensor::new(info, reporter).map(UnsafeCell::new)).collect()
        };
        let (inputs, outputs) = (tensors(inputs)?, tensors(outputs)?);
        // Strings have no fixed size, so the app writes them to a buffer of the tensor's own.
        for (_, input) in exclusive(&inputs).filter(|(_, input)| input.dtype() == DType::String) {
            input.allocation_type = allocation::DYNAMIC;
        }
        Ok(Self { signature: signature.map(str::to_owned), inputs, outputs, is_allocated: Cell::new(false) })
    }

    /// The engine learns of the shape only when tensors are allocated, so pointers to its memory hold until then.
    pub fn resize(&self, _engine: &mut Interpreter, index: usize, dims: &[c_int]) -> Result<()> {
        let count = self.inputs.len();
        let absent =
            || Error::new(ErrorKind::IndexOutOfRange, format!("there is no such input: the model has {count}"));
        let (_, input) = exclusive(&self.inputs).nth(index).ok_or_else(absent)?;
        if input.dims() != dims {
            input.set_dims(IntArray::new(dims)?)?;
            self.is_allocated.set(false);
        }
        Ok(())
    }

    pub fn allocate(&self, engine: &mut Interpreter) -> Result<()> {
        if self.is_allocated.get() {
            return Ok(());
        }
        engine.select_signature(self.signature.as_deref())?;
        let mut inputs = exclusive(&self.inputs);
        let result = inputs.try_for_each(|(index, input)| engine.resize_input(index, &input.shape()));
        let result = result.and_then(|()| engine.prepare());
        self.is_allocated.set(result.is_ok());
        result.and(self.refresh(engine))
    }

    pub fn invoke(&self, engine: &mut Interpreter) -> Result<()> {
        if !self.is_allocated.get() {
            return Err(Error::new(
                ErrorKind::NotReady,
                "allocate tensors before the first invoke, and after a resize",
            ));
        }
        engine.select_signature(self.signature.as_deref())?;
        for (index, input) in exclusive(&self.inputs) {
            if input.allocation_type == allocation::DYNAMIC && input.bytes > 0 {
                engine.set_input(index, TensorView::from_bytes(input.dtype(), &input.shape(), input.contents()?))?;
            }
        }
        let result = engine.invoke();
        result.and(self.refresh(engine))
    }

    /// Points each tensor at the engine's memory, or at nothing where the engine has none.
    fn refresh(&self, engine: &mut Interpreter) -> Result<()> {
        let is_allocated = self.is_allocated.get();
        for (index, output) in exclusive(&self.outputs) {
            output.data = ptr::null_mut();
            if let Some(view) = engine.output(index).ok().filter(|_| is_allocated) {
                output.point_at(view)?;
            }
        }
        for (index, input) in exclusive(&self.inputs).filter(|(_, input)| input.allocation_type != allocation::DYNAMIC)
        {
            input.data = ptr::null_mut();
            if is_allocated && input.dtype().bits() > 0 {
                input.data = engine.input_mut(index)?.into_bytes().as_mut_ptr().cast();
            }
        }
        Ok(())
    }
}
