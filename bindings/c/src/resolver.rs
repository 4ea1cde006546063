//! The app's own operators, as sets of C functions.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;

use engine::{CustomOperator, Error, ErrorKind, Evaluation, NodeInfo, Resolver};

use crate::arguments::{SerinRelease, UserData, create, required, text};
use crate::node::SerinNode;
use crate::resolver_calls::{SerinEvaluation, SerinShapes};
use crate::status::*;
use crate::tensor::ViewParts;

/// Serin's operators, and those that the app adds or puts in their place.
pub struct SerinResolver(pub(crate) Resolver);

/// The code of an operator. Only `evaluate` is required.
/// Each function runs on the thread that called the interpreter, and fails by returning `serin_set_error("why")` or the
/// status of a call that failed. Calls with one `state` never overlap.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SerinOperator {
    /// Passed to each function.
    pub user_data: *mut c_void,
    /// Called once for each node of each interpreter, to read its options. `*state` starts as NULL.
    pub create: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            node: *const SerinNode<'_>,
            state: *mut *mut c_void,
        ) -> SerinStatus,
    >,
    /// Sets the shape of every output from those of the inputs, or of none if only the values can tell.
    /// Answers are remembered, so this is not called each time that the shapes change.
    pub output_shapes: Option<
        unsafe extern "C" fn(user_data: *mut c_void, state: *mut c_void, shapes: *mut SerinShapes) -> SerinStatus,
    >,
    /// Computes every element of every output.
    pub evaluate: Option<
        unsafe extern "C" fn(
            user_data: *mut c_void,
            state: *mut c_void,
            evaluation: *mut SerinEvaluation<'_, '_>,
        ) -> SerinStatus,
    >,
    /// Frees the state of a node whose `create` succeeded.
    pub destroy: Option<unsafe extern "C" fn(user_data: *mut c_void, state: *mut c_void)>,
    /// Called exactly once, when no resolver, options or interpreter has the operator, or if adding it fails.
    pub release: SerinRelease,
}

struct Registered {
    functions: SerinOperator,
    _owner: UserData,
}

// SAFETY: `serin.h` tells the app that its functions and data are used from any thread.
unsafe impl Send for Registered {}
// SAFETY: the functions never change, and `serin.h` tells the app that any thread may call them.
unsafe impl Sync for Registered {}

/// The app's operator for one node.
struct Instance {
    registered: Arc<Registered>,
    state: UserData,
    output_count: usize,
    /// For each input, then each output.
    parts: Vec<ViewParts>,
}

impl Instance {
    fn new(registered: &Arc<Registered>, node: &NodeInfo<'_>) -> engine::Result<Self> {
        let SerinOperator { user_data, create, .. } = registered.functions;
        let mut state = ptr::null_mut();
        if let Some(create) = create {
            let node = SerinNode::new(node).map_err(|failure| Error::new(ErrorKind::OutOfMemory, failure.1))?;
            // SAFETY: the app gave this function with this `user_data`, and `serin.h` has it keep both valid until
            // Serin is done with them.
            call_back(|| unsafe { create(user_data, &node, &mut state) })?;
        }
        let output_count = node.outputs().len();
        let parts = (0..node.inputs().len() + output_count).map(|_| ViewParts::default()).collect();
        Ok(Self { registered: registered.clone(), state: UserData(state, None), output_count, parts })
    }
}

impl CustomOperator for Instance {
    fn output_shapes(&self, inputs: &[Option<&[usize]>]) -> engine::Result<Option<Vec<Vec<usize>>>> {
        let SerinOperator { user_data, output_shapes: Some(infer), .. } = self.registered.functions else {
            return Ok(None);
        };
        let mut shapes = SerinShapes::new(inputs, self.output_count);
        // SAFETY: the app registered this function with this `user_data`, and the state came from its own `create`,
        // which `drop` alone undoes.
        call_back(|| unsafe { infer(user_data, self.state.0, &mut shapes) })?;
        shapes.into_outputs()
    }

    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> engine::Result<()> {
        let SerinOperator { user_data, evaluate: Some(evaluate), .. } = self.registered.functions else {
            return Ok(());
        };
        let mut evaluation = SerinEvaluation { evaluation, parts: &mut self.parts };
        // SAFETY: the app registered this function with this `user_data`, and the state came from its own `create`,
        // which `drop` alone undoes.
        call_back(|| unsafe { evaluate(user_data, self.state.0, &mut evaluation) })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let SerinOperator { user_data, destroy: Some(destroy), .. } = self.registered.functions {
            // SAFETY: the app registered this function with this `user_data`, and the state came from its own `create`,
            // which `drop` alone undoes.
            unsafe { destroy(user_data, self.state.0) }
        }
    }
}

/// Creates a resolver that has Serin's own operators alone.
#[unsafe(no_mangle)]
pub extern "C" fn serin_resolver_create(out: Option<&mut *mut SerinResolver>) -> SerinStatus {
    guard(|| create(out, || Ok(SerinResolver(Resolver::new()))))
}

/// Supplies the operator that models call `name`: a custom one, or a builtin such as `TANH`. The struct is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_resolver_add(
    resolver: Option<&mut SerinResolver>,
    name: *const c_char,
    functions: Option<&SerinOperator>,
) -> SerinStatus {
    guard(|| {
        let &functions = required(functions, "functions")?;
        let registered = Arc::new(Registered { functions, _owner: UserData(functions.user_data, functions.release) });
        required(functions.evaluate, "evaluate")?;
        // SAFETY: `serin.h` has the app pass zero-terminated text or NULL.
        let name = unsafe { text(name, "name") }?;
        required(resolver, "resolver")?.0.add(name, move |node| Instance::new(&registered, node));
        Ok(())
    })
}

/// Frees the resolver. Options and interpreters keep the operators that they have.
#[unsafe(no_mangle)]
pub extern "C" fn serin_resolver_free(resolver: Option<Box<SerinResolver>>) {
    free(resolver);
}
