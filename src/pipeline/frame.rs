//! Pixels as cameras and bitmaps hold them.

use smallvec::SmallVec;

use crate::error::{Error, Result, bail, ensure};
use crate::kernels::image;
use crate::limits::Limit;

/// The longest side of an image, in pixels.
const MAX_SIDE: usize = 65_535;

/// How a [`Frame`] stores its pixels, at eight bits a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelFormat {
    /// Red, green, blue, and a byte that is ignored.
    Rgba,
    /// Blue, green, red, and a byte that is ignored.
    Bgra,
    /// Red, green, blue.
    Rgb,
    /// One grey level.
    Gray,
    /// A plane of Y, then one of V and U pairs at half the width and height.
    Nv21,
    /// A plane of Y, then one of U and V pairs at half the width and height.
    Nv12,
    /// Planes of Y, U and V, the last two at half the width and height: I420, and Android's `YUV_420_888`.
    Yuv420,
}

/// The colours that the numbers of a YUV [`Frame`] stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum YuvColor {
    /// BT.601 with Y from 16 to 235, as OpenCV and libyuv assume.
    #[default]
    Bt601Video,
    /// BT.601 with Y from 0 to 255, as in JPEG and from Android's cameras.
    Bt601Full,
    /// BT.709 with Y from 16 to 235.
    Bt709Video,
    /// BT.709 with Y from 0 to 255.
    Bt709Full,
}

/// One plane of a [`Frame`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Plane<'a> {
    data: &'a [u8],
    row_stride: usize,
    pixel_stride: usize,
}

impl<'a> Plane<'a> {
    /// The strides are the bytes from one row and from one pixel to the next; zero means no gaps.
    pub fn new(data: &'a [u8], row_stride: usize, pixel_stride: usize) -> Self {
        Self { data, row_stride, pixel_stride }
    }
}

/// A camera frame or a bitmap, borrowed. It is checked when it is used.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    format: PixelFormat,
    size: [usize; 2],
    planes: [Plane<'a>; 3],
    plane_count: usize,
    color: YuvColor,
    rotation: i32,
    mirrored: bool,
    crop: Option<[usize; 4]>,
}

impl<'a> Frame<'a> {
    /// A frame in one buffer, with no gaps between its rows or planes.
    pub fn new(format: PixelFormat, width: usize, height: usize, data: &'a [u8]) -> Self {
        Self::from_planes(format, width, height, &[Plane::new(data, 0, 0)])
    }

    /// A frame with strides. Give every plane of the format, or one buffer in which the others follow the first.
    pub fn from_planes(format: PixelFormat, width: usize, height: usize, planes: &[Plane<'a>]) -> Self {
        Self {
            format,
            size: [width, height],
            planes: std::array::from_fn(|index| planes.get(index).copied().unwrap_or_default()),
            plane_count: planes.len(),
            color: YuvColor::default(),
            rotation: 0,
            mirrored: false,
            crop: None,
        }
    }

    /// The clockwise turn that makes the picture upright, a multiple of 90 degrees.
    #[must_use]
    pub fn rotation(self, degrees: i32) -> Self {
        Self { rotation: degrees, ..self }
    }

    /// Whether left and right change places after the turn, as in a front camera's preview.
    #[must_use]
    pub fn mirrored(self, mirrored: bool) -> Self {
        Self { mirrored, ..self }
    }

    /// The only part to use: left, top, right and bottom, in pixels of the upright picture.
    #[must_use]
    pub fn crop(self, edges: [usize; 4]) -> Self {
        Self { crop: Some(edges), ..self }
    }

    /// What the numbers of a YUV frame stand for.
    #[must_use]
    pub fn color(self, color: YuvColor) -> Self {
        Self { color, ..self }
    }

    pub(super) fn check(&self) -> Result<Picture<'a>> {
        check_size(self.size[0], self.size[1])?;
        let (transposed, mut reversed) = match self.rotation.rem_euclid(360) {
            0 => (false, [false, false]),
            90 => (true, [true, false]),
            180 => (false, [true, true]),
            270 => (true, [false, true]),
            _ => bail!(InvalidArgument, "a frame turns by multiples of 90 degrees, not by {}", self.rotation),
        };
        reversed[0] ^= self.mirrored;
        let size = if transposed { [self.size[1], self.size[0]] } else { self.size };
        let crop = self.crop.unwrap_or([0, 0, size[0], size[1]]);
        let inside = (0..2).all(|axis| crop[axis] < crop[axis + 2] && crop[axis + 2] <= size[axis]);
        ensure!(inside, InvalidArgument, "the crop {crop:?} is empty or outside the {}x{} picture", size[0], size[1]);
        Ok(Picture { planes: self.checked_planes()?, to_rgb: self.to_rgb(), size, crop, transposed, reversed })
    }

