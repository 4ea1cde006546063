//! The interpreter's handle: its life, and the calls that run it.

use std::ffi::c_char;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use engine::{CancelToken, Guarded, Interpreter, TensorInfo};

use crate::arguments::{array, create, optional_text, required, text};
use crate::cancel::SerinCancelToken;
use crate::info::{Infos, SerinTensorInfo};
use crate::interpreter_options::SerinInterpreterOptions;
use crate::model::SerinModel;
use crate::status::*;
use crate::tensor::{Given, SerinTensorView, ViewParts};

/// Runs a model, which it keeps alive. It holds the inputs, the outputs, the model's state and the workers.
/// Calls apply to the selected entry point, which at first is the primary graph. Inputs start as zeros.
pub struct SerinInterpreter {
    session: Guarded<Session>,
    /// The two counts are outside the guard, because the calls that read them cannot fail.
    input_count: AtomicUsize,
    output_count: AtomicUsize,
    /// Closes when the last invoke in the background has let go of the handle.
    background: Mutex<Option<Receiver<()>>>,
}

impl SerinInterpreter {
    fn new(interpreter: Interpreter) -> Self {
        let input_count = AtomicUsize::new(interpreter.inputs().len());
        let output_count = AtomicUsize::new(interpreter.outputs().len());
        let token = interpreter.cancel_token();
        let mut session = Session { interpreter, entries: Vec::new(), selected: 0 };
        session.follow_selection();
        let session = Guarded::new("interpreter", session, token);
        Self { session, input_count, output_count, background: Mutex::default() }
    }

    /// Enters the interpreter, tells `started` whether that worked, and if so invokes and gives the status.
    ///
    /// # Safety
    /// `handle` is live until `started` is told. It comes as a pointer, since it may be freed as this call ends.
    pub(crate) unsafe fn invoke_once_started(
        handle: *const Self,
        token: &CancelToken,
        started: &Sender<Result<()>>,
    ) -> Option<SerinStatus> {
        // Declared first, so dropped last.
        let (_running, ended) = mpsc::channel();
        // SAFETY: this function's caller keeps the handle until `started` is told, and from then on
        // `serin_interpreter_free` waits for `ended`.
        let handle = unsafe { &*handle };
        let outcome = handle.session.run(Some(token), |session, token| {
            *lock(&handle.background) = Some(ended);
            started.send(Ok(())).ok()?;
            Some(guard(|| Ok(session.interpreter.invoke_with(token)?)))
        });
        outcome.map_err(|busy| started.send(Err(busy.into()))).ok()?
    }
}

/// The interpreter, and what its views and descriptions point into.
pub(crate) struct Session {
    pub interpreter: Interpreter,
    entries: Vec<Entry>,
    selected: usize,
}

// SAFETY: threads share a session only in `reading`, whose callers look at the interpreter's tensors and their
// descriptions. The parts that are not `Sync` (the kernels, the state and the pool) are reached only through `&mut`.
unsafe impl Sync for Session {}

pub(crate) struct Entry {
    signature: Option<String>,
    pub inputs: Ports,
    pub outputs: Ports,
}

/// The inputs or the outputs of an entry point.
pub(crate) struct Ports {
    parts: Box<[Mutex<ViewParts>]>,
    infos: OnceLock<Infos>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ports {
    fn new(count: usize) -> Self {
        Self { parts: (0..count).map(|_| Mutex::default()).collect(), infos: OnceLock::new() }
    }

    pub(crate) fn parts(&self, index: usize) -> MutexGuard<'_, ViewParts> {
        lock(&self.parts[index])
    }

    pub(crate) fn info(&self, tensors: &[TensorInfo], index: usize) -> SerinTensorInfo {
        self.infos.get_or_init(|| Infos::new(tensors)).list[index]
    }
}

impl Session {
    pub(crate) fn entry(&self) -> &Entry {
        &self.entries[self.selected]
    }

