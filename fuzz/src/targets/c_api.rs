//! Sequences of C API calls, which the input's bytes choose.
//!
//! The calls break every rule that the library can check: NULL, wrong sizes, types, indices, names and order. They keep
//! those that it cannot, so each pointer is to as many bytes as it claims. Nothing is loaded by path or URL.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::hint::black_box;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use fastrand::Rng;
use serin_c as _;

use super::samples;
use crate::exercise::Trial;
use crate::mutate::values::pick;
use crate::support::models;
use crate::watch;

type Handle = *mut c_void;
type Text = *const c_char;
type Status = i32;

const INTERNAL: Status = 17;
const MEMORY_BYTES: i32 = 5;

/// Calls a function of `serin.h`, declaring it with the types given, and checks its status.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        unsafe extern "C" {
            fn $name($(_: $type),*) -> $result;
        }
        // SAFETY: each use gives the types of `serin.h`. `Session` passes only live handles or NULL, and `Choices` only
        // pointers to as many bytes as it claims.
        unsafe { $name($($argument),*) }
    }};
    ($name:ident($($argument:expr => $type:ty),*)) => {
        succeeded(call!($name($($argument => $type),*) -> Status))
    };
}

fn succeeded(status: Status) -> bool {
    // SAFETY: `serin.h` promises zero-terminated text, which lasts until this thread's next failure.
    let message = unsafe { CStr::from_ptr(call_last_error()) }.to_string_lossy();
    if status == INTERNAL {
        watch::fault(&message);
    }
    status == 0
}

fn call_last_error() -> Text {
    call!(serin_last_error() -> Text)
}

#[repr(C)]
#[derive(Clone, Copy)]
struct View {
    data: *const u8,
    byte_size: usize,
    shape: *const i64,
    rank: usize,
    dtype: i32,
}

#[repr(C)]
struct Input(Text, i32, *const c_void, usize);

#[repr(C)]
struct Audio(i32, *const u8, usize, u32, u32);

#[repr(C)]
struct Plane(*const u8, usize, usize, usize);

#[repr(C)]
struct Frame(i32, usize, usize, [Plane; 3], i32, i32, [usize; 4], i32);

type Callback = extern "C" fn(Handle, Handle, Handle) -> Status;

#[repr(C)]
struct Operator(Handle, Option<Callback>, Option<Callback>, Option<Callback>, Handle, Handle);

/// Room for any struct that a call fills in.
type Out = *mut [usize; 32];

const NAMES: &[&CStr] = &[
    c"",
    c"x",
    c"y",
    c"a",
    c"sum",
    c"product",
    c"bias",
    c"serving_default",
    c"add",
    c"read",
    c"note",
    c"Scale",
    c"LEAKY_RELU",
    c"Unheard",
    c"scalar",
    c"avx2",
    c"own",
    c"pixels",
    c"sound",
    c"words",
    c"example",
    c"\xff",
];
const SHAPES: &[&[i64]] = &[
    &[],
    &[1],
    &[2],
    &[4],
    &[0],
    &[1, 2],
    &[3, 2],
    &[0, 2],
    &[1, 4],
    &[1, 8, 8, 1],
    &[4, 4, 3],
    &[-1],
    &[1; 17],
    &[i64::MAX],
    &[1 << 32, 1 << 32],
    &[0, 1 << 30],
    &[1 << 30, 2],
    &[i64::MIN, 0],
];
const DATA_BYTES: usize = 1024;
static DATA: LazyLock<Vec<f32>> = LazyLock::new(|| (0..DATA_BYTES).map(|at| at as f32 - 2.0).collect());
static MODELS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let finite = models::all().into_iter().filter(|model| model.0 != "endless").map(|model| model.1);
    let others = [samples::BUNDLE.to_vec(), samples::with_manifests().remove(0), samples::with_metadata().remove(0)];
    finite.chain(others).collect()
});

/// The arguments of calls. Each is right more often than not.
struct Choices(Rng);

thread_local!(static IN_CALLBACK: RefCell<Rng> = const { RefCell::new(Rng::with_seed(0)) });

