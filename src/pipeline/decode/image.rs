//! Pictures to a model's input: what to take of them, and how to scale their values.

use std::sync::Arc;

use serde_json::Value;

use super::geometry::{Fit, Geometry, Resize};
use super::region::{self, Filter, Sampling};
use super::walk::{Walk, strided_span};
use super::{Decoded, Decoder, Forms, Setup, bytes_of, transparency};
use crate::error::{Result, bail, ensure};
use crate::kernels::Isa;
use crate::kernels::codec::{Bitmap, check_size};
use crate::kernels::image::{self, Job, LevelTable, Library, Mix, Output, Placement, RoundedJob, WarpJob};
use crate::pipeline::description::{Fields, to_number, to_numbers};
use crate::pipeline::frame::{BT601_LUMA, Picture};
use crate::pipeline::ports::Port;
use crate::pipeline::spec::Spec;
use crate::pipeline::{Frame, Input, PixelFormat, TurnedBox, tensors};
use crate::tensor::{Block, DType, Quantization, Shape, Tensor, TensorType, cast_mut};
use crate::threads::CancelToken;
use crate::view::TensorView;

pub(super) const KEYS: &[&str] = &["mean", "std", "resize", "filter", "pad", "background", "layout", "channel_order"];

pub(super) const WHITE: [u8; 3] = [u8::MAX; 3];

/// One thread's working memory.
pub(in crate::pipeline) struct Workspace {
    isa: Isa,
    scratch: image::Scratch,
    rounded_scratch: image::RoundedScratch,
    warp_scratch: image::WarpScratch,
    /// A transparent picture, laid on its background.
    flattened: Vec<u8>,
    /// Stops the decoding of a long sound.
    pub cancel: CancelToken,
}

impl Workspace {
    pub fn new(isa: Isa) -> Self {
        Self {
            isa,
            scratch: image::Scratch::default(),
            rounded_scratch: image::RoundedScratch::default(),
            warp_scratch: image::WarpScratch::default(),
            flattened: Vec::new(),
            cancel: CancelToken::new(),
        }
    }
}

/// The width and the height of the model's first input that could hold a picture, or else 1 and 1.
pub(in crate::pipeline) fn picture_size(ports: &[Port]) -> [usize; 2] {
    let size = |port: &Port| Layout::of(port.spec.shape.as_deref()?, None).ok()?.size;
    ports.iter().find_map(size).unwrap_or([1, 1])
}

/// How the model's input holds a picture.
#[derive(Clone, Copy)]
struct Layout {
    /// Absent if the model takes any size.
    size: Option<[usize; 2]>,
    channels: usize,
    channels_first: bool,
}

impl Layout {
    fn of(shape: &[i64], channels_first: Option<bool>) -> Result<Self> {
        match (shape, channels_first) {
            (&[.., height, width, channels @ (1 | 3)], None | Some(false)) => Self::new(width, height, channels, false),
            (&[.., channels @ (1 | 3), height, width], None | Some(true)) => Self::new(width, height, channels, true),
            (&[height, width] | &[Spec::FREE, height, width], _) if height != 1 => Self::new(width, height, 1, false),
            _ => bail!(
                ShapeMismatch,
                "{shape:?} is not the shape of a picture with 1 or 3 channels; give the input a 'shape'"
            ),
        }
    }

    fn new(width: i64, height: i64, channels: i64, channels_first: bool) -> Result<Self> {
        let size = usize::try_from(width).ok().zip(usize::try_from(height).ok());
        size.map(|(width, height)| check_size(width, height)).transpose()?;
        Ok(Self { size: size.map(Into::into), channels: channels as usize, channels_first })
    }

    fn shape<T>(self, [width, height]: [T; 2], channels: T) -> [T; 3] {
        if self.channels_first { [channels, height, width] } else { [height, width, channels] }
    }
}

/// Takes one channel's level, from 0 to 255, to what the kernel stores.
#[derive(Clone, Copy)]
struct Levels {
    divisor: f32,
    bias: f32,
}

impl Levels {
    fn apply(self, level: f32) -> f32 {
        level / self.divisor + self.bias
    }
}

