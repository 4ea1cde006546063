//! Tables that a model fills once.

use std::hint::select_unpredictable;

use foldhash::HashMap;

use super::items::Items;
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared, State};
use crate::kernels::copy::copy_element;
use crate::ops::variable::{expect_handle, handle};
use crate::tensor::{DType, with_room};

#[derive(Clone, Copy, PartialEq)]
struct EntryTypes {
    key: DType,
    value: DType,
}

/// The position of a key that a table lacks, which is past those of all values.
const MISSING: u32 = u32::MAX;

#[derive(Default)]
struct Table {
    /// `None` until the table is filled.
    types: Option<EntryTypes>,
    /// Each key's position among the `values`.
    entries: HashMap<Vec<u8>, u32>,
    values: Vec<Vec<u8>>,
}

impl Table {
    fn filled(state: &mut State, id: i64, wanted: EntryTypes) -> Result<&Self> {
        let table = state.entry::<Self>(id);
        let held = table.types.ok_or_else(|| err!(NotReady, "reads a table that nothing has filled"))?;
        let EntryTypes { key, value } = held;
        let EntryTypes { key: from, value: to } = wanted;
        ensure!(held == wanted, TypeMismatch, "wants a table of {from} to {to}, got one of {key} to {value}");
        Ok(table)
    }
}

/// Fills a table, unless it has been filled. Inputs: a handle, the keys, and their values.
pub(crate) struct HashtableImport;

impl HashtableImport {
    // The positions of the inputs.
    const KEYS: usize = 1;
    const VALUES: usize = 2;
}

impl Operator for HashtableImport {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 0)?;
        expect_handle(cx)?;
        let keys = Items::check(cx, Self::KEYS)?;
        let values = Items::check(cx, Self::VALUES)?;
        ensure!(keys.shape == values.shape, ShapeMismatch, "has keys {keys} and values {values}");
        Ok(Inferred::each(&[]))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let types = EntryTypes { key: cx.input(Self::KEYS)?.dtype, value: cx.input(Self::VALUES)?.dtype };
        let count = cx.input(Self::KEYS)?.shape.elements();
        Ok(Prepared::new(move |io| {
            let mut host = io.host();
            let table = host.state().entry::<Table>(handle(io));
            if table.types.is_none() {
                let keys = Items::of(io, Self::KEYS, types.key)?;
                let values = Items::of(io, Self::VALUES, types.value)?;
                table.entries.try_reserve(count).map_err(|_| err!(OutOfMemory, "cannot allocate {count} entries"))?;
                table.values = with_room(count)?;
                table.values.extend((0..count).map(|index| values.get(index).to_vec()));
                // Backwards, so that the first of two equal keys stays.
                for index in (0..count).rev() {
                    table.entries.insert(keys.get(index).to_vec(), index as u32);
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

impl HashtableFind {
    // The positions of the inputs.
    const KEYS: usize = 1;
    const DEFAULT: usize = 2;
}

impl Operator for HashtableFind {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(3..=3, 1)?;
        expect_handle(cx)?;
        let keys = Items::check(cx, Self::KEYS)?;
        let default = Items::check(cx, Self::DEFAULT)?;
        ensure!(default.shape.elements() > 0, ShapeMismatch, "input 2 wants a default value, got {default}");
        cx.expect_output(0, default.dtype)?;
        Ok(Inferred::one(&keys.shape))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let types = EntryTypes { key: cx.input(Self::KEYS)?.dtype, value: cx.input(Self::DEFAULT)?.dtype };
        let shape = cx.output_shape(0).clone();
        let kernel = move |io: &Io<'_>| {
            let mut host = io.host();
            let table = Table::filled(host.state(), handle(io), types)?;
            let keys = Items::of(io, Self::KEYS, types.key)?;
            let default = Items::of(io, Self::DEFAULT, types.value)?.get(0);
            // Each key is looked up once, though the strings of a tensor are asked for twice.
            let positions = &mut io.scratch::<u32>()[..shape.elements()];
            for (index, position) in positions.iter_mut().enumerate() {
                *position = table.entries.get(keys.get(index)).copied().unwrap_or(MISSING);
            }
            let value = |index: usize| {
                let position = positions[index] as usize;
                // Hits and misses come in no order, so there is no branch on them.
                let nearest = table.values.get(position.min(table.values.len().saturating_sub(1)));
                select_unpredictable(position < table.values.len(), nearest.map_or(default, Vec::as_slice), default)
            };
            if types.value == DType::String {
                return io.set_strings(0, &shape, &value);
            }
            for (index, to) in io.output::<u8>(0).chunks_exact_mut(types.value.size()).enumerate() {
                copy_element(value(index), to);
            }
            Ok(())
        };
        let prepared = if types.value == DType::String { Prepared::dynamic(kernel) } else { Prepared::new(kernel) };
        Ok(prepared.with_scratch(DType::U32.byte_size(cx.output_shape(0).elements())?))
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
