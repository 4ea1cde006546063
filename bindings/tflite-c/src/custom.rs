//! The app's `TfLiteRegistration` as a Serin operator. Each node has a context of its own, which holds its tensors.

use std::cell::UnsafeCell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use serin::{CustomOperator, DType, Error, ErrorKind, Evaluation, NodeInfo, Result, TensorBuf, TensorView};

use crate::int_array::IntArray;
use crate::report::{ERROR, OK, Reporter, Reports, Status};
use crate::tensor::{Tensor, allocation};
use crate::{c_str, invalid};

type Step = unsafe extern "C" fn(*mut Context, *mut Node) -> Status;

/// The start of `TfLiteRegistration`, which every release has.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Registration {
    init: Option<unsafe extern "C" fn(*mut Context, *const u8, usize) -> *mut c_void>,
    free: Option<unsafe extern "C" fn(*mut Context, *mut c_void)>,
    prepare: Option<Step>,
    invoke: Option<Step>,
}

impl Registration {
    pub fn computes_as(&self, other: &Self) -> bool {
        self.invoke.map(|step| step as usize) == other.invoke.map(|step| step as usize)
    }
}

/// A function of the context that is not offered. It ignores the arguments after the first.
type Refusal = extern "C" fn(&Context) -> Status;

/// `TfLiteContext`.
#[repr(C)]
struct Context {
    tensors_size: usize,
    get_execution_plan: Refusal,
    tensors: *mut Tensor,
    /// In the place of `impl_`.
    reporter: Box<Reporter>,
    resize_tensor: extern "C" fn(*mut Context, Option<&mut Tensor>, Option<IntArray>) -> Status,
    report_error: unsafe extern "C" fn(&Context, *const c_char),
    add_tensors: Refusal,
    for_delegates: [Refusal; 2],
    recommended_num_threads: c_int,
    get_external_context: extern "C" fn() -> *mut c_void,
    /// Zeros for the later fields, which serve delegates and microcontrollers.
    rest: [usize; 16],
}

extern "C" fn refuse(context: &Context) -> Status {
    context.reporter.report("a custom operator may call only ResizeTensor and ReportError on its context");
    ERROR
}

extern "C" fn no_external_context() -> *mut c_void {
    ptr::null_mut()
}

extern "C" fn resize_tensor(_: *mut Context, tensor: Option<&mut Tensor>, dims: Option<IntArray>) -> Status {
    let (Some(tensor), Some(dims)) = (tensor, dims) else { return ERROR };
    tensor.reporter().status(|| tensor.set_dims(dims))
}

/// The real one is variadic, which Rust cannot define. So the message is the format, without its arguments.
unsafe extern "C" fn report_error(context: &Context, format: *const c_char) {
    // SAFETY: the API has an operator pass a C string as the format.
    context.reporter.report(&unsafe { c_str(format, "") }.unwrap_or_default().to_string_lossy());
}

/// `TfLiteNode`.
#[repr(C)]
struct Node {
    inputs: IntArray,
    outputs: IntArray,
    intermediates: IntArray,
    temporaries: Option<IntArray>,
    user_data: *mut c_void,
    builtin_data: *mut c_void,
    options: *const u8,
    options_size: c_int,
    delegate: *mut c_void,
    might_have_side_effect: bool,
}

struct Instance {
    registration: Registration,
    context: Context,
    node: Node,
    /// The inputs that are present, then the outputs.
    tensors: Vec<Tensor>,
    /// For each of those inputs, its position in the node and its value if that is constant.
    inputs: Vec<(usize, Option<TensorBuf>)>,
    /// Room for each output that is not dynamic, in words that align any element.
    storage: Vec<Vec<u128>>,
    is_prepared: bool,
    options: Vec<u8>,
}

/// Boxed, because the app may keep pointers into it.
pub struct ForeignOperator(Box<UnsafeCell<Instance>>);

// SAFETY: it owns all that it points to, and an interpreter may move between threads in TensorFlow Lite too.
unsafe impl Send for ForeignOperator {}

