//! The tensors of one subgraph, under TensorFlow Lite's rules.
//!
//! A tensor keeps its address for the life of the interpreter. Its data is NULL until tensors are allocated, and then
//! points straight into the engine until the next resize or, for an output of data-dependent size, the next invoke.
//!
//! An app may also write a pointer of its own into a tensor, as go-tflite does for strings. Each invoke then copies
//! from or to that memory.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use serin::{DType, Error, ErrorKind, Interpreter, Result, TensorInfo, TensorView};

use crate::int_array::IntArray;
use crate::invalid;
use crate::report::Reporter;
use crate::tensor::{Tensor, allocation};

/// Owns a tensor that the app holds a pointer to, which a `Box` would invalidate whenever it moved.
struct Slot {
    tensor: NonNull<Tensor>,
    /// The engine's memory that the tensor was last pointed at, or NULL.
    lent: *mut c_void,
}

impl Slot {
    fn new(info: &TensorInfo, reporter: Reporter) -> Result<Self> {
        let tensor = Box::leak(Box::new(Tensor::new(info, reporter)?));
        Ok(Self { tensor: NonNull::from(tensor), lent: ptr::null_mut() })
    }

    fn tensor(&mut self) -> &mut Tensor {
        // SAFETY: `new` made the tensor, which lives until this slot drops, and `&mut self` keeps the rest of the
        // library away from it. TensorFlow Lite's API forbids the app to use it during a call on its interpreter.
        unsafe { self.tensor.as_mut() }
    }

    /// Whether the data is the engine's, and neither the tensor's own nor the app's.
    fn is_lent(&mut self) -> bool {
        let lent = self.lent;
        let tensor = self.tensor();
        tensor.allocation_type == allocation::ARENA && tensor.data == lent
    }

    fn lend(&mut self, data: *mut c_void) {
        self.lent = data;
        self.tensor().data = data;
    }

    /// Forgets where a tensor of the arena pointed, even if the app chose that, as a new allocation does.
    fn take_back(&mut self) {
        if self.tensor().allocation_type == allocation::ARENA {
            self.lend(ptr::null_mut());
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // SAFETY: `new` leaked this box, and the API ends the app's use of a tensor with its interpreter.
        drop(unsafe { Box::from_raw(self.tensor.as_ptr()) });
    }
}

/// Where an entry's tensors are. These never change, so the app may ask for them during another call.
pub struct Addresses {
    pub inputs: Vec<*mut Tensor>,
    pub outputs: Vec<*mut Tensor>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    New,
    Allocated,
    /// Since it was allocated.
    Resized,
}

pub struct Entry {
    /// `None` for the primary graph.
    signature: Option<String>,
    inputs: Vec<Slot>,
    outputs: Vec<Slot>,
    stage: Stage,
}

// SAFETY: the slots own their tensors, which point only at their own memory, at the app's, or into the engine that
// `Session` moves together with the entry.
unsafe impl Send for Entry {}

impl Entry {
    pub fn new(
        signature: Option<&str>,
        inputs: &[TensorInfo],
        outputs: &[TensorInfo],
        reporter: Reporter,
    ) -> Result<Self> {
        let slots = |infos: &[TensorInfo]| -> Result<Vec<Slot>> {
            infos.iter().map(|info| Slot::new(info, reporter)).collect()
        };
        let mut inputs = slots(inputs)?;
        // Strings have no fixed size, so the app writes them to a buffer of the tensor's own.
        for input in inputs.iter_mut().map(Slot::tensor).filter(|input| input.dtype() == DType::String) {
            input.allocation_type = allocation::DYNAMIC;
        }
        Ok(Self { signature: signature.map(str::to_owned), inputs, outputs: slots(outputs)?, stage: Stage::New })
    }

    pub fn addresses(&self) -> Addresses {
        let addresses = |slots: &[Slot]| slots.iter().map(|slot| slot.tensor.as_ptr()).collect();
        Addresses { inputs: addresses(&self.inputs), outputs: addresses(&self.outputs) }
    }

