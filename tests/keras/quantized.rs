//! Keras 3's int8 layers, and the wrappers of quantisation-aware training.

use serde_json::{Value, json};
use serin::ErrorKind::{TypeMismatch, Unsupported};
use serin::keras::Layer;
use serin::{Model, Resolver, Result, TensorView};

use super::{Floats, layer, predict, sequential, views};
use crate::support::fails;

fn build(config: Value, weights: &[TensorView<'_>]) -> Result<Model> {
    let mut model = Layer::from_value(config, &Resolver::new())?;
    model.set_weights(weights)?;
    model.build(&[])
}

fn quantized(class: &str, mode: &str, mut options: Value) -> Value {
    options["dtype"] = layer("QuantizedDTypePolicy", json!({"mode": mode, "source_name": "float32"}));
    let mut config = sequential(json!([null, 2]), &[layer(class, options)]);
    config["keras_version"] = "3.16.0".into();
    config
}

#[test]
fn an_int8_dense_layer_rounds_each_row_of_its_input() {
    let dense = |mode| quantized("Dense", mode, json!({"units": 1}));
    let bias = TensorView::new(&[1], &[0.5_f32]);
    let divisor = TensorView::new(&[1], &[4.0_f32]);
    let model = build(dense("int8"), &[bias, TensorView::new(&[2, 1], &[2_i8, -100]), divisor]).unwrap();
    // The rows become [127, 1] in steps of 1, and [-1, 127] in steps of 2.
    let outputs = predict(&model, &[(&[2, 2], &[127.0, 1.4, -2.5, 254.0])]);
    assert_eq!(outputs, [(254.0 - 100.0) / 4.0 + 0.5, (-4.0 - 25400.0) / 4.0 + 0.5]);

    let floats = TensorView::new(&[2, 1], &[2.0_f32, -100.0]);
    fails(build(dense("int8"), &[bias, floats, divisor]), TypeMismatch, &["'kernel'", "int8"]);
    fails(build(dense("int4"), &[]), Unsupported, &["int4"]);
}

#[test]
fn an_int8_embedding_has_a_divisor_for_each_row() {
    let config = quantized("Embedding", "int8", json!({"input_dim": 2, "output_dim": 2}));
    let weights = [TensorView::new(&[2, 2], &[2_i8, 4, -8, 16]), TensorView::new(&[2], &[2.0_f32, 16.0])];
    assert_eq!(predict(&build(config, &weights).unwrap(), &[(&[1, 2], &[1.0, 0.0])]), [-0.5, 1.0, 1.0, 2.0]);
}

fn scheme(class: &str) -> Value {
    layer(class, json!({"weight_attrs": ["kernel"], "activation_attrs": ["activation"], "quantize_output": false}))
}

fn wrapped_dense(scheme: Value) -> Value {
    let activation = layer("QuantizeAwareActivation", json!({"activation": "relu"}));
    let dense = layer("Dense", json!({"name": "dense", "units": 1, "activation": activation}));
    layer("QuantizeWrapperV2", json!({"name": "wrapper", "layer": dense, "quantize_config": scheme}))
}

const STEP: Floats<'_> = (&[], &[-1.0]);

#[test]
fn quantisation_aware_layers_round_the_input_the_kernel_and_the_result() {
    let whole_numbers: [Floats<'_>; 2] = [(&[], &[0.0]), (&[], &[255.0])];
    let halves: [Floats<'_>; 2] = [(&[], &[-63.5]), (&[], &[63.5])];
    let quarters: [Floats<'_>; 2] = [(&[], &[0.0]), (&[], &[63.75])];
    let kernel_and_bias: [Floats<'_>; 2] = [(&[1, 1], &[1.4]), (&[1], &[0.2])];
    let weights = [&whole_numbers[..], &[STEP], &kernel_and_bias, &[STEP], &halves, &quarters].concat();
    let first = layer("QuantizeLayer", json!({"name": "first", "quantizer": layer("AllValuesQuantizer", json!({}))}));
    let layers = [first, wrapped_dense(scheme("Default8BitQuantizeConfig"))];
    let model = build(sequential(json!([null, 1]), &layers), &views(&weights)).unwrap();
    assert_eq!(predict(&model, &[(&[3, 1], &[2.9, -5.0, 100.0])]), [4.75, 0.25, 63.75]);
}

#[test]
fn a_scheme_may_spare_the_kernel_and_fix_the_range() {
    let output_only = layer("OutputOnlyConfig", json!({"quantize_config": scheme("Default8BitQuantizeConfig")}));
    let fixed = layer("FixedQuantizeConfig", json!({"config": output_only, "init_min": 0, "init_max": 255}));
    let weights = views(&[(&[1, 1], &[0.013]), (&[1], &[0.0]), STEP]);
    let model = build(sequential(json!([null, 1]), &[wrapped_dense(fixed)]), &weights).unwrap();
    assert_eq!(predict(&model, &[(&[2, 1], &[200.0, 1e6])]), [3.0, 255.0]);
}

#[test]
fn a_scheme_of_the_users_own_is_named() {
    let config = sequential(json!([null, 1]), &[wrapped_dense(scheme("MyQuantizeConfig"))]);
    fails(build(config, &[]), Unsupported, &["MyQuantizeConfig", ".tflite"]);
}
