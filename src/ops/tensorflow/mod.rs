//! Operators that only TensorFlow graphs and Flex operators need.

mod axis;
mod check;
mod counts;
mod ctc;
#[cfg(feature = "pipeline")]
mod decode_image;
mod image;
mod join_strings;
mod list;
mod morphology;
mod ngrams;
mod patches;
mod ragged;
mod resize;
mod roll;
mod search;
mod sparse;
mod split_strings;
mod stored_list;
mod string_writer;
mod strings;
mod substrings;
#[cfg(test)]
mod tests;
mod unicode;
mod wav;

pub(crate) use axis::AxisFromInput;
pub(crate) use check::Assert;
pub(crate) use counts::{Bins, CountRows, RowsFrom};
pub(crate) use ctc::{CtcDecoder, CtcMethod};
#[cfg(feature = "pipeline")]
pub(crate) use decode_image::DecodeImage;
pub(crate) use image::{Border, CropAndResize, ProjectiveTransform};
pub(crate) use join_strings::{JoinAlong, JoinEach};
pub(crate) use list::ListOp;
pub(crate) use morphology::{ArgMaxPool, Dilation};
pub(crate) use ngrams::NGrams;
pub(crate) use patches::Patches;
pub(crate) use ragged::{Partition, RaggedGather, RaggedPositions, RaggedRange, RaggedToDense};
pub(crate) use resize::{CornerMethod, CornerResize, ScaleAndTranslate};
pub(crate) use roll::Roll;
pub(crate) use search::{Bincount, ListDiff, SearchSorted};
pub(crate) use sparse::{FillEmptyRows, SparseReshape};
pub(crate) use split_strings::SplitStrings;
pub(crate) use stored_list::StoredList;
pub(crate) use string_writer::StringWriter;
pub(crate) use strings::{HashBucket, Rewrite};
pub(crate) use substrings::{StringLength, Substring, TextUnit};
pub(crate) use unicode::{ByteOrder, Coding, OnError, TextEncoding, UnicodeDecode, UnicodeEncode};
pub(crate) use wav::DecodeWav;

pub(crate) use super::signal::Fourier;
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Prepare, Prepared};
use crate::tensor::{Shape, Tensor, TensorType, try_collect};

/// The rule of an operator that takes `count` tensors, and whose outputs' shapes depend on their values.
fn infer_at_run_time(cx: &Operands<'_>, count: usize) -> Result<Inferred> {
    cx.expect_arity(count..=count, cx.output_count())?;
    (0..count).try_for_each(|index| cx.input(index).map(drop))?;
    Ok(Inferred::AtRunTime)
}

/// A kernel that makes its outputs, of any size, from its inputs as whole tensors.
fn of_tensors(
    cx: &Prepare<'_>,
    compute: impl Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + 'static,
) -> Result<Prepared> {
    of_boxed(cx, Box::new(compute))
}

type Compute = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send>;

fn of_boxed(cx: &Prepare<'_>, compute: Compute) -> Result<Prepared> {
    let types: Vec<TensorType> = (0..cx.input_count()).map(|index| cx.input(index).cloned()).collect::<Result<_>>()?;
    Ok(Prepared::dynamic(move |io| {
        let input = |(index, ty): (usize, &TensorType)| Ok(Tensor { ty: ty.clone(), bytes: io.shared(index)? });
        let inputs: Vec<Tensor> = types.iter().enumerate().map(input).collect::<Result<_>>()?;
        compute(&inputs)?.into_iter().enumerate().try_for_each(|(index, output)| io.set_output(index, output))
    }))
}

fn ints(tensor: &Tensor) -> Result<Vec<i64>> {
    tensor.view().to_i64s()
}

fn int(tensor: &Tensor) -> Result<i64> {
    let values = ints(tensor)?;
    ensure!(values.len() == 1, ShapeMismatch, "wants one integer, got {}", tensor.ty);
    Ok(values[0])
}

fn vector(values: &[i64]) -> Result<Tensor> {
    Tensor::from_slice([values.len()], values)
}

/// A count that data decides, held to the limit on elements.
fn count(value: i64) -> Result<usize> {
    Ok(Shape::from_signed(&[value])?[0])
}

fn position(index: i64, size: usize) -> Result<usize> {
    let position = usize::try_from(index).ok().filter(|&position| position < size);
    position.ok_or_else(|| err!(InvalidValue, "index {index} is out of range for a size of {size}"))
}

/// The bounds of the rows that `splits` cut from `len` items.
fn row_bounds(splits: &Tensor, len: usize) -> Result<Vec<usize>> {
    let splits = ints(splits)?;
    let fits = splits.first().is_some_and(|&first| first >= 0) && splits[splits.len() - 1] <= len as i64;
    ensure!(fits && splits.is_sorted(), InvalidValue, "the row splits are not rising positions in {len} items");
    try_collect(splits.into_iter().map(|split| split as usize))
}
