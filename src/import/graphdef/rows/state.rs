//! Assertions, hash tables and random numbers.

use super::Row;
use crate::error::Result;
use crate::graph::ValueId;
use crate::import::builder::{AddNodes, Unranked};
use crate::import::graphdef::node::{Imported, NodeReader};
use crate::kernels::farmhash::fingerprint64;
use crate::ops::binary::BinaryFunction;
use crate::ops::compare::Comparison;
use crate::ops::hashtable::{HashtableFind, HashtableImport, HashtableSize};
use crate::ops::movement::{Concat, Unpack};
use crate::ops::random::{Multinomial, Random, Stream};
use crate::ops::reduce::{Reduce, ReduceFunction};
use crate::ops::tensorflow::Assert;
use crate::ops::unary::{Unary, UnaryFunction};
use crate::ops::variable::Handle;
use crate::tensor::{DType, Shape, Tensor};

pub(super) const ROWS: &[Row] = &[
    ("Assert", |node| Ok(node.emit_many(Assert, node.inputs, &[]))),
    ("CheckNumerics", check_numerics),
    ("InitializeTable", fill_table),
    ("InitializeTableV2", fill_table),
    ("LookupTableFind", find),
    ("LookupTableFindV2", find),
    ("LookupTableImport", fill_table),
    ("LookupTableImportV2", fill_table),
    ("LookupTableSize", table_size),
    ("LookupTableSizeV2", table_size),
    ("Multinomial", |node| {
        node.direct_as(Multinomial { stream: stream(node) }, node.def.dtype_or("output_dtype", DType::I64))
    }),
    ("RandomStandardNormal", |node| random(node, Distribution::Normal)),
    ("RandomUniform", |node| random(node, Distribution::Uniform)),
    ("RandomUniformInt", random_integers),
    ("TruncatedNormal", truncated_normal),
];

pub(in crate::import::graphdef) fn hash_table(node: &mut NodeReader<'_>, id: i32) -> Imported {
    Ok(vec![node.emit(Handle { id, shape: Shape::scalar() }, &[], DType::Resource)])
}

/// Passes its input on, and fails the invoke if that holds a NaN or an infinity.
fn check_numerics(node: &mut NodeReader<'_>) -> Imported {
    let [input] = node.first()?;
    let are_finite = node.emit(Unary(UnaryFunction::IsFinite), &[input], DType::Bool);
    let are_finite = node.reshape(are_finite, &[-1])?;
    let only_axis = node.ints(&[0])?;
    let all_finite = node.apply(Reduce { function: ReduceFunction::All, keep_dims: false }, &[are_finite, only_axis]);
    let message = [node.def.text("message"), b": the tensor has a NaN or an infinity"].concat();
    let message = node.constant(Tensor::from_strings([], &[message])?);
    node.emit_many(Assert, &[all_finite, message], &[]);
    Ok(vec![input])
}

fn fill_table(node: &mut NodeReader<'_>) -> Imported {
    Ok(node.emit_many(HashtableImport, node.inputs, &[]))
}

fn find(node: &mut NodeReader<'_>) -> Imported {
    let [_table, _keys, default] = node.first()?;
    node.direct_like(HashtableFind, default)
}

fn table_size(node: &mut NodeReader<'_>) -> Imported {
    let size = node.emit(HashtableSize, node.inputs, DType::I64);
    Ok(vec![node.reshape(size, &[])?])
}

fn stream(node: &NodeReader<'_>) -> Stream {
    let id = fingerprint64(format!("{} {}", node.origin.label, node.graph.values.len()).as_bytes()) as i64;
    Stream { id, seeds: ["seed", "seed2"].map(|name| node.def.int_or(name, 0) as u64) }
}

enum Distribution {
    /// From zero up to one.
    Uniform,
    Normal,
}

fn draw(node: &mut NodeReader<'_>, shape: ValueId, distribution: Distribution) -> ValueId {
    let normal = matches!(distribution, Distribution::Normal);
    node.emit(Random { stream: stream(node), normal }, &[shape], DType::F32)
}

fn as_declared(node: &mut NodeReader<'_>, values: ValueId) -> Result<ValueId> {
    Ok(node.cast(values, node.def.dtype("dtype")?))
}

fn random(node: &mut NodeReader<'_>, distribution: Distribution) -> Imported {
    let values = draw(node, node.input(0)?, distribution);
    Ok(vec![as_declared(node, values)?])
}

fn random_integers(node: &mut NodeReader<'_>) -> Imported {
    let [shape, least, limit] = node.first()?;
    let units = draw(node, shape, Distribution::Uniform);
    let span = node.binary(BinaryFunction::Sub, limit, least);
    let [units, span] = [units, span].map(|factor| node.cast(factor, DType::F64));
    let offsets = node.binary(BinaryFunction::Mul, units, span);
    let offsets = node.cast(offsets, node.dtype(least));
    Ok(vec![node.binary(BinaryFunction::Add, offsets, least)])
}

/// Each value is one of several draws that lie within two deviations. Once in 5e10 values none does, and it is zero.
fn truncated_normal(node: &mut NodeReader<'_>) -> Imported {
    const DRAWS: usize = 8;
    const MOST_DEVIATIONS: f32 = 2.0;
    let parts = [node.ints(&[DRAWS as i32])?, node.cast(node.input(0)?, DType::I32)];
    let shape = node.apply(Concat { axis: 0 }, &parts);
    let draws = draw(node, shape, Distribution::Normal);
    let mut values = node.number(0.0, draws)?;
    let limit = node.number(MOST_DEVIATIONS, draws)?;
    for candidates in node.emit_many(Unpack { axis: 0 }, &[draws], &[DType::F32; DRAWS]) {
        let distances = node.unary(UnaryFunction::Abs, candidates);
        let is_near = node.compare(Comparison::Less, distances, limit);
        values = node.select(is_near, candidates, values);
    }
    Ok(vec![as_declared(node, values)?])
}
