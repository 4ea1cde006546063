//! Where the model's input lies on the source picture.

/// Rectangles are left, top, right and bottom, in pixels of the upright source picture. Axis 0 is x.
#[derive(Clone, Copy, Debug)]
pub(in crate::pipeline) struct Geometry {
    /// What the whole input stands for. A letterbox reaches past the picture.
    region: [f32; 4],
    /// The part of the region that holds pixels of the picture.
    visible: [f32; 4],
    /// The width and the height of the model's input.
    pub input_size: [usize; 2],
}

/// How a picture that does not have the model's proportions gets them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Resize {
    Stretch,
    CenterCrop,
    Letterbox,
}

/// Along one axis: which stretch of the source goes to which pixels of the model's input.
#[derive(Clone, Copy)]
pub(super) struct Fit {
    pub source_start: f64,
    pub source_len: f64,
    /// The pixels of a letterbox's first bar.
    pub margin: usize,
    /// The pixels that the source fills.
    pub filled: usize,
    pub input_len: usize,
}

impl Fit {
    /// For x and for y.
    pub fn both(resize: Resize, crop: [usize; 4], input_size: [usize; 2]) -> [Self; 2] {
        let [left, top, right, bottom] = crop.map(|edge| edge as f64);
        let crop_start = [left, top];
        let crop_size = [right - left, bottom - top];
        let [x_zoom, y_zoom] = [0, 1].map(|axis| input_size[axis] as f64 / crop_size[axis]);
        [0, 1].map(|axis| {
            let input_len = input_size[axis];
            let source_len = match resize {
                Resize::CenterCrop => input_len as f64 / x_zoom.max(y_zoom),
                Resize::Stretch | Resize::Letterbox => crop_size[axis],
            };
            let filled = match resize {
                Resize::Letterbox => ((source_len * x_zoom.min(y_zoom)).round() as usize).clamp(1, input_len),
                Resize::Stretch | Resize::CenterCrop => input_len,
            };
            let source_start = crop_start[axis] + (crop_size[axis] - source_len) / 2.0;
            Self { source_start, source_len, margin: (input_len - filled) / 2, filled, input_len }
        })
    }

    /// The source's coordinate for the near edge of a pixel of the input.
    fn to_source(self, pixel: usize) -> f32 {
        (self.source_start + (pixel as f64 - self.margin as f64) * self.source_len / self.filled as f64) as f32
    }

    fn source_end(self) -> f32 {
        (self.source_start + self.source_len) as f32
    }
}

impl Geometry {
    /// Takes the model's input for the picture itself.
    pub fn identity(input_size: [usize; 2]) -> Self {
        let [width, height] = input_size;
        let region = [0.0, 0.0, width as f32, height as f32];
        Self { region, visible: region, input_size }
    }

    pub(super) fn of_fits([x, y]: [Fit; 2]) -> Self {
        Self {
            region: [x.to_source(0), y.to_source(0), x.to_source(x.input_len), y.to_source(y.input_len)],
            visible: [x.source_start as f32, y.source_start as f32, x.source_end(), y.source_end()],
            input_size: [x.input_len, y.input_len],
        }
    }

    /// The source's pixel for fractions of the input's width and height.
    pub fn point_to_source(self, fractions: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| {
            let [start, end] = extent(self.region, axis);
            start + fractions[axis] * (end - start)
        })
    }

    /// As [`Self::point_to_source`] for the edges of a box, held to the picture.
    pub fn box_to_source(self, [left, top, right, bottom]: [f32; 4]) -> [f32; 4] {
        let [[left, top], [right, bottom]] = [[left, top], [right, bottom]].map(|corner| {
            let corner = self.point_to_source(corner);
            [0, 1].map(|axis| {
                let [start, end] = extent(self.visible, axis);
                corner[axis].max(start).min(end)
            })
        });
        [left, top, right, bottom]
    }

    /// The fractions of the input, along an axis, between which it holds the picture.
    pub fn visible_fractions(self, axis: usize) -> [f32; 2] {
        let [start, end] = extent(self.region, axis);
        extent(self.visible, axis).map(|edge| (edge - start) / (end - start))
    }
}

/// A rectangle's near and far edge along an axis.
pub(super) fn extent<T: Copy>([left, top, right, bottom]: [T; 4], axis: usize) -> [T; 2] {
    if axis == 0 { [left, right] } else { [top, bottom] }
}
