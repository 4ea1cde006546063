//! `TfLiteInterpreter`.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::Arc;

use serin::{Guarded, Model, Result, TensorInfo};

use crate::delegate::{Delegate, Request};
use crate::entry::{Addresses, Entry};
use crate::options::{Options, useful_threads};
use crate::report::{APPLICATION_ERROR, ERROR, OK, Reporter, Reports, Status, status, with};
use crate::signature::Signature;
use crate::tensor::Tensor;
use crate::{c_slice, invalid};

/// The position of the primary graph's entry.
pub const PRIMARY: usize = 0;

/// All that a call may change.
struct Session {
    engine: serin::Interpreter,
    entries: Vec<Entry>,
}

/// Shared with the signature runners, so that handles may be deleted in any order.
pub struct Interpreter {
    session: Guarded<Session>,
    model: Model,
    threads: usize,
    allows_half_precision: bool,
    is_cancellable: bool,
    reporter: Reporter,
    /// For each entry.
    pub addresses: Vec<Addresses>,
    pub signatures: Vec<Signature>,
}

// SAFETY: only the pointers in `addresses` are in question, and the library hands them out without following them.
unsafe impl Send for Interpreter {}
// SAFETY: `addresses` never changes after `new`, and the library does not follow its pointers.
unsafe impl Sync for Interpreter {}

impl Interpreter {
    fn new(model: &Model, options: &Options) -> Result<Self> {
        let engine = options.to_engine()?.create(model)?;
        let reporter = options.reporter;
        let mut entries = vec![Entry::new(None, model.inputs(), model.outputs(), reporter)?];
        let signatures = model.signatures().iter().map(|it| Signature::new(model, it, &mut entries, reporter));
        let signatures = signatures.collect::<Result<_>>()?;
        let addresses = entries.iter().map(Entry::addresses).collect();
        let threads = engine.threads();
        let token = engine.cancel_token();
        let session = Guarded::new("interpreter", Session { engine, entries }, token);
        let Options { is_cancellable, allows_half_precision, .. } = *options;
        let model = model.clone();
        Ok(Self { session, model, threads, allows_half_precision, is_cancellable, reporter, addresses, signatures })
    }

    /// # Safety
    /// `dims` is NULL or points to `rank` numbers.
    pub unsafe fn resize(&self, entry: usize, index: usize, dims: *const c_int, rank: i32) -> Result<()> {
        let rank = usize::try_from(rank).map_err(|_| invalid(format!("a rank cannot be {rank}")))?;
        // SAFETY: this function's caller promises `rank` numbers at `dims`. They are copied at once, because they may
        // be the tensor's own.
        let dims = unsafe { c_slice(dims, rank, "the shape")? }.to_vec();
        self.session.enter()?.entries[entry].resize(index, &dims)
    }

    pub fn allocate(&self, entry: usize) -> Result<()> {
        let Session { engine, entries } = &mut *self.session.enter()?;
        entries[entry].allocate(engine)
    }

    pub fn invoke(&self, entry: usize) -> Result<()> {
        let Session { engine, entries } = &mut *self.session.enter()?;
        entries[entry].invoke(engine)
    }

    pub fn cancel(&self) -> Result<()> {
        if !self.is_cancellable {
            return Err(invalid("call TfLiteInterpreterOptionsEnableCancellation before creating the interpreter"));
        }
        self.session.cancel();
        Ok(())
    }

    /// For a delegate that comes after the interpreter has been created.
    fn warn_if_unmet(&self, request: Request) {
        match request {
            Request::Accelerator(accelerator) => accelerator.warn_of_cpu(self.reporter),
            Request::Xnnpack { threads, allows_half_precision } => {
                let advice = "add the XNNPACK delegate to the options instead";
                if useful_threads(threads) > self.threads {
                    self.reporter.warn(&format!("the interpreter's thread count stays {}: {advice}", self.threads));
                }
                if allows_half_precision && !self.allows_half_precision {
                    self.reporter.warn(&format!("the interpreter stays in single precision: {advice}"));
                }
            }
        }
    }
}

