//! Look-up by key: tables that a model fills once, sorted keys, and the distinct values of a vector.

use std::collections::HashMap;

use super::variable::{expect_handle, handle};
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared, State};
use crate::tensor::{Block, DType, Shape, Strings, Tensor, TensorType, make_room, refusal, with_room};

/// The elements of an input, each as its bytes.
#[derive(Clone, Copy)]
enum Items<'a> {
    Strings(Strings<'a>),
    Fixed { bytes: &'a [u8], size: usize },
}

impl<'a> Items<'a> {
    /// The type of an input that can be read as items.
    fn check<'cx>(cx: &'cx Operands<'_>, index: usize) -> Result<&'cx TensorType> {
        let input = cx.input(index)?;
        ensure!(input.dtype == DType::String || input.dtype.size() > 0, Unsupported, "input {index} is {input}");
        Ok(input)
    }

    fn of(io: &Io<'a>, index: usize, dtype: DType) -> Result<Self> {
        Ok(match dtype {
            DType::String => Self::Strings(io.strings(index)?),
            _ => Self::Fixed { bytes: io.input(index), size: dtype.size() },
        })
    }

    fn get(self, index: usize) -> &'a [u8] {
        match self {
            Self::Strings(strings) => strings.get(index),
            Self::Fixed { bytes, size } => &bytes[index * size..][..size],
        }
    }
}

/// Writes each item in turn. An empty one is zero.
fn write<'a>(to: &mut [u8], size: usize, item: &dyn Fn(usize) -> &'a [u8]) {
    for (index, to) in to.chunks_exact_mut(size).enumerate() {
        match item(index) {
            [] => to.fill(0),
            bytes => to.copy_from_slice(bytes),
        }
    }
}

fn collect<'a>(dtype: DType, shape: &Shape, item: &dyn Fn(usize) -> &'a [u8]) -> Result<Tensor> {
    let ty = TensorType::new(dtype, shape);
    let mut block = Block::zeroed(ty.byte_size()?)?;
    if dtype == DType::String {
        return Ok(Tensor { ty, bytes: Strings::encode(shape.elements(), item)? });
    }
    write(&mut block, dtype.size(), item);
    Ok(Tensor { ty, bytes: block.into() })
}

#[derive(Default)]
struct Table {
    /// The types of the keys and of the values, once the table is filled.
    types: Option<[DType; 2]>,
    entries: HashMap<Vec<u8>, Vec<u8>>,
}

impl Table {
    fn filled(state: &mut State, id: i64, wanted: [DType; 2]) -> Result<&Self> {
        let table = state.entry::<Self>(id);
        let [key, value] = table.types.ok_or_else(|| err!(NotReady, "reads a table that nothing has filled"))?;
        let [from, to] = wanted;
        ensure!([key, value] == wanted, TypeMismatch, "wants a table of {from} to {to}, got one of {key} to {value}");
        Ok(table)
    }
}

/// Fills a table, unless it has been filled. Inputs: a handle, the keys, and their values.
pub(crate) struct HashtableImport;

impl Operator for HashtableImport {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 0)?;
        expect_handle(cx)?;
        let keys = Items::check(cx, 1)?;
        let values = Items::check(cx, 2)?;
        ensure!(keys.shape == values.shape, ShapeMismatch, "has keys {keys} and values {values}");
        Ok(Inferred::each(&[]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let types = [cx.input(1)?.dtype, cx.input(2)?.dtype];
        let count = cx.input(1)?.shape.elements();
        Ok(Prepared::new(move |io| {
            let mut host = io.host();
            let table = host.state().entry::<Table>(handle(io));
            if table.types.is_none() {
                let keys = Items::of(io, 1, types[0])?;
                let values = Items::of(io, 2, types[1])?;
                table.entries.try_reserve(count).map_err(|_| err!(OutOfMemory, "cannot allocate {count} entries"))?;
                // Backwards, so that the first of two equal keys stays.
                for index in (0..count).rev() {
                    table.entries.insert(keys.get(index).to_vec(), values.get(index).to_vec());
                }
                table.types = Some(types);
            }
            Ok(())
        }))
    }

    fn has_effects(&self) -> bool {
        true
    }
}

/// Inputs: a handle, keys, and the value for those that the table lacks.
pub(crate) struct HashtableFind;

impl Operator for HashtableFind {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        expect_handle(cx)?;
        let keys = Items::check(cx, 1)?;
        let default = Items::check(cx, 2)?;
        ensure!(default.shape.elements() > 0, ShapeMismatch, "input 2 wants a default value, got {default}");
        cx.expect_output(0, default.dtype)?;
        Ok(Inferred::one(&keys.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let types = [cx.input(1)?.dtype, cx.input(2)?.dtype];
        let shape = cx.output_shape(0).clone();
        let kernel = move |io: &Io<'_>| {
            let mut host = io.host();
            let table = Table::filled(host.state(), handle(io), types)?;
            let keys = Items::of(io, 1, types[0])?;
            let default = Items::of(io, 2, types[1])?.get(0);
            let value = |index| table.entries.get(keys.get(index)).map_or(default, Vec::as_slice);
            if types[1] == DType::String {
                return io.set_output(0, collect(DType::String, &shape, &value)?);
            }
            write(io.output(0), types[1].size(), &value);
            Ok(())
        };
        Ok(if types[1] == DType::String { Prepared::dynamic(kernel) } else { Prepared::new(kernel) })
    }

