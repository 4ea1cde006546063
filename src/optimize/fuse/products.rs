//! Folds the transposes around float matrix products into them.

use std::sync::Arc;

use smallvec::smallvec;

use super::strides::{Path, Strided, permutation};
use crate::graph::{Node, Subgraph, ValueId};
use crate::kernels::gemm::Matrices;
use crate::ops::conv::inputs;
use crate::ops::fully_connected::{FullyConnected, WeightOrder};
use crate::ops::matmul::MatMul;
use crate::ops::strided_product::StridedMatMul;
use crate::optimize::editor::Editor;
use crate::optimize::findings::Fitted;

/// One input of a product.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Factor {
    pub id: ValueId,
    pub is_transposed: bool,
}

/// A float product with no empty dimension.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub left: Factor,
    pub right: Factor,
    pub output: ValueId,
}

pub(super) struct Sizes<'a> {
    pub batch: &'a [usize],
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

/// Where a kernel finds the matrices of one operand.
pub(super) struct Located {
    pub view: Strided,
    pub matrices: Matrices,
}

impl Product {
    pub fn of(editor: &Editor<'_>, index: usize) -> Option<Self> {
        let &MatMul { transpose_a, transpose_b, .. } = editor.op(index)?;
        let left = Factor { id: editor.input(index, 0)?, is_transposed: transpose_a };
        let right = Factor { id: editor.input(index, 1)?, is_transposed: transpose_b };
        let output = editor.output(index)?;
        let has_floats = |id| editor.is_float(id) && editor.outline(id).is_some_and(|outline| !outline.is_empty);
        [left.id, right.id, output].into_iter().all(has_floats).then_some(Self { left, right, output })
    }

    /// The product whose result is the transpose of this one's.
    pub fn transposed(self) -> Self {
        let flipped = |factor: Factor| Factor { is_transposed: !factor.is_transposed, ..factor };
        Self { left: flipped(self.right), right: flipped(self.left), ..self }
    }

    pub fn sizes<'a>(&self, graph: &'a Subgraph) -> Option<Sizes<'a>> {
        let matrix = |factor: Factor| {
            let &[rows, columns] = graph[factor.id].shape.as_ref()?.last_chunk()?;
            Some(if factor.is_transposed { [columns, rows] } else { [rows, columns] })
        };
        let (batch, _) = graph[self.output].shape.as_ref()?.split_last_chunk::<2>()?;
        let [rows, depth] = matrix(self.left)?;
        let [_, columns] = matrix(self.right)?;
        Some(Sizes { batch, rows, depth, columns })
    }

    /// The best way to read the left factor, whose rows the kernels want contiguous.
    pub fn read_left(&self, graph: &Subgraph, path: &Path, batch: &[usize]) -> Option<Located> {
        let mut ways = path.sources(graph).filter_map(|view| Located::new(view, batch, self.left.is_transposed));
        ways.find(|located| !located.matrices.transposed)
    }

    pub fn read_right(&self, graph: &Subgraph, path: &Path, batch: &[usize]) -> Option<Located> {
        path.sources(graph).find_map(|view| Located::new(view, batch, self.right.is_transposed))
    }
}

impl Located {
    fn new(view: Strided, batch: &[usize], is_transposed: bool) -> Option<Self> {
        Some(Self { matrices: view.matrices(batch, is_transposed)?, view })
    }

    /// The best place to write a result, whose rows the kernels want contiguous.
    pub fn to_write(graph: &Subgraph, path: &Path, batch: &[usize]) -> Option<Self> {
        let mut ways = path.destinations(graph).filter_map(|view| Self::new(view, batch, false));
        ways.find(|located| !located.matrices.transposed)
    }
}

pub(super) fn fold_transposes(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    // Constant weights are better packed once.
    let product = Product::of(editor, index).filter(|product| !editor.is_constant(product.right.id))?;
    let left_path = Path::before(editor, product.left.id, false);
    let right_path = Path::before(editor, product.right.id, false);
    let result_path = Path::after(editor, product.output);
    let followers = result_path.nodes();
    let fitted = editor.fit(move |graph| {
        let Sizes { batch, rows, depth, columns } = product.sizes(graph)?;
        let left = product.read_left(graph, &left_path, batch)?;
        let right = product.read_right(graph, &right_path, batch)?;
        let result = Located::to_write(graph, &result_path, batch)?;
        let ends = smallvec![left.view.holder, right.view.holder, result.view.holder];
        let op = StridedMatMul {
            sizes: [rows, depth, columns],
            operands: [left.matrices, right.matrices, result.matrices],
            output: graph[result.view.holder].shape.clone()?,
        };
        Some(Fitted { op: Arc::new(op), ends })
    })?;
    install(editor, index, fitted, &followers)
}

/// Has a float layer read weights that change in the order that they come in.
pub(super) fn fold_transposed_weights(editor: &mut Editor<'_>, index: usize) -> Option<()> {
    let layer = *editor.op::<FullyConnected>(index).filter(|layer| layer.weights == WeightOrder::Plain)?;
    let weights = editor.input(index, inputs::WEIGHTS).filter(|&id| editor.is_float(id))?;
    let transpose = editor.producer(weights)?;
    (permutation(editor, transpose)? == [1, 0]).then_some(())?;
    editor.set_input(index, inputs::WEIGHTS, editor.input(transpose, 0)?);
    editor.edit(index, |node| node.op = Arc::new(FullyConnected { weights: WeightOrder::Transposed, ..layer }));
    Some(())
}

/// Puts an operator, whose ends are its inputs and then its output, in place of a product and of those of its
/// `followers` that lead to that output.
pub(super) fn install(
    editor: &mut Editor<'_>,
    index: usize,
    fitted: Fitted,
    followers: &[(usize, ValueId)],
) -> Option<()> {
    let (&output, inputs) = fitted.ends.split_last()?;
    let saved = followers.iter().position(|&(_, result)| result == output).map_or(0, |last| last + 1);
    followers[..saved].iter().for_each(|&(node, _)| _ = editor.remove(node));
    let origin = editor.node(index)?.origin.clone();
    let inputs = inputs.iter().copied().map(Some).collect();
    editor.put(index, Node { op: fitted.op, inputs, outputs: vec![output], origin });
    Some(())
}