    /// The engine learns of the shape only when tensors are allocated, so pointers to its memory hold until then.
    pub fn resize(&mut self, index: usize, dims: &[c_int]) -> Result<()> {
        let count = self.inputs.len();
        let absent =
            || Error::new(ErrorKind::IndexOutOfRange, format!("there is no such input: the model has {count}"));
        let input = self.inputs.get_mut(index).ok_or_else(absent)?.tensor();
        if input.dims() == dims {
            return Ok(());
        }
        if !matches!(input.allocation_type, allocation::ARENA | allocation::DYNAMIC) {
            return Err(invalid(format!("{:?} holds the app's own memory, whose size is fixed", input.name())));
        }
        input.set_dims(IntArray::new(dims)?)?;
        if self.stage == Stage::Allocated {
            self.stage = Stage::Resized;
        }
        Ok(())
    }

    pub fn allocate(&mut self, engine: &mut Interpreter) -> Result<()> {
        if self.stage == Stage::Allocated {
            return Ok(());
        }
        engine.select_signature(self.signature.as_deref())?;
        self.inputs.iter_mut().chain(&mut self.outputs).for_each(Slot::take_back);
        for (index, input) in self.inputs.iter_mut().enumerate() {
            engine.resize_input(index, &input.tensor().shape())?;
        }
        engine.prepare()?;
        // As in TensorFlow Lite, a recurrent layer starts afresh on a new shape.
        if self.stage == Stage::Resized && self.signature.is_none() {
            engine.reset_variable_tensors();
        }
        self.stage = Stage::Allocated;
        self.lend_memory(engine)
    }

    pub fn invoke(&mut self, engine: &mut Interpreter) -> Result<()> {
        if self.stage != Stage::Allocated {
            let advice = "allocate tensors before the first invoke, and after a resize";
            return Err(Error::new(ErrorKind::NotReady, advice));
        }
        engine.select_signature(self.signature.as_deref())?;
        let invoked = self.copy_inputs(engine).and_then(|()| engine.invoke());
        // Even a failure may have moved the engine's memory.
        let lent = self.lend_memory(engine);
        invoked.and(lent)?;
        self.copy_outputs(engine)
    }

    /// Gives the engine each input whose data lies elsewhere.
    fn copy_inputs(&mut self, engine: &mut Interpreter) -> Result<()> {
        for (index, slot) in self.inputs.iter_mut().enumerate() {
            if slot.is_lent() {
                continue;
            }
            let input = slot.tensor();
            // The app may have written new dimensions along with the data.
            let shape = input.shape();
            engine.resize_input(index, &shape)?;
            let is_unwritten_text = input.dtype() == DType::String && input.bytes == 0;
            if is_unwritten_text {
                engine.set_input_strings(index, &vec![""; shape.iter().product()])?;
            } else {
                engine.set_input(index, TensorView::from_bytes(input.dtype(), &shape, input.contents()?))?;
            }
        }
        Ok(())
    }

    /// Fills each output that the app has pointed at memory of its own.
    fn copy_outputs(&mut self, engine: &Interpreter) -> Result<()> {
        for (index, slot) in self.outputs.iter_mut().enumerate() {
            if !slot.is_lent() {
                let bytes = engine.output(index)?.bytes();
                // SAFETY: the engine's view has that many bytes.
                unsafe { slot.tensor().fill_from(bytes.as_ptr(), bytes.len())? };
            }
        }
        Ok(())
    }

    /// Points each tensor that has no other memory at the engine's, or at nothing where the engine has none.
    fn lend_memory(&mut self, engine: &mut Interpreter) -> Result<()> {
        for (index, output) in self.outputs.iter_mut().enumerate() {
            if !output.is_lent() {
                continue;
            }
            output.lend(ptr::null_mut());
            if let Ok(view) = engine.output(index) {
                output.tensor().point_at(view)?;
                output.lent = output.tensor().data;
            }
        }
        for (index, input) in self.inputs.iter_mut().enumerate() {
            if input.is_lent() && input.tensor().dtype().bits() > 0 {
                input.lend(ptr::null_mut());
                input.lend(engine.input_mut(index)?.into_bytes().as_mut_ptr().cast());
            }
        }
        Ok(())
    }
}
