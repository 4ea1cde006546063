//! Einstein sums, as transposes and matrix products.

use crate::error::{Result, ensure};
use crate::import::keras::builder::Symbol;
use crate::ops::reduce::ReduceFunction;

/// The label of each axis. Those that an ellipsis stands for get letters outside ASCII.
pub(crate) struct Equation {
    pub inputs: Vec<Vec<char>>,
    pub output: Vec<char>,
}

impl Equation {
    /// An operand whose rank is not known must have no ellipsis.
    pub fn parse(text: &str, ranks: &[Option<usize>]) -> Result<Self> {
        let compact: String =
            text.chars().filter(|letter| !letter.is_whitespace()).collect::<String>().replace("...", "*");
        let is_plain = compact.len() <= 256
            && compact.chars().all(|letter| letter.is_ascii_alphabetic() || "*,->".contains(letter));
        let (terms, result) =
            compact.split_once("->").map_or((compact.as_str(), None), |(terms, result)| (terms, Some(result)));
        ensure!(
            is_plain && terms.split(',').count() == ranks.len(),
            InvalidModel,
            "the equation {text:?} does not suit {} operands",
            ranks.len()
        );
        let expand = |term: &str, hidden: usize| -> Vec<char> {
            let dots: String = ('α'..='ω').take(hidden).collect::<Vec<_>>().into_iter().rev().collect();
            term.replacen('*', &dots, 1).chars().collect()
        };
        let (mut inputs, mut most_hidden) = (Vec::new(), 0);
        for (term, rank) in terms.split(',').zip(ranks) {
            let hidden = if term.contains('*') { (rank.unwrap_or(0) + 1).saturating_sub(term.len()) } else { 0 };
            let labels = expand(term, hidden);
            ensure!(
                rank.is_none_or(|rank| rank == labels.len()),
                ShapeMismatch,
                "the equation {text:?} does not suit the ranks of its operands"
            );
            most_hidden = most_hidden.max(hidden);
            inputs.push(labels);
        }
        let lone = ('A'..='z').filter(|&letter| terms.matches(letter).count() == 1);
        let output =
            expand(&result.map_or_else(|| ['*'].into_iter().chain(lone).collect(), str::to_owned), most_hidden);
        let repeats = |labels: &Vec<char>| (0..labels.len()).any(|at| labels[..at].contains(&labels[at]));
        ensure!(!inputs.iter().chain([&output]).any(repeats), Unsupported, "the equation {text:?} takes a diagonal");
        Ok(Self { inputs, output })
    }
}

type Labelled = (Symbol, Vec<char>);

pub(crate) fn apply(equation: &Equation, operands: &[Symbol]) -> Result<Symbol> {
    let mut result = (operands[0].clone(), equation.inputs[0].clone());
    for (index, operand) in operands.iter().enumerate().skip(1) {
        let kept = [equation.inputs[index + 1..].concat(), equation.output.clone()].concat();
        result = contract(&result, &(operand.clone(), equation.inputs[index].clone()), &kept)?;
    }
    arrange(&result, &equation.output)
}

/// Sums over the axes that are not in `order`, and puts the rest in that order.
fn arrange((operand, labels): &Labelled, order: &[char]) -> Result<Symbol> {
    let (kept, summed): (Vec<usize>, Vec<usize>) = (0..labels.len()).partition(|&axis| order.contains(&labels[axis]));
    let operand =
        if summed.is_empty() { operand.clone() } else { operand.reduce(ReduceFunction::Sum, &summed, false)? };
    let axes: Vec<usize> =
        order.iter().map(|label| kept.iter().position(|&axis| labels[axis] == *label).unwrap_or(usize::MAX)).collect();
    operand.transpose(&axes)
}

fn contract(left: &Labelled, right: &Labelled, kept: &[char]) -> Result<Labelled> {
    let pick = |of: &Labelled, other: &Labelled, is_shared: bool, is_kept: bool| -> Vec<char> {
        of.1.iter()
            .copied()
            .filter(|label| other.1.contains(label) == is_shared && kept.contains(label) == is_kept)
            .collect()
    };
    let (batch, summed) = (pick(left, right, true, true), pick(left, right, true, false));
    let (rows, columns) = (pick(left, right, false, true), pick(right, left, false, true));
    let first = arrange(left, &[&batch[..], &rows, &summed].concat())?;
    let second = arrange(right, &[&batch[..], &summed, &columns].concat())?;
    let (start, row_end, column_start) = (batch.len(), batch.len() + rows.len(), batch.len() + summed.len());
    let matrices = second.merge(column_start..second.rank())?.merge(start..column_start)?;
    let vectors = first.merge(row_end..first.rank())?;
    let product = match start {
        0 if first.dtype.is_float() => vectors.dense(&matrices)?,
        _ => vectors
            .merge(start..row_end)?
            .matmul(&matrices, false, false)?
            .replace_axes(start..start + 1, &first.sizes()?[start..row_end])?,
    };
    let product = if columns.len() == 1 {
        product
    } else {
        product.replace_axes(row_end..row_end + 1, &second.sizes()?[column_start..])?
    };
    Ok((product, [batch, rows, columns].concat()))
}
