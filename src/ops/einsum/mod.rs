//! Einstein summation, which becomes transposes, sums and matrix products once the shapes are known.

mod equation;
mod expand;

use std::sync::Arc;

pub(crate) use equation::Equation;
#[cfg(feature = "keras")]
pub(crate) use equation::Label;
use expand::Expansion;

use crate::error::Result;
use crate::graph::{
    Inferred, Io, Operand, Operands, Operator, Origin, Prepare, Prepared, Setup, Subgraph, Value, ValueId, evaluate,
};
use crate::tensor::{Shape, Tensor};

/// An input for each term of an equation such as `...ij,jk->...ik`.
pub(crate) struct Einsum {
    pub equation: String,
}

impl Einsum {
    /// Appends the plain nodes that compute `output` from `inputs`, whose shapes the rule has accepted.
    pub fn expand(
        &self,
        graph: &mut Subgraph,
        inputs: &[ValueId],
        output: ValueId,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let ranks: Vec<_> = inputs.iter().map(|&id| graph[id].shape.as_ref().map(Shape::rank)).collect();
        Expansion { graph, origin }.append(&Equation::parse(&self.equation, &ranks)?, inputs)?;
        if let Some(last) = graph.nodes.last_mut() {
            last.outputs = vec![output];
        }
        Ok(())
    }

    /// The plain nodes, in a graph of their own.
    fn standalone(&self, cx: &Operands<'_>) -> Result<Subgraph> {
        let mut graph = Subgraph::default();
        let mut inputs = Vec::new();
        for index in 0..cx.input_count() {
            let input = cx.input(index)?;
            inputs.push(graph.add_value(Value { shape: Some(input.shape.clone()), ..Value::new("", input.dtype) }));
        }
        let output = graph.add_value(cx.output(0)?.clone());
        self.expand(&mut graph, &inputs, output, &Origin::new("Einsum", ""))?;
        Ok(Subgraph { inputs, outputs: vec![output], ..graph })
    }
}

impl Operator for Einsum {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=usize::MAX, 1)?;
        cx.expect_output(0, cx.input(0)?.dtype)?;
        let shapes: Vec<&Shape> =
            (0..cx.input_count()).map(|index| Ok(&cx.input(index)?.shape)).collect::<Result<_>>()?;
        let ranks: Vec<_> = shapes.iter().map(|shape| Some(shape.rank())).collect();
        Ok(Inferred::one(Equation::parse(&self.equation, &ranks)?.output_shape(&shapes)?))
    }

    /// Only for shapes that depend on data. A plan holds the expanded nodes in place of any other use.
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let graph = self.standalone(cx)?;
        let setup = Setup::standalone(cx.isa());
        Ok(Prepared::dynamic(move |io| run(&graph, &setup, io)))
    }
}

/// Evaluates the nodes of an expansion, each of which has one output.
fn run(graph: &Subgraph, setup: &Setup, io: &Io<'_>) -> Result<()> {
    let mut tensors: Vec<Option<Tensor>> = graph.values.iter().map(Value::tensor).collect();
    for (index, &id) in graph.inputs.iter().enumerate() {
        let bytes = io.shared(index)?;
        tensors[id.0] = graph[id].ty().map(|ty| Tensor { ty, bytes });
    }
    for node in &graph.nodes {
        let operands = node.present_inputs().map(|id| {
            let Tensor { ty, bytes } = tensors[id.0].as_ref()?;
            Some(Operand { ty: ty.clone(), constant: None, current: Some(bytes) })
        });
        let output = node.outputs[0];
        tensors[output.0] = evaluate(&*node.op, &operands.collect::<Vec<_>>(), &[&graph[output]], setup)?.pop();
    }
    tensors.swap_remove(graph.outputs[0].0).map_or(Ok(()), |result| io.set_output(0, result))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{output, run, tensor};
    use crate::tensor::DType;

    fn einsum(equation: &str, shapes: &[&[usize]]) -> Result<(Vec<usize>, Vec<f32>)> {
        let counting = |shape: &&[usize]| {
            tensor(shape, &(1..=shape.iter().product()).map(|n: usize| n as f32).collect::<Vec<_>>())
        };
        let inputs: Vec<Tensor> = shapes.iter().map(counting).collect();
        let result = run(&Einsum { equation: equation.to_owned() }, &inputs, &[output(DType::F32)])?.remove(0);
        Ok((result.ty.shape.to_vec(), result.values().to_vec()))
    }

    #[test]
    fn equations_give_their_sums() {
        assert_eq!(einsum("ij,jk->ki", &[&[2, 2], &[2, 2]]).unwrap(), (vec![2, 2], vec![7.0, 15.0, 10.0, 22.0]));
        assert_eq!(einsum("...j,...j->...", &[&[2, 2], &[1, 2]]).unwrap(), (vec![2], vec![5.0, 11.0]));
        assert_eq!(einsum("i,j->ij", &[&[2], &[1]]).unwrap(), (vec![2, 1], vec![1.0, 2.0]));
        assert_eq!(einsum("ij,k->k", &[&[2, 2], &[2]]).unwrap(), (vec![2], vec![10.0, 20.0]));
        assert_eq!(einsum("kj,ji", &[&[2, 2], &[2, 2]]).unwrap(), (vec![2, 2], vec![7.0, 15.0, 10.0, 22.0]));
        assert_eq!(einsum("i,ij,j->i", &[&[2], &[2, 2], &[2]]).unwrap(), (vec![2], vec![5.0, 22.0]));
        assert_eq!(einsum("ii->", &[&[3, 3]]).unwrap(), (vec![], vec![15.0]));
    }

    #[test]
    fn equations_that_do_not_fit_are_refused() {
        for equation in ["ij.,jk", "ij->i", "i,jk->k", "ij,jk->z", "ij,jk->ii", "ij,kj->ik"] {
            assert!(einsum(equation, &[&[2, 2], &[2, 3]]).is_err(), "{equation}");
        }
    }
}