pub(in crate::pipeline) struct ImageDecoder {
    layout: Layout,
    resize: Resize,
    filter: Filter,
    is_bgr: bool,
    levels: [Levels; 3],
    /// The levels beyond the picture's edge. If absent, the pixels at the edge go on.
    pad: Option<[f32; 3]>,
    /// The red, green and blue behind what is transparent.
    background: [u8; 3],
    /// What the kernel stores: `dtype` if it can, or else floats.
    stored: DType,
    dtype: DType,
    quantization: Option<Arc<Quantization>>,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Decoder>> {
    let fields = setup.fields;
    let dtype = setup.wanted.dtype;
    ensure!(
        dtype.size() > 0,
        TypeMismatch,
        "a picture cannot be decoded to {dtype}; to pass its file on, set \"decoder\": \"skip\""
    );
    let channels_first = fields.choice("layout", &[("auto", None), ("nhwc", Some(false)), ("nchw", Some(true))])?;
    let shape = setup.wanted.shape.as_deref().unwrap_or(&[Spec::FREE, Spec::FREE, 3]);
    let stored = if matches!(dtype, DType::U8 | DType::I8) { dtype } else { DType::F32 };
    let resizes = [
        ("stretch", Resize::Stretch),
        ("center_crop", Resize::CenterCrop),
        ("scale_then_crop", Resize::ScaleThenCrop),
        ("letterbox", Resize::Letterbox),
    ];
    let filters = [
        ("bilinear", Filter::Bilinear),
        ("antialias", Filter::Antialias),
        ("opencv", Filter::Rounded(Library::OpenCv)),
        ("pillow", Filter::Rounded(Library::Pillow)),
        ("warp", Filter::Warp),
    ];
    let repeats_edge = fields.get("pad").is_some_and(|pad| pad == "edge");
    Ok(Box::new(ImageDecoder {
        layout: Layout::of(shape, channels_first)?,
        levels: read_levels(setup, stored)?,
        resize: fields.choice("resize", &resizes)?,
        filter: fields.choice("filter", &filters)?,
        is_bgr: fields.choice("channel_order", &[("rgb", false), ("bgr", true)])?,
        pad: if repeats_edge { None } else { Some(per_channel(fields, "pad")?.unwrap_or_default()) },
        background: read_background(fields)?,
        quantization: setup.quantization.cloned(),
        stored,
        dtype,
    }))
}

/// Joins the normalisation and the quantisation.
fn read_levels(setup: &Setup<'_>, stored: DType) -> Result<[Levels; 3]> {
    let mean = per_channel(setup.fields, "mean")?;
    let std = per_channel(setup.fields, "std")?;
    ensure!(std.is_none_or(|std| !std.contains(&0.0)), InvalidArgument, "'std' may not be zero");
    let is_normalized = mean.is_some() || std.is_some();
    let (step, zero_point) = match (stored, setup.quantization.and_then(|quantization| quantization.uniform())) {
        (DType::U8 | DType::I8, Some(uniform)) if is_normalized => uniform,
        (DType::I8, _) if !is_normalized => (1.0, i8::MIN.into()),
        _ => (1.0, 0),
    };
    Ok(std::array::from_fn(|channel| {
        let divisor = std.map_or(1.0, |std| std[channel]) * step;
        Levels { divisor, bias: zero_point as f32 - mean.map_or(0.0, |mean| mean[channel]) * divisor.recip() }
    }))
}

pub(super) fn read_background(fields: Fields<'_>) -> Result<[u8; 3]> {
    let Some(levels) = per_channel(fields, "background")? else { return Ok(WHITE) };
    let are_levels = levels.iter().all(|level| (0.0..=f32::from(u8::MAX)).contains(level));
    ensure!(are_levels, InvalidArgument, "'background' wants levels from 0 to 255, got {levels:?}");
    Ok(levels.map(|level| level.round() as u8))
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

/// A value that holds a picture, with its file decoded if it is one.
pub(in crate::pipeline) enum PictureSource<'a> {
    File(Bitmap),
    Frame(Frame<'a>),
}

impl<'a> PictureSource<'a> {
    pub fn open(input: Input<'a>) -> Result<Self> {
        match (bytes_of(input), input) {
            (Some(file), _) => Bitmap::decode(file).map(Self::File),
            (_, Input::Frame(frame)) => Ok(Self::Frame(*frame)),
            (_, Input::Tensor(tensor)) if tensor.dtype() == DType::U8 => frame_of_tensor(tensor).map(Self::Frame),
            _ => bail!(TypeMismatch, "wants an image file, a frame or a uint8 tensor, got {input:?}"),
        }
    }
}

impl ImageDecoder {
    /// Changes neither the size nor the levels.
    pub(super) fn rgb(background: [u8; 3]) -> Self {
        Self {
            layout: Layout { size: None, channels: 3, channels_first: false },
            resize: Resize::Stretch,
            filter: Filter::Bilinear,
            is_bgr: false,
            levels: [Levels { divisor: 1.0, bias: 0.0 }; 3],
            pad: None,
            background,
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
        let source = PictureSource::open(input)?;
        let mut flattened = std::mem::take(&mut workspace.flattened);
        let drawn =
            self.flatten(&source, &mut flattened).and_then(|it| self.draw_picture(&it, None, workspace, canvas));
        workspace.flattened = flattened;
        drawn
    }

    /// Checks the picture, and lays it on the background. If anything shows through, its pixels are in `memory`.
    pub fn flatten<'a>(&self, source: &'a PictureSource<'_>, memory: &'a mut Vec<u8>) -> Result<Picture<'a>> {
        let frame = match source {
            PictureSource::File(bitmap) => bitmap.frame(),
            PictureSource::Frame(frame) => *frame,
        };
        transparency::flatten(frame.check()?, self.background, memory)
    }

    /// Draws a `region` of the picture, or else all of its crop.
    pub fn draw_picture(
        &self,
        picture: &Picture<'_>,
        region: Option<TurnedBox>,
        workspace: &mut Workspace,
        canvas: &mut dyn Canvas,
    ) -> Result<Geometry> {
        let own_size = region.map_or(picture.crop_size(), |region| region.size.map(|side| side.round() as usize));
        let size @ [width, height] = self.layout.size.unwrap_or(own_size);
        check_size(width, height)?;
        let channels = self.layout.channels;
        let bytes = canvas.claim(self.stored, self.layout.shape(size, channels).into())?;
        let mixes = [0, 1, 2].map(|channel| self.mix(picture, channel));
        let target = Target {
            size,
            pixel_step: if self.layout.channels_first { 1 } else { channels },
            channel_step: if self.layout.channels_first { width * height } else { 1 },
            mixes: &mixes[..channels],
            output: match self.stored {
                DType::U8 => Output::Bytes(bytes, [u8::MIN.into(), u8::MAX.into()]),
                DType::I8 => Output::Bytes(bytes, [i8::MIN.into(), i8::MAX.into()]),
                _ => Output::Floats(cast_mut(bytes)),
            },
        };
        let samples_past_edge = self.filter == Filter::Warp || self.resize == Resize::Letterbox && self.pad.is_none();
        let whole_crop = samples_past_edge.then(|| TurnedBox::upright(picture.crop.map(|edge| edge as f32)));
        match region.or(whole_crop) {
            Some(region) => self.draw_region(picture, region, target, workspace),
            None => self.draw_crop(picture, target, workspace),
        }
    }

    fn draw_crop(&self, picture: &Picture<'_>, mut target: Target<'_>, workspace: &mut Workspace) -> Result<Geometry> {
        let fits = Fit::both(self.resize, picture.crop, target.size);
        if let Some(pad) = self.pad.filter(|_| fits.iter().any(|fit| fit.filled < fit.input_len)) {
            let values = [0, 1, 2].map(|channel| self.levels[channel].apply(pad[channel]));
            target.output.fill(&values[..target.mixes.len()], target.channel_step);
        }
        // No library resizes before it converts colours, so there is no rounding to follow then.
        let keeps_colors = matches!(&picture.planes[..], [plane] if plane.channels <= self.layout.channels);
        match self.filter {
            Filter::Rounded(library) if keeps_colors => {
                self.resize_rounded(picture, fits, library, target, workspace)?
            }
            _ => self.resize_in_floats(picture, fits, target, workspace)?,
        }
        Ok(Geometry::of_fits(fits))
    }

    fn resize_rounded(
        &self,
        picture: &Picture<'_>,
        fits: [Fit; 2],
        library: Library,
        target: Target<'_>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let Target { size, pixel_step, channel_step, mixes, output } = target;
        let tables: [LevelTable; 3] = std::array::from_fn(|channel| LevelTable {
            byte: mixes.get(channel).and_then(|mix| mix.weights.iter().position(|&it| it != 0.0)).unwrap_or(0),
            values: std::array::from_fn(|level| output.prepare(self.levels[channel].apply(level as f32))),
        });
        let row_step = pixel_step * size[0];
        let job = RoundedJob {
            data: picture.planes[0].data,
            columns: strided_span(picture, 0, fits[0]),
            rows: strided_span(picture, 1, fits[1]),
            library,
            tables: &tables[..mixes.len()],
            placement: Placement {
                origin: fits[0].margin * pixel_step + fits[1].margin * row_step,
                column_step: pixel_step as isize,
                row_step: row_step as isize,
                channel_step,
            },
        };
        image::resize_rounded(workspace.isa, &job, &mut workspace.rounded_scratch, output)
    }

    fn resize_in_floats(
        &self,
        picture: &Picture<'_>,
        fits: [Fit; 2],
        target: Target<'_>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let Target { size, pixel_step, channel_step, mixes, output } = target;
        let x = Walk::new(picture, 0, fits[0], pixel_step);
        let y = Walk::new(picture, 1, fits[1], pixel_step * size[0]);
        let [columns, rows] = if picture.transposed { [y, x] } else { [x, y] };
        let job = Job {
            planes: &picture.planes,
            placement: Placement {
                origin: columns.origin + rows.origin,
                column_step: columns.step,
                row_step: rows.step,
                channel_step,
            },
            columns: columns.span,
            rows: rows.span,
            antialias: self.filter.antialiases(),
            mixes,
        };
        image::convert(workspace.isa, &job, &mut workspace.scratch, output)
    }

    fn draw_region(
        &self,
        picture: &Picture<'_>,
        region: TurnedBox,
        target: Target<'_>,
        workspace: &mut Workspace,
    ) -> Result<Geometry> {
        let Target { size, pixel_step, channel_step, mixes, output } = target;
        let region = region::fit(region, self.resize, size);
        let Sampling { bounds, origin, along, down, samples } = Sampling::new(picture, region, size, self.filter);
        let row_step = (pixel_step * size[0]) as isize;
        let placement = Placement { origin: 0, column_step: pixel_step as isize, row_step, channel_step };
        let job = WarpJob {
            planes: &picture.planes,
            bounds,
            origin,
            along,
            down,
            size,
            samples,
            rounds: self.filter == Filter::Warp,
            mixes,
            pad: self.pad,
            placement,
        };
        image::warp(workspace.isa, &job, &mut workspace.warp_scratch, output)?;
        Ok(Geometry::of_region(region, picture.crop, size))
    }

    /// The decoded form of what was drawn into a new tensor.
    pub fn finish(&self, mut drawn: Vec<Tensor>) -> Result<Tensor> {
        let mut tensor = drawn.swap_remove(0);
        if self.stored != self.dtype && !self.dtype.is_float() && self.quantization.is_none() {
            cast_mut(tensor.bytes.make_mut()?).iter_mut().for_each(|level: &mut f32| *level = level.round());
        }
        tensors::convert(tensor, self.dtype, self.quantization.as_ref())
    }

    fn mix(&self, picture: &Picture<'_>, channel: usize) -> Mix {
        let grey = |term: usize| picture.to_rgb.iter().zip(BT601_LUMA).map(|(row, weight)| row[term] * weight).sum();
        let [weights @ .., offset] = match self.layout.channels {
            1 => std::array::from_fn(grey),
            _ => picture.to_rgb[if self.is_bgr { 2 - channel } else { channel }],
        };
        let Levels { divisor, bias } = self.levels[channel];
        Mix { weights, offset, scale: divisor.recip(), bias }
    }
}

/// The memory that a picture is drawn into, and what goes there.
struct Target<'a> {
    /// The width and the height.
    size: [usize; 2],
    /// The elements from one pixel to the next, and from one channel to the next.
    pixel_step: usize,
    channel_step: usize,
    mixes: &'a [Mix],
    output: Output<'a>,
}