    fn has_effects(&self) -> bool {
        true
    }
}

/// Input: a handle. The output is the number of keys, as `int64 [1]`.
pub(crate) struct HashtableSize;

impl Operator for HashtableSize {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        expect_handle(cx)?;
        cx.expect_output(0, DType::I64)?;
        Ok(Inferred::one([1]))
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        Ok(Prepared::new(|io| {
            io.output(0)[0] = io.host().state().entry::<Table>(handle(io)).entries.len() as i64;
            Ok(())
        }))
    }

    fn has_effects(&self) -> bool {
        true
    }
}

/// Inputs: the keys to find, sorted keys, and a row for each of those. Outputs: the rows, which are zero where a key
/// is missing, and a byte for each that says whether it was found.
pub(crate) struct SortedLookup;

impl Operator for SortedLookup {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 2)?;
        let [count] = cx.input_of(0, &[DType::I32])?.shape.fixed()?;
        let [keys] = cx.input_of(1, &[DType::I32])?.shape.fixed()?;
        let rows = Items::check(cx, 2)?;
        ensure!(rows.shape.first() == Some(&keys), ShapeMismatch, "has {keys} keys and values {rows}");
        cx.expect_output(0, rows.dtype)?;
        cx.expect_output(1, DType::U8)?;
        Ok(Inferred::each(&[Shape::joined(&[&[count], &rows.shape[1..]]), [count].into()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let dtype = cx.input(2)?.dtype;
        let shape = cx.output_shape(0).clone();
        let (_, count, width) = shape.split_at_axis(0);
        let kernel = move |io: &Io<'_>| {
            let wanted = io.input::<i32>(0);
            let keys = io.input::<i32>(1);
            let rows = Items::of(io, 2, dtype)?;
            let find = |index: usize| keys.binary_search(&wanted[index]).ok();
            let hit = |index| -> &[u8] { if find(index).is_some() { &[1] } else { &[] } };
            if let Items::Fixed { bytes, size } = rows {
                let rows = Items::Fixed { bytes, size: size * width };
                write(io.output(0), (size * width).max(1), &|index| find(index).map_or(&[], |row| rows.get(row)));
                write(io.output(1), 1, &hit);
                return Ok(());
            }
            let string =
                |index: usize| find(index / width).map_or(&[][..], |row| rows.get(row * width + index % width));
            io.set_output(0, collect(dtype, &shape, &string)?)?;
            io.set_output(1, collect(DType::U8, &[count].into(), &hit)?)
        };
        Ok(if dtype == DType::String { Prepared::dynamic(kernel) } else { Prepared::new(kernel) })
    }
}

/// Outputs: the distinct values of a vector, in the order in which they appear, and each element's place among them.
pub(crate) struct Unique;

impl Operator for Unique {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 2)?;
        let input = Items::check(cx, 0)?;
        input.shape.fixed::<1>()?;
        cx.expect_output(0, input.dtype)?;
        let place_type = cx.output(1)?.dtype;
        let is_index = matches!(place_type, DType::I32 | DType::I64);
        ensure!(is_index, TypeMismatch, "output 1 wants int32 or int64, got {place_type}");
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let TensorType { dtype, shape, .. } = cx.input(0)?.clone();
        let count = shape.elements();
        let place_type = cx.output(1)?.dtype;
        Ok(Prepared::dynamic(move |io| {
            let items = Items::of(io, 0, dtype)?;
            let mut seen = HashMap::new();
            let mut distinct = Vec::new();
            let mut places = with_room(count)?;
            for item in (0..count).map(|index| items.get(index)) {
                let key = if dtype.is_float() && super::movement::is_zero(dtype, item) { &[] } else { item };
                seen.try_reserve(1).map_err(|_| refusal(size_of_val(&distinct[..])))?;
                make_room(&mut distinct, 1)?;
                places.push(*seen.entry(key).or_insert_with(|| {
                    distinct.push(item);
                    (distinct.len() as u64 - 1).to_le_bytes()
                }));
            }
            io.set_output(0, collect(dtype, &[distinct.len()].into(), &|index| distinct[index])?)?;
            io.set_output(1, collect(place_type, &shape, &|index| &places[index][..place_type.size()])?)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{output, run, tensor};

    #[test]
    fn unique_keeps_first_appearances_and_has_one_zero() {
        let input = tensor(&[5], &[2f32, 0.0, 2.0, -0.0, 1.0]);
        let results = run(&Unique, &[input], &[output(DType::F32), output(DType::I64)]).unwrap();
        assert_eq!(results[0].values::<f32>(), [2.0, 0.0, 1.0]);
        assert_eq!(results[1].values::<i64>(), [0, 1, 0, 1, 2]);
    }

    #[test]
    fn a_missing_key_gives_an_empty_row() {
        let words = Tensor::from_strings([2], &["five", "nine"]).unwrap();
        let inputs = [tensor(&[3], &[9, 7, 5]), tensor(&[2], &[5, 9]), words];
        let results = run(&SortedLookup, &inputs, &[output(DType::String), output(DType::U8)]).unwrap();
        assert_eq!(results[0].view().strings().unwrap().iter().collect::<Vec<_>>(), [&b"nine"[..], b"", b"five"]);
        assert_eq!(results[1].values::<u8>(), [1, 0, 1]);
    }
}
