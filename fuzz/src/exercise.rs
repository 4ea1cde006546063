//! Uses a model as an app would. Every choice follows from the input's bytes, so a saved input repeats its fault.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;

use fastrand::Rng;
use serin::pipeline::{Audio, Frame, Input, PipelineOptions, PixelFormat, Plane};
use serin::{CancelToken, DType, ErrorKind, Interpreter, InterpreterOptions, Limit, Model, ModelOptions, TensorView};

use crate::mutate::values::{self, pick};
use crate::targets::{Target, samples};
use crate::{scarcity, watch};

#[cfg(target_arch = "x86_64")]
const ISAS: &[&str] = &["scalar", "avx2", "avx512bw"];
#[cfg(not(target_arch = "x86_64"))]
const ISAS: &[&str] = &["scalar"];

/// The run of one input.
pub struct Trial {
    pub random: Rng,
    /// Whether the model passed every check of loading and planning, so that an invoke began to call kernels.
    pub reached: bool,
    pub succeeded: bool,
    pub was_cancelled: bool,
    /// Whether to print the model's nodes, and each error.
    is_verbose: bool,
}

impl Trial {
    /// Runs an input under watch. A fault ends the process.
    pub fn run(target: &Target, input: &[u8], is_verbose: bool) -> Self {
        let mut hasher = DefaultHasher::new();
        input.hash(&mut hasher);
        scarcity::until_served(input, || {
            let random = Rng::with_seed(hasher.finish());
            let mut trial = Self { random, reached: false, succeeded: false, was_cancelled: false, is_verbose };
            trial.was_cancelled = watch::time(|| (target.run)(input, &mut trial));
            trial
        })
    }

    /// Any refusal will do, but for one that owns up to a fault.
    pub fn accept<T>(&self, result: serin::Result<T>) -> Option<T> {
        match &result {
            Err(error) if error.kind() == ErrorKind::Internal => watch::fault(error.message()),
            Err(error) if self.is_verbose => println!("{:?}: {error}", error.kind()),
            _ => {}
        }
        result.ok()
    }

    /// The same for a call whose large allocations may fail.
    fn call<T>(&self, call: impl FnOnce() -> serin::Result<T>) -> Option<T> {
        self.accept(scarcity::within(call))
    }

    /// A model that is loaded from bytes, with no other options, opens no file and no URL.
    pub fn load(&mut self, file: &[u8]) -> Option<Model> {
        let mut options = ModelOptions::new();
        options.limit(Limit::MemoryBytes, watch::MODEL_BYTES).limit(Limit::ImagePixels, 1 << 20);
        let model = self.call(|| options.load_bytes(file))?;
        if self.is_verbose {
            for node in model.nodes() {
                println!(
                    "{} {:?} -> {:?}",
                    node.operator(),
                    describe(node.inputs()),
                    describe(node.outputs().into_iter().map(Some))
                );
            }
        }
        Some(model)
    }

    fn options(&mut self) -> InterpreterOptions {
        let mut options = InterpreterOptions::new();
        options.threads(if self.random.u8(..16) == 0 { 3 } else { 1 });
        if self.random.bool() {
            options.isa(pick(&mut self.random, ISAS));
        }
        options
    }

    /// Loads a model, and invokes it or a part of it a few times.
    pub fn interpret(&mut self, file: &[u8]) -> Option<Model> {
        let model = self.load(file)?;
        let mut options = self.options();
        let is_cut = self.random.u8(..16) == 0;
        if is_cut {
            model
                .nodes()
                .for_each(|node| drop(black_box((node.inputs(), node.outputs(), node.builtin_option::<i32>(1)))));
            let tensors: Vec<_> = model.tensors().collect();
            for _ in 0..tensors.len().min(2) {
                let name = tensors[self.random.usize(..tensors.len())].name();
                (if self.random.bool() { InterpreterOptions::feed } else { InterpreterOptions::fetch })(
                    &mut options,
                    name,
                );
            }
        }
        let mut interpreter = self.call(|| options.create(&model))?;
        watch::cancel_in_time(interpreter.cancel_token());
        for round in 0..1 + self.random.u8(..8).saturating_sub(5) {
            if round > 0 && !model.signatures().is_empty() {
                let name = model.signatures()[self.random.usize(..model.signatures().len())].name();
                self.accept(interpreter.select_signature(Some(name)));
            }
            (0..interpreter.inputs().len()).for_each(|index| _ = self.fill(&mut interpreter, index, round > 0));
            if self.invoke(&mut interpreter).is_some() && self.random.u8(..16) == 0 {
                self.accept(interpreter.profile(1));
            }
        }
        Some(model)
    }

