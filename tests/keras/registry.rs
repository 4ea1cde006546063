//! Looking up, deserialising, setting weights and serialising.

use serde_json::{Value, json};
use serin::keras::{Layer, Version, builtin_layer, builtin_layers};
use serin::{DType, ErrorKind, Resolver};

use super::{Floats, layer, mutate, predict, sequential, views, with_weights};
use crate::support::fails;

#[test]
fn every_listed_name_is_found_from_any_thread() {
    let names = builtin_layers();
    std::thread::scope(|scope| {
        for part in names.chunks(50) {
            scope.spawn(move || part.iter().for_each(|name| assert!(builtin_layer(name).is_some(), "{name}")));
        }
    });
    for (alias, class) in [
        ("Convolution3DTranspose", "Conv3DTranspose"),
        ("GlobalAvgPool1D", "GlobalAveragePooling1D"),
        ("BatchNormalizationV1", "BatchNormalization"),
        ("InputSpec", "InputLayer"),
        ("Model", "Functional"),
        ("dot", "Dot"),
    ] {
        assert_eq!(builtin_layer(alias), Some(class));
        assert!(names.iter().any(|name| name == alias));
    }
    assert_eq!(["", "dense", "Convolution4D"].map(builtin_layer), [None; 3]);
}

/// Calls a nested model twice, and takes and gives dicts.
fn siamese() -> Value {
    let wired = |mut layer: Value, calls: Value| {
        layer["name"] = layer["config"]["name"].clone();
        layer["inbound_nodes"] = calls;
        layer
    };
    let input =
        |name: &str| wired(layer("InputLayer", json!({"name": name, "batch_input_shape": [null, 2]})), json!([]));
    let tower =
        sequential(json!([null, 2]), &[layer("Dense", json!({"name": "inner", "units": 1, "activation": "relu"}))]);
    let layers = [
        input("b"),
        input("a"),
        wired(tower, json!([[["a", 0, 0, {}]], [["b", 0, 0, {}]]])),
        wired(layer("subtract", json!({"name": "gap"})), json!([[["model", 1, 0, {}], ["model", 2, 0, {}]]])),
        wired(
            layer("TFOpLambda", json!({"name": "twice", "function": "math.multiply"})),
            json!([["gap", 0, 0, {"y": 2}]]),
        ),
    ];
    let inputs = json!({"right": ["b", 0, 0], "left": ["a", 0, 0]});
    layer("Model", json!({"layers": layers, "input_layers": inputs, "output_layers": {"score": ["twice", 0, 0]}}))
}

