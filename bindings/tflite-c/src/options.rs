//! `TfLiteInterpreterOptions`. Its setters return nothing, so what cannot be honoured fails the interpreter's creation.

use std::ffi::{c_char, c_void};
use std::num::NonZero;
use std::ops::RangeInclusive;
use std::thread::available_parallelism;

use serin::{Error, InterpreterOptions, Resolver, Result};

use crate::custom::{ForeignOperator, Registration};
use crate::delegate::{Accelerator, Delegate, Request};
use crate::report::{Callback, ERROR, OK, Reporter, Status};
use crate::{c_str, invalid};

#[derive(Clone)]
struct Operator {
    name: String,
    registration: Registration,
    versions: RangeInclusive<i32>,
}

impl Operator {
    /// Whether only a node's version could choose between the two. Serin keeps no versions.
    fn rivals(&self, other: &Self) -> bool {
        self.name == other.name
            && self.versions != other.versions
            && !self.registration.computes_as(&other.registration)
    }
}

#[derive(Clone, Default)]
pub struct Options {
    pub reporter: Reporter,
    pub is_cancellable: bool,
    threads: i32,
    delegate_threads: i32,
    pub allows_half_precision: bool,
    wants_nnapi: bool,
    accelerators: Vec<Accelerator>,
    operators: Vec<Operator>,
    refusal: Option<Error>,
}

impl Options {
    pub fn to_engine(&self) -> Result<InterpreterOptions> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        if self.wants_nnapi {
            Accelerator::Nnapi.warn_of_cpu(self.reporter);
        }
        for accelerator in &self.accelerators {
            accelerator.warn_of_cpu(self.reporter);
        }
        let mut resolver = Resolver::new();
        for operator in &self.operators {
            let registration = operator.registration;
            let reporter = self.reporter;
            let is_ambiguous = self.operators.iter().any(|other| other.rivals(operator));
            resolver.add(&operator.name, move |node| {
                if is_ambiguous {
                    return Err(invalid("it is registered with other code for other versions: register one"));
                }
                ForeignOperator::new(registration, node, reporter)
            });
        }
        let wanted = if self.delegate_threads > 0 { self.delegate_threads } else { self.threads };
        let mut options = InterpreterOptions::new();
        options.threads(useful_threads(wanted)).half_precision(self.allows_half_precision).resolver(&resolver);
        Ok(options)
    }
}

/// TensorFlow Lite takes any count, and threads beyond the cores gain nothing.
pub fn useful_threads(wanted: i32) -> usize {
    let cores = available_parallelism().map_or(1, NonZero::get);
    (wanted.max(1) as usize).min(cores)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsCreate() -> Box<Options> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsCopy(options: Option<&Options>) -> Option<Box<Options>> {
    options.cloned().map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsDelete(_: Option<Box<Options>>) {}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsSetNumThreads(options: Option<&mut Options>, threads: i32) {
    let Some(options) = options else { return };
    options.threads = threads;
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsSetErrorReporter(
    options: Option<&mut Options>,
    callback: Option<Callback>,
    user_data: *mut c_void,
) {
    let Some(options) = options else { return };
    options.reporter = Reporter { callback, user_data };
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsEnableCancellation(options: Option<&mut Options>, enable: bool) -> Status {
    let Some(options) = options else { return ERROR };
    options.is_cancellable = enable;
    OK
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsSetUseNNAPI(options: Option<&mut Options>, enable: bool) {
    let Some(options) = options else { return };
    options.wants_nnapi = enable;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterOptionsAddDelegate(options: Option<&mut Options>, delegate: *const Delegate) {
    let Some(options) = options else { return };
    // SAFETY: the API has the app pass a `TfLiteDelegate`.
    match unsafe { Delegate::request(delegate) } {
        Ok(Request::Xnnpack { threads, allows_half_precision }) => {
            options.delegate_threads = threads;
            options.allows_half_precision = allows_half_precision;
        }
        Ok(Request::Accelerator(accelerator)) => options.accelerators.push(accelerator),
        Err(error) => options.refusal = Some(error),
    }
}

/// The model is on the CPU from the start.
#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsSetEnableDelegateFallback(_: *mut Options, _enable: bool) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterOptionsAddCustomOp(
    options: Option<&mut Options>,
    name: *const c_char,
    registration: Option<&Registration>,
    min_version: i32,
    max_version: i32,
) {
    let Some(options) = options else { return };
    // SAFETY: the API has the app pass a C string as the name.
    match (unsafe { c_str(name, "the operator's name") }, registration) {
        (Ok(name), Some(&registration)) => {
            let name = name.to_string_lossy().into();
            options.operators.push(Operator { name, registration, versions: min_version..=max_version });
        }
        (Ok(name), None) => options.refusal = Some(invalid(format!("the registration of {name:?} is NULL"))),
        (Err(error), _) => options.refusal = Some(error),
    }
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterOptionsAddBuiltinOp(
    options: Option<&mut Options>,
    code: i32,
    _registration: *const Registration,
    _min_version: i32,
    _max_version: i32,
) {
    let Some(options) = options else { return };
    let advice = "leave the call out, since Serin has every builtin, or use the resolver of Serin's own API";
    options.refusal =
        Some(invalid(format!("TfLiteInterpreterOptionsAddBuiltinOp cannot replace builtin {code}: {advice}")));
}