    pub(crate) fn split(&mut self) -> (&mut Interpreter, &Entry) {
        (&mut self.interpreter, &self.entries[self.selected])
    }

    /// Catches up with the interpreter's selection.
    fn follow_selection(&mut self) {
        let Self { interpreter, entries, selected } = self;
        let signature = interpreter.signature();
        *selected = entries.iter().position(|entry| entry.signature.as_deref() == signature).unwrap_or(entries.len());
        if *selected == entries.len() {
            entries.push(Entry {
                signature: signature.map(str::to_owned),
                inputs: Ports::new(interpreter.inputs().len()),
                outputs: Ports::new(interpreter.outputs().len()),
            });
        }
    }
}

/// Runs a call that only reads the interpreter.
pub(crate) fn reading(handle: Option<&SerinInterpreter>, call: impl FnOnce(&Session) -> Result<()>) -> SerinStatus {
    guard(|| call(&*required(handle, "interpreter")?.session.read()?))
}

/// Runs a call that changes the interpreter.
///
/// # Safety
/// `handle` is a live handle or NULL. It comes as a pointer, since other threads may hold it too.
pub(crate) unsafe fn writing(
    handle: *mut SerinInterpreter,
    call: impl FnOnce(&mut Session) -> Result<()>,
) -> SerinStatus {
    // SAFETY: this function's caller promises a live handle or NULL.
    let handle = unsafe { handle.as_ref() };
    guard(|| call(&mut *required(handle, "interpreter")?.session.enter()?))
}

/// Creates an interpreter. If the part of the model that it would run needs operators that are missing, the status is
/// `SERIN_UNSUPPORTED`, and the message names them all.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_create(
    model: Option<&SerinModel>,
    options: Option<&SerinInterpreterOptions>,
    out: Option<&mut *mut SerinInterpreter>,
) -> SerinStatus {
    guard(|| {
        create(out, || {
            let model = &required(model, "model")?.model;
            let interpreter = options.unwrap_or(&SerinInterpreterOptions::default()).0.create(model)?;
            Ok(SerinInterpreter::new(interpreter))
        })
    })
}

/// Frees the interpreter and stops its workers. It cancels an invoke in the background, and waits for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_free(interpreter: *mut SerinInterpreter) {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    let Some(handle) = (unsafe { interpreter.as_ref() }) else { return };
    if let Some(ended) = lock(&handle.background).take() {
        handle.session.close();
        ended.into_iter().for_each(drop);
    }
    // SAFETY: `create` boxed the handle, `serin.h` forbids the app another call on it now, and the background has let
    // go.
    free(Some(unsafe { Box::from_raw(interpreter) }));
}

/// Selects the signature that later calls apply to, or with NULL the primary graph.
/// Each keeps its own inputs, outputs and views while another is selected, and they all share the model's state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_select_signature(
    interpreter: *mut SerinInterpreter,
    name: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    let handle = unsafe { interpreter.as_ref() };
    guard(|| {
        let handle = required(handle, "interpreter")?;
        let mut session = handle.session.enter()?;
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        session.interpreter.select_signature(unsafe { optional_text(name, "name") }?)?;
        session.follow_selection();
        handle.input_count.store(session.interpreter.inputs().len(), Relaxed);
        handle.output_count.store(session.interpreter.outputs().len(), Relaxed);
        Ok(())
    })
}

/// The number of inputs.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_input_count(interpreter: Option<&SerinInterpreter>) -> usize {
    interpreter.map_or(0, |handle| handle.input_count.load(Relaxed))
}

/// The number of outputs.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_output_count(interpreter: Option<&SerinInterpreter>) -> usize {
    interpreter.map_or(0, |handle| handle.output_count.load(Relaxed))
}

