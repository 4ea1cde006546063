//! What a pipeline is given. `serin/_inputs.py` first brings each value to one of the forms here.

use engine::DType;
use engine::pipeline::{Audio, Frame, Input, PixelFormat, Plane, YuvColor};
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyTuple};

use crate::arrays::Tensor;
use crate::errors::Result;
use crate::options::choose;
use crate::python::Callable;

const FORMATS: [(&str, PixelFormat); 11] = [
    ("rgba", PixelFormat::Rgba),
    ("bgra", PixelFormat::Bgra),
    ("rgb", PixelFormat::Rgb),
    ("gray", PixelFormat::Gray),
    ("nv21", PixelFormat::Nv21),
    ("nv12", PixelFormat::Nv12),
    ("yuv420", PixelFormat::Yuv420),
    ("rgba_unpremultiplied", PixelFormat::RgbaUnpremultiplied),
    ("bgra_unpremultiplied", PixelFormat::BgraUnpremultiplied),
    ("rgba_premultiplied", PixelFormat::RgbaPremultiplied),
    ("bgra_premultiplied", PixelFormat::BgraPremultiplied),
];

const COLORS: [(&str, YuvColor); 4] = [
    ("bt601_video", YuvColor::Bt601Video),
    ("bt601_full", YuvColor::Bt601Full),
    ("bt709_video", YuvColor::Bt709Video),
    ("bt709_full", YuvColor::Bt709Full),
];

/// The named values of one item, which keep Python's memory alive.
pub struct Item<'py>(Vec<(String, Value<'py>)>);

enum Value<'py> {
    Bytes(PyBackedBytes),
    Tensor(Tensor<'py>),
    Audio { samples: Tensor<'py>, sample_rate: u32 },
    Frame { planes: Vec<HeldPlane<'py>>, layout: FrameLayout },
}

struct HeldPlane<'py> {
    data: Tensor<'py>,
    row_stride: usize,
    pixel_stride: usize,
}

/// The fields of a `serin.Frame`, but for its planes.
#[derive(FromPyObject)]
struct FrameLayout {
    format: String,
    width: usize,
    height: usize,
    rotation: i32,
    mirrored: bool,
    crop: Option<[usize; 4]>,
    color: String,
}

/// An item as the engine sees it. An `Input` borrows its frame, which must thus be kept somewhere.
pub struct Views<'a>(Vec<(&'a str, View<'a>)>);

enum View<'a> {
    Input(Input<'a>),
    Frame(Frame<'a>),
}

impl<'py> Item<'py> {
    pub fn new(item: &Bound<'py, PyAny>) -> Result<Self> {
        static NAMED_VALUES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let named = NAMED_VALUES.import(item.py(), "serin._inputs", "named_values")?.apply((item,))?;
        let named: Vec<(String, Bound<'py, PyAny>)> = named.extract()?;
        named.into_iter().map(|(name, value)| Ok((name, Value::new(value)?))).collect::<Result<_>>().map(Self)
    }

    pub fn views(&self) -> Result<Views<'_>> {
        self.0.iter().map(|(name, value)| Ok((name.as_str(), value.view()?))).collect::<Result<_>>().map(Views)
    }
}

impl<'py> Value<'py> {
    fn new(value: Bound<'py, PyAny>) -> Result<Self> {
        if let Ok(bytes) = value.cast::<PyBytes>() {
            return Ok(Self::Bytes(bytes.clone().into()));
        }
        if value.is_instance_of::<PyUntypedArray>() {
            return Tensor::new(&value, None).map(Self::Tensor);
        }
        if let Some(samples) = value.getattr_opt("samples")? {
            let sample_rate = value.getattr("sample_rate")?.extract()?;
            return Ok(Self::Audio { samples: Tensor::new(&samples, None)?, sample_rate });
        }
        let planes = value.getattr("planes")?.try_iter()?.map(|plane| HeldPlane::new(&plane?));
        Ok(Self::Frame { planes: planes.collect::<Result<_>>()?, layout: value.extract()? })
    }

    fn view(&self) -> Result<View<'_>> {
        Ok(match self {
            Self::Bytes(bytes) => View::Input(Input::Bytes(bytes)),
            Self::Tensor(tensor) => View::Input(tensor.view().into()),
            Self::Audio { samples, sample_rate } => View::Input(audio(samples, *sample_rate)?.into()),
            Self::Frame { planes, layout } => View::Frame(frame(planes, layout)?),
        })
    }
}

impl<'py> HeldPlane<'py> {
    fn new(plane: &Bound<'py, PyAny>) -> Result<Self> {
        Ok(Self {
            data: Tensor::new(&plane.apply_method("_as_array", PyTuple::empty(plane.py()))?, None)?,
            row_stride: plane.getattr("row_stride")?.extract()?,
            pixel_stride: plane.getattr("pixel_stride")?.extract()?,
        })
    }
}

impl Views<'_> {
    pub fn inputs(&self) -> Vec<(&str, Input<'_>)> {
        let inputs = self.0.iter().map(|(name, view)| match view {
            View::Input(input) => (*name, *input),
            View::Frame(frame) => (*name, frame.into()),
        });
        inputs.collect()
    }
}

fn audio<'a>(samples: &'a Tensor<'_>, sample_rate: u32) -> Result<Audio<'a>> {
    let samples = samples.view();
    let channels = samples.shape().get(1).copied().unwrap_or(1);
    Ok(match samples.dtype() {
        DType::I16 => Audio::from_i16(samples.values()?, sample_rate, channels),
        _ => Audio::from_f32(samples.values()?, sample_rate, channels),
    })
}

fn frame<'a>(planes: &'a [HeldPlane<'_>], layout: &FrameLayout) -> Result<Frame<'a>> {
    let planes = planes.iter().map(|it| Plane::new(it.data.view().bytes(), it.row_stride, it.pixel_stride));
    let format = choose("pixel format", &FORMATS, &layout.format)?;
    let frame = Frame::from_planes(format, layout.width, layout.height, &planes.collect::<Vec<_>>())
        .rotation(layout.rotation)
        .mirrored(layout.mirrored)
        .color(choose("YUV colour", &COLORS, &layout.color)?);
    Ok(layout.crop.map_or(frame, |edges| frame.crop(edges)))
}
