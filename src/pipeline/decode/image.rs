//! Pictures to a model's input: what to take of them, and how to scale their values.

use std::sync::Arc;

use serde_json::Value;

use super::codec::Bitmap;
use super::{Decoded, Decoder, Setup, bytes_of};
use crate::error::{Result, bail, ensure};
use crate::kernels::Isa;
use crate::kernels::image::{self, Job, Mix, Output, Placement, Span};
use crate::pipeline::description::{Fields, to_number, to_numbers};
use crate::pipeline::frame::{Picture, check_size};
use crate::pipeline::ports::Port;
use crate::pipeline::spec::Spec;
use crate::pipeline::{Frame, Input, PixelFormat, tensors};
use crate::tensor::{Block, DType, Quantization, Shape, Tensor, TensorType, cast_mut};

pub(super) const KEYS: &[&str] = &["mean", "std", "resize", "filter", "pad", "layout", "channel_order"];

/// The weights of red, green and blue in a grey level, from BT.601.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// One thread's working memory.
pub(in crate::pipeline) struct Workspace {
    isa: Isa,
    scratch: image::Scratch,
}

impl Workspace {
    pub fn new(isa: Isa) -> Self {
        Self { isa, scratch: image::Scratch::default() }
    }
}

/// How the model's input lies on the upright source picture. Rectangles are left, top, right and bottom, in its pixels.
#[derive(Clone, Copy, Debug)]
pub(in crate::pipeline) struct Geometry {
    /// What the whole input stands for. A letterbox reaches past the picture.
    pub region: [f32; 4],
    /// The part of the region that holds pixels of the picture.
    pub visible: [f32; 4],
    /// The width and the height of the model's input.
    pub input_size: [usize; 2],
}

impl Geometry {
    /// Takes the model's first input that could hold a picture for the picture itself.
    pub fn of_input(ports: &[Port]) -> Self {
        let size = |port: &Port| Layout::of(port.spec.shape.as_deref()?, None).ok()?.size;
        let input_size = ports.iter().find_map(size).unwrap_or([1, 1]);
        let region = [0.0, 0.0, input_size[0] as f32, input_size[1] as f32];
        Self { region, visible: region, input_size }
    }

    /// The source's coordinate for a fraction of the input's width (axis 0) or height (axis 1).
    pub fn to_source(self, axis: usize, fraction: f32) -> f32 {
        self.region[axis] + fraction * (self.region[axis + 2] - self.region[axis])
    }

