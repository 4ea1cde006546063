//! `TfLiteInterpreter`.

use std::cell::UnsafeCell;
use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use serin::{CancelToken, Model, Result};

use crate::entry::Entry;
use crate::options::Options;
use crate::report::{Reporter, Reports, Status, status, with};
use crate::signature::Signature;
use crate::tensor::Tensor;
use crate::{c_slice, invalid};

/// Shared with the signature runners, so that handles may be deleted in any order.
pub struct Interpreter {
    engine: Mutex<serin::Interpreter>,
    /// `None` unless the options enabled cancellation.
    token: Option<CancelToken>,
    reporter: Reporter,
    /// The primary graph comes first.
    pub entries: Vec<Entry>,
    pub signatures: Vec<Signature>,
}

// SAFETY: the entries change only while the engine is locked, and own their memory or point into the engine.
unsafe impl Send for Interpreter {}
// SAFETY: as above.
unsafe impl Sync for Interpreter {}

impl Interpreter {
    fn new(model: &Model, options: &Options) -> Result<Self> {
        let (engine, reporter) = (options.to_engine()?.create(model)?, options.reporter);
        let mut entries = vec![Entry::new(None, model.inputs(), model.outputs(), reporter)?];
        let signatures = model.signatures().iter().map(|it| Signature::new(model, it, &mut entries, reporter));
        let signatures = signatures.collect::<Result<_>>()?;
        let token = options.is_cancellable.then(|| engine.cancel_token());
        Ok(Self { engine: Mutex::new(engine), token, reporter, entries, signatures })
    }

    pub fn engine(&self) -> Result<MutexGuard<'_, serin::Interpreter>> {
        match self.engine.try_lock() {
            Ok(engine) => Ok(engine),
            Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Err(invalid("the interpreter is in use by another call")),
        }
    }

    /// # Safety
    /// `dims` is NULL or points to `rank` numbers.
    pub unsafe fn resize(&self, entry: usize, index: usize, dims: *const c_int, rank: i32) -> Result<()> {
        let rank = usize::try_from(rank).map_err(|_| invalid(format!("a rank cannot be {rank}")))?;
        // SAFETY: the caller's contract. Copied, because the app may pass the tensor's own.
        let dims = unsafe { c_slice(dims, rank, "the shape")? }.to_vec();
        self.entries[entry].resize(&mut *self.engine()?, index, &dims)
    }

    pub fn cancel(&self) -> Result<()> {
        let disabled = || invalid("call TfLiteInterpreterOptionsEnableCancellation before creating the interpreter");
        self.token.as_ref().map(CancelToken::cancel).ok_or_else(disabled)
    }
}

impl Reports for Interpreter {
    fn reporter(&self) -> Reporter {
        self.reporter
    }
}

fn tensor_at(tensors: &[UnsafeCell<Tensor>], index: i32, role: &str) -> Result<*mut Tensor> {
    let absent = || invalid(format!("there is no {role} {index}: the model has {}", tensors.len()));
    Ok(tensors.get(index as usize).ok_or_else(absent)?.get())
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterCreate(model: Option<&Model>, options: Option<&Options>) -> *const Interpreter {
    let options = options.cloned().unwrap_or_default();
    let create = || Interpreter::new(model.ok_or_else(|| invalid("the model is NULL"))?, &options);
    options.reporter.attempt(create).map_or(ptr::null(), |interpreter| Arc::into_raw(Arc::new(interpreter)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterDelete(interpreter: *const Interpreter) {
    if !interpreter.is_null() {
        // SAFETY: the app gives back the count that it got from `TfLiteInterpreterCreate`.
        drop(unsafe { Arc::from_raw(interpreter) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetInputTensorCount(interpreter: Option<&Interpreter>) -> i32 {
    interpreter.map_or(0, |interpreter| interpreter.entries[0].inputs.len() as i32)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetOutputTensorCount(interpreter: Option<&Interpreter>) -> i32 {
    interpreter.map_or(0, |interpreter| interpreter.entries[0].outputs.len() as i32)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetInputTensor(interpreter: Option<&Interpreter>, index: i32) -> *mut Tensor {
    with(interpreter, |it| tensor_at(&it.entries[0].inputs, index, "input")).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetOutputTensor(interpreter: Option<&Interpreter>, index: i32) -> *mut Tensor {
    with(interpreter, |it| tensor_at(&it.entries[0].outputs, index, "output")).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterResizeInputTensor(
    interpreter: Option<&Interpreter>,
    index: i32,
    dims: *const c_int,
    rank: i32,
) -> Status {
    // SAFETY: the API's contract.
    status(interpreter, |it| unsafe { it.resize(0, index as usize, dims, rank) })
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterAllocateTensors(interpreter: Option<&Interpreter>) -> Status {
    status(interpreter, |it| it.entries[0].allocate(&mut *it.engine()?))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterInvoke(interpreter: Option<&Interpreter>) -> Status {
    status(interpreter, |it| it.entries[0].invoke(&mut *it.engine()?))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterCancel(interpreter: Option<&Interpreter>) -> Status {
    status(interpreter, Interpreter::cancel)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterResetVariableTensors(interpreter: Option<&Interpreter>) -> Status {
    status(interpreter, |it| it.engine().map(|mut engine| engine.reset_state()))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetSignatureCount(interpreter: Option<&Interpreter>) -> i32 {
    interpreter.map_or(0, |interpreter| interpreter.signatures.len() as i32)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetSignatureKey(interpreter: Option<&Interpreter>, index: i32) -> *const c_char {
    interpreter.and_then(|it| it.signatures.get(index as usize)).map_or(ptr::null(), |signature| signature.key.as_ptr())
}
