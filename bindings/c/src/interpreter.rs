//! The interpreter's handle: its lock, its life, and the calls that run it.

use std::ffi::c_char;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, RwLock, TryLockError, TryLockResult};

use engine::{CancelToken, Interpreter, TensorInfo};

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
    session: RwLock<Session>,
    /// Outside the lock, like the token, because the calls that read them cannot fail.
    counts: [AtomicUsize; 2],
    /// The token that the invoke in progress obeys.
    token: Mutex<CancelToken>,
    /// Closes when the last invoke in the background has let go of the handle.
    background: Mutex<Option<Receiver<()>>>,
}

impl SerinInterpreter {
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
        // SAFETY: by the caller's word, and after that because freeing waits for `ended`.
        let handle = unsafe { &*handle };
        let mut session = entered(handle.session.try_write()).map_err(|busy| started.send(Err(busy))).ok()?;
        *lock(&handle.token) = token.clone();
        *lock(&handle.background) = Some(ended);
        started.send(Ok(())).ok()?;
        let status = guard(|| Ok(session.interpreter.invoke_with(token)?));
        *lock(&handle.token) = session.interpreter.cancel_token();
        Some(status)
    }
}

/// The interpreter, and what its views and descriptions point into.
pub(crate) struct Session {
    pub interpreter: Interpreter,
    entries: Vec<Entry>,
    selected: usize,
}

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

    /// Catches up with the interpreter's selection, and returns its numbers of inputs and outputs.
    fn follow_selection(&mut self) -> [usize; 2] {
        let Self { interpreter, entries, selected } = self;
        let (signature, counts) = (interpreter.signature(), [interpreter.inputs().len(), interpreter.outputs().len()]);
        *selected = entries.iter().position(|entry| entry.signature.as_deref() == signature).unwrap_or(entries.len());
        if *selected == entries.len() {
            let [inputs, outputs] = counts.map(Ports::new);
            entries.push(Entry { signature: signature.map(str::to_owned), inputs, outputs });
        }
        counts
    }
}

/// A fault in one call does not lock the app out.
pub(crate) fn entered<T>(attempt: TryLockResult<T>) -> Result<T> {
    match attempt {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => {
            Err(Failure(SERIN_BUSY, "the handle is in another call; give each thread its own".to_owned()))
        }
    }
}

/// Runs a call that only reads the interpreter.
pub(crate) fn reading(handle: Option<&SerinInterpreter>, call: impl FnOnce(&Session) -> Result<()>) -> SerinStatus {
    guard(|| call(&*entered(required(handle, "interpreter")?.session.try_read())?))
}

/// Runs a call that changes the interpreter.
///
/// # Safety
/// `handle` is a live handle or NULL. It comes as a pointer, since other threads may hold it too.
pub(crate) unsafe fn writing(
    handle: *mut SerinInterpreter,
    call: impl FnOnce(&mut Session) -> Result<()>,
) -> SerinStatus {
    // SAFETY: by the caller's word.
    guard(|| call(&mut *entered(required(unsafe { handle.as_ref() }, "interpreter")?.session.try_write())?))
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
            let token = Mutex::new(interpreter.cancel_token());
            let mut session = Session { interpreter, entries: Vec::new(), selected: 0 };
            let counts = session.follow_selection().map(AtomicUsize::new);
            Ok(SerinInterpreter { session: RwLock::new(session), counts, token, background: Mutex::default() })
        })
    })
}

/// Frees the interpreter and stops its workers. It cancels an invoke in the background, and waits for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_free(interpreter: *mut SerinInterpreter) {
    // SAFETY: the caller passes a live handle or NULL.
    let Some(handle) = (unsafe { interpreter.as_ref() }) else { return };
    if let Some(ended) = lock(&handle.background).take() {
        lock(&handle.token).cancel();
        ended.into_iter().for_each(drop);
    }
    // SAFETY: the handle came from a box, and nothing else uses it now.
    free(Some(unsafe { Box::from_raw(interpreter) }));
}

/// Selects the signature that later calls apply to, or with NULL the primary graph.
/// Each keeps its own inputs, outputs and views while another is selected, and they all share the model's state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_select_signature(
    interpreter: *mut SerinInterpreter,
    name: *const c_char,
) -> SerinStatus {
    // SAFETY: the caller passes a live handle and a string, or NULL for either; `writing` refuses a NULL handle.
    unsafe {
        writing(interpreter, |session| {
            session.interpreter.select_signature(optional_text(name, "name")?)?;
            (*interpreter)
                .counts
                .iter()
                .zip(session.follow_selection())
                .for_each(|(to, count)| to.store(count, Relaxed));
            Ok(())
        })
    }
}

/// The number of inputs.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_input_count(interpreter: Option<&SerinInterpreter>) -> usize {
    interpreter.map_or(0, |handle| handle.counts[0].load(Relaxed))
}

/// The number of outputs.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_output_count(interpreter: Option<&SerinInterpreter>) -> usize {
    interpreter.map_or(0, |handle| handle.counts[1].load(Relaxed))
}

/// Plans for the present input shapes and packs the weights, which the first invoke otherwise does.
/// Each output whose shape follows from those of the inputs can then be viewed. It keeps its address until an input is
/// resized, and its values mean nothing until an invoke.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_prepare(interpreter: *mut SerinInterpreter) -> SerinStatus {
    // SAFETY: the caller passes a live handle or NULL.
    unsafe { writing(interpreter, |session| Ok(session.interpreter.prepare()?)) }
}

/// Computes the outputs from the inputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_invoke(interpreter: *mut SerinInterpreter) -> SerinStatus {
    // SAFETY: the caller passes a live handle or NULL.
    unsafe { writing(interpreter, |session| Ok(session.interpreter.invoke()?)) }
}

/// Invokes until `token` is cancelled, which may have happened already.
/// During this call, `serin_interpreter_cancel` cancels the token.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_invoke_with(
    interpreter: *mut SerinInterpreter,
    token: Option<&SerinCancelToken>,
) -> SerinStatus {
    // SAFETY: the caller passes a live handle or NULL, which `writing` refuses.
    unsafe {
        writing(interpreter, |session| {
            let (token, obeyed) = (&required(token, "token")?.0, &(*interpreter).token);
            *lock(obeyed) = token.clone();
            let result = session.interpreter.invoke_with(token);
            *lock(obeyed) = session.interpreter.cancel_token();
            Ok(result?)
        })
    }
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
    // SAFETY: the caller passes a live handle, and arrays and views that are true to their sizes, or NULL for any.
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

/// Makes the invoke in progress return `SERIN_CANCELLED` promptly; does nothing if there is none. Any thread may call it.
/// The interpreter works afterwards. The model's state is as the cancelled invoke left it.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_cancel(interpreter: Option<&SerinInterpreter>) -> SerinStatus {
    guard(|| required(interpreter, "interpreter").map(|handle| lock(&handle.token).cancel()))
}

/// Puts variables, hash tables and recurrent state back as they were at the start. The inputs stay.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_reset_state(interpreter: *mut SerinInterpreter) -> SerinStatus {
    // SAFETY: the caller passes a live handle or NULL.
    unsafe {
        writing(interpreter, |session| {
            session.interpreter.reset_state();
            Ok(())
        })
    }
}