impl Choices {
    fn in_callback() -> Self {
        Self(IN_CALLBACK.with_borrow_mut(Rng::fork))
    }

    fn is_wrong(&mut self) -> bool {
        self.0.u8(..12) == 0
    }

    fn or_null<T>(&mut self, pointer: *const T) -> *mut T {
        if self.0.u8(..32) == 0 { null_mut() } else { pointer.cast_mut() }
    }

    fn index(&mut self) -> usize {
        pick(&mut self.0, &[0, 0, 0, 0, 0, 1, 1, 2, 3, 1 << 32, usize::MAX])
    }

    fn number(&mut self, usual: usize) -> usize {
        if self.is_wrong() { crate::mutate::values::int(&mut self.0, usual as i64) as usize } else { usual }
    }

    fn name(&mut self) -> Text {
        if self.is_wrong() { null() } else { pick(&mut self.0, NAMES).as_ptr() }
    }

    fn dtype(&mut self) -> i32 {
        if self.0.u8(..3) > 0 { 1 } else { self.0.i32(-1..25) }
    }

    fn data(&mut self) -> *const u8 {
        let offset = usize::from(self.is_wrong());
        self.or_null(DATA.as_ptr().cast::<u8>().wrapping_add(offset))
    }

    fn count(&mut self) -> usize {
        pick(&mut self.0, &[0, 1, 2, 3, 4, 4, 6, 8, 16, 64, 256])
    }

    fn view(&mut self) -> View {
        let shape = pick(&mut self.0, SHAPES);
        let dtype = self.dtype();
        let bits = serin::DType::from_code(dtype).map_or(8, |dtype| dtype.bits());
        let size = shape.iter().fold(bits, |bits, &size| bits.saturating_mul(size as usize)).div_ceil(8);
        let byte_size = self.number(size).min(DATA_BYTES);
        View { data: self.data(), byte_size, shape: self.or_null(shape.as_ptr()), rank: shape.len(), dtype }
    }

    fn frame(&mut self) -> Frame {
        let format = self.0.i32(0..9);
        let [width, height] = [(); 2].map(|()| self.0.usize(1..12));
        let pixel = [1, 4, 4, 3].get(format as usize).copied().unwrap_or(1);
        let mut plane =
            |pixel| Plane(self.data(), self.number(DATA_BYTES).min(DATA_BYTES), self.number(48), self.number(pixel));
        let planes = [plane(pixel), plane(2), plane(2)];
        let crop = [0; 4].map(|edge| self.number(edge));
        let turns = self.0.usize(..4);
        let [rotation, mirrored, color] = [90 * turns, turns % 2, turns].map(|usual| self.number(usual) as i32);
        Frame(format, self.number(width), self.number(height), planes, rotation, mirrored, crop, color)
    }
}

/// Reads all that a view points to, for a sanitizer to check.
fn read(out: &[usize; 32]) {
    // SAFETY: each caller has just had a successful call write a view there.
    let view = unsafe { out.as_ptr().cast::<View>().read() };
    let touch = |start: *const u8, len: usize| {
        for at in 0..len.min(4096) {
            // SAFETY: `serin.h` promises that a fresh view's pointers lead to as much as it says.
            black_box(unsafe { start.add(at).read() });
        }
    };
    touch(view.data, view.byte_size);
    touch(view.shape.cast(), view.rank * 8);
}

extern "C" fn create(_: Handle, node: Handle, _: Handle) -> Status {
    let mut c = Choices::in_callback();
    let mut out = [0; 32];
    call!(serin_node_input_info(node => Handle, c.index() => usize, &mut out => Out));
    call!(serin_node_output_info(node => Handle, c.index() => usize, &mut out => Out));
    call!(serin_node_options(node => Handle, &mut out => Out));
    call!(serin_node_constant_view(node => Handle, c.index() => usize, &mut out => Out));
    call!(serin_node_builtin_option(node => Handle, c.index() as u16 => u16, &mut out => Out, c.count() => usize));
    c.number(0) as Status & 15
}

