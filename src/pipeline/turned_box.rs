//! Rectangles at any angle. As y runs down a picture, a positive angle is clockwise.

/// A rectangle that is turned about its centre.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TurnedBox {
    /// The x and the y of its centre.
    pub center: [f32; 2],
    /// Its width and its height before it is turned.
    pub size: [f32; 2],
    /// The clockwise turn, in radians.
    pub angle: f32,
}

impl TurnedBox {
    /// The corners that were its top left, top right, bottom right and bottom left before it was turned.
    pub fn corners(&self) -> [[f32; 2]; 4] {
        let turn = Turn::by(self.angle);
        let [width, height] = self.size;
        [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[x, y]| {
            let offset = turn.apply([x * width, y * height]);
            [self.center[0] + offset[0], self.center[1] + offset[1]]
        })
    }

    pub(super) fn upright([left, top, right, bottom]: [f32; 4]) -> Self {
        Self { center: [(left + right) / 2.0, (top + bottom) / 2.0], size: [right - left, bottom - top], angle: 0.0 }
    }

    /// Its left, top, right and bottom edges before it is turned.
    pub(super) fn unturned_edges(&self) -> [f32; 4] {
        let [x, y] = self.center;
        let [half_width, half_height] = self.size.map(|side| side / 2.0);
        [x - half_width, y - half_height, x + half_width, y + half_height]
    }
}

/// A clockwise rotation about the origin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Turn {
    sin: f32,
    cos: f32,
}

impl Turn {
    pub const NONE: Self = Self { sin: 0.0, cos: 1.0 };

    pub fn by(radians: f32) -> Self {
        Self { sin: libm::sinf(radians), cos: libm::cosf(radians) }
    }

    pub fn reversed(self) -> Self {
        Self { sin: -self.sin, ..self }
    }

    pub fn apply(self, [x, y]: [f32; 2]) -> [f32; 2] {
        [x * self.cos - y * self.sin, x * self.sin + y * self.cos]
    }

    pub fn about(self, center: [f32; 2], point: [f32; 2]) -> [f32; 2] {
        if self == Self::NONE {
            return point;
        }
        let offset = self.apply([point[0] - center[0], point[1] - center[1]]);
        [center[0] + offset[0], center[1] + offset[1]]
    }
}

/// The left, top, right and bottom edges of the smallest upright box that holds the points.
pub(super) fn edges_around(points: impl IntoIterator<Item = [f32; 2]>) -> [f32; 4] {
    let nothing = [f32::INFINITY, f32::INFINITY, f32::NEG_INFINITY, f32::NEG_INFINITY];
    let widen =
        |[left, top, right, bottom]: [f32; 4], [x, y]: [f32; 2]| [left.min(x), top.min(y), right.max(x), bottom.max(y)];
    points.into_iter().fold(nothing, widen)
}

/// The area that two upright boxes share, over the area that they cover.
pub(super) fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared)
}

/// How alike two turned boxes are, from 0 to 1, by the measure of Llerena et al. called ProbIoU.
///
/// Each box stands for the Gaussian with its centre and spread, and the result is 1 less their Hellinger distance.
pub(super) fn gaussian_overlap(a: TurnedBox, b: TurnedBox) -> f32 {
    /// Keeps a box with no area from dividing by zero.
    const TINY: f32 = 1e-7;
    let first = Spread::of(a);
    let second = Spread::of(b);
    let both = Spread { xx: first.xx + second.xx, yy: first.yy + second.yy, xy: first.xy + second.xy };
    let dx = a.center[0] - b.center[0];
    let dy = a.center[1] - b.center[1];

    let of_centers = (both.yy * dx * dx - 2.0 * both.xy * dx * dy + both.xx * dy * dy) / (both.determinant() + TINY);
    let widening = both.determinant() / (4.0 * (first.determinant() * second.determinant()).sqrt() + TINY);
    let bhattacharyya = of_centers / 4.0 + libm::logf(widening + TINY) / 2.0;
    1.0 - (1.0 - libm::expf(-bhattacharyya.max(0.0))).sqrt()
}

/// A covariance matrix.
#[derive(Clone, Copy)]
struct Spread {
    xx: f32,
    yy: f32,
    xy: f32,
}

impl Spread {
    /// That of points which fill the box evenly.
    fn of(turned: TurnedBox) -> Self {
        let [along, across] = turned.size.map(|side| side * side / 12.0);
        let Turn { sin, cos } = Turn::by(turned.angle);
        Self {
            xx: along * cos * cos + across * sin * sin,
            yy: along * sin * sin + across * cos * cos,
            xy: (along - across) * sin * cos,
        }
    }

    fn determinant(self) -> f32 {
        (self.xx * self.yy - self.xy * self.xy).max(0.0)
    }
}