    /// An input gets the values that the file has for it, if any, and later other values and shapes.
    fn fill(&mut self, interpreter: &mut Interpreter, index: usize, varies: bool) -> Option<()> {
        let info = interpreter.inputs()[index].clone();
        if let Some(own) = info.constant().filter(|_| !varies || self.random.bool()) {
            return self.accept(interpreter.set_input(index, own.view()));
        }
        let mut shape = self.accept(interpreter.input(index))?.shape().to_vec();
        for (axis, size) in shape.iter_mut().enumerate() {
            if self.random.u8(..8) < if info.is_free(axis) { 4 } else { u8::from(varies) } {
                *size = pick(&mut self.random, &[0, 1, 2, 2, 3, 3, 4, 5, 8, 17]);
            }
        }
        if varies && !shape.is_empty() && self.random.u8(..8) == 0 {
            let axis = self.random.usize(..shape.len());
            shape[axis] = pick(&mut self.random, &[1000, 30_000]);
        }
        self.call(|| interpreter.resize_input(index, &shape))?;
        if info.dtype() == DType::String {
            let count = shape.iter().product();
            let strings: Vec<_> = (0..count).map(|_| pick(&mut self.random, values::TEXTS)).collect();
            return self.call(|| interpreter.set_input_strings(index, &strings));
        }
        let bytes = self.accept(interpreter.input_mut(index))?.into_bytes();
        values::fill(&mut self.random, info.dtype(), bytes);
        Some(())
    }

    fn invoke(&mut self, interpreter: &mut Interpreter) -> Option<()> {
        self.call(|| interpreter.prepare())?;
        self.reached = true;
        self.call(|| interpreter.invoke())?;
        self.succeeded = true;
        for index in 0..interpreter.outputs().len() {
            self.accept(interpreter.output(index)).into_iter().for_each(|output| self.read(output));
        }
        Some(())
    }

    fn read(&self, tensor: TensorView<'_>) {
        if tensor.element_count() < 1000 {
            self.accept(if tensor.dtype() == DType::String {
                tensor.strings().map(|strings| strings.map(<[u8]>::len).sum())
            } else {
                tensor.to_floats().map(|floats| floats.len())
            });
        }
    }

    /// Runs a signature of the model's pipeline on `given`, or else on samples that suit it.
    pub fn pipeline(&mut self, model: &Model, mut options: PipelineOptions, given: Option<&[u8]>) -> Option<()> {
        options.interpreter(&self.options()).stage("own", |stage| stage.run_default());
        let mut pipeline = self.call(|| options.create(model))?;
        let name = &pipeline.signatures()[self.random.usize(..pipeline.signatures().len())];
        if name != "default" {
            pipeline = self.accept(options.signature(name).create(model))?;
        }
        let token = CancelToken::new();
        pipeline.set_cancel_token(Some(&token));
        watch::cancel_in_time(token);
        self.reached = true;

        let random = &mut self.random;
        let mut noise = [0f32; 1024];
        values::fill(random, DType::F32, bytemuck::cast_slice_mut(&mut noise));
        let bytes = bytemuck::cast_slice(&noise);
        let [width, height] = [(); 2].map(|()| random.usize(1..20));
        let planes = [Plane::new(bytes, 24, 1), Plane::new(bytes, 24, 2), Plane::new(bytes, 24, 2)];
        let frame = match pick(random, &[PixelFormat::Rgba, PixelFormat::Gray, PixelFormat::Nv21, PixelFormat::Yuv420])
        {
            PixelFormat::Yuv420 => Frame::from_planes(PixelFormat::Yuv420, width, height, &planes),
            format => Frame::new(format, width, height, bytes),
        };
        let frame = frame.rotation(90 * random.i32(0..4)).mirrored(random.bool());
        let sound = Audio::from_f32(&noise[..random.usize(..512) * 2], pick(random, &[8000, 16000, 44100]), 2);
        let description: serde_json::Value = serde_json::from_str(pipeline.description()).unwrap();
        let features = description["inputs"].as_array().unwrap();
        let shape = |feature: &serde_json::Value| -> Vec<usize> {
            let sizes = feature["decoded"]["shape"].as_array().into_iter().flatten();
            sizes.map(|size| size.as_u64().unwrap_or(2) as usize).collect()
        };
        let shapes: Vec<_> = features.iter().map(shape).collect();
        let example = samples::example();
        let mut inputs = Vec::new();
        for (feature, shape) in features.iter().zip(&shapes) {
            let count = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size)).min(noise.len());
            let input = match (given, feature["type"].as_str()) {
                (Some(given), _) => Input::Bytes(given),
                (_, Some("image")) if random.u8(..4) == 0 => Input::Bytes(samples::PNG),
                (_, Some("image")) => Input::Frame(&frame),
                (_, Some("audio")) => Input::Audio(sound),
                (_, Some("text" | "label")) => Input::Bytes(pick(random, values::TEXTS)),
                _ => Input::Tensor(TensorView::new(shape, &noise[..count])),
            };
            let repeats = if feature["sequence"] == true { 2 } else { 1 };
            inputs.extend(std::iter::repeat_n((feature["name"].as_str().unwrap_or_default(), input), repeats));
        }
        if description["example"] == true {
            inputs = vec![("", Input::Bytes(given.unwrap_or(&example)))];
        }
        let answers = scarcity::within(|| {
            if random.u8(..8) == 0 {
                pipeline.run_batch(&[&inputs, &[], &inputs])
            } else {
                vec![pipeline.run_named(&inputs)]
            }
        });
        for answer in answers {
            let Some(answer) = self.accept(answer) else { continue };
            answer.tensors().for_each(|(_, tensor)| self.read(tensor));
            self.succeeded = true;
        }
        Some(())
    }
}

fn describe(tensors: impl IntoIterator<Item = Option<serin::TensorInfo>>) -> Vec<String> {
    tensors.into_iter().map(|info| info.map(|info| info.to_string()).unwrap_or_default()).collect()
}
