//! Where the model's input lies on the source picture.

use crate::pipeline::TurnedBox;
use crate::pipeline::turned_box::{Turn, edges_around};

/// Rectangles are left, top, right and bottom, in pixels of the upright source picture. Axis 0 is x.
#[derive(Clone, Copy, Debug)]
pub(in crate::pipeline) struct Geometry {
    /// What the whole input stands for. A letterbox reaches past the picture.
    region: [f32; 4],
    /// By how much the region is then turned about its centre, in radians and as a rotation.
    angle: f32,
    turn: Turn,
    /// The part of the picture that results are held to.
    visible: [f32; 4],
    /// The width and the height of the model's input.
    pub input_size: [usize; 2],
}

/// How a picture that does not have the model's proportions gets them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Resize {
    Stretch,
    CenterCrop,
    /// As torchvision crops: it scales to whole pixels, and then cuts whole pixels off.
    ScaleThenCrop,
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
            let whole = Self {
                source_start: crop_start[axis],
                source_len: crop_size[axis],
                margin: 0,
                filled: input_len,
                input_len,
            };
            match resize {
                Resize::Stretch => whole,
                Resize::CenterCrop => {
                    let source_len = input_len as f64 / x_zoom.max(y_zoom);
                    Self { source_start: crop_start[axis] + (crop_size[axis] - source_len) / 2.0, source_len, ..whole }
                }
                Resize::ScaleThenCrop => {
                    let tight = usize::from(y_zoom > x_zoom);
                    let scaled_len = (crop_size[axis] * input_size[tight] as f64 / crop_size[tight]).floor();
                    let scaled_len = scaled_len.max(input_len as f64);
                    let cut = ((scaled_len - input_len as f64) / 2.0).round_ties_even();
                    let pixel = crop_size[axis] / scaled_len;
                    Self { source_start: crop_start[axis] + cut * pixel, source_len: input_len as f64 * pixel, ..whole }
                }
                Resize::Letterbox => {
                    let filled = (crop_size[axis] * x_zoom.min(y_zoom)).round_ties_even() as usize;
                    let filled = filled.clamp(1, input_len);
                    Self { margin: (input_len - filled) / 2, filled, ..whole }
                }
            }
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
        Self { region, angle: 0.0, turn: Turn::NONE, visible: region, input_size }
    }

    pub(super) fn of_fits([x, y]: [Fit; 2]) -> Self {
        Self {
            region: [x.to_source(0), y.to_source(0), x.to_source(x.input_len), y.to_source(y.input_len)],
            angle: 0.0,
            turn: Turn::NONE,
            visible: [x.source_start as f32, y.source_start as f32, x.source_end(), y.source_end()],
            input_size: [x.input_len, y.input_len],
        }
    }

    /// For an input that shows all of a `region`, of a picture with this `crop`.
    pub(super) fn of_region(region: TurnedBox, crop: [usize; 4], input_size: [usize; 2]) -> Self {
        Self {
            region: region.unturned_edges(),
            angle: region.angle,
            turn: Turn::by(region.angle),
            visible: crop.map(|edge| edge as f32),
            input_size,
        }
    }

    pub fn turn(self) -> Turn {
        self.turn
    }

    pub fn is_turned(self) -> bool {
        self.turn != Turn::NONE
    }

    /// The width and the height on the source of a pixel of the input.
    pub fn pixel_size(self) -> [f32; 2] {
        let size = TurnedBox::upright(self.region).size;
        [0, 1].map(|axis| size[axis] / self.input_size[axis] as f32)
    }

    /// The source's pixel for fractions of the input's width and height.
    pub fn point_to_source(self, fractions: [f32; 2]) -> [f32; 2] {
        let unturned = [0, 1].map(|axis| {
            let [start, end] = extent(self.region, axis);
            start + fractions[axis] * (end - start)
        });
        self.turn.about(TurnedBox::upright(self.region).center, unturned)
    }

    /// The reverse of [`Self::point_to_source`].
    pub fn point_to_input(self, point: [f32; 2]) -> [f32; 2] {
        let unturned = self.turn.reversed().about(TurnedBox::upright(self.region).center, point);
        [0, 1].map(|axis| {
            let [start, end] = extent(self.region, axis);
            (unturned[axis] - start) / (end - start)
        })
    }

    /// The upright box on the source around one whose edges are fractions of the input.
    pub fn whole_box_to_source(self, [left, top, right, bottom]: [f32; 4]) -> [f32; 4] {
        let corners = [[left, top], [right, top], [right, bottom], [left, bottom]];
        edges_around(corners.map(|corner| self.point_to_source(corner)))
    }

    /// As [`Self::whole_box_to_source`], held to the picture.
    pub fn box_to_source(self, edges: [f32; 4]) -> [f32; 4] {
        self.hold_box(self.whole_box_to_source(edges))
    }

    /// For a box with these edges, as fractions of the input, that is then turned.
    pub fn turned_box_to_source(self, edges: [f32; 4], angle: f32) -> TurnedBox {
        let TurnedBox { center, size, .. } = TurnedBox::upright(edges);
        let region_size = TurnedBox::upright(self.region).size;
        let size = [0, 1].map(|axis| size[axis] * region_size[axis]);
        TurnedBox { center: self.point_to_source(center), size, angle: angle + self.angle }
    }

    /// The nearest point of the picture.
    pub fn hold_point(self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| {
            let [start, end] = extent(self.visible, axis);
            point[axis].max(start).min(end)
        })
    }

    pub fn hold_box(self, [left, top, right, bottom]: [f32; 4]) -> [f32; 4] {
        let [[left, top], [right, bottom]] = [[left, top], [right, bottom]].map(|corner| self.hold_point(corner));
        [left, top, right, bottom]
    }

    /// The fractions of the input, along an axis, between which it holds the picture.
    pub fn visible_fractions(self, axis: usize) -> [f32; 2] {
        let [start, end] = extent(self.region, axis);
        extent(self.visible, axis).map(|edge| (edge - start) / (end - start))
    }
}

/// A rectangle's near and far edge along an axis.
pub(in crate::pipeline) fn extent<T: Copy>([left, top, right, bottom]: [T; 4], axis: usize) -> [T; 2] {
    if axis == 0 { [left, right] } else { [top, bottom] }
}
