//! Keypoints from heat maps, which have a channel for each point. Results are fractions of the model's input.

use super::grid::{Grid, places};
use super::scores::sigmoid;

/// How many cells to each side of a point take part in refining it.
const REFINING_REACH: usize = 3;
/// A point stays where it is unless a cell within reach has this probability.
const LEAST_PROBABILITY_TO_REFINE: f32 = 0.5;

#[derive(Clone, Copy)]
pub(super) struct Heatmaps<'a> {
    pub grid: Grid,
    pub numbers: &'a [f32],
}

impl Heatmaps<'_> {
    pub fn at(self, place: [usize; 2], channel: usize) -> f32 {
        self.numbers[self.grid.position(place, channel)]
    }

    /// The cell that is hottest for a point; of equal ones, the first.
    pub fn hottest(self, point: usize) -> [usize; 2] {
        let hotter = |best, place| if self.at(place, point) > self.at(best, point) { place } else { best };
        places(0..self.grid.width, 0..self.grid.height).fold([0, 0], hotter)
    }

    pub fn center_of(self, place: [usize; 2]) -> [f32; 2] {
        [0, 1].map(|axis| (place[axis] as f32 + 0.5) / self.grid.size()[axis] as f32)
    }

    /// Takes these maps for PoseNet's offsets: a channel of y for each point, and then one of x, in pixels.
    pub fn offset_from(self, place: [usize; 2], point: usize, input_size: [usize; 2]) -> [f32; 2] {
        let channels = [self.grid.channels / 2 + point, point];
        [0, 1].map(|axis| {
            // PoseNet's input is one pixel more than a multiple of the stride, with a cell on its first and last.
            let cells = self.grid.size()[axis];
            let is_posenet_size = cells > 1 && (input_size[axis] - 1).is_multiple_of(cells - 1);
            let stride = match is_posenet_size {
                true => (input_size[axis] - 1) as f32 / (cells - 1) as f32,
                false => input_size[axis] as f32 / cells as f32,
            };
            (place[axis] as f32 * stride + self.at(place, channels[axis])) / input_size[axis] as f32
        })
    }

    /// Moves a point to the mean of the cells around it, weighted by the probabilities that their logits stand for.
    pub fn refine(self, point: usize, position: [f32; 2]) -> [f32; 2] {
        let size = self.grid.size().map(|cells| cells as f32);
        let cell = [0, 1].map(|axis| (position[axis] * size[axis]).trunc());
        if !(0..2).all(|axis| (0.0..size[axis]).contains(&cell[axis])) {
            return position;
        }
        let mut sums = [0.0; 2];
        let mut total = 0.0;
        let mut highest = 0.0_f32;
        for place in self.grid.near(cell.map(|at| at as usize), REFINING_REACH) {
            let probability = sigmoid(self.at(place, point));
            sums = [0, 1].map(|axis| sums[axis] + place[axis] as f32 * probability);
            total += probability;
            highest = highest.max(probability);
        }
        if highest < LEAST_PROBABILITY_TO_REFINE {
            position
        } else {
            [0, 1].map(|axis| sums[axis] / total / size[axis])
        }
    }
}