extern "C" fn output_shapes(_: Handle, _: Handle, shapes: Handle) -> Status {
    let mut c = Choices::in_callback();
    let mut out = [0; 32];
    let View { shape, rank, .. } = c.view();
    call!(serin_shapes_input(shapes => Handle, c.index() => usize, &mut out => Out, &mut [0; 32] => Out));
    call!(serin_shapes_set_output(shapes => Handle, c.index() => usize, shape => *const i64, rank => usize));
    c.number(0) as Status & 15
}

extern "C" fn evaluate(_: Handle, _: Handle, run: Handle) -> Status {
    let mut c = Choices::in_callback();
    let mut out = [0; 32];
    for _ in 0..c.0.u8(..5) {
        let gave_view = match c.0.u8(..3) {
            0 => call!(serin_evaluation_input_view(run => Handle, c.index() => usize, &mut out => Out)),
            1 => call!(serin_evaluation_output_mutable_view(run => Handle, c.index() => usize, &mut out => Out)),
            _ => {
                call!(serin_evaluation_set_output(run => Handle, c.index() => usize, &c.view() => *const View));
                false
            }
        };
        gave_view.then(|| read(&out));
    }
    c.number(0) as Status & 15
}

extern "C" fn stage(_: Handle, stage: Handle) -> Status {
    let mut c = Choices::in_callback();
    let mut out = [0; 32];
    for _ in 0..c.0.u8(..4) {
        match c.0.u8(..8) {
            0 => _ = call!(serin_stage_tensor(stage => Handle, c.name() => Text, &mut out => Out)).then(|| read(&out)),
            1 => _ = call!(serin_stage_set_tensor(stage => Handle, c.name() => Text, &c.view() => *const View)),
            2 => _ = call!(serin_stage_tensor_name(stage => Handle, c.index() => usize, &mut out => Out)),
            3 => _ = call!(serin_stage_clear(stage => Handle)),
            _ => _ = call!(serin_stage_run_default(stage => Handle)),
        }
    }
    c.number(0) as Status & 15
}

/// One handle of each kind, which may be NULL.
#[derive(Clone, Copy)]
enum Kind {
    ModelOptions,
    Model,
    Resolver,
    Options,
    Interpreter,
    Token,
    Profile,
    Tensor,
    PipelineOptions,
    Pipeline,
    Answer,
}

use Kind::*;

const KINDS: [Kind; 11] =
    [ModelOptions, Model, Resolver, Options, Interpreter, Token, Profile, Tensor, PipelineOptions, Pipeline, Answer];

struct Session {
    handles: [Handle; KINDS.len()],
    c: Choices,
}

impl Session {
    fn get(&mut self, kind: Kind) -> Handle {
        self.c.or_null(self.handles[kind as usize])
    }

    fn replace(&mut self, kind: Kind, new: Handle) {
        let old = std::mem::replace(&mut self.handles[kind as usize], new);
        match kind {
            ModelOptions => call!(serin_model_options_free(old => Handle) -> ()),
            Model => call!(serin_model_free(old => Handle) -> ()),
            Resolver => call!(serin_resolver_free(old => Handle) -> ()),
            Options => call!(serin_interpreter_options_free(old => Handle) -> ()),
            Interpreter => call!(serin_interpreter_free(old => Handle) -> ()),
            Token => call!(serin_cancel_token_free(old => Handle) -> ()),
            Profile => call!(serin_profile_free(old => Handle) -> ()),
            Tensor => call!(serin_tensor_free(old => Handle) -> ()),
            PipelineOptions => call!(serin_pipeline_options_free(old => Handle) -> ()),
            Pipeline => call!(serin_pipeline_free(old => Handle) -> ()),
            Answer => call!(serin_answer_free(old => Handle) -> ()),
        }
    }

