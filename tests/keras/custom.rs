//! Custom objects.

use serde_json::{Value, json};
use serin::keras::Layer;
use serin::{CustomOperator, ErrorKind, Evaluation, Interpreter, Model, ModelOptions, Resolver, Result};

use super::{layer, predict, sequential, views};
use crate::support::fails;

/// Makes each row of the output from a row of the input, and the weights.
struct ByRows<F> {
    widening: usize,
    row: F,
}

impl<F: Fn(&[f32], &[&[f32]]) -> Vec<f32> + Send + 'static> CustomOperator for ByRows<F> {
    fn output_shapes(&self, inputs: &[Option<&[usize]>]) -> Result<Option<Vec<Vec<usize>>>> {
        let (depth, outer) = inputs[0].unwrap().split_last().unwrap();
        Ok(Some(vec![[outer, &[depth * self.widening]].concat()]))
    }

    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> Result<()> {
        let input = evaluation.input(0)?;
        let weights =
            (1..evaluation.input_count()).map(|index| evaluation.input(index)?.values()).collect::<Result<Vec<_>>>()?;
        let rows = input.values::<f32>()?.chunks(*input.shape().last().unwrap());
        let output: Vec<f32> = rows.flat_map(|row| (self.row)(row, &weights)).collect();
        let mut shape = input.shape().to_vec();
        *shape.last_mut().unwrap() *= self.widening;
        evaluation.set_output(0, serin::TensorView::new(&shape, &output))
    }
}

fn elementwise(function: fn(f32) -> f32) -> Result<impl CustomOperator> {
    Ok(ByRows { widening: 1, row: move |row: &[f32], _: &[&[f32]]| row.iter().map(|&x| function(x)).collect() })
}

/// A layer with a config and weights, one that changes the shape, an activation, and a stand-in for a Lambda.
pub fn objects() -> Resolver {
    let mut objects = Resolver::new();
    objects.add("cube", |_| elementwise(|x| x * x * x)).add("double_plus_one", |_| elementwise(|x| 2.0 * x + 1.0));
    objects.add("ScaleShift", |node| {
        let factor = serde_json::from_slice::<Value>(node.options()).unwrap()["factor"].as_f64().unwrap() as f32;
        let row = move |row: &[f32], weights: &[&[f32]]| {
            (0..row.len()).map(|at| row[at] * weights[0][at] * factor + weights[1][at]).collect()
        };
        Ok(ByRows { widening: 1, row })
    });
    objects.add("Antirectifier", |_| {
        let row = |row: &[f32], _: &[&[f32]]| {
            let mean = row.iter().sum::<f32>() / row.len() as f32;
            [1.0, -1.0].iter().flat_map(|sign| row.iter().map(move |x| (sign * (x - mean)).max(0.0))).collect()
        };
        Ok(ByRows { widening: 2, row })
    });
    objects
}

fn config() -> Value {
    let layers = [
        layer("ScaleShift", json!({"name": "affine", "factor": 2})),
        layer("Demo>Antirectifier", json!({})),
        layer("Lambda", json!({"name": "double_plus_one", "function": ["4wEAAAA=", null, null]})),
        layer("Dense", json!({"name": "sum", "units": 1, "use_bias": false, "activation": "cube"})),
    ];
    sequential(json!([null, 2]), &layers)
}

#[test]
fn unknown_objects_are_listed_together() {
    let words =
        ["ScaleShift", "Demo>Antirectifier", "\"double_plus_one\" (a Lambda", "\"cube\" (an activation)", "Resolver"];
    fails(Model::from_bytes(config().to_string().as_bytes()), ErrorKind::Unsupported, &words);
}

#[test]
fn custom_objects_get_their_config_and_weights() {
    let mut model = Layer::from_value(config(), &objects()).unwrap();
    model.set_layer_weights("affine", &views(&[(&[2], &[1.0, 2.0]), (&[2], &[0.0, 2.0])])).unwrap();
    model.set_weights(&views(&[(&[3, 1], &[0.0; 3])])).unwrap();
    fails(model.build(&[]), ErrorKind::ShapeMismatch, &["'sum'", "[4,1]"]);
    model.set_weights(&views(&[(&[4, 1], &[0.0, 1.0, 0.0, -1.0])])).unwrap();
    // [2, 6], then [0, 2, 2, 0], then [1, 5, 5, 1], then 4.
    assert_eq!(predict(&model.build(&[]).unwrap(), &[(&[1, 2], &[1.0, 1.0])]), [64.0]);
}

