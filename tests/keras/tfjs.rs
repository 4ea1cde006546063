//! Models that were saved from TF.js itself, where its layers differ from Keras's.

use serde_json::{Value, json};
use serin::keras::{Layer, Version};
use serin::{ErrorKind, Interpreter};

use super::layers::{ONE, adder};
use super::{Floats, layer, predict, sequential, views, with_weights};
use crate::support::fails;

const TFJS: &str = "tfjs-layers 4.22.0";
const KERAS2: &str = "2.15.0";

fn saved_by(release: &str, shape: Value, layers: &[Value], weights: &[Floats<'_>]) -> Layer {
    let mut config = sequential(shape, layers);
    config["keras_version"] = release.into();
    with_weights(config, weights)
}

fn output(release: &str, layers: &[Value], weights: &[Floats<'_>], input: Floats<'_>) -> Vec<f32> {
    predict(&saved_by(release, json!(input.0), layers, weights).build(&[]).unwrap(), &[input])
}

#[test]
fn bilinear_upsampling_has_no_half_pixel_centres() {
    let layers = [layer("UpSampling2D", json!({"size": [1, 2], "interpolation": "bilinear"}))];
    let image: Floats<'_> = (&[1, 1, 2, 1], &[0.0, 4.0]);
    assert_eq!(output(TFJS, &layers, &[], image), [0.0, 2.0, 4.0, 4.0]);
    assert_eq!(output(KERAS2, &layers, &[], image), [0.0, 1.0, 3.0, 4.0]);
    let model = saved_by(TFJS, json!(image.0), &layers, &[]);
    fails(model.to_json(Version::Keras3), ErrorKind::Unsupported, &["UpSampling2D"]);
}

#[test]
fn resizing_aligns_the_corners_and_never_crops() {
    let resized = |crops: bool| {
        let layers = [layer("Resizing", json!({"height": 1, "width": 4, "crop_to_aspect_ratio": crops}))];
        output(TFJS, &layers, &[], (&[1, 1, 2, 1], &[0.0, 6.0])).into_iter().map(f32::round).collect::<Vec<_>>()
    };
    assert_eq!(resized(false), [0.0, 2.0, 4.0, 6.0]);
    assert_eq!(resized(true), [0.0, 3.0, 6.0, 6.0]);
}

#[test]
fn a_centre_crop_samples_a_wider_box() {
    let cropped = |width: usize| {
        let layers = [layer("CenterCrop", json!({"height": 1, "width": width}))];
        output(TFJS, &layers, &[], (&[1, 1, 5, 1], &[0.0, 2.0, 4.0, 6.0, 8.0]))
    };
    assert_eq!(cropped(2), [2.0, 4.0]);
    assert_eq!(cropped(4), [2.0, 4.0, 6.0, 8.0]);
    assert_eq!(cropped(10)[..3], [0.0, 1.0, 2.0]);
}

#[test]
fn a_depthwise_convolution_is_never_dilated() {
    let layers = [layer("DepthwiseConv2D", json!({"kernel_size": [1, 2], "dilation_rate": 2, "use_bias": false}))];
    let kernel: Floats<'_> = (&[1, 2, 1, 1], &[1.0, 1.0]);
    let image: Floats<'_> = (&[1, 1, 3, 1], &[1.0, 2.0, 4.0]);
    assert_eq!(output(TFJS, &layers, &[kernel], image), [3.0, 6.0]);
    assert_eq!(output(KERAS2, &layers, &[kernel], image), [5.0]);
}

#[test]
fn a_cells_options_count_once_and_the_last_cells_state_comes_first() {
    let options = json!({"units": 1, "activation": "linear", "use_bias": false});
    let cell = layer("SimpleRNNCell", options.clone());
    let steps: Floats<'_> = (&[1, 2, 1], &[1.0, 2.0]);

    let mut single = options;
    single["cell"] = cell.clone();
    assert_eq!(output(TFJS, &[layer("RNN", single)], &[ONE; 2], steps), [3.0]);

    let cells = json!([cell, cell]);
    let stack = layer("StackedRNNCells", json!({"cells": cells}));
    let layers = [layer("RNN", json!({"cells": cells, "cell": stack, "return_state": true}))];
    let model = saved_by(TFJS, json!(steps.0), &layers, &[ONE; 4]).build(&[]).unwrap();
    let mut interpreter = Interpreter::new(&model).unwrap();
    let outputs = interpreter.predict(&views(&[steps])).unwrap();
    let outputs: Vec<f32> = outputs.iter().map(|output| output.to_floats().unwrap()[0]).collect();
    assert_eq!(outputs, [4.0, 4.0, 3.0]);
}

/// Three steps, of which the second is masked.
const GAPPED: Floats<'_> = (&[1, 3, 1], &[2.0, 0.0, 4.0]);

fn masking() -> Value {
    layer("Masking", json!({}))
}

#[test]
fn a_global_average_ignores_the_mask() {
    let layers = [masking(), layer("GlobalAveragePooling1D", json!({}))];
    assert_eq!(output(TFJS, &layers, &[], GAPPED), [2.0]);
    assert_eq!(output(KERAS2, &layers, &[], GAPPED), [3.0]);
}

#[test]
fn a_bidirectional_layer_repeats_its_output_at_masked_steps() {
    let layers = [masking(), layer("Bidirectional", json!({"layer": adder(json!({"return_sequences": true}))}))];
    assert_eq!(output(TFJS, &layers, &[ONE; 4], GAPPED), [2.0, 6.0, 2.0, 4.0, 6.0, 4.0]);
    assert_eq!(output(KERAS2, &layers, &[ONE; 4], GAPPED), [2.0, 6.0, 0.0, 0.0, 6.0, 4.0]);
}

#[test]
fn a_mask_stays_in_force_after_the_layer_that_ends_it() {
    let layers = [masking(), adder(json!({})), layer("RepeatVector", json!({"n": 3})), adder(json!({}))];
    assert_eq!(output(TFJS, &layers, &[ONE; 4], GAPPED), [12.0]);
    assert_eq!(output(KERAS2, &layers, &[ONE; 4], GAPPED), [18.0]);
}

#[test]
fn layers_with_no_one_right_answer_are_refused() {
    let build = |layer: Value| {
        let mut config = sequential(json!([1, 2, 2, 2]), &[layer]);
        config["keras_version"] = TFJS.into();
        Layer::from_value(config, &serin::Resolver::new())?.build(&[])
    };
    fails(build(layer("RandomWidth", json!({"factor": 0.5}))), ErrorKind::Unsupported, &["at random"]);
    let separable = json!({"filters": 2, "kernel_size": 1, "data_format": "channels_first"});
    fails(build(layer("SeparableConv2D", separable)), ErrorKind::Unsupported, &["bias"]);
}
