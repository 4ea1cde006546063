//! Runs a model.

use crate::error::Result;
use crate::graph::Setup;
use crate::kernels::Isa;
use crate::model::Model;
use crate::runtime::{Engine, Executor};
use crate::tensor::{Bytes, DType, Shape, Tensor, TensorType};
use crate::threads::Pool;

/// Runs a model.
pub struct Interpreter {
    engine: Engine,
    executor: Executor,
}

impl Interpreter {
    /// Creates an interpreter.
    pub fn new(model: &Model, threads: usize) -> Result<Self> {
        let setup = Setup { isa: Isa::from_environment()?, pool: Pool::new(threads), weights: model.weight_cache() };
        let bodies = (0..model.graph().subgraphs.len()).map(|index| Some(model.simplified(index, &setup))).collect();
        let graph = model.simplified(0, &setup);
        let mut executor = Executor::new(graph.clone())?;
        for &id in &graph.inputs {
            let shape = graph[id].declared.clone().unwrap_or_default().sizes;
            executor.inputs_mut().push(Tensor::zeros(graph[id].with_shape(shape))?);
        }
        Ok(Self { engine: Engine::new(setup, bodies), executor })
    }

    /// Sets an input.
    pub fn set_input(&mut self, index: usize, dtype: DType, shape: &[i64], data: &[&[u8]]) -> Result<()> {
        let input = &mut self.executor.inputs_mut()[index];
        let ty = TensorType { dtype, shape: Shape::from_signed(shape)?, ..input.ty.clone() };
        match dtype {
            DType::String => *input = Tensor::from_strings(ty.shape, data)?,
            _ if input.ty == ty && input.bytes.len() == data[0].len() => {
                input.bytes.make_mut()?.copy_from_slice(data[0])
            }
            _ => *input = Tensor::new(ty, Bytes::copy_of(data[0])?)?,
        }
        Ok(())
    }

    /// Computes the outputs.
    pub fn invoke(&mut self) -> Result<()> {
        self.engine.invoke(&mut self.executor, None)
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.executor.graph().outputs.len()
    }

    /// An output's type, shape, and bytes or strings.
    pub fn output(&self, index: usize) -> Result<(DType, &[usize], Vec<&[u8]>)> {
        let output = self.executor.output(index)?;
        let data =
            if output.ty.dtype == DType::String { output.strings()?.iter().collect() } else { vec![output.bytes] };
        Ok((output.ty.dtype, &output.ty.shape, data))
    }
}
