//! `Pipeline`, `PipelineOptions` and `StageCall`.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex};

use engine::pipeline::{Answer, Audio, Finding, Frame, Input, Pipeline, PipelineOptions, Plane, Stage};
use engine::{CancelToken, DType, Error, ErrorKind, Guarded, InterpreterOptions, Model, Result, TensorBuf, TensorView};
use jni::jni_str;
use jni::objects::{JByteArray, JObject, JObjectArray};
use jni::sys::{jboolean, jbyteArray, jlong};

use super::handles::{self, Object, lock};
use super::java::{Bridge, Region};
use super::message::{Reader, Writer, dtype};
use super::{Failure, Java, natives};
use crate::pipeline::codes::{SERIN_INPUT_AUDIO, SERIN_INPUT_BYTES, SERIN_INPUT_FRAME, pixel_format, yuv_color};

impl Object for Guarded<Pipeline> {
    fn name() -> &'static str {
        "pipeline"
    }

    fn close(&self) {
        Guarded::close(self);
    }
}

impl Object for Mutex<PipelineOptions> {
    fn name() -> &'static str {
        "pipeline's options"
    }
}

/// The bytes of one of the regions that a message refers to by position.
type Memory = Box<dyn AsRef<[u8]>>;

/// A value as `PipelineInput.java` writes it, with what its Rust form borrows.
enum Value<'a> {
    Bytes(&'a [u8]),
    Frame(Frame<'a>),
    Floats(Vec<f32>, u32, usize),
    Shorts(Vec<i16>, u32, usize),
    Tensor(TensorBuf),
}

impl<'a> Value<'a> {
    fn read(message: &mut Reader<'_>, regions: &mut dyn Iterator<Item = &'a [u8]>) -> Result<Self> {
        let mut region = || regions.next().unwrap_or_default();
        let invalid = |failure: crate::status::Failure| Error::new(ErrorKind::InvalidArgument, failure.1);
        Ok(match message.int()? {
            SERIN_INPUT_BYTES => Self::Bytes(region()),
            SERIN_INPUT_FRAME => {
                let format = pixel_format(message.int()?).map_err(invalid)?;
                let width = message.size()?;
                let height = message.size()?;
                let planes = (0..message.size()?).map(|_| Ok(Plane::new(region(), message.size()?, message.size()?)));
                let frame = Frame::from_planes(format, width, height, &planes.collect::<Result<Vec<_>>>()?);
                let frame = frame
                    .rotation(message.int()?)
                    .mirrored(message.int()? != 0)
                    .color(yuv_color(message.int()?).map_err(invalid)?);
                Self::Frame(match message.int()? {
                    0 => frame,
                    _ => frame.crop([message.size()?, message.size()?, message.size()?, message.size()?]),
                })
            }
            SERIN_INPUT_AUDIO => match (dtype(message.int()?)?, message.size()? as u32, message.size()?) {
                (DType::F32, rate, channels) => Self::Floats(bytemuck::pod_collect_to_vec(region()), rate, channels),
                (_, rate, channels) => Self::Shorts(bytemuck::pod_collect_to_vec(region()), rate, channels),
            },
            _ => Self::Tensor(message.tensor(&mut Vec::new())?.to_buf()?),
        })
    }

    fn get(&self) -> Input<'_> {
        match self {
            Self::Bytes(bytes) => (*bytes).into(),
            Self::Frame(frame) => frame.into(),
            Self::Floats(samples, rate, channels) => Audio::from_f32(samples, *rate, *channels).into(),
            Self::Shorts(samples, rate, channels) => Audio::from_i16(samples, *rate, *channels).into(),
            Self::Tensor(tensor) => tensor.view().into(),
        }
    }
}

/// Direct buffers are used in place. Arrays are copied, since pinning them for a whole run would hold up the collector.
fn read_regions(java: &mut Java<'_, '_>, message: &mut Reader<'_>, bases: &JObjectArray<'_>) -> Result<Vec<Memory>> {
    let mut regions: Vec<Memory> = Vec::new();
    while !message.0.is_empty() {
        let is_direct = message.int()? != 0;
        let size = message.size()? as jlong;
        let base = java.element(bases, regions.len())?;
        let region = Region { base: &base, is_direct, size };
        regions.push(if is_direct { Box::new(java.keep_buffer(region)?) } else { Box::new(java.copy(region)?) });
    }
    Ok(regions)
}

