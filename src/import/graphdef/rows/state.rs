//! Assertions, hash tables and random numbers.

use super::Row;
use crate::error::Result;
use crate::graph::ValueId;
use crate::import::graphdef::builder::{Builder, Outputs};
use crate::kernels::farmhash::fingerprint64;
use crate::ops::binary::BinaryFunction as B;
use crate::ops::compare::Comparison;
use crate::ops::hashtable::{HashtableFind, HashtableImport, HashtableSize};
use crate::ops::movement::{Concat, Unpack};
use crate::ops::random::{Multinomial, Random, Stream};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::tensorflow::Assert;
use crate::ops::unary::{Unary, UnaryFunction as U};
use crate::ops::variable::Handle;
use crate::tensor::{DType, Shape, Tensor};

pub(super) const ROWS: &[Row] = &[
    ("Assert", |n| Ok(n.emit_many(Assert, n.inputs, &[]))),
    ("CheckNumerics", check_numerics),
    ("InitializeTable", fill_table),
    ("InitializeTableV2", fill_table),
    ("LookupTableFind", |n| n.like(HashtableFind, 2)),
    ("LookupTableFindV2", |n| n.like(HashtableFind, 2)),
    ("LookupTableImport", fill_table),
    ("LookupTableImportV2", fill_table),
    ("LookupTableSize", table_size),
    ("LookupTableSizeV2", table_size),
    ("Multinomial", |n| n.typed(Multinomial { stream: stream(n) }, n.def.dtype_or("output_dtype", DType::I64))),
    ("RandomStandardNormal", |n| random(n, true)),
    ("RandomUniform", |n| random(n, false)),
    ("RandomUniformInt", random_integers),
    ("TruncatedNormal", truncated_normal),
];

pub(in crate::import::graphdef) fn hash_table(n: &mut Builder<'_>, id: i32) -> Outputs {
    Ok(vec![n.emit(Handle { id, shape: Shape::scalar() }, &[], DType::Resource)])
}

/// Passes its input on, and fails the invoke if that holds a NaN or an infinity.
fn check_numerics(n: &mut Builder<'_>) -> Outputs {
    let [input] = n.first()?;
    let are_finite = n.emit(Unary(U::IsFinite), &[input], DType::Bool);
    let are_finite = n.reshape(are_finite, &[-1])?;
    let only_axis = n.ints(&[0])?;
    let all_finite = n.apply(Reduce { function: ReduceFunction::All, keep_dims: false }, &[are_finite, only_axis]);
    let message = [n.def.text("message"), b": the tensor has a NaN or an infinity"].concat();
    let message = n.constant(Tensor::from_strings([], &[message])?);
    n.emit_many(Assert, &[all_finite, message], &[]);
    Ok(vec![input])
}

fn fill_table(n: &mut Builder<'_>) -> Outputs {
    Ok(n.emit_many(HashtableImport, n.inputs, &[]))
}

fn table_size(n: &mut Builder<'_>) -> Outputs {
    let size = n.emit(HashtableSize, n.inputs, DType::I64);
    Ok(vec![n.reshape(size, &[])?])
}

fn stream(n: &Builder<'_>) -> Stream {
    let id = fingerprint64(format!("{} {}", n.origin.label, n.graph.values.len()).as_bytes()) as i64;
    Stream { id, seeds: ["seed", "seed2"].map(|name| n.def.int_or(name, 0) as u64) }
}

fn draw(n: &mut Builder<'_>, shape: ValueId, normal: bool) -> ValueId {
    n.emit(Random { stream: stream(n), normal }, &[shape], DType::F32)
}

fn as_declared(n: &mut Builder<'_>, values: ValueId) -> Result<ValueId> {
    Ok(n.cast(values, n.def.dtype("dtype")?))
}

fn random(n: &mut Builder<'_>, normal: bool) -> Outputs {
    let values = draw(n, n.input(0)?, normal);
    Ok(vec![as_declared(n, values)?])
}

fn random_integers(n: &mut Builder<'_>) -> Outputs {
    let [shape, least, limit] = n.first()?;
    let (units, span) = (draw(n, shape, false), n.binary(B::Sub, limit, least));
    let [units, span] = [units, span].map(|factor| n.cast(factor, DType::F64));
    let offsets = n.binary(B::Mul, units, span);
    let offsets = n.cast(offsets, n.dtype(least));
    Ok(vec![n.binary(B::Add, offsets, least)])
}

/// Each value is the first of several draws that lies within two deviations, or all but never zero.
fn truncated_normal(n: &mut Builder<'_>) -> Outputs {
    const DRAWS: usize = 8;
    let parts = [n.ints(&[DRAWS as i32])?, n.cast(n.input(0)?, DType::I32)];
    let shape = n.apply(Concat { axis: 0 }, &parts);
    let draws = draw(n, shape, true);
    let (mut values, limit) = (n.number(0.0, draws)?, n.number(2.0, draws)?);
    for candidates in n.emit_many(Unpack { axis: 0 }, &[draws], &[DType::F32; DRAWS]) {
        let distances = n.unary(U::Abs, candidates);
        let is_near = n.compare(Comparison::Less, distances, limit);
        values = n.select(is_near, candidates, values);
    }
    Ok(vec![as_declared(n, values)?])
}