    fn create(&mut self, kind: Kind) {
        let mut new = null_mut();
        let out = self.c.or_null(&raw mut new);
        type New = *mut Handle;
        let is_made = match kind {
            ModelOptions => call!(serin_model_options_create(out => New)),
            Model => {
                // With no options there would be no limit on memory.
                let options = self.handles[ModelOptions as usize];
                let file = &MODELS[self.c.0.usize(..MODELS.len())];
                let data = self.c.or_null(file.as_ptr());
                let size = self.c.number(file.len()).min(file.len());
                limit(options, MEMORY_BYTES, watch::MODEL_BYTES)
                    && call!(serin_model_create_from_bytes(data => *const u8, size => usize, options => Handle, out => New))
            }
            Resolver => call!(serin_resolver_create(out => New)),
            Options => call!(serin_interpreter_options_create(out => New)),
            Interpreter => {
                call!(serin_interpreter_create(self.get(Model) => Handle, self.get(Options) => Handle, out => New))
            }
            Token => call!(serin_cancel_token_create(out => New)),
            Profile => {
                call!(serin_interpreter_profile(self.get(Interpreter) => Handle, self.c.0.usize(..3) => usize, out => New))
            }
            Tensor => call!(serin_tensor_create(&self.c.view() => *const View, out => New)),
            PipelineOptions => call!(serin_pipeline_options_create(out => New)),
            Pipeline => {
                call!(serin_pipeline_create(self.get(Model) => Handle, self.get(PipelineOptions) => Handle, out => New))
            }
            Answer => call!(serin_answer_create(out => New)),
        };
        if is_made {
            self.replace(kind, new);
        }
    }

    fn configure(&mut self) {
        let [options, resolver, pipeline, token] =
            [Options, Resolver, PipelineOptions, Token].map(|kind| self.get(kind));
        let loading = self.get(ModelOptions);
        let c = &mut self.c;
        match c.0.u8(..14) {
            0 => {
                call!(serin_interpreter_options_set_threads(options => Handle, pick(&mut c.0, &[-1, 0, 2, 257]) => i32))
            }
            1 => call!(serin_interpreter_options_set_isa(options => Handle, c.name() => Text)),
            2 => call!(serin_interpreter_options_set_signature(options => Handle, c.name() => Text)),
            3 => call!(serin_interpreter_options_add_feed(options => Handle, c.name() => Text)),
            4 => call!(serin_interpreter_options_add_fetch(options => Handle, c.name() => Text)),
            5 => call!(serin_cancel_token_cancel(token => Handle)),
            6 => limit(loading, c.0.i32(-1..10), c.count() as u64),
            7 => call!(serin_pipeline_options_set_signature(pipeline => Handle, c.name() => Text)),
            8 => call!(serin_pipeline_options_set_interpreter(pipeline => Handle, options => Handle)),
            9 => {
                let text = pick(&mut c.0, &[c"{", c"{\"outputs\": []}", c"{\"preprocess\": {\"stage\": \"own\"}}"]);
                call!(serin_pipeline_options_add_json(pipeline => Handle, c.or_null(text.as_ptr()) => Text))
            }
            _ => {
                call!(serin_pipeline_options_add_stage(pipeline => Handle, c"own".as_ptr() => Text,
                    stage => extern "C" fn(Handle, Handle) -> Status, null_mut() => Handle, null_mut() => Handle));
                let [create, shapes, run] =
                    [create, output_shapes, evaluate].map(|f: Callback| Some(f).filter(|_| c.0.u8(..4) > 0));
                let functions = Operator(null_mut(), create, shapes, run, null_mut(), null_mut());
                let name = if c.0.bool() { c"Scale".as_ptr() } else { c.name() };
                call!(serin_resolver_add(resolver => Handle, name => Text, c.or_null(&functions) => *const Operator));
                call!(serin_interpreter_options_set_resolver(options => Handle, resolver => Handle))
            }
        };
    }

