//! Delegates. Serin runs the whole graph itself, so each of this library's is a stand-in that records what the app
//! asked for. A delegate from another library is refused, since the app may have given it buffers that Serin cannot see.

mod apple;
mod external;
mod gpu;
mod nnapi;
mod xnnpack;

use std::ffi::c_void;
use std::ptr;

use serin::Result;

use crate::invalid;
use crate::report::Reporter;

/// What a stand-in has where another delegate points at its own data. It is odd, and so the address of no struct.
/// A number also works between two copies of this library, which an app may have under two names.
const STAND_IN: usize = 0x5345_5249;

/// What an app wants of a delegate.
#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    Xnnpack { threads: i32, allows_half_precision: bool },
    Accelerator(Accelerator),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Accelerator {
    CoreMl,
    External,
    Gpu,
    Nnapi,
}

impl Accelerator {
    pub fn warn_of_cpu(self, reporter: Reporter) {
        let name = match self {
            Self::CoreMl => "Core ML",
            Self::External => "external",
            Self::Gpu => "GPU",
            Self::Nnapi => "NNAPI",
        };
        reporter.warn(&format!("the {name} delegate is not used: Serin runs the model on the CPU"));
    }
}

/// A whole `TfLiteDelegate`, whose fields apps may set, and then the request.
#[repr(C)]
pub struct Delegate {
    /// In the place of `data_`.
    marker: usize,
    functions: [*const c_void; 4],
    flags: i64,
    opaque_builder: *const c_void,
    request: Request,
}

impl Delegate {
    fn new(request: Request) -> Box<Self> {
        let functions = [ptr::null(); 4];
        Box::new(Self { marker: STAND_IN, functions, flags: 0, opaque_builder: ptr::null(), request })
    }

    fn for_accelerator(accelerator: Accelerator) -> Box<Self> {
        Self::new(Request::Accelerator(accelerator))
    }

    /// # Safety
    /// `delegate` is NULL or a `TfLiteDelegate`.
    pub unsafe fn request(delegate: *const Self) -> Result<Request> {
        if delegate.is_null() {
            return Err(invalid("the delegate is NULL"));
        }
        // SAFETY: this function's caller promises a `TfLiteDelegate`, which starts with a word.
        if unsafe { (*delegate).marker } != STAND_IN {
            let advice = "leave it out, or replace its library with the drop-in's of the same name";
            return Err(invalid(format!("Serin cannot run a delegate from another library: {advice}")));
        }
        // SAFETY: only `new` writes the marker, so the rest of this struct is there too.
        Ok(unsafe { (*delegate).request })
    }
}

/// To accept a buffer would leave the model to run on data that the app never set.
fn refuse_gpu_buffer() {
    Reporter::default().report("Serin cannot bind a GPU buffer to a tensor: copy the data to the tensor instead");
}
