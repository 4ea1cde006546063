//! How the resizing kernels go along the axes of an upright picture, however it is stored.

use super::geometry::{Fit, extent};
use crate::kernels::image::{Span, StridedSpan};
use crate::pipeline::frame::Picture;

/// For the kernel that reads in the stored order. Where that is backwards, it writes backwards.
pub(super) struct Walk {
    /// In stored pixels.
    pub span: Span,
    /// This axis's share of the position of the first element that is written.
    pub origin: usize,
    pub step: isize,
}

impl Walk {
    /// `step` is the elements from one pixel of the model's input to the next.
    pub fn new(picture: &Picture<'_>, axis: usize, fit: Fit, step: usize) -> Self {
        let Fit { source_start, source_len, margin, filled, .. } = fit;
        if !picture.reversed[axis] {
            return Self { span: upright_span(picture, axis, fit), origin: margin * step, step: step as isize };
        }
        let [near, far] = extent(picture.crop, axis);
        let len = picture.size[axis];
        let end = len as f64 - source_start;
        let span = Span { bounds: len - far..len - near, window: end - source_len..end, count: filled };
        Self { span, origin: (margin + filled - 1) * step, step: -(step as isize) }
    }
}

/// For the kernel that reads a picture of one plane in the upright order.
pub(super) fn strided_span(picture: &Picture<'_>, axis: usize, fit: Fit) -> StridedSpan {
    let plane = &picture.planes[0];
    let runs_along_rows = (axis == 0) != picture.transposed;
    let stride = if runs_along_rows { plane.pixel_stride } else { plane.row_stride };
    let span = upright_span(picture, axis, fit);
    match picture.reversed[axis] {
        true => {
            StridedSpan { span, first: (picture.size[axis] - 1) * stride, stride: (stride as isize).wrapping_neg() }
        }
        false => StridedSpan { span, first: 0, stride: stride as isize },
    }
}

fn upright_span(picture: &Picture<'_>, axis: usize, fit: Fit) -> Span {
    let [near, far] = extent(picture.crop, axis);
    Span { bounds: near..far, window: fit.source_start..fit.source_start + fit.source_len, count: fit.filled }
}