    fn set_input(&mut self) {
        let it = self.get(Interpreter);
        let c = &mut self.c;
        let at = c.index();
        let view = c.view();
        let mut out = [0; 32];
        match c.0.u8(..11) {
            0 | 1 => call!(serin_interpreter_set_input(it => Handle, at => usize, c.or_null(&view) => *const View)),
            2 => {
                call!(serin_interpreter_set_input_values(it => Handle, at => usize, view.dtype => i32, view.data => *const u8, view.byte_size => usize))
            }
            3 => {
                let strings = [(); 4].map(|()| [c.data().expose_provenance(), c.count()]);
                call!(serin_interpreter_set_input_strings(it => Handle, at => usize, c.or_null(strings.as_ptr()) => *const [usize; 2], c.0.usize(..5) => usize))
            }
            4 => {
                call!(serin_interpreter_set_input_floats(it => Handle, at => usize, view.data => *const u8, c.count() => usize))
            }
            5 => {
                call!(serin_interpreter_set_input_scalar_int(it => Handle, at => usize, crate::mutate::values::int(&mut c.0, 1) => i64))
            }
            6 => {
                call!(serin_interpreter_set_input_scalar_float(it => Handle, at => usize, crate::mutate::values::float(&mut c.0, 1.0).into() => f64))
            }
            7 => {
                call!(serin_interpreter_resize_input(it => Handle, at => usize, view.shape => *const i64, view.rank => usize))
            }
            8 => call!(serin_interpreter_select_signature(it => Handle, c.name() => Text)),
            9 => call!(serin_interpreter_reset_state(it => Handle)),
            // An output as the next input.
            _ => {
                call!(serin_interpreter_output_view(it => Handle, c.index() => usize, &mut out => Out))
                    && call!(serin_interpreter_set_input(it => Handle, at => usize, out.as_ptr().cast() => *const View))
            }
        };
    }

    fn invoke(&mut self) -> bool {
        let [it, token] = [Interpreter, Token].map(|kind| self.get(kind));
        let c = &mut self.c;
        let names = [(); 2].map(|()| c.name());
        let views = [(); 2].map(|()| c.view());
        match c.0.u8(..6) {
            0 => {
                call!(serin_interpreter_prepare(it => Handle))
                    && call!(serin_interpreter_invoke_with(it => Handle, token => Handle))
            }
            1 => {
                let names = if c.0.bool() { null() } else { names.as_ptr() };
                call!(serin_interpreter_predict(it => Handle, names => *const Text, views.as_ptr() => *const View, c.0.usize(..3) => usize))
            }
            kind => {
                (kind > 2 || call!(serin_interpreter_cancel(it => Handle)))
                    && call!(serin_interpreter_invoke(it => Handle))
            }
        }
    }

    fn run_pipeline(&mut self) -> bool {
        let [pipeline, token, answer] = [Pipeline, Token, Answer].map(|kind| self.get(kind));
        let c = &mut self.c;
        let frame = c.frame();
        let view = c.view();
        let audio = Audio(c.dtype(), c.data(), c.count(), c.number(16000) as u32, c.number(1) as u32);
        let values: [*const c_void; 4] = [
            samples::PNG.as_ptr().cast(),
            (&raw const frame).cast(),
            (&raw const audio).cast(),
            (&raw const view).cast(),
        ];
        let inputs = [(); 2].map(|()| {
            let kind = pick(&mut c.0, &[0, 1, 1, 1, 2, 3, 4]);
            let name = if c.is_wrong() { c.name() } else { null() };
            Input(name, kind as i32, c.or_null(values[kind % 4]), c.number(samples::PNG.len()).min(samples::PNG.len()))
        });
        let inputs = c.or_null(inputs.as_ptr());
        let count = pick(&mut c.0, &[0, 1, 1, 1, 1, 2]);
        let token = if c.is_wrong() { token } else { null_mut() };
        if c.0.bool() {
            return call!(serin_pipeline_run(pipeline => Handle, inputs => *const Input, count => usize, token => Handle, answer => Handle));
        }
        let counts = [count.min(1), 1];
        let answers = [answer; 2];
        let mut out = [0; 32];
        call!(serin_pipeline_run_batch(pipeline => Handle, inputs => *const Input, c.or_null(counts.as_ptr()) => *const usize,
            count => usize, token => Handle, c.or_null(answers.as_ptr()) => *const Handle, c.or_null(&raw mut out) => Out))
    }

