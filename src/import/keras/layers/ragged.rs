//! Ragged tensors within a model: those that a class method makes, and what their methods and properties give.

use crate::error::{Result, bail, ensure, err};
use crate::import::builder::Symbol;
use crate::import::keras::call::{BY_NAME, Call, Outputs};
use crate::import::keras::config;
use crate::import::keras::tree::Tree;
use crate::ops::compare::Comparison;
use crate::ops::cumulative::Cumulative;
use crate::ops::reduce::ReduceFunction;
use crate::tensor::DType;

pub(crate) fn member(call: &Call<'_>) -> Result<Outputs> {
    let config = &call.config;
    let mut inputs = call.inputs()?;
    let extras = [call.argument(BY_NAME, "args"), call.argument(BY_NAME, "kwargs")];
    inputs.extend(extras.iter().flatten().flat_map(|tree| tree.leaves()).cloned());
    let is_set = |value: &serde_json::Value| {
        value.as_object().map_or(!config::items(value).is_empty(), |map| map.keys().any(|key| key != "validate"))
    };
    ensure!(
        !extras.iter().flatten().any(|tree| matches!(tree, Tree::Plain(value) if is_set(value))),
        Unsupported,
        "its call arguments are not supported"
    );
    if call.class() == "ClassMethod" {
        let [values, partition] = &inputs[..] else { return Err(config.unsupported("method_name")) };
        values.axis(0)?;
        let lengths = match (config.text("cls_symbol", "")?, config.text("method_name", "")?) {
            ("RaggedTensor", "from_row_lengths") => partition.expect_rank(1)?.clone(),
            ("RaggedTensor", "from_row_splits") => {
                partition.expect_rank(1)?.slice(0, 1, None)?.sub(&partition.slice(0, 0, Some(-1))?)?
            }
            _ => return Err(config.unsupported("method_name")),
        };
        return Ok(values.changed(|facts| facts.row_lengths = Some(lengths)).into());
    }
    let [ragged] = &inputs[..] else { bail!(Unsupported, "its call arguments are not supported") };
    let lengths =
        ragged.row_lengths.as_ref().ok_or_else(|| err!(Unsupported, "wants a ragged tensor, got {ragged}"))?;
    let values = ragged.changed(|facts| facts.row_lengths = None);
    let op = Cumulative { function: ReduceFunction::Sum, exclusive: false, reverse: false };
    let limits = lengths.apply(op, &[&call.builder.int(0)?])?;
    Ok(match config.text("attr_name", "")? {
        "values" | "flat_values" => values,
        "row_lengths" => lengths.clone(),
        "row_limits" => limits,
        "row_starts" => limits.sub(lengths)?,
        "row_splits" => limits.pad(&[[1, 0]])?,
        "nrows" => lengths.size(0)?.cast(lengths.dtype)?,
        "to_tensor" => to_tensor(&values, &lengths.cast(DType::I32)?, &limits.sub(lengths)?.cast(DType::I32)?)?,
        _ => return Err(config.unsupported("attr_name")),
    }
    .into())
}

/// Pads the rows to the longest, with a zero that is put after the last value.
fn to_tensor(values: &Symbol, lengths: &Symbol, starts: &Symbol) -> Result<Symbol> {
    let columns = lengths.reduce(ReduceFunction::Max, &[0], false)?.max(0)?.range()?;
    let is_present = columns.compare(Comparison::Less, &lengths.expand(1)?)?;
    let positions = starts.expand(1)?.add(&columns)?.where_else(&is_present, &values.size(0)?)?;
    values.pad(&(0..values.rank()).map(|axis| [0, usize::from(axis == 0)]).collect::<Vec<_>>())?.gather(&positions, 0)
}
