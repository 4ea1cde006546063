//! The options of an interpreter.

use std::ffi::c_char;

use engine::InterpreterOptions;

use crate::arguments::{create, required, text};
use crate::resolver::SerinResolver;
use crate::status::*;

/// How to create an interpreter. Names are copied, and are checked by `serin_interpreter_create`.
#[derive(Default)]
pub struct SerinInterpreterOptions(pub(crate) InterpreterOptions);

/// # Safety
/// `name` is a string or NULL.
unsafe fn set_name(
    options: Option<&mut SerinInterpreterOptions>,
    name: *const c_char,
    set: for<'a> fn(&'a mut InterpreterOptions, &str) -> &'a mut InterpreterOptions,
) -> SerinStatus {
    guard(|| {
        // SAFETY: this function's caller promises zero-terminated text or NULL.
        set(&mut required(options, "options")?.0, unsafe { text(name, "name") }?);
        Ok(())
    })
}

/// Creates the defaults: one thread, the best instructions that the CPU has, and the whole of the primary graph.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_options_create(out: Option<&mut *mut SerinInterpreterOptions>) -> SerinStatus {
    guard(|| create(out, || Ok(SerinInterpreterOptions::default())))
}

/// How many threads an invoke uses, the caller's among them: at most 256, or zero for one on each fast core.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_options_set_threads(
    options: Option<&mut SerinInterpreterOptions>,
    threads: i32,
) -> SerinStatus {
    guard(|| {
        let negative = |_| Failure(SERIN_INVALID_ARGUMENT, format!("the thread count is negative: {threads}"));
        required(options, "options")?.0.threads(usize::try_from(threads).map_err(negative)?);
        Ok(())
    })
}

/// Caps the instruction set, with a name such as `scalar`, `avx2` or `neon`. This overrides the variable `SERIN_ISA`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_options_set_isa(
    options: Option<&mut SerinInterpreterOptions>,
    name: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    unsafe { set_name(options, name, InterpreterOptions::isa) }
}

/// Lets float layers, and the tensors between them, use half precision on Arm CPUs that have it, which is
/// faster and less exact. Inputs and outputs keep their types. Other CPUs ignore it.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_options_set_half_precision(
    options: Option<&mut SerinInterpreterOptions>,
    allow: bool,
) -> SerinStatus {
    guard(|| {
        required(options, "options")?.0.half_precision(allow);
        Ok(())
    })
}

/// Starts with this signature selected, and not the primary graph. Feeds and fetches then apply to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_options_set_signature(
    options: Option<&mut SerinInterpreterOptions>,
    name: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    unsafe { set_name(options, name, InterpreterOptions::signature) }
}

/// Makes any tensor an input, in place of what computes it.
/// The inputs are then the feeds in the order given, followed by the model's own that are still needed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_options_add_feed(
    options: Option<&mut SerinInterpreterOptions>,
    name: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    unsafe { set_name(options, name, InterpreterOptions::feed) }
}

/// Makes any tensor an output. The outputs are then the fetches alone, in the order given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_interpreter_options_add_fetch(
    options: Option<&mut SerinInterpreterOptions>,
    name: *const c_char,
) -> SerinStatus {
    // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
    unsafe { set_name(options, name, InterpreterOptions::fetch) }
}

/// Supplies the operators that the resolver has now. It may be changed or freed afterwards.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_options_set_resolver(
    options: Option<&mut SerinInterpreterOptions>,
    resolver: Option<&SerinResolver>,
) -> SerinStatus {
    guard(|| {
        required(options, "options")?.0.resolver(&required(resolver, "resolver")?.0);
        Ok(())
    })
}

/// Frees the options. Interpreters that were created with them are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn serin_interpreter_options_free(options: Option<Box<SerinInterpreterOptions>>) {
    free(options);
}