    fn checked_planes(&self) -> Result<SmallVec<[image::Plane<'a>; 3]>> {
        // The channels and the bytes in a pixel of each plane.
        let layout: &[(usize, usize)] = match self.format {
            PixelFormat::Rgba | PixelFormat::Bgra => &[(3, 4)],
            PixelFormat::Rgb => &[(3, 3)],
            PixelFormat::Gray => &[(1, 1)],
            PixelFormat::Nv21 | PixelFormat::Nv12 => &[(1, 1), (2, 2)],
            PixelFormat::Yuv420 => &[(1, 1); 3],
        };
        let (format, given) = (self.format, self.plane_count);
        ensure!(
            given == 1 || given == layout.len(),
            InvalidArgument,
            "{format:?} has {} planes, got {given}",
            layout.len()
        );
        let mut planes = SmallVec::<[image::Plane<'a>; 3]>::new();
        let mut rest = self.planes[0].data;
        for (index, &(channels, pixel_size)) in layout.iter().enumerate() {
            let halved = index > 0;
            let [width, height] = self.size.map(|side| side.div_ceil(if halved { 2 } else { 1 }));
            let plane = match index < given {
                true => self.planes[index],
                false => Plane::new(rest, planes[0].row_stride.div_ceil(2).saturating_mul(pixel_size), 0),
            };
            let or = |stride: usize, tight: usize| if stride == 0 { tight } else { stride };
            let pixel_stride = or(plane.pixel_stride, pixel_size);
            ensure!(
                (channels..=8).contains(&pixel_stride),
                InvalidArgument,
                "plane {index} has a pixel stride of {pixel_stride}"
            );
            let (row, row_stride) = ((width - 1) * pixel_stride + channels, or(plane.row_stride, width * pixel_stride));
            ensure!(
                row_stride >= row,
                InvalidArgument,
                "plane {index} has rows of {row} bytes, but a row stride of {row_stride}"
            );
            // The last row need not be padded.
            let (needed, len) = (row_stride.saturating_mul(height - 1).saturating_add(row), plane.data.len());
            let [full_width, full_height] = self.size;
            ensure!(
                len >= needed,
                SizeMismatch,
                "plane {index} of a {full_width}x{full_height} {format:?} frame takes {needed} bytes, got {len}"
            );
            rest = plane.data.get(row_stride.saturating_mul(height)..).unwrap_or_default();
            planes.push(image::Plane { data: plane.data, row_stride, pixel_stride, halved, channels });
        }
        Ok(planes)
    }

    fn to_rgb(self) -> [[f32; 4]; 3] {
        let pick = |channel: usize| std::array::from_fn(|index| f32::from(index == channel));
        match self.format {
            PixelFormat::Rgba | PixelFormat::Rgb => [0, 1, 2].map(pick),
            PixelFormat::Bgra => [2, 1, 0].map(pick),
            PixelFormat::Gray => [0; 3].map(pick),
            PixelFormat::Nv12 | PixelFormat::Yuv420 => self.color.to_rgb(),
            PixelFormat::Nv21 => self.color.to_rgb().map(|[y, u, v, offset]| [y, v, u, offset]),
        }
    }
}

impl YuvColor {
    fn to_rgb(self) -> [[f32; 4]; 3] {
        let (red, blue) =
            if matches!(self, Self::Bt601Video | Self::Bt601Full) { (0.299, 0.114) } else { (0.2126, 0.0722) };
        let is_full = matches!(self, Self::Bt601Full | Self::Bt709Full);
        let (black, luma, chroma) = if is_full { (0.0, 1.0, 1.0) } else { (16.0, 255.0 / 219.0, 255.0 / 224.0) };
        let (v_to_red, u_to_blue) = (2.0 * (1.0 - red) * chroma, 2.0 * (1.0 - blue) * chroma);
        let green = 1.0 - red - blue;
        [[0.0, v_to_red], [-u_to_blue * blue / green, -v_to_red * red / green], [u_to_blue, 0.0]]
            .map(|[u, v]: [f32; 2]| [luma, u, v, -luma * black - 128.0 * (u + v)])
    }
}

pub(super) fn check_size(width: usize, height: usize) -> Result<()> {
    ensure!(width > 0 && height > 0, InvalidArgument, "the image is empty: {width}x{height}");
    let sides_fit = width.max(height) <= MAX_SIDE;
    ensure!(sides_fit, LimitExceeded, "the image is too large: {width}x{height} has a side past {MAX_SIDE}");
    let too_large = |error: Error| error.within(&format_args!("the {width}x{height} image is too large"));
    Limit::ImagePixels.check(width as u64 * height as u64).map_err(too_large)
}

/// A checked frame. Its sizes and axes are those of the upright picture, x first.
pub(super) struct Picture<'a> {
    pub planes: SmallVec<[image::Plane<'a>; 3]>,
    /// For red, green and blue: the weights of the planes' channels, and an offset.
    pub to_rgb: [[f32; 4]; 3],
    pub size: [usize; 2],
    pub crop: [usize; 4],
    /// Whether the stored rows are the upright columns.
    pub transposed: bool,
    /// Whether each axis is stored backwards.
    pub reversed: [bool; 2],
}
