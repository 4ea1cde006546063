//! What particular layers compute, where that is easy to get wrong.

use serde_json::{Value, json};
use serin::keras::Version;
use serin::{DType, ErrorKind, Interpreter, InterpreterOptions, TensorBuf};

use super::{Floats, layer, predict, sequential, with_weights};
use crate::support::{fails, run};

/// A recurrent layer that keeps a running sum, and its weights.
pub fn adder(mut options: Value) -> Value {
    options["units"] = 1.into();
    options["activation"] = "linear".into();
    options["use_bias"] = false.into();
    layer("SimpleRNN", options)
}

pub const ONE: Floats<'_> = (&[1, 1], &[1.0]);

#[test]
fn hard_sigmoid_follows_the_keras_that_wrote_it() {
    for (version, expected) in [("2.15.0", 0.8), ("3.1.0", 0.75)] {
        let mut config = sequential(json!([null, 1]), &[layer("Activation", json!({"activation": "hard_sigmoid"}))]);
        config["keras_version"] = version.into();
        let output = predict(&with_weights(config, &[]).build(&[]).unwrap(), &[(&[1, 1], &[1.5])]);
        assert!((output[0] - expected).abs() < 1e-6, "{version}: {output:?}");
    }
}

#[test]
fn masked_steps_repeat_the_output_for_any_batch_and_length() {
    let layers = [layer("Masking", json!({"mask_value": -1})), adder(json!({"return_sequences": true}))];
    let model = with_weights(sequential(json!([null, null, 1]), &layers), &[ONE, ONE]).build(&[]).unwrap();
    assert_eq!(predict(&model, &[(&[2, 3, 1], &[-1.0, 2.0, 3.0, 4.0, -1.0, 5.0])]), [0.0, 2.0, 5.0, 4.0, 4.0, 9.0]);
    assert_eq!(predict(&model, &[(&[1, 1, 1], &[7.0])]), [7.0]);
    assert_eq!(predict(&model, &[(&[2, 0, 1], &[])]), [0.0; 0]);
}

#[test]
fn a_backward_layer_is_implied_and_its_output_reversed() {
    let both = layer("Bidirectional", json!({"layer": adder(json!({"return_sequences": true}))}));
    let model = with_weights(sequential(json!([null, 3, 1]), &[both]), &[ONE; 4]).build(&[]).unwrap();
    assert_eq!(predict(&model, &[(&[1, 3, 1], &[1.0, 2.0, 4.0])]), [1.0, 7.0, 3.0, 6.0, 7.0, 4.0]);
}

#[test]
fn a_stateful_layer_remembers_until_it_is_reset() {
    let config = sequential(json!([1, 2, 1]), &[adder(json!({"stateful": true}))]);
    let model = with_weights(config, &[ONE, ONE]).build(&[]).unwrap();
    let mut first = Interpreter::new(&model).unwrap();
    let mut second = Interpreter::new(&model).unwrap();
    assert_eq!([(); 3].map(|()| run(&mut first, &[1.0, 2.0])[0]), [3.0, 6.0, 9.0]);
    assert_eq!(run(&mut second, &[1.0, 1.0]), [2.0]);
    first.reset_state();
    assert_eq!(run(&mut first, &[1.0, 2.0]), [3.0]);
}

