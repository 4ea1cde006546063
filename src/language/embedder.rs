//! A model of its own that turns a token into one of the network's inputs.

use crate::error::{Result, ensure, err};
use crate::interpreter::{Interpreter, InterpreterOptions};
use crate::model::{Model, TensorInfo};

pub(super) struct Embedder {
    /// The network's input that it computes.
    pub input: &'static str,
    interpreter: Interpreter,
}

impl Embedder {
    /// Takes the entry point for one token. A look-up gains nothing from more at once.
    pub fn new(input: &'static str, model: &Model) -> Result<Self> {
        let takes_one_token = |inputs: &[TensorInfo]| match inputs {
            [token] => token.shape().is_some_and(|shape| shape.iter().all(|&size| size == 1)),
            _ => false,
        };
        let mut options = InterpreterOptions::new();
        if !takes_one_token(model.inputs()) {
            let signature = model.signatures().iter().find(|signature| takes_one_token(signature.inputs()));
            options.signature(
                signature.ok_or_else(|| err!(Unsupported, "the model for '{input}' cannot take one token"))?.name(),
            );
        }
        Ok(Self { input, interpreter: options.create(model)? })
    }

    /// Fills an equal part of `rows` for each token.
    pub fn embed(&mut self, tokens: &mut dyn ExactSizeIterator<Item = u32>, rows: &mut [u8]) -> Result<()> {
        let row_bytes = rows.len() / tokens.len();
        for (token, row) in tokens.zip(rows.chunks_exact_mut(row_bytes.max(1))) {
            self.interpreter.set_input_scalar(0, token)?;
            self.interpreter.invoke()?;
            let embedding = self.interpreter.output(0)?;
            let fits = embedding.bytes().len() == row.len();
            ensure!(
                fits,
                InvalidModel,
                "the embedder gives {embedding}, which does not fit the input '{}'",
                self.input
            );
            row.copy_from_slice(embedding.bytes());
        }
        Ok(())
    }
}
