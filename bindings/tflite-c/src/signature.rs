//! `TfLiteSignatureRunner`.

use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::sync::Arc;

use serin::{Error, ErrorKind, Model, Result, TensorInfo};

use crate::entry::{Addresses, Entry};
use crate::interpreter::{Interpreter, PRIMARY};
use crate::report::{Reporter, Reports, Status, status, with};
use crate::tensor::Tensor;
use crate::{c_str, c_string};

/// Names in TensorFlow Lite's order, which is alphabetical, each with its tensor's position in the entry.
struct Names(Vec<(CString, usize)>);

impl Names {
    fn new(infos: &[TensorInfo], positions: Vec<usize>) -> Self {
        let mut names: Vec<_> = infos.iter().map(|info| c_string(info.name())).zip(positions).collect();
        names.sort_unstable();
        Self(names)
    }

    fn name(&self, index: i32) -> *const c_char {
        self.0.get(index as usize).map_or(ptr::null(), |(name, _)| name.as_ptr())
    }

    /// # Safety
    /// `name` is NULL or a C string.
    unsafe fn position(&self, name: *const c_char, role: &str) -> Result<usize> {
        // SAFETY: this function's caller promises NULL or a C string.
        let name = unsafe { c_str(name, "the name")? };
        let found = self.0.iter().find(|(own, _)| **own == *name).map(|&(_, position)| position);
        found.ok_or_else(|| absent(role, name, &mut self.0.iter().map(|(name, _)| name)))
    }
}

fn absent(role: &str, name: &std::ffi::CStr, names: &mut dyn Iterator<Item = &CString>) -> Error {
    let names: Vec<_> = names.collect();
    Error::new(ErrorKind::NotFound, format!("there is no {role} {name:?}: the model has {names:?}"))
}

pub struct Signature {
    pub key: CString,
    entry: usize,
    inputs: Names,
    outputs: Names,
}

impl Signature {
    /// As in TensorFlow Lite, a signature of the primary graph shares its tensors. Any other adds an entry.
    pub fn new(
        model: &Model,
        signature: &serin::Signature,
        entries: &mut Vec<Entry>,
        reporter: Reporter,
    ) -> Result<Self> {
        let inputs = signature.inputs();
        let outputs = signature.outputs();
        let (entry, (input_positions, output_positions)) = match model.positions_in_primary(signature) {
            Some(positions) => (PRIMARY, positions),
            None => {
                entries.push(Entry::new(Some(signature.name()), inputs, outputs, reporter)?);
                (entries.len() - 1, ((0..inputs.len()).collect(), (0..outputs.len()).collect()))
            }
        };
        Ok(Self {
            key: c_string(signature.name()),
            entry,
            inputs: Names::new(inputs, input_positions),
            outputs: Names::new(outputs, output_positions),
        })
    }
}

struct Runner {
    interpreter: Arc<Interpreter>,
    index: usize,
}

impl Runner {
    fn signature(&self) -> &Signature {
        &self.interpreter.signatures[self.index]
    }

    fn addresses(&self) -> &Addresses {
        &self.interpreter.addresses[self.signature().entry]
    }
}

impl Reports for Runner {
    fn reporter(&self) -> Reporter {
        self.interpreter.reporter()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterGetSignatureRunner(
    interpreter: *const Interpreter,
    key: *const c_char,
) -> Option<Box<Runner>> {
    // SAFETY: the API has the app pass NULL or an interpreter that it has not deleted.
    let handle = unsafe { interpreter.as_ref() };
    let runner = with(handle, |Interpreter { signatures, .. }| {
        // SAFETY: the API has the app pass a C string as the key.
        let key = unsafe { c_str(key, "the signature's key")? };
        let index = signatures.iter().position(|signature| *signature.key == *key);
        let index = index.ok_or_else(|| absent("signature", key, &mut signatures.iter().map(|it| &it.key)))?;
        // SAFETY: `TfLiteInterpreterCreate` made the pointer with `Arc::into_raw`, and the app still holds that count.
        let interpreter = unsafe {
            Arc::increment_strong_count(interpreter);
            Arc::from_raw(interpreter)
        };
        Ok(Runner { interpreter, index })
    });
    runner.ok().map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerDelete(_: Option<Box<Runner>>) {}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerGetInputCount(runner: Option<&Runner>) -> usize {
    runner.map_or(0, |runner| runner.signature().inputs.0.len())
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerGetOutputCount(runner: Option<&Runner>) -> usize {
    runner.map_or(0, |runner| runner.signature().outputs.0.len())
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerGetInputName(runner: Option<&Runner>, index: i32) -> *const c_char {
    runner.map_or(ptr::null(), |runner| runner.signature().inputs.name(index))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerGetOutputName(runner: Option<&Runner>, index: i32) -> *const c_char {
    runner.map_or(ptr::null(), |runner| runner.signature().outputs.name(index))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteSignatureRunnerGetInputTensor(runner: Option<&Runner>, name: *const c_char) -> *mut Tensor {
    // SAFETY: the API has the app pass a C string as the name.
    let find = |it: &Runner| Ok(it.addresses().inputs[unsafe { it.signature().inputs.position(name, "input")? }]);
    with(runner, find).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteSignatureRunnerGetOutputTensor(runner: Option<&Runner>, name: *const c_char) -> *mut Tensor {
    // SAFETY: the API has the app pass a C string as the name.
    let find = |it: &Runner| Ok(it.addresses().outputs[unsafe { it.signature().outputs.position(name, "output")? }]);
    with(runner, find).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteSignatureRunnerResizeInputTensor(
    runner: Option<&Runner>,
    name: *const c_char,
    dims: *const c_int,
    rank: i32,
) -> Status {
    // SAFETY: the API has the app pass a C string as the name, and `rank` numbers at `dims`.
    status(runner, |it| unsafe {
        it.interpreter.resize(it.signature().entry, it.signature().inputs.position(name, "input")?, dims, rank)
    })
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerAllocateTensors(runner: Option<&Runner>) -> Status {
    status(runner, |it| it.interpreter.allocate(it.signature().entry))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerInvoke(runner: Option<&Runner>) -> Status {
    status(runner, |it| it.interpreter.invoke(it.signature().entry))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteSignatureRunnerCancel(runner: Option<&Runner>) -> Status {
    status(runner, |it| it.interpreter.cancel())
}