const SIAMESE_WEIGHTS: &[Floats<'_>] = &[(&[2, 1], &[1.0, 2.0]), (&[1], &[0.5])];
const SIAMESE_INPUTS: &[Floats<'_>] = &[(&[1, 2], &[3.0, 4.0]), (&[1, 2], &[-1.0, -1.0])];

#[test]
fn a_model_survives_both_forms() {
    let mut config = siamese();
    for form in [Version::Keras2, Version::Keras3, Version::Keras3, Version::Keras2] {
        config = with_weights(config, SIAMESE_WEIGHTS).to_value(form).unwrap();
        assert_eq!(config.get("module").is_some(), form == Version::Keras3);
        let layer = with_weights(config.clone(), SIAMESE_WEIGHTS);
        let model = layer.build(&[]).unwrap();
        assert_eq!((layer.version(), layer.class_name()), (form, "Functional"));
        assert_eq!(
            [model.inputs()[0].name(), model.inputs()[1].name(), model.outputs()[0].name()],
            ["left", "right", "score"]
        );
        assert_eq!(predict(&model, SIAMESE_INPUTS), [23.0]);
    }
}

#[test]
fn what_the_other_keras_would_compute_differently_is_not_written() {
    let slope = layer("Activation", json!({"activation": "hard_sigmoid"}));
    fails(with_weights(slope, &[]).to_json(Version::Keras3), ErrorKind::Unsupported, &["hard_sigmoid"]);
    let local = layer("LocallyConnected1D", json!({"name": "near", "filters": 1, "kernel_size": 1}));
    fails(with_weights(local, &[]).to_json(Version::Keras3), ErrorKind::Unsupported, &["near", "Keras 3"]);
}

#[test]
fn wrong_weights_name_their_layer_and_change_nothing() {
    let mut model = with_weights(siamese(), SIAMESE_WEIGHTS);
    let wide = views(&[(&[1, 2], &[1.0, 2.0]), (&[1], &[0.5])]);
    fails(model.set_weights(&wide), ErrorKind::ShapeMismatch, &["'inner'", "kernel", "[2,1]", "[1,2]"]);
    fails(model.set_layer_weights("inner", &wide[..1]), ErrorKind::InvalidModel, &["'inner'", "2 weights, got 1"]);
    fails(model.set_layer_weights("outer", &wide), ErrorKind::NotFound, &["outer"]);
    assert_eq!(predict(&model.build(&[]).unwrap(), SIAMESE_INPUTS), [23.0]);

    model.set_layer_weights("inner", &views(&[(&[2, 1], &[1.0, 0.0]), (&[1], &[0.0])])).unwrap();
    assert_eq!(model.weights().unwrap()[0].view().values::<f32>().unwrap(), [1.0, 0.0]);
    assert_eq!(predict(&model.build(&[]).unwrap(), SIAMESE_INPUTS), [6.0]);
    fails(
        Layer::from_value(siamese(), &Resolver::new()).unwrap().build(&[]),
        ErrorKind::InvalidModel,
        &["inner", "kernel"],
    );
}

#[test]
fn options_that_would_change_the_result_are_refused() {
    let build =
        |class, config| with_weights(layer(class, config), &[]).build(&[(DType::F32, &[None, Some(4), Some(2)])]);
    fails(build("Flatten", json!({"name": "flat", "start_axis": 2})), ErrorKind::Unsupported, &["flat", "start_axis"]);
    fails(build("MaxPool1D", json!({"padding": "reflect"})), ErrorKind::Unsupported, &["padding", "reflect"]);
    fails(build("ReLU", json!({"dtype": "int8_from_float32"})), ErrorKind::Unsupported, &["dtype"]);
    fails(build("Reshape", json!({"target_shape": [3, -1]})), ErrorKind::ShapeMismatch, &["Reshape", "[?,4,2]"]);
    build("Flatten", json!({"start_axis": null, "activity_regularizer": "l2"})).unwrap();

    let mut sampling = siamese();
    sampling["config"]["layers"][4] =
        json!({"class_name": "Dropout", "name": "twice", "inbound_nodes": [[["gap", 0, 0, {"training": true}]]]});
    fails(
        Layer::from_value(sampling, &Resolver::new()).unwrap().build(&[]),
        ErrorKind::Unsupported,
        &["training=True"],
    );
}

#[test]
fn a_cycle_is_an_error() {
    let mut config = siamese();
    config["config"]["layers"][3]["inbound_nodes"][0][0] = json!(["twice", 0, 0, {}]);
    fails(Layer::from_value(config, &Resolver::new()).unwrap().build(&[]), ErrorKind::InvalidModel, &["own output"]);
}

#[test]
fn damaged_configs_never_panic() {
    let mut random = fastrand::Rng::with_seed(9);
    let mut refused = 0;
    for round in 0..200 {
        let form = [Version::Keras2, Version::Keras3][round % 2];
        let mut config = with_weights(siamese(), SIAMESE_WEIGHTS).to_value(form).unwrap();
        mutate(&mut config, &mut random);
        let outcome = Layer::from_value(config, &Resolver::new()).and_then(|mut layer| {
            layer.set_weights(&views(SIAMESE_WEIGHTS))?;
            layer.to_json(Version::Keras2).and(layer.to_json(Version::Keras3)).and(layer.build(&[]))
        });
        let refusal = outcome.err();
        assert!(refusal.as_ref().is_none_or(|error| error.kind() != serin::ErrorKind::Internal), "{refusal:?}");
        refused += usize::from(refusal.is_some());
    }
    assert!(refused > 50, "{refused}");
}