impl ForeignOperator {
    pub fn new(registration: Registration, node: &NodeInfo<'_>, reporter: Reporter) -> Result<Self> {
        registration.invoke.ok_or_else(|| invalid("its registration has no invoke function"))?;
        let mut tensors = Vec::new();
        let mut inputs = Vec::new();
        let mut input_indices = Vec::new();
        for (position, info) in node.inputs().iter().enumerate() {
            input_indices.push(if info.is_some() { tensors.len() as c_int } else { -1 });
            let Some(info) = info else { continue };
            let mut tensor = Tensor::new(info, reporter)?;
            let constant = info.constant();
            if let Some(constant) = &constant {
                tensor.allocation_type = allocation::CONSTANT;
                tensor.point_at(constant.view())?;
            }
            tensors.push(tensor);
            inputs.push((position, constant));
        }
        for info in node.outputs() {
            let mut tensor = Tensor::new(&info, reporter)?;
            if info.dtype() == DType::String {
                tensor.allocation_type = allocation::DYNAMIC;
            }
            tensors.push(tensor);
        }
        let options = node.options().to_vec();
        let node = Node {
            inputs: IntArray::new(&input_indices)?,
            outputs: IntArray::new(&(inputs.len() as c_int..tensors.len() as c_int).collect::<Vec<_>>())?,
            intermediates: IntArray::new(&[])?,
            temporaries: Some(IntArray::new(&[])?),
            user_data: ptr::null_mut(),
            builtin_data: ptr::null_mut(),
            options: if options.is_empty() { ptr::null() } else { options.as_ptr() },
            options_size: options.len() as c_int,
            delegate: ptr::null_mut(),
            might_have_side_effect: false,
        };
        let context = Context {
            tensors_size: tensors.len(),
            get_execution_plan: refuse,
            tensors: tensors.as_mut_ptr(),
            reporter: Box::new(reporter),
            resize_tensor,
            report_error,
            add_tensors: refuse,
            for_delegates: [refuse; 2],
            recommended_num_threads: 1,
            get_external_context: no_external_context,
            rest: [0; 16],
        };
        let storage = vec![Vec::new(); tensors.len() - inputs.len()];
        let instance = Instance { registration, context, node, tensors, inputs, storage, is_prepared: false, options };
        let mut operator = Self(Box::new(UnsafeCell::new(instance)));
        let Instance { context, node, options, .. } = operator.0.get_mut();
        if let Some(init) = registration.init {
            // SAFETY: the app registered `init` to take a context and options, and the box keeps both in place.
            node.user_data = unsafe { init(context, node.options, options.len()) };
        }
        Ok(operator)
    }
}

impl Instance {
    fn run(&mut self, step: Option<Step>, name: &str) -> Result<()> {
        // SAFETY: the app registered `step` to take a context and a node, which `ForeignOperator::new` filled in.
        match step.map_or(OK, |step| unsafe { step(&mut self.context, &mut self.node) }) {
            OK => Ok(()),
            status => Err(Error::new(ErrorKind::Callback, format!("its {name} function returned {status}"))),
        }
    }

    /// Calls the app's prepare, unless its last call was for the same shapes.
    fn prepare(&mut self, shapes: &[Option<&[usize]>]) -> Result<()> {
        for (tensor, (position, _)) in self.tensors.iter_mut().zip(&self.inputs) {
            let shape = shapes[*position].unwrap_or_default();
            if !tensor.has_shape(shape) {
                self.is_prepared = false;
                tensor.set_shape(shape)?;
            }
        }
        if !self.is_prepared {
            // As in TensorFlow Lite, only constants have data here. An output that turns dynamic must not keep ours.
            let borrowers = self.tensors.iter_mut().filter(|tensor| tensor.allocation_type == allocation::ARENA);
            borrowers.for_each(|tensor| tensor.data = ptr::null_mut());
            self.run(self.registration.prepare, "prepare")?;
            self.is_prepared = true;
        }
        Ok(())
    }

    fn outputs(&self) -> &[Tensor] {
        &self.tensors[self.inputs.len()..]
    }
}

impl CustomOperator for ForeignOperator {
    fn output_shapes(&self, inputs: &[Option<&[usize]>]) -> Result<Option<Vec<Vec<usize>>>> {
        // SAFETY: the type is not `Sync`, and the app's functions have no way back into it.
        let instance = unsafe { &mut *self.0.get() };
        instance.prepare(inputs)?;
        let shape = |output: &Tensor| (output.allocation_type != allocation::DYNAMIC).then(|| output.shape());
        Ok(instance.outputs().iter().map(shape).collect())
    }

    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> Result<()> {
        let instance = self.0.get_mut();
        let shapes: Vec<_> = (0..evaluation.input_count()).map(|at| Some(evaluation.input(at).ok()?.shape())).collect();
        instance.prepare(&shapes)?;
        let (inputs, outputs) = instance.tensors.split_at_mut(instance.inputs.len());
        for (input, (position, constant)) in inputs.iter_mut().zip(&instance.inputs) {
            input.point_at(constant.as_ref().map_or_else(|| evaluation.input(*position), |it| Ok(it.view()))?)?;
        }
        for (output, storage) in outputs.iter_mut().zip(&mut instance.storage) {
            if output.allocation_type != allocation::DYNAMIC {
                let words = output.bytes.div_ceil(size_of::<u128>());
                let no_room = |_| Error::new(ErrorKind::OutOfMemory, "there is no memory for its output");
                storage.try_reserve(words.saturating_sub(storage.len())).map_err(no_room)?;
                storage.resize(words, 0);
                output.data = storage.as_mut_ptr().cast();
            }
        }
        instance.run(instance.registration.invoke, "invoke")?;
        instance.outputs().iter().enumerate().try_for_each(|(index, output)| {
            evaluation.set_output(index, TensorView::from_bytes(output.dtype(), &output.shape(), output.contents()?))
        })
    }
}

impl Drop for ForeignOperator {
    fn drop(&mut self) {
        let Instance { registration, context, node, .. } = self.0.get_mut();
        if let Some(free) = registration.free.filter(|_| !node.user_data.is_null()) {
            // SAFETY: `new` got the data from this registration's `init`, and nothing uses it after this.
            unsafe { free(context, node.user_data) }
        }
    }
}