impl Reports for Interpreter {
    fn reporter(&self) -> Reporter {
        self.reporter
    }
}

fn end_at<'a, T>(ends: &'a [T], index: i32, role: &str) -> Result<&'a T> {
    let absent = || invalid(format!("there is no {role} {index}: the model has {}", ends.len()));
    ends.get(index as usize).ok_or_else(absent)
}

fn index_in_graph(ends: &[TensorInfo], index: i32, role: &str) -> Result<i32> {
    Ok(end_at(ends, index, role)?.index() as i32)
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
    interpreter.map_or(0, |interpreter| interpreter.addresses[PRIMARY].inputs.len() as i32)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetOutputTensorCount(interpreter: Option<&Interpreter>) -> i32 {
    interpreter.map_or(0, |interpreter| interpreter.addresses[PRIMARY].outputs.len() as i32)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetInputTensor(interpreter: Option<&Interpreter>, index: i32) -> *mut Tensor {
    with(interpreter, |it| end_at(&it.addresses[PRIMARY].inputs, index, "input").copied()).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetOutputTensor(interpreter: Option<&Interpreter>, index: i32) -> *mut Tensor {
    with(interpreter, |it| end_at(&it.addresses[PRIMARY].outputs, index, "output").copied()).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetInputTensorIndex(interpreter: Option<&Interpreter>, index: i32) -> i32 {
    with(interpreter, |it| index_in_graph(it.model.inputs(), index, "input")).unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetOutputTensorIndex(interpreter: Option<&Interpreter>, index: i32) -> i32 {
    with(interpreter, |it| index_in_graph(it.model.outputs(), index, "output")).unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetVariableTensorCount(interpreter: Option<&Interpreter>) -> i32 {
    interpreter.map_or(0, |interpreter| interpreter.model.variable_tensor_count() as i32)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterModifyGraphWithDelegate(
    interpreter: Option<&Interpreter>,
    delegate: *const Delegate,
) -> Status {
    // SAFETY: the API has the app pass a `TfLiteDelegate`.
    let request = || unsafe { Delegate::request(delegate) };
    match with(interpreter, |it| request().map(|request| it.warn_if_unmet(request))) {
        Ok(()) => OK,
        // This status tells the app that the interpreter still works, on the CPU.
        Err(_) if interpreter.is_some() => APPLICATION_ERROR,
        Err(_) => ERROR,
    }
}

/// No output has a buffer handle, so each is always readable.
#[unsafe(no_mangle)]
extern "C" fn TfLiteSetAllowBufferHandleOutput(_: *const Interpreter, _allow: bool) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterResizeInputTensor(
    interpreter: Option<&Interpreter>,
    index: i32,
    dims: *const c_int,
    rank: i32,
) -> Status {
    // SAFETY: the API has the app pass `rank` numbers at `dims`.
    status(interpreter, |it| unsafe { it.resize(PRIMARY, index as usize, dims, rank) })
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterAllocateTensors(interpreter: Option<&Interpreter>) -> Status {
    status(interpreter, |it| it.allocate(PRIMARY))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterInvoke(interpreter: Option<&Interpreter>) -> Status {
    status(interpreter, |it| it.invoke(PRIMARY))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterCancel(interpreter: Option<&Interpreter>) -> Status {
    status(interpreter, Interpreter::cancel)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterResetVariableTensors(interpreter: Option<&Interpreter>) -> Status {
    status(interpreter, |it| it.session.enter().map(|mut session| session.engine.reset_variable_tensors()))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetSignatureCount(interpreter: Option<&Interpreter>) -> i32 {
    interpreter.map_or(0, |interpreter| interpreter.signatures.len() as i32)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetSignatureKey(interpreter: Option<&Interpreter>, index: i32) -> *const c_char {
    interpreter.and_then(|it| it.signatures.get(index as usize)).map_or(ptr::null(), |signature| signature.key.as_ptr())
}
