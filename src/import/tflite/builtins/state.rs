//! Control flow, variables, tables and random numbers.

use crate::error::Result;
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::import::tflite::schema::{call_once, hashtable, if_else, random, var_handle, while_loop};
use crate::ops::control::{CallOnce, If, While};
use crate::ops::hashtable::{HashtableFind, HashtableImport, HashtableSize};
use crate::ops::random::{Multinomial, Random, Stream};
use crate::ops::variable::{AssignVariable, Handle, ReadVariable};
use crate::tensor::Shape;

pub(super) const ROWS: &[Row] = &[
    ("ASSIGN_VARIABLE", |_| op(AssignVariable)),
    ("CALL_ONCE", |node| op(CallOnce { body: node.options.size(call_once::SUBGRAPH)? })),
    ("HASHTABLE", |node| op(Handle { id: node.options.get(hashtable::ID)?, shape: [1].into() })),
    ("HASHTABLE_FIND", |_| op(HashtableFind)),
    ("HASHTABLE_IMPORT", |_| op(HashtableImport)),
    ("HASHTABLE_SIZE", |_| op(HashtableSize)),
    ("IF", |node| {
        op(If {
            then_branch: node.options.size(if_else::THEN_SUBGRAPH)?,
            else_branch: node.options.size(if_else::ELSE_SUBGRAPH)?,
        })
    }),
    ("MULTINOMIAL", |node| op(Multinomial { stream: stream(node)? })),
    ("RANDOM_STANDARD_NORMAL", |node| op(Random { stream: stream(node)?, normal: true })),
    ("RANDOM_UNIFORM", |node| op(Random { stream: stream(node)?, normal: false })),
    ("READ_VARIABLE", |node| op(ReadVariable { shape: fixed_shape(node, 0) })),
    ("VAR_HANDLE", |node| {
        let container = node.options.bytes(var_handle::CONTAINER)?;
        let shared_name = node.options.bytes(var_handle::SHARED_NAME)?;
        let name = [b"variable", container, shared_name].join(&b'\0');
        op(Handle { id: node.resource(&name), shape: Shape::scalar() })
    }),
    ("WHILE", |node| {
        op(While {
            condition: node.options.size(while_loop::CONDITION_SUBGRAPH)?,
            body: node.options.size(while_loop::BODY_SUBGRAPH)?,
        })
    }),
];

/// The shape that the file declares for an output, if it has no free dimension.
pub(super) fn fixed_shape(node: &NodeReader<'_>, output: usize) -> Option<Shape> {
    let declared = node.graph[*node.outputs.get(output)?].declared.as_ref()?;
    (declared.free == 0).then(|| declared.sizes.clone())
}

fn stream(node: &mut NodeReader<'_>) -> Result<Stream> {
    let name = format!("stream {}", node.origin.label);
    // LiteRT keeps only 32 bits of each seed.
    let seeds = [node.options.get::<i64>(random::SEED)?, node.options.get(random::SEED_2)?]
        .map(|seed| i64::from(seed as i32) as u64);
    Ok(Stream { id: node.resource(name.as_bytes()).into(), seeds })
}