#[test]
fn custom_objects_come_before_built_in_ones_for_one_load_only() {
    let layers = [layer("ReLU", json!({})), layer("Activation", json!({"activation": "relu"}))];
    let file = sequential(json!([null, 1]), &layers).to_string();
    let mut objects = Resolver::new();
    objects.add("ReLU", |_| elementwise(|x| x - 1.0)).add("relu", |_| elementwise(|x| x * 3.0));
    let replaced = ModelOptions::new().custom_objects(&objects).load_bytes(file.as_bytes()).unwrap();
    assert_eq!(predict(&replaced, &[(&[1, 1], &[-1.0])]), [-6.0]);
    assert_eq!(predict(&Model::from_bytes(file.as_bytes()).unwrap(), &[(&[1, 1], &[-1.0])]), [0.0]);
}

#[test]
fn a_mask_passes_a_custom_layer_only_as_the_app_or_the_config_says() {
    let average = |registered: &str, config: Value, last: &str| {
        let layers = [layer("Masking", json!({})), layer("Double", config), layer(last, json!({}))];
        let mut objects = Resolver::new();
        objects.add(registered, |_| elementwise(|x| 2.0 * x));
        let file = sequential(json!([null, 2, 1]), &layers).to_string();
        let model = ModelOptions::new().custom_objects(&objects).load_bytes(file.as_bytes())?;
        Interpreter::new(&model).map(|_| predict(&model, &[(&[1, 2, 1], &[3.0, 0.0])]))
    };
    let pooling = "GlobalAveragePooling1D";
    assert_eq!(average("Double:keeps_mask", json!({}), pooling).unwrap(), [6.0]);
    assert_eq!(average("Double", json!({"supports_masking": true}), pooling).unwrap(), [6.0]);
    assert_eq!(average("Double:drops_mask", json!({}), pooling).unwrap(), [3.0]);
    fails(average("Double", json!({}), pooling), ErrorKind::Unsupported, &["Double:keeps_mask", "Double:drops_mask"]);
    assert_eq!(average("Double", json!({}), "Flatten").unwrap(), [6.0, 0.0]);
}

/// Gives ones, in as many steps as a function of the input's steps says.
struct Ones(fn(usize) -> usize);

impl CustomOperator for Ones {
    fn output_shapes(&self, inputs: &[Option<&[usize]>]) -> Result<Option<Vec<Vec<usize>>>> {
        let shape = inputs[0].unwrap();
        Ok(Some(vec![vec![shape[0], self.0(shape[1]), 1]]))
    }

    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> Result<()> {
        evaluation.output_mut(0)?.into_values::<f32>().map(|values| values.fill(1.0))
    }
}

#[test]
fn a_size_that_only_seems_fixed_gives_no_wrong_result() {
    let flattened = |rule: fn(usize) -> usize, steps: usize| {
        let mut objects = Resolver::new();
        objects.add("Ones", move |_| Ok(Ones(rule)));
        let layers = [layer("Ones", json!({})), layer("Flatten", json!({}))];
        let file = sequential(json!([null, null, 1]), &layers).to_string();
        let mut interpreter =
            Interpreter::new(&ModelOptions::new().custom_objects(&objects).load_bytes(file.as_bytes())?)?;
        interpreter.set_input(0, serin::TensorView::new(&[2, steps, 1], &vec![0f32; 2 * steps]))?;
        interpreter.invoke()?;
        interpreter.output(0).map(|output| output.shape().to_vec())
    };
    assert_eq!(flattened(|steps| steps.min(8), 4).unwrap(), [2, 4]);
    assert_eq!(flattened(|steps| steps.next_multiple_of(256), 300).unwrap(), [2, 512]);
    assert_eq!(flattened(|steps| steps.checked_sub(2).unwrap(), 5).unwrap(), [2, 3]);
    fails(
        flattened(|steps| if steps == 5 { 4 } else { 8 }, 5),
        ErrorKind::ShapeMismatch,
        &["compute_output_shape", "[2,4,1]"],
    );
}