fn write_tensors(
    writer: &mut Writer,
    tensors: &mut dyn ExactSizeIterator<Item = (&str, TensorView<'_>)>,
) -> Result<()> {
    writer.int(tensors.len() as i32);
    for (name, tensor) in tensors {
        writer.bytes(name.as_bytes()).tensor(tensor)?;
    }
    Ok(())
}

fn write_floats(writer: &mut Writer, floats: &[f32]) {
    writer.ints(&mut floats.iter().map(|float| float.to_bits() as i32));
}

fn write_points(writer: &mut Writer, finding: &Finding) {
    write_floats(writer, finding.keypoints().as_flattened());
    write_floats(writer, finding.keypoint_depths());
    write_floats(writer, finding.keypoint_scores());
    write_floats(writer, finding.world_keypoints().as_flattened());
    writer.ints(&mut finding.skeleton().as_flattened().iter().map(|&point| point as i32));
    writer.int(finding.keypoint_names().len() as i32);
    for name in finding.keypoint_names() {
        writer.bytes(name.as_bytes());
    }
}

/// The turned box and the mask.
fn write_shape(writer: &mut Writer, finding: &Finding) {
    let turned = finding.turned_box().map(|it| [it.center[0], it.center[1], it.size[0], it.size[1], it.angle]);
    write_floats(writer, turned.as_slice().as_flattened());
    writer.int(finding.mask().is_some().into());
    if let Some(mask) = finding.mask() {
        writer.int(mask.width() as i32).int(mask.height() as i32).bytes(mask.values());
        write_floats(writer, &mask.region());
    }
}

pub(super) fn write_answer(writer: &mut Writer, answer: &Answer) -> Result<()> {
    writer.int(answer.findings().len() as i32);
    for finding in answer.findings() {
        writer.bytes(finding.output().as_bytes()).bytes(finding.label().as_bytes());
        writer.int(finding.index() as i32).int(finding.score().to_bits() as i32);
        write_floats(writer, finding.bounds().as_slice().as_flattened());
        write_floats(writer, finding.seconds().as_slice().as_flattened());
        write_points(writer, finding);
        write_shape(writer, finding);
        writer.int(finding.parent().map_or(-1, |parent| parent as i32));
    }
    write_tensors(writer, &mut answer.tensors())
}

thread_local! {
    /// The `Stage` whose Java function this thread is in, while no native method has it.
    static STAGE: Cell<*mut c_void> = const { Cell::new(ptr::null_mut()) };
}

/// Sets [`STAGE`] until it is dropped.
struct Replaced(*mut c_void);

impl Drop for Replaced {
    fn drop(&mut self) {
        STAGE.set(self.0);
    }
}

fn call_stage(bridge: &Bridge, stage: &mut Stage<'_>) -> Result<()> {
    let mut message = Writer::default();
    for json in [stage.arguments(), stage.parameters(), stage.feature().unwrap_or_default()] {
        message.bytes(json.as_bytes());
    }
    let _outer = Replaced(STAGE.replace(ptr::from_mut(stage).cast()));
    bridge.call(jni_str!("call"), &message.0).map(drop)
}

fn with_stage<T>(call: impl FnOnce(&mut Stage<'_>) -> Result<T>) -> Result<T, Failure> {
    let taken = Replaced(STAGE.replace(ptr::null_mut()));
    // SAFETY: `call_stage` lends the stage until it returns, and the cell is empty while this borrow lasts.
    Ok(call(unsafe { taken.0.cast::<Stage<'_>>().as_mut() }.ok_or(Failure::Closed("stage"))?)?)
}

/// Runs the items that Java wrote, and gives their answers as one message.
fn run(
    java: &mut Java<'_, '_>,
    pipeline: &mut Pipeline,
    is_batch: bool,
    items: &JByteArray<'_>,
    sizes: &JByteArray<'_>,
    bases: &JObjectArray<'_>,
) -> Result<Writer> {
    let message = java.bytes(items)?;
    let sizes = java.bytes(sizes)?;
    let memory = read_regions(java, &mut Reader(&sizes), bases)?;
    let mut message = Reader(&message);
    let mut regions = memory.iter().map(|memory| (**memory).as_ref());
    let mut items = Vec::new();
    while !message.0.is_empty() {
        let values = (0..message.size()?).map(|_| Ok((message.text()?, Value::read(&mut message, &mut regions)?)));
        items.push(values.collect::<Result<Vec<_>>>()?);
    }
    let items: Vec<Vec<_>> =
        items.iter().map(|item| item.iter().map(|(name, value)| (*name, value.get())).collect()).collect();
    let answers = match &items[..] {
        [item] if !is_batch => vec![pipeline.run_named(item)],
        _ => pipeline.run_batch(&items.iter().map(Vec::as_slice).collect::<Vec<_>>()),
    };
    let mut writer = Writer::default();
    answers.into_iter().try_for_each(|answer| write_answer(&mut writer, &answer?))?;
    Ok(writer)
}

natives! { "PipelineOptions":
    fn nativeCreate(java, settings: JByteArray<'_>, interpreter: JObject<'_>) -> jlong {
        let settings = java.bytes(&settings)?;
        let mut settings = Reader(&settings);
        let mut options = PipelineOptions::new();
        options.interpreter(&*handles::get::<InterpreterOptions>(java, &interpreter)?);
        while !settings.0.is_empty() {
            match (settings.text()?, settings.text()?) {
                ("file", path) => options.file(path),
                ("json", text) => options.json(text),
                (_, name) => options.signature(name),
            };
        }
        Ok(handles::insert(Arc::new(Mutex::new(options))))
    }

    fn nativeAddStage(java, options: JObject<'_>, name: JByteArray<'_>, bridge: JObject<'_>) {
        let options = handles::get::<Mutex<PipelineOptions>>(java, &options)?;
        let bridge = java.bridge(&bridge)?;
        lock(&options).stage(&java.text(&name)?, move |stage| call_stage(&bridge, stage));
        Ok(())
    }
}

natives! { "Pipeline":
    fn nativeCreate(java, model: JObject<'_>, options: JObject<'_>) -> jlong {
        let model = handles::get::<Model>(java, &model)?;
        let options = handles::get::<Mutex<PipelineOptions>>(java, &options)?;
        let pipeline = lock(&options).create(&model)?;
        Ok(handles::insert(Arc::new(Guarded::new("pipeline", pipeline, CancelToken::new()))))
    }

    fn nativeExport(java, model: JObject<'_>, options: JObject<'_>, path: JByteArray<'_>) {
        let model = handles::get::<Model>(java, &model)?;
        let options = handles::get::<Mutex<PipelineOptions>>(java, &options)?;
        Ok(lock(&options).export(&model, java.text(&path)?)?)
    }

    fn nativeDescribe(java, pipeline: JObject<'_>) -> jbyteArray {
        let handle = handles::get::<Guarded<Pipeline>>(java, &pipeline)?;
        let mut writer = Writer::default();
        let pipeline = handle.enter()?;
        for text in std::iter::once(pipeline.description()).chain(pipeline.signatures().iter().map(String::as_str)) {
            writer.bytes(text.as_bytes());
        }
        Ok(java.new_bytes(&writer.0)?)
    }

    fn nativeRun(
        java, pipeline: JObject<'_>, is_batch: jboolean, items: JByteArray<'_>, sizes: JByteArray<'_>,
        bases: JObjectArray<'_>,
    ) -> jbyteArray {
        let handle = handles::get::<Guarded<Pipeline>>(java, &pipeline)?;
        let answers = handle.run(None, |pipeline, token| {
            pipeline.set_cancel_token(Some(token));
            run(java, pipeline, is_batch, &items, &sizes, &bases)
        })??;
        Ok(java.new_bytes(&answers.0)?)
    }

    fn nativeCancel(java, pipeline: JObject<'_>) {
        handles::get::<Guarded<Pipeline>>(java, &pipeline).map(|pipeline| pipeline.cancel())
    }

    fn nativeResetState(java, pipeline: JObject<'_>) {
        handles::get::<Guarded<Pipeline>>(java, &pipeline)?.enter()?.reset_state();
        Ok(())
    }
}

natives! { "StageCall":
    fn nativeTensors(java) -> jbyteArray {
        let mut writer = Writer::default();
        with_stage(|stage| write_tensors(&mut writer, &mut stage.tensors()))?;
        Ok(java.new_bytes(&writer.0)?)
    }

    fn nativeSetTensor(java, message: JByteArray<'_>) {
        let message = java.bytes(&message)?;
        let mut message = Reader(&message);
        with_stage(|stage| stage.set_tensor(message.text()?, message.tensor(&mut Vec::new())?))
    }

    fn nativeClear(_) {
        with_stage(|stage| {
            stage.clear();
            Ok(())
        })
    }

    fn nativeRunDefault(_) {
        with_stage(|stage| stage.run_default())
    }
}