fn frame_of_tensor(tensor: TensorView<'_>) -> Result<Frame<'_>> {
    let frame = |format, width, height| Ok(Frame::new(format, width, height, tensor.bytes()));
    match *tensor.shape() {
        [height, width, 3] | [1, height, width, 3] => frame(PixelFormat::Rgb, width, height),
        [height, width, 4] | [1, height, width, 4] => frame(PixelFormat::RgbaUnpremultiplied, width, height),
        [height, width] | [height, width, 1] | [1, height, width, 1] => frame(PixelFormat::Gray, width, height),
        _ => bail!(ShapeMismatch, "wants pixels as uint8 [height,width,channels], got {tensor}"),
    }
}

impl Decoder for ImageDecoder {
    fn forms(&self) -> Forms {
        let size = self.layout.size.map_or([Spec::FREE; 2], |size| size.map(|side| side as i64));
        Forms::from_bytes(Spec::new(self.dtype, &self.layout.shape(size, self.layout.channels as i64)))
    }

    fn decode(&self, input: Input<'_>, workspace: &mut Workspace) -> Result<Decoded> {
        let mut drawn = Vec::new();
        let geometry = Some(self.draw(input, workspace, &mut drawn)?);
        Ok(Decoded { tensors: vec![self.finish(drawn)?], geometry, token_count: None })
    }

    fn as_image(&self) -> Option<&ImageDecoder> {
        Some(self)
    }
}