    fn query(&mut self) {
        let [it, model, profile, tensor, answer, pipeline] =
            [Interpreter, Model, Profile, Tensor, Answer, Pipeline].map(|kind| self.get(kind));
        let c = &mut self.c;
        let mut result = [0; 32];
        let at = c.index();
        let name = c.name();
        let out = c.or_null(&raw mut result);
        let count = c.count().min(64);
        let kind = c.0.u8(..21);
        let is_given = match kind {
            0 => call!(serin_interpreter_input_view(it => Handle, at => usize, out => Out)),
            1 => call!(serin_interpreter_input_mutable_view(it => Handle, at => usize, out => Out)),
            2 => call!(serin_interpreter_output_view(it => Handle, at => usize, out => Out)),
            3 => call!(serin_model_constant_view(model => Handle, name => Text, out => Out)),
            4 => call!(serin_tensor_view(tensor => Handle, out => Out)),
            5 => call!(serin_answer_tensor(answer => Handle, name => Text, out => Out)),
            6 => call!(serin_interpreter_input_index(it => Handle, name => Text, out => Out)),
            7 => call!(serin_interpreter_output_index(it => Handle, name => Text, out => Out)),
            8 => call!(serin_interpreter_input_info(it => Handle, at => usize, out => Out)),
            9 => call!(serin_interpreter_output_info(it => Handle, at => usize, out => Out)),
            10 => {
                call!(serin_interpreter_output_values(it => Handle, at => usize, c.dtype() => i32, out => Out, count => usize))
            }
            11 => call!(serin_interpreter_output_floats(it => Handle, at => usize, out => Out, count => usize)),
            12 => call!(serin_model_primary_info(model => Handle, out => Out)),
            13 => call!(serin_model_signature_info(model => Handle, at => usize, out => Out)),
            14 => call!(serin_model_metadata_name(model => Handle, at => usize, out => Out)),
            15 => call!(serin_model_metadata(model => Handle, name => Text, out => Out)),
            16 => call!(serin_model_limit(model => Handle, c.dtype() => i32, out => Out)),
            17 => call!(serin_profile_node(profile => Handle, at => usize, out => Out)),
            18 => call!(serin_answer_finding(answer => Handle, at => usize, out => Out)),
            19 => call!(serin_answer_tensor_name(answer => Handle, at => usize, out => Out)),
            _ => call!(serin_pipeline_signature_name(pipeline => Handle, at => usize, out => Out)),
        };
        if is_given && kind <= 5 {
            read(&result);
        }
    }
}

fn limit(options: Handle, limit: i32, value: u64) -> bool {
    call!(serin_model_options_set_limit(options => Handle, limit => i32, value => u64))
}

pub fn seeds() -> Vec<Vec<u8>> {
    (0..64).map(Rng::with_seed).map(|mut random| (0..160).map(|_| random.u8(..)).collect()).collect()
}

/// Each four bytes seed one step, so that a change to one leaves the others as they were.
pub fn run(program: &[u8], trial: &mut Trial) {
    let mut session = Session { handles: [null_mut(); KINDS.len()], c: Choices(Rng::with_seed(0)) };
    for (index, step) in program.chunks(4).take(100).enumerate() {
        session.c.0.seed(crate::mutate::values::word(step, 4) as u64);
        IN_CALLBACK.set(session.c.0.fork());
        let choice = session.c.0.u8(..32);
        let kind = pick(&mut session.c.0, &KINDS);
        match choice {
            _ if index == 0 => KINDS.into_iter().for_each(|kind| session.create(kind)),
            0 => session.replace(kind, null_mut()),
            1 | 2 => session.create(kind),
            3 | 4 => {
                [Model, Interpreter, Pipeline][usize::from(choice - 3)..].iter().for_each(|&kind| session.create(kind))
            }
            5..8 => session.configure(),
            8..16 => session.set_input(),
            16..20 => trial.succeeded |= session.invoke(),
            20..24 => trial.succeeded |= session.run_pipeline(),
            _ => session.query(),
        }
    }
    trial.reached = trial.succeeded;
    KINDS.into_iter().for_each(|kind| session.replace(kind, null_mut()));
}
