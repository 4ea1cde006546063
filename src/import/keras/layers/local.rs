//! Locally connected layers: a convolution with other weights at each position.
//!
//! Keras stores the weights in three ways. Each becomes `[position, patch, filter]`, which multiplies the patches.

use super::convolution::kernel_window;
use crate::error::{Result, ensure, err};
use crate::import::builder::{Symbol, fixed};
use crate::import::keras::call::{Call, Outputs};
use crate::kernels::Slide;
use crate::ops::window::{Padding, Stepping};
use crate::tensor::{Shape, try_collect, try_filled, with_room};

/// The most weights that a layer may have, which bounds its tables of indices.
const MOST_WEIGHTS: usize = 1 << 24;

pub(crate) fn locally_connected(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    let window = kernel_window(call)?;
    let input = call.floats()?;
    let filters = config.size("filters")?;
    let channels_first = config.channels_first()?;
    let rank = call.spatial_rank();
    let sizes = input.expect_rank(rank + 2)?.shape[1..].iter().copied().collect::<Option<Vec<usize>>>();
    let sizes = sizes.ok_or_else(|| err!(ShapeMismatch, "wants fixed sizes, got {input}"))?;
    let (channels, extents) = if channels_first { (sizes[0], &sizes[1..]) } else { (sizes[rank], &sizes[..rank]) };
    let slide = |axis: usize| {
        let slide = window.stepping[axis].slide(extents[axis], window.sizes[axis])?;
        // Unlike a convolution's, a padded window is centred on a multiple of the stride.
        Result::<_>::Ok(if window.stepping[axis].padding == Padding::Same {
            Slide { before: slide.kernel / 2, ..slide }
        } else {
            slide
        })
    };
    let slides = [if rank == 2 { slide(0)? } else { Stepping::UNIT.slide(1, 1)? }, slide(rank - 1)?];
    let grid: Vec<usize> = slides[2 - rank..].iter().map(|slide| slide.output).collect();
    let count = Shape::from([&grid[..], &window.sizes, &[channels, filters]].concat().as_slice()).checked_elements()?;
    ensure!(count > 0, ShapeMismatch, "a window of {:?} does not fit in {input}", window.sizes);
    ensure!(count <= MOST_WEIGHTS, LimitExceeded, "it is past the limit of {MOST_WEIGHTS} weights");

    let elements = Shape::from(&sizes[..]).checked_elements()?;
    let connections =
        Connections { patches: patches(slides, channels, channels_first)?, elements, filters, channels_first };
    let output_sizes = if channels_first { [&[filters], &grid[..]].concat() } else { [&grid[..], &[filters]].concat() };
    let positions = connections.patches.len();
    let patch = connections.patches[0].len();
    let kernel = match config.int("implementation", 1)? {
        1 => call.weight("kernel", &fixed(&[positions, patch, filters]))?,
        2 => {
            let kernel = call.weight("kernel", &fixed(&[&sizes[..], &output_sizes].concat()))?;
            Shape::from([elements, positions, filters]).checked_elements()?;
            connections.pick(&kernel, &|position, tap, filter| {
                connections.patches[position][tap].unwrap_or(0) * positions * filters
                    + connections.unit(position, filter)
            })?
        }
        3 => {
            // Only the connections are stored, in the order of their outputs and then of their inputs.
            let mut starts = try_filled(positions * filters + 1, 0)?;
            for (position, taps) in connections.patches.iter().enumerate() {
                (0..filters)
                    .for_each(|filter| starts[connections.unit(position, filter) + 1] = taps.iter().flatten().count());
            }
            (1..starts.len()).for_each(|unit| starts[unit] += starts[unit - 1]);
            let ranks = try_collect(connections.patches.iter().flat_map(|taps| {
                taps.iter().scan(0, |seen, tap| Some(tap.map_or(0, |_| std::mem::replace(seen, *seen + 1))))
            }))?;
            let kernel = call.weight("kernel", &[starts.last().copied()])?;
            connections.pick(&kernel, &|position, tap, filter| {
                starts[connections.unit(position, filter)] + ranks[position * patch + tap]
            })?
        }
        _ => return Err(config.unsupported("implementation")),
    };

    // A zero after the input's last element stands for the padding.
    let sources =
        try_collect(connections.patches.iter().flatten().map(|source| source.unwrap_or(connections.elements)))?;
    let sources = call.builder.indices(&sources)?.reshape(&[positions as i64, -1])?;
    let patches = input.merge(1..rank + 2)?.pad(&[[0, 0], [0, 1]])?.gather(&sources, 1)?;
    let products = patches.move_axis(0, 1)?.matmul(&kernel, false, false)?;
    let signed: Vec<i64> = output_sizes.iter().map(|&size| size as i64).collect();
    let output = products.transpose(if channels_first { &[1, 2, 0] } else { &[1, 0, 2] })?;
    let mut output =
        output.replace_axes(1..3, &signed.iter().map(|&size| call.builder.int(size)).collect::<Result<Vec<_>>>()?)?;
    if config.flag("use_bias", true)? {
        // Keras reshapes the bias, and does not transpose it, when the channels are first.
        output = output.add(&call.weight("bias", &fixed(&[&grid[..], &[filters]].concat()))?.reshape(&signed)?)?;
    }
    Ok(call.activate("activation", "linear", &output)?.into())
}

/// For each position, the flat index of each element of its patch in the input's own order; `None` in the padding.
fn patches([rows, columns]: [Slide; 2], channels: usize, channels_first: bool) -> Result<Vec<Vec<Option<usize>>>> {
    let taps = rows.kernel * columns.kernel;
    let pixels = rows.input * columns.input;
    let mut patches = with_room(rows.output * columns.output)?;
    for position in 0..rows.output * columns.output {
        let source = |element: usize| {
            let (tap, channel) = if channels_first {
                (element % taps, element / taps)
            } else {
                (element / channels, element % channels)
            };
            let row = rows.source(position / columns.output, tap / columns.kernel)?;
            let pixel = row * columns.input + columns.source(position % columns.output, tap % columns.kernel)?;
            Some(if channels_first { channel * pixels + pixel } else { pixel * channels + channel })
        };
        patches.push(try_collect((0..taps * channels).map(source))?);
    }
    Ok(patches)
}

struct Connections {
    patches: Vec<Vec<Option<usize>>>,
    /// In one input.
    elements: usize,
    filters: usize,
    channels_first: bool,
}

impl Connections {
    /// The flat index of an output.
    fn unit(&self, position: usize, filter: usize) -> usize {
        if self.channels_first { filter * self.patches.len() + position } else { position * self.filters + filter }
    }

    /// The weights at the flat `index` of each position, tap and filter.
    fn pick(&self, kernel: &Symbol, index: &dyn Fn(usize, usize, usize) -> usize) -> Result<Symbol> {
        let positions = self.patches.len();
        let taps = self.patches[0].len();
        let indices = (0..positions * taps * self.filters)
            .map(|at| index(at / self.filters / taps, at / self.filters % taps, at % self.filters) as i32);
        kernel
            .reshape(&[-1])?
            .gather(&kernel.builder().array(&[positions, taps, self.filters], &try_collect(indices)?)?, 0)
    }
}