#[test]
fn layers_are_summarised_and_can_be_fetched_by_name() {
    let first = json!({"name": "scale", "filters": 1, "kernel_size": 1, "data_format": "channels_first"});
    let layers = [
        layer("Conv2D", first),
        layer("Dropout", json!({"name": "drop"})),
        layer("GlobalMaxPool2D", json!({"data_format": "channels_first"})),
    ];
    let weights: &[Floats<'_>] = &[(&[1, 1, 2, 1], &[1.0, 10.0]), (&[1], &[0.5])];
    let model = with_weights(sequential(json!([null, 2, null, 2]), &layers), weights).build(&[]).unwrap();
    let scale = &model.layers()[1];
    assert_eq!((scale.name.as_str(), scale.class_name.as_str(), scale.parameters), ("scale", "Conv2D", 3));
    assert_eq!(scale.output_shapes, [[None, Some(1), None, Some(2)]]);
    let mut interpreter = InterpreterOptions::new().fetch("drop").create(&model).unwrap();
    assert_eq!(run(&mut interpreter, &[1.0, 2.0, 3.0, 4.0]), [31.5, 42.5]);
}

#[test]
fn an_einsum_dense_layer_takes_any_equation() {
    let output = |equation: &str, output_shape: Value| {
        let layers = [layer("EinsumDense", json!({"equation": equation, "output_shape": output_shape}))];
        let kernel: Floats<'_> = (&[2, 2], &[1.0, 2.0, 3.0, 4.0]);
        let model = with_weights(sequential(json!([null, 2]), &layers), &[kernel]).build(&[]).unwrap();
        predict(&model, &[(&[1, 2], &[1.0, 10.0])])
    };
    assert_eq!(output("ab,bc->ac", json!([2])), [31.0, 42.0]);
    assert_eq!(output("...b,cb->...c", json!([2])), [21.0, 43.0]);
    assert_eq!(output("ab,bc->abc", json!([2, 2])), [1.0, 2.0, 30.0, 40.0]);
    assert_eq!(output("ab,bc->acb", json!([2, 2])), [1.0, 30.0, 2.0, 40.0]);
}

fn numbers(class: &str, config: Value, shape: &[usize], texts: &[&str]) -> serin::Result<Vec<f32>> {
    let model = with_weights(layer(class, config), &[]).build(&[(DType::String, &[None, Some(shape[1])])])?;
    Interpreter::new(&model)?.predict(&[TensorBuf::from_strings(shape, texts)?.view()])?[0].to_floats()
}

#[test]
fn hashes_are_tensorflows() {
    // From the documentation of the layer.
    let hashed = |config| numbers("Hashing", config, &[5, 1], &["A", "B", "C", "D", "E"]).unwrap();
    assert_eq!(hashed(json!({"num_bins": 3})), [1.0, 0.0, 1.0, 1.0, 2.0]);
    assert_eq!(hashed(json!({"num_bins": 3, "salt": [133, 137]})), [1.0, 2.0, 1.0, 0.0, 2.0]);
}

#[test]
fn text_is_standardised_split_and_numbered() {
    let texts = ["The CAT's hat!", " cats\that "];
    let config = json!({"vocabulary": ["cats", "hat", "cats hat"], "ngrams": 2});
    assert_eq!(
        numbers("TextVectorization", config, &[2, 1], &texts).unwrap(),
        [1., 2., 3., 1., 4., 2., 3., 4., 0., 0.]
    );
    let counts = json!({"vocabulary": ["hat"], "output_mode": "count"});
    assert_eq!(numbers("TextVectorization", counts, &[2, 1], &texts).unwrap(), [2.0, 1.0, 1.0, 1.0]);
    let closed = json!({"vocabulary": ["cat"], "num_oov_indices": 0});
    fails(numbers("StringLookup", closed, &[1, 2], &["cat", "emu"]), ErrorKind::InvalidValue, &["emu"]);
}

#[test]
fn buckets_are_numbered_in_int32_from_keras_3_12() {
    let dtype_of = |release: Option<&str>, dtype: &str| {
        let buckets = layer("Discretization", json!({"bin_boundaries": [0.5], "dtype": dtype}));
        let input = layer("InputLayer", json!({"batch_shape": [1]}));
        let mut config = layer("Sequential", json!({"layers": [input, buckets]}));
        config["keras_version"] = json!(release);
        with_weights(config, &[]).build(&[]).unwrap().outputs()[0].dtype()
    };
    assert_eq!(dtype_of(Some("2.15.0"), "int64"), DType::I64);
    assert_eq!(dtype_of(Some("3.11.3"), "int64"), DType::I64);
    assert_eq!(dtype_of(Some("3.12.0"), "float32"), DType::I32);
    assert_eq!(dtype_of(Some("3.12.0"), "int64"), DType::I32);
    assert_eq!(dtype_of(None, "float32"), DType::I32);
    assert_eq!(dtype_of(None, "int64"), DType::I64);
}

#[test]
fn buckets_keep_their_type_in_the_other_keras_or_are_refused() {
    let translated = |release: &str, dtype: &str, form| {
        let mut config = layer("Discretization", json!({"bin_boundaries": [0.5], "dtype": dtype, "trainable": true}));
        config["keras_version"] = release.into();
        with_weights(config, &[]).to_value(form)
    };
    assert_eq!(translated("3.12.0", "float32", Version::Keras2).unwrap()["config"]["dtype"], "int32");
    assert_eq!(translated("2.15.0", "int32", Version::Keras3).unwrap()["config"].get("trainable"), None);
    fails(translated("2.15.0", "int64", Version::Keras3), ErrorKind::Unsupported, &["int64"]);
}

/// The output of the layer with this name, as Keras 3 refers to it.
fn of(name: &str) -> Value {
    json!({"class_name": "__keras_tensor__", "config": {"keras_history": [name, 0, 0]}})
}

fn called(class: &str, name: &str, mut config: Value, args: Value) -> Value {
    config["name"] = name.into();
    json!({"class_name": class, "name": name, "config": config, "inbound_nodes": [{"args": args, "kwargs": {}}]})
}

/// The first output of a model whose input `[6, 0]` is masked as `kept`, and attended to by `a`, which gives zeros.
fn beside_attention(release: &str, others: &[Value], outputs: Value) -> Vec<f32> {
    let heads = json!({"num_heads": 1, "key_dim": 1, "use_bias": false});
    let start = [
        layer("InputLayer", json!({"name": "x", "batch_shape": [1, 2, 1]})),
        called("Masking", "kept", json!({}), json!([of("x")])),
        called("MultiHeadAttention", "a", heads, json!([of("kept"), of("kept")])),
    ];
    let wiring = json!({"layers": ([&start, others].concat()), "input_layers": ["x", 0, 0], "output_layers": outputs});
    let config = json!({"class_name": "Functional", "config": wiring, "keras_version": release});
    let zero: Floats<'_> = (&[1, 1, 1], &[0.0]);
    predict(&with_weights(config, &[zero; 4]).build(&[]).unwrap(), &[(&[1, 2, 1], &[6.0, 0.0])])
}

#[test]
fn attention_takes_the_mask_off_its_input_from_keras_3_8() {
    let others = [
        called("Add", "sum", json!({}), json!([[of("kept"), of("a")]])),
        called("GlobalAveragePooling1D", "mean", json!({}), json!([of("sum")])),
    ];
    assert_eq!(beside_attention("3.7.0", &others, json!(["mean", 0, 0])), [6.0]);
    assert_eq!(beside_attention("3.8.0", &others, json!(["mean", 0, 0])), [3.0]);
}

#[test]
fn the_mask_is_gone_for_the_layers_that_keras_runs_after_attention() {
    // The attention is farther from the outputs than the mean, so it runs first.
    let others = [
        called("GlobalAveragePooling1D", "mean", json!({}), json!([of("kept")])),
        called("Identity", "same", json!({}), json!([of("a")])),
    ];
    assert_eq!(beside_attention("3.8.0", &others, json!([["mean", 0, 0], ["same", 0, 0]])), [3.0]);
}
