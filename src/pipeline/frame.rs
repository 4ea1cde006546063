//! Pixels as cameras and bitmaps hold them.

use smallvec::SmallVec;

use crate::error::{Result, ensure};
use crate::kernels::codec::{Bitmap, check_size};
use crate::kernels::image;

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
    /// Red, green, blue and alpha, as in a PNG file. What is transparent shows the pipeline's `background`.
    RgbaUnpremultiplied,
    /// As [`Self::RgbaUnpremultiplied`], with blue first.
    BgraUnpremultiplied,
    /// Red, green and blue times alpha, and then alpha, as in an Android bitmap.
    RgbaPremultiplied,
    /// As [`Self::RgbaPremultiplied`], with blue first, as Core Graphics draws.
    BgraPremultiplied,
}

/// The most bytes from one pixel to the next.
const MAX_PIXEL_STRIDE: usize = 8;

/// For red, green and blue: the weights of a picture's three stored channels, and an offset.
pub(super) type ColorMatrix = [[f32; 4]; 3];

pub(super) const RGB_AS_STORED: ColorMatrix = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];

/// What a pixel of one plane holds.
#[derive(Clone, Copy)]
struct Pixel {
    /// Of colour, without alpha.
    channels: usize,
    bytes: usize,
}

impl PixelFormat {
    fn planes(self) -> &'static [Pixel] {
        const SINGLE: Pixel = Pixel { channels: 1, bytes: 1 };
        match self {
            Self::Rgb => &[Pixel { channels: 3, bytes: 3 }],
            Self::Gray => &[SINGLE],
            Self::Nv21 | Self::Nv12 => &[SINGLE, Pixel { channels: 2, bytes: 2 }],
            Self::Yuv420 => &[SINGLE; 3],
            Self::Rgba
            | Self::Bgra
            | Self::RgbaUnpremultiplied
            | Self::BgraUnpremultiplied
            | Self::RgbaPremultiplied
            | Self::BgraPremultiplied => &[Pixel { channels: 3, bytes: 4 }],
        }
    }

    /// Which byte of a pixel holds red, green and blue, in a format that is not YUV.
    fn color_bytes(self) -> [usize; 3] {
        match self {
            Self::Gray => [0; 3],
            Self::Bgra | Self::BgraUnpremultiplied | Self::BgraPremultiplied => [2, 1, 0],
            _ => [0, 1, 2],
        }
    }

    fn is_premultiplied(self) -> bool {
        matches!(self, Self::RgbaPremultiplied | Self::BgraPremultiplied)
    }

    fn has_alpha(self) -> bool {
        self.is_premultiplied() || matches!(self, Self::RgbaUnpremultiplied | Self::BgraUnpremultiplied)
    }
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
    has_alpha: bool,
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
            has_alpha: format.has_alpha(),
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

    /// Whether a byte of alpha follows each pixel's colour, which the plane's pixel stride must allow for.
    pub(super) fn followed_by_alpha(self, has_alpha: bool) -> Self {
        Self { has_alpha, ..self }
    }

    pub(super) fn check(&self) -> Result<Picture<'a>> {
        let [stored_width, stored_height] = self.size;
        check_size(stored_width, stored_height)?;
        let rotation = self.rotation.rem_euclid(360);
        ensure!(
            rotation % 90 == 0,
            InvalidArgument,
            "a frame turns by multiples of 90 degrees, not by {}",
            self.rotation
        );
        let transposed = matches!(rotation, 90 | 270);
        let reversed = [matches!(rotation, 90 | 180) != self.mirrored, matches!(rotation, 180 | 270)];
        let size @ [width, height] = if transposed { [stored_height, stored_width] } else { self.size };
        let crop @ [left, top, right, bottom] = self.crop.unwrap_or([0, 0, width, height]);
        let is_inside = left < right && right <= width && top < bottom && bottom <= height;
        ensure!(is_inside, InvalidArgument, "the crop {crop:?} is empty or outside the {width}x{height} picture");
        let alpha = Alpha { is_premultiplied: self.format.is_premultiplied(), color_bytes: self.format.color_bytes() };
        Ok(Picture {
            planes: self.checked_planes()?,
            to_rgb: self.to_rgb(),
            alpha: self.has_alpha.then_some(alpha),
            size,
            crop,
            transposed,
            reversed,
        })
    }

    fn checked_planes(&self) -> Result<SmallVec<[image::Plane<'a>; 3]>> {
        let pixels = self.format.planes();
        let given = self.plane_count;
        let wanted = pixels.len();
        ensure!(given == 1 || given == wanted, InvalidArgument, "{:?} has {wanted} planes, got {given}", self.format);
        let mut planes = SmallVec::<[image::Plane<'a>; 3]>::new();
        let mut rest = self.planes[0].data;
        for (index, &pixel) in pixels.iter().enumerate() {
            let plane = if index < given {
                self.planes[index]
            } else {
                // It follows the plane before it, with rows of half as many pixels as the first has room for.
                Plane::new(rest, planes[0].row_stride.div_ceil(2).saturating_mul(pixel.bytes), 0)
            };
            let plane = self.checked_plane(index, plane, pixel)?;
            let [_, height] = self.plane_size(index);
            rest = plane.data.get(plane.row_stride.saturating_mul(height)..).unwrap_or_default();
            planes.push(plane);
        }
        Ok(planes)
    }

    fn plane_size(&self, index: usize) -> [usize; 2] {
        if index == 0 { self.size } else { self.size.map(|side| side.div_ceil(2)) }
    }

    fn checked_plane(&self, index: usize, plane: Plane<'a>, pixel: Pixel) -> Result<image::Plane<'a>> {
        let [width, height] = self.plane_size(index);
        let used_bytes = pixel.channels + usize::from(self.has_alpha);
        let pixel_stride = if plane.pixel_stride == 0 { pixel.bytes } else { plane.pixel_stride };
        let is_possible = (used_bytes..=MAX_PIXEL_STRIDE).contains(&pixel_stride);
        ensure!(is_possible, InvalidArgument, "plane {index} has a pixel stride of {pixel_stride}");

        let row = (width - 1) * pixel_stride + used_bytes;
        let row_stride = if plane.row_stride == 0 { width * pixel_stride } else { plane.row_stride };
        ensure!(
            row_stride >= row,
            InvalidArgument,
            "plane {index} has rows of {row} bytes, but a row stride of {row_stride}"
        );

        // The last row need not be padded.
        let needed = row_stride.saturating_mul(height - 1).saturating_add(row);
        let [full_width, full_height] = self.size;
        ensure!(
            plane.data.len() >= needed,
            SizeMismatch,
            "plane {index} of a {full_width}x{full_height} {:?} frame takes {needed} bytes, got {}",
            self.format,
            plane.data.len()
        );
        Ok(image::Plane { data: plane.data, row_stride, pixel_stride, halved: index > 0, channels: pixel.channels })
    }

    fn to_rgb(self) -> ColorMatrix {
        match self.format {
            PixelFormat::Nv12 | PixelFormat::Yuv420 => self.color.to_rgb(),
            PixelFormat::Nv21 => self.color.to_rgb().map(|[y, u, v, offset]| [y, v, u, offset]),
            format => format.color_bytes().map(|byte| RGB_AS_STORED[byte]),
        }
    }
}

/// The weights of red, green and blue in a grey level, from BT.601.
pub(super) const BT601_LUMA: [f32; 3] = [0.299, 0.587, 0.114];
const BT709_LUMA: [f32; 3] = [0.2126, 0.7152, 0.0722];

/// The levels that a YUV frame uses.
struct Levels {
    black: f32,
    /// The steps from black to white.
    luma: f32,
    chroma: f32,
}

const FULL_LEVELS: Levels = Levels { black: 0.0, luma: 255.0, chroma: 255.0 };
const VIDEO_LEVELS: Levels = Levels { black: 16.0, luma: 219.0, chroma: 224.0 };
/// The U and the V of grey.
const NEUTRAL_CHROMA: f32 = 128.0;

impl YuvColor {
    fn to_rgb(self) -> ColorMatrix {
        let [red, _, blue] = if matches!(self, Self::Bt601Video | Self::Bt601Full) { BT601_LUMA } else { BT709_LUMA };
        let green = 1.0 - red - blue;
        let levels = if matches!(self, Self::Bt601Full | Self::Bt709Full) { FULL_LEVELS } else { VIDEO_LEVELS };
        let luma_gain = FULL_LEVELS.luma / levels.luma;
        let chroma_gain = FULL_LEVELS.chroma / levels.chroma;
        let v_to_red = 2.0 * (1.0 - red) * chroma_gain;
        let u_to_blue = 2.0 * (1.0 - blue) * chroma_gain;
        [[0.0, v_to_red], [-u_to_blue * blue / green, -v_to_red * red / green], [u_to_blue, 0.0]]
            .map(|[u, v]: [f32; 2]| [luma_gain, u, v, -luma_gain * levels.black - NEUTRAL_CHROMA * (u + v)])
    }
}

impl Bitmap {
    pub(super) fn frame(&self) -> Frame<'_> {
        let format = if self.channels < 3 { PixelFormat::Gray } else { PixelFormat::Rgb };
        let has_alpha = matches!(self.channels, 2 | 4);
        let [width, height] = self.size;
        Frame::from_planes(format, width, height, &[Plane::new(&self.pixels, 0, self.channels)])
            .followed_by_alpha(has_alpha)
            .rotation(self.orientation.rotation)
            .mirrored(self.orientation.mirrored)
    }
}

/// A checked frame. Its sizes and axes are those of the upright picture, x first.
pub(super) struct Picture<'a> {
    pub planes: SmallVec<[image::Plane<'a>; 3]>,
    pub to_rgb: ColorMatrix,
    pub alpha: Option<Alpha>,
    pub size: [usize; 2],
    pub crop: [usize; 4],
    /// Whether the stored rows are the upright columns.
    pub transposed: bool,
    /// Whether each axis is stored backwards.
    pub reversed: [bool; 2],
}

impl Picture<'_> {
    /// The width and the height before it is turned.
    pub fn stored_size(&self) -> [usize; 2] {
        let [width, height] = self.size;
        if self.transposed { [height, width] } else { self.size }
    }

    pub fn crop_size(&self) -> [usize; 2] {
        let [left, top, right, bottom] = self.crop;
        [right - left, bottom - top]
    }
}

/// A byte that follows each pixel's colour, in a picture of one plane.
#[derive(Clone, Copy)]
pub(super) struct Alpha {
    pub is_premultiplied: bool,
    /// Which byte of a pixel holds red, green and blue.
    pub color_bytes: [usize; 3],
}