/// Plans for the present input shapes and packs the weights, which the first invoke otherwise does.
/// Each output whose shape follows from those of the inputs can then be viewed. It keeps its address until an input is
/// resized, and its values mean nothing until an invoke.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_prepare(interpreter: *mut SerinInterpreter) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe { writing(interpreter, |session| Ok(session.interpreter.prepare()?)) }
}

/// Computes the outputs from the inputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_invoke(interpreter: *mut SerinInterpreter) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe { writing(interpreter, |session| Ok(session.interpreter.invoke()?)) }
}

/// Invokes until `token` is cancelled, which may have happened already.
/// During this call, `serin_interpreter_cancel` cancels the token.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_invoke_with(
    interpreter: *mut SerinInterpreter,
    token: Option<&SerinCancelToken>,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    let handle = unsafe { interpreter.as_ref() };
    guard(|| {
        let session = &required(handle, "interpreter")?.session;
        let token = &required(token, "token")?.0;
        Ok(session.run(Some(token), |session, token| session.interpreter.invoke_with(token))??)
    })
}

/// Sets exactly the inputs that the model wants, and invokes. A missing, surplus or repeated input is an error.
/// `names` has a name for each of the `count` inputs, or is NULL if they are in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_predict(
    interpreter: *mut SerinInterpreter,
    names: *const *const c_char,
    inputs: *const SerinTensorView,
    count: usize,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle, `count` zero-terminated names, and `count` views whose pointers
    // lead to as much as they say, or NULL.
    unsafe {
        writing(interpreter, |Session { interpreter, .. }| {
            // Copied, since one may view an input that is replaced before its turn.
            let copy = |view| Ok(Given::read(view)?.view().to_buf()?);
            let given = array(inputs, count, "inputs")?.iter().map(copy).collect::<Result<Vec<_>>>()?;
            let views = given.iter().map(|tensor| tensor.view());
            if names.is_null() {
                interpreter.predict(&views.collect::<Vec<_>>())?;
            } else {
                let named = array(names, count, "names")?.iter().zip(views);
                let named = named.map(|(&name, view)| Ok((text(name, "name")?, view))).collect::<Result<Vec<_>>>()?;
                interpreter.predict_named(&named)?;
            }
            Ok(())
        })
    }
}

/// Makes an output and an input one buffer, so that each invoke reads what the last one wrote, with no copy.
/// The buffer starts with the input's value. Setting the input changes the output too. If the output comes in another
/// shape, the input takes it. This call ends the views of the input and of all the outputs; a later view of the buffer
/// is valid until its shape changes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_carry(
    interpreter: *mut SerinInterpreter,
    output: usize,
    input: usize,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe { writing(interpreter, |session| Ok(session.interpreter.carry(output, input)?)) }
}

/// As `serin_interpreter_carry`, into the input with this name of any signature, or with NULL of the primary graph.
/// All that is carried together is one buffer, and this call ends every view of it and of those signatures' outputs. If
/// the output is carried already, that buffer keeps its value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_carry_to(
    interpreter: *mut SerinInterpreter,
    output: usize,
    signature: *const c_char,
    input: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle and zero-terminated texts, or NULL for any.
    unsafe {
        writing(interpreter, |session| {
            Ok(session.interpreter.carry_to(output, optional_text(signature, "signature")?, text(input, "input")?)?)
        })
    }
}

/// Makes the invoke in progress return `SERIN_CANCELLED` promptly; does nothing if there is none. Any thread may call it.
/// The interpreter works afterwards. The model's state is as the cancelled invoke left it.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_cancel(interpreter: Option<&SerinInterpreter>) -> SerinStatus {
    guard(|| required(interpreter, "interpreter").map(|handle| handle.session.cancel()))
}

/// Puts variables, hash tables and recurrent state back as they were at the start, and zeroes the inputs that are
/// carried into. The other inputs stay.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_reset_state(interpreter: *mut SerinInterpreter) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass a live handle or NULL.
    unsafe {
        writing(interpreter, |session| {
            session.interpreter.reset_state();
            Ok(())
        })
    }
}
