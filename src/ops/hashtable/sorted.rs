//! Finds rows by a binary search among sorted keys.

use super::items::{Items, collect};
use crate::error::{Result, ensure};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared};
use crate::kernels::copy::copy_element;
use crate::tensor::{DType, Shape, try_collect};

/// Inputs: the keys to find, sorted keys, and a row for each of those. Outputs: the rows, which are zero where a key
/// is missing, and a byte for each that says whether it was found.
pub(crate) struct SortedLookup;

impl SortedLookup {
    // The positions of the inputs.
    const WANTED: usize = 0;
    const KEYS: usize = 1;
    const ROWS: usize = 2;

    // The positions of the outputs.
    const FOUND_ROWS: usize = 0;
    const HITS: usize = 1;
}

impl Operator for SortedLookup {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 2)?;
        let [count] = cx.input_of(Self::WANTED, &[DType::I32])?.shape.fixed()?;
        let [keys] = cx.input_of(Self::KEYS, &[DType::I32])?.shape.fixed()?;
        let rows = Items::check(cx, Self::ROWS)?;
        ensure!(rows.shape.first() == Some(&keys), ShapeMismatch, "has {keys} keys and values {rows}");
        cx.expect_output(Self::FOUND_ROWS, rows.dtype)?;
        cx.expect_output(Self::HITS, DType::U8)?;
        Ok(Inferred::each(&[Shape::joined(&[&[count], &rows.shape[1..]]), [count].into()]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let dtype = cx.input(Self::ROWS)?.dtype;
        let shape = cx.output_shape(Self::FOUND_ROWS).clone();
        let (_, count, width) = shape.split_at_axis(0);
        let kernel = move |io: &Io<'_>| {
            let wanted = io.input::<i32>(Self::WANTED);
            let keys = io.input::<i32>(Self::KEYS);
            let rows = Items::of(io, Self::ROWS, dtype)?;
            let find = |index: usize| keys.binary_search(&wanted[index]).ok();
            if let Items::Fixed { bytes, size } = rows {
                let rows = Items::Fixed { bytes, size: size * width };
                let output = io.output::<u8>(Self::FOUND_ROWS);
                for (index, hit) in io.output::<u8>(Self::HITS).iter_mut().enumerate() {
                    let to = &mut output[index * size * width..][..size * width];
                    let row = find(index);
                    *hit = row.is_some().into();
                    match row {
                        Some(row) => copy_element(rows.get(row), to),
                        None => to.fill(0),
                    }
                }
                return Ok(());
            }
            let found = try_collect((0..count).map(find))?;
            let hit = |index: usize| -> &[u8] { if found[index].is_some() { &[1] } else { &[] } };
            let string = |index: usize| {
                let (key, column) = if width == 1 { (index, 0) } else { (index / width, index % width) };
                found[key].map_or(&[][..], |row| rows.get(row * width + column))
            };
            io.set_output(Self::FOUND_ROWS, collect(dtype, &shape, &string)?)?;
            io.set_output(Self::HITS, collect(DType::U8, &[count].into(), &hit)?)
        };
        Ok(if dtype == DType::String { Prepared::dynamic(kernel) } else { Prepared::new(kernel) })
    }
}
