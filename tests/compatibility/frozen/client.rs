//! An app written against release 0.1. Later releases must build and run it as it is.

use serin::ndarray::Array4;
use serin::pipeline::PipelineOptions;
use serin::{
    CancelToken, CustomOperator, DType, ErrorKind, Evaluation, InterpreterOptions, Limit, Model, ModelOptions,
    Resolver, Result, TensorView,
};

fn model() -> Result<Model> {
    ModelOptions::new().limit(Limit::MemoryBytes, 64 << 20).load_file("examples/digits/digits.tflite")
}

#[test]
fn tensors() -> Result<()> {
    assert_eq!(Model::from_bytes(b"no model").err().map(|error| error.kind()), Some(ErrorKind::UnknownFormat));
    let mut interpreter = InterpreterOptions::new().threads(2).create(&model()?)?;
    assert_eq!(interpreter.inputs()[0].dtype(), DType::F32);
    interpreter.set_input("image", TensorView::from_array(&Array4::<f32>::zeros((2, 8, 8, 1)))?)?;
    interpreter.invoke()?;
    assert_eq!(interpreter.output("probabilities")?.array::<f32>()?.shape(), [2, 10]);
    let token = CancelToken::new();
    token.cancel();
    assert_eq!(interpreter.invoke_with(&token).unwrap_err().kind(), ErrorKind::Cancelled);
    Ok(())
}

struct Fill(f32);

impl CustomOperator for Fill {
    fn output_shapes(&self, _inputs: &[Option<&[usize]>]) -> Result<Option<Vec<Vec<usize>>>> {
        Ok(Some(vec![vec![2]]))
    }

    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>) -> Result<()> {
        evaluation.output_mut(0)?.into_values()?.fill(self.0);
        Ok(())
    }
}

#[test]
fn custom_operator() -> Result<()> {
    let mut resolver = Resolver::new();
    resolver.add("SOFTMAX", |_node| Ok(Fill(3.0)));
    let mut interpreter = InterpreterOptions::new().resolver(&resolver).create(&model()?)?;
    interpreter.invoke()?;
    assert_eq!(interpreter.output(0)?.values::<f32>()?, [3.0; 2]);
    Ok(())
}

#[test]
fn picture() -> Result<()> {
    let mut pipeline = PipelineOptions::new().file("examples/digits/pipeline.json").create(&model()?)?;
    let answer = pipeline.run(&std::fs::read("examples/digits/seven.png").unwrap()[..])?;
    let best = &answer.findings()[0];
    assert!(best.index() == 7 && best.score() > 0.9 && best.label() == "seven");
    Ok(())
}
