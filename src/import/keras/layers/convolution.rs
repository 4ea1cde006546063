//! Convolutions: plain, transposed, depthwise and separable.

use crate::error::{Result, ensure};
use crate::import::builder::{Dim, Symbol, Window, fixed};
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::config::Config;
use crate::ops::window::{Padding, Stepping};

/// The window that the options describe, with `strides` as the default for theirs.
pub(super) fn window(config: &Config<'_>, sizes: Vec<usize>, strides: &[usize]) -> Result<Window> {
    let rank = sizes.len();
    let strides = config.optional_sizes("strides", rank, 1)?.unwrap_or(strides.to_vec());
    let dilations = config.sizes_or("dilation_rate", rank, 1)?;
    let stepping = (0..rank).map(|axis| {
        let stride = strides[axis];
        let dilation = dilations[axis];
        let padding = match config.text("padding", "valid")?.to_ascii_lowercase().as_str() {
            "valid" => Padding::VALID,
            "same" => Padding::Same,
            "causal" if rank == 1 => Padding::Explicit { before: (sizes[0] - 1).saturating_mul(dilation), after: 0 },
            _ => return Err(config.unsupported("padding")),
        };
        Ok(Stepping { stride, dilation, padding })
    });
    Ok(Window { stepping: stepping.collect::<Result<_>>()?, sizes })
}

pub(super) fn kernel_window(call: &Call<'_>) -> Result<Window> {
    let rank = call.spatial_rank();
    window(&call.config, call.config.sizes("kernel_size", rank)?, &vec![1; rank])
}

pub(super) fn kernel_shape(window: &Window, channels: [Dim; 2]) -> Vec<Dim> {
    [fixed(&window.sizes), channels.to_vec()].concat()
}

/// Keras applies the activation in the layer's own data format, which matters to a softmax.
fn convolve(call: &Call<'_>, work: &dyn Fn(&Symbol, &Window) -> Result<Symbol>) -> Result<Outputs> {
    let window = kernel_window(call)?;
    let output = call.spatially(&call.floats()?, &|input| call.biased("", &work(input, &window)?))?;
    Ok(call.activate("activation", "linear", &output)?.into())
}

fn expect_one_group(config: &Config<'_>) -> Result<()> {
    if config.int("groups", 1)? == 1 { Ok(()) } else { Err(config.unsupported("groups")) }
}

pub(crate) fn conv(call: &Call<'_>) -> Result<Outputs> {
    let filters = call.config.size("filters")?;
    let groups = call.config.optional_size("groups")?.unwrap_or(1);
    convolve(call, &|input, window| {
        let divides = filters % groups == 0 && input.depth()?.is_none_or(|channels| channels % groups == 0);
        ensure!(divides, ShapeMismatch, "{groups} groups do not divide {filters} filters and the channels of {input}");
        let channels = input.depth()?.map(|channels| channels / groups);
        let kernel = call.weight("kernel", &kernel_shape(window, [channels, Some(filters)]))?;
        if groups == 1 || window.sizes.len() < 3 {
            return input.conv(&kernel, window);
        }
        let pairs = input.split_along(4, groups)?.into_iter().zip(kernel.split_along(4, groups)?);
        Symbol::concat(&pairs.map(|(input, kernel)| input.conv(&kernel, window)).collect::<Result<Vec<_>>>()?, -1)
    })
}

pub(crate) fn transposed(call: &Call<'_>) -> Result<Outputs> {
    expect_one_group(&call.config)?;
    let filters = call.config.size("filters")?;
    let paddings = call.config.optional_sizes("output_padding", call.spatial_rank(), 0)?;
    convolve(call, &|input, window| {
        let extra = |(axis, stepping): (usize, &Stepping)| {
            let extent = (window.sizes[axis] - 1).saturating_mul(stepping.dilation).saturating_add(1);
            match (stepping.padding == Padding::Same, &paddings) {
                (true, None) => stepping.stride,
                (true, Some(paddings)) => extent % 2 + paddings[axis],
                (false, None) => extent.max(stepping.stride),
                (false, Some(paddings)) => extent.saturating_add(paddings[axis]),
            }
        };
        let kernel = call.weight("kernel", &kernel_shape(window, [Some(filters), input.depth()?]))?;
        input.transposed_conv(&kernel, window, &window.stepping.iter().enumerate().map(extra).collect::<Vec<_>>())
    })
}

/// A separable convolution is a depthwise one, then a pointwise one.
pub(crate) fn depthwise(call: &Call<'_>) -> Result<Outputs> {
    expect_one_group(&call.config)?;
    let multiplier = call.config.optional_size("depth_multiplier")?.unwrap_or(1);
    let is_separable = call.class().starts_with("Separable");
    let has_misplaced_bias = is_separable && call.config.channels_first()? && call.config.flag("use_bias", true)?;
    ensure!(
        !(has_misplaced_bias && call.dialect().is_tfjs()),
        Unsupported,
        "with its channels first, TF.js adds this layer's bias along another axis"
    );
    convolve(call, &|input, window| {
        let mut window = window.clone();
        let is_dilated = window.stepping.iter().any(|stepping| stepping.dilation > 1);
        if is_dilated && !is_separable && call.follows_tfjs("the dilation of a depthwise convolution") {
            // TF.js saves the option, and never applies it.
            window.stepping.iter_mut().for_each(|stepping| stepping.dilation = 1);
        }
        let kernel = call.weight("depthwise_kernel", &kernel_shape(&window, [input.depth()?, Some(multiplier)]))?;
        let output = input.depthwise_conv(&kernel, &window)?;
        if !is_separable {
            return Ok(output);
        }
        let point = Window { sizes: vec![1; window.sizes.len()], stepping: vec![Stepping::UNIT; window.sizes.len()] };
        let shape = kernel_shape(&point, [output.depth()?, Some(call.config.size("filters")?)]);
        output.conv(&call.weight("pointwise_kernel", &shape)?, &point)
    })
}