    /// As [`Self::to_source`] for the edges of a box, held to the picture.
    pub fn box_to_source(self, edges: [f32; 4]) -> [f32; 4] {
        std::array::from_fn(|edge| {
            let axis = edge % 2;
            self.to_source(axis, edges[edge]).max(self.visible[axis]).min(self.visible[axis + 2])
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Resize {
    Stretch,
    CenterCrop,
    Letterbox,
}

#[derive(Clone, Copy)]
struct Layout {
    /// Absent if the model takes any size.
    size: Option<[usize; 2]>,
    channels: usize,
    channels_first: bool,
}

impl Layout {
    fn of(shape: &[i64], channels_first: Option<bool>) -> Result<Self> {
        let (channels, height, width, channels_first) = match (shape, channels_first) {
            (&[.., height, width, channels @ (1 | 3)], None | Some(false)) => (channels, height, width, false),
            (&[.., channels @ (1 | 3), height, width], None | Some(true)) => (channels, height, width, true),
            (&[height, width] | &[Spec::FREE, height, width], _) if height != 1 => (1, height, width, false),
            _ => bail!(
                ShapeMismatch,
                "{shape:?} is not the shape of a picture with 1 or 3 channels; give the input a 'shape'"
            ),
        };
        let size = usize::try_from(width).ok().zip(usize::try_from(height).ok());
        size.map(|(width, height)| check_size(width, height)).transpose()?;
        Ok(Self { size: size.map(Into::into), channels: channels as usize, channels_first })
    }

    fn shape<T>(self, [width, height]: [T; 2], channels: T) -> [T; 3] {
        if self.channels_first { [channels, height, width] } else { [height, width, channels] }
    }
}

pub(in crate::pipeline) struct ImageDecoder {
    layout: Layout,
    resize: Resize,
    antialias: bool,
    is_bgr: bool,
    /// For each channel, the scale and the bias that take a level from 0 to 255 to what the kernel stores.
    levels: [[f32; 2]; 3],
    pad: [f32; 3],
    /// What the kernel stores: `dtype` if it can, or else floats.
    stored: DType,
    dtype: DType,
    quantization: Option<Arc<Quantization>>,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Decoder>> {
    let (fields, dtype) = (setup.fields, setup.wanted.dtype);
    ensure!(
        dtype.size() > 0,
        TypeMismatch,
        "a picture cannot be decoded to {dtype}; to pass its file on, set \"decoder\": \"skip\""
    );
    let channels_first = fields.choice("layout", &[("auto", None), ("nhwc", Some(false)), ("nchw", Some(true))])?;
    let layout = Layout::of(setup.wanted.shape.as_deref().unwrap_or(&[Spec::FREE, Spec::FREE, 3]), channels_first)?;
    let (mean, std) = (per_channel(fields, "mean")?, per_channel(fields, "std")?);
    ensure!(std.is_none_or(|std| !std.contains(&0.0)), InvalidArgument, "'std' may not be zero");

    let stored = if matches!(dtype, DType::U8 | DType::I8) { dtype } else { DType::F32 };
    let is_normalized = mean.is_some() || std.is_some();
    let (step, zero_point) = match (stored, setup.quantization.and_then(|quantization| quantization.uniform())) {
        (DType::U8 | DType::I8, Some(uniform)) if is_normalized => uniform,
        (DType::I8, _) if !is_normalized => (1.0, -128),
        _ => (1.0, 0),
    };
    let levels = std::array::from_fn(|channel| {
        let scale = 1.0 / (std.map_or(1.0, |std| std[channel]) * step);
        [scale, zero_point as f32 - mean.map_or(0.0, |mean| mean[channel]) * scale]
    });
    let resizes = [("stretch", Resize::Stretch), ("center_crop", Resize::CenterCrop), ("letterbox", Resize::Letterbox)];
    Ok(Box::new(ImageDecoder {
        resize: fields.choice("resize", &resizes)?,
        antialias: fields.choice("filter", &[("bilinear", false), ("antialias", true)])?,
        is_bgr: fields.choice("channel_order", &[("rgb", false), ("bgr", true)])?,
        pad: per_channel(fields, "pad")?.unwrap_or_default(),
        quantization: setup.quantization.cloned(),
        layout,
        levels,
        stored,
        dtype,
    }))
}

fn per_channel(fields: Fields<'_>, key: &str) -> Result<Option<[f32; 3]>> {
    let single = |value: &Value| to_number(value).or(to_numbers::<1>(value).map(|[number]| number));
    fields.read(key, "one number or three", |value| single(value).map(|number| [number; 3]).or(to_numbers(value)))
}

/// Gives the memory for a picture of this shape.
pub(in crate::pipeline) trait Canvas {
    fn claim(&mut self, dtype: DType, shape: Shape) -> Result<&mut [u8]>;
}

impl Canvas for Vec<Tensor> {
    fn claim(&mut self, dtype: DType, shape: Shape) -> Result<&mut [u8]> {
        let ty = TensorType::new(dtype, shape);
        *self = vec![Tensor { bytes: Block::zeroed(ty.byte_size()?)?.into(), ty }];
        self[0].bytes.make_mut()
    }
}

impl ImageDecoder {
    /// Changes neither the size nor the levels.
    pub(super) fn rgb() -> Self {
        Self {
            layout: Layout { size: None, channels: 3, channels_first: false },
            resize: Resize::Stretch,
            antialias: false,
            is_bgr: false,
            levels: [[1.0, 0.0]; 3],
            pad: [0.0; 3],
            stored: DType::U8,
            dtype: DType::U8,
            quantization: None,
        }
    }

    /// Whether [`Self::draw`] gives the decoded form, which is of type `dtype`.
    pub fn draws(&self, dtype: DType) -> bool {
        self.stored == dtype && self.dtype == dtype
    }

    pub fn draw(&self, input: Input<'_>, workspace: &mut Workspace, canvas: &mut dyn Canvas) -> Result<Geometry> {
        let bitmap = bytes_of(input).map(Bitmap::decode).transpose()?;
        let frame = match (&bitmap, input) {
            (Some(bitmap), _) => bitmap.frame(),
            (_, Input::Frame(frame)) => *frame,
            (_, Input::Tensor(tensor)) if tensor.dtype() == DType::U8 => {
                let (format, height, width) = match *tensor.shape() {
                    [height, width, 3] | [1, height, width, 3] => (PixelFormat::Rgb, height, width),
                    [height, width, 4] | [1, height, width, 4] => (PixelFormat::Rgba, height, width),
                    [height, width] | [height, width, 1] | [1, height, width, 1] => (PixelFormat::Gray, height, width),
                    _ => bail!(ShapeMismatch, "wants pixels as uint8 [height,width,channels], got {tensor}"),
                };
                Frame::new(format, width, height, tensor.bytes())
            }
            _ => bail!(TypeMismatch, "wants an image file, a frame or a uint8 tensor, got {input:?}"),
        };
        self.draw_picture(&frame.check()?, workspace, canvas)
    }

    fn draw_picture(
        &self,
        picture: &Picture<'_>,
        workspace: &mut Workspace,
        canvas: &mut dyn Canvas,
    ) -> Result<Geometry> {
        let source = [0, 1].map(|axis| picture.crop[axis + 2] - picture.crop[axis]);
        let (size, channels) = (self.layout.size.unwrap_or(source), self.layout.channels);
        let bytes = canvas.claim(self.stored, self.layout.shape(size, channels).into())?;
        let steps = if self.layout.channels_first { [1, size[0]] } else { [channels, channels * size[0]] };
        let channel_step = if self.layout.channels_first { size[0] * size[1] } else { 1 };

        let zooms = [0, 1].map(|axis| size[axis] as f64 / source[axis] as f64);
        let (mut origin, mut is_padded) = (0, false);
        let mut geometry = Geometry { region: [0.0; 4], visible: [0.0; 4], input_size: size };
        let [x, y] = [0, 1].map(|axis| {
            let (taken, count) = match self.resize {
                Resize::Stretch => (source[axis] as f64, size[axis]),
                Resize::CenterCrop => (size[axis] as f64 / zooms[0].max(zooms[1]), size[axis]),
                Resize::Letterbox => (
                    source[axis] as f64,
                    ((source[axis] as f64 * zooms[0].min(zooms[1])).round() as usize).clamp(1, size[axis]),
                ),
            };
            let (start, margin) =
                (picture.crop[axis] as f64 + (source[axis] as f64 - taken) / 2.0, (size[axis] - count) / 2);
            is_padded |= count < size[axis];
            for (edge, pixel) in [(axis, 0), (axis + 2, size[axis])] {
                geometry.region[edge] = (start + (pixel as f64 - margin as f64) * taken / count as f64) as f32;
            }
            (geometry.visible[axis], geometry.visible[axis + 2]) = (start as f32, (start + taken) as f32);

            let (near, far, step) = (picture.crop[axis], picture.crop[axis + 2], steps[axis] as isize);
            if picture.reversed[axis] {
                let len = picture.size[axis];
                origin += (margin + count - 1) * steps[axis];
                (
                    Span {
                        bounds: len - far..len - near,
                        window: len as f64 - start - taken..len as f64 - start,
                        count,
                    },
                    -step,
                )
            } else {
                origin += margin * steps[axis];
                (Span { bounds: near..far, window: start..start + taken, count }, step)
            }
        });
        let ((columns, column_step), (rows, row_step)) = if picture.transposed { (y, x) } else { (x, y) };
        let mixes = [0, 1, 2].map(|channel| self.mix(picture, channel));
        let placement = Placement { origin, column_step, row_step, channel_step };
        let job = Job {
            planes: &picture.planes,
            columns,
            rows,
            antialias: self.antialias,
            mixes: &mixes[..channels],
            placement,
        };
        let mut output = match self.stored {
            DType::U8 => Output::Bytes(bytes, [0.0, 255.0]),
            DType::I8 => Output::Bytes(bytes, [-128.0, 127.0]),
            _ => Output::Floats(cast_mut(bytes)),
        };
        if is_padded {
            let pad = [0, 1, 2].map(|channel| self.pad[channel] * mixes[channel].scale + mixes[channel].bias);
            output.fill(&pad[..channels], channel_step);
        }
        image::convert(workspace.isa, &job, &mut workspace.scratch, output)?;
        Ok(geometry)
    }

    fn mix(&self, picture: &Picture<'_>, channel: usize) -> Mix {
        let [a, b, c, offset] = match self.layout.channels {
            1 => std::array::from_fn(|term| {
                picture.to_rgb.iter().zip(LUMA).map(|(row, weight)| row[term] * weight).sum()
            }),
            _ => picture.to_rgb[if self.is_bgr { 2 - channel } else { channel }],
        };
        let [scale, bias] = self.levels[channel];
        Mix { weights: [a, b, c], offset, scale, bias }
    }
}

impl Decoder for ImageDecoder {
    fn forms(&self) -> [Spec; 2] {
        let size = self.layout.size.map_or([Spec::FREE; 2], |size| size.map(|side| side as i64));
        [Spec::new(DType::String, &[]), Spec::new(self.dtype, &self.layout.shape(size, self.layout.channels as i64))]
    }

    fn decode(&self, input: Input<'_>, workspace: &mut Workspace) -> Result<Decoded> {
        let mut drawn = Vec::new();
        let geometry = Some(self.draw(input, workspace, &mut drawn)?);
        let mut tensor = drawn.swap_remove(0);
        if self.stored != self.dtype && !self.dtype.is_float() && self.quantization.is_none() {
            cast_mut(tensor.bytes.make_mut()?).iter_mut().for_each(|level: &mut f32| *level = level.round());
        }
        Ok(Decoded { tensors: vec![tensors::convert(tensor, self.dtype, self.quantization.as_ref())?], geometry })
    }

    fn as_image(&self) -> Option<&ImageDecoder> {
        Some(self)
    }
}
