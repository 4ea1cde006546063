//! The `.tflite` format.

mod builtins;
mod custom;
#[cfg(feature = "weight-files")]
mod external;
mod float8;
#[cfg(feature = "graphdef")]
mod halves;
mod kept;
mod names;
mod node;
mod schema;
mod sparse;
mod tensors;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::HashMap;
use std::sync::Arc;

use super::Companions;
use super::flatbuffer::{Reader, Table};
use crate::error::{Result, ensure, err};
use crate::graph::{Graph, Origin, Signature, Subgraph, ValueId};
use crate::limits::Limit;
use crate::tensor::{Bytes, Mapping};
use crate::trim;
use node::Code;
use schema::{VERSION, buffer, metadata, model, signature, subgraph, tensor_map};

/// Whether the bytes start as a `.tflite` file does.
pub(crate) fn is_tflite(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

/// `_files` has the weights that the model keeps in other files.
pub(crate) fn import(bytes: &Bytes, _files: Option<&dyn Companions>) -> Result<Graph> {
    ensure!(is_tflite(bytes), UnknownFormat, "this is not a .tflite model: bytes 4 to 8 are not 'TFL3'");
    let reader = Reader::new(bytes);
    let root = reader.root()?;
    let version: u32 = root.get(model::VERSION)?;
    ensure!(
        version == VERSION,
        Unsupported,
        "the model has schema version {version}, and Serin reads version {VERSION}"
    );
    let mut file = File {
        bytes,
        buffers: root.tables(model::BUFFERS)?,
        #[cfg(feature = "weight-files")]
        external: external::read(root, _files)?,
        codes: root.tables(model::OPERATOR_CODES)?.into_iter().map(Code::read).collect::<Result<_>>()?,
        subgraphs: root.tables(model::SUBGRAPHS)?,
        resources: HashMap::new(),
        decompositions: HashMap::new(),
        aligned: HashMap::default(),
        tensor_count: 0,
        operator_count: 0,
    };
    let mut graph = Graph::default();
    for (index, table) in file.subgraphs.clone().into_iter().enumerate() {
        let tensors_before = file.tensor_count;
        graph.subgraphs.push(read_subgraph(&mut file, index, table)?);
        graph.tensor_counts.push(file.tensor_count - tensors_before);
    }
    graph.signatures = root.tables(model::SIGNATURE_DEFS)?.into_iter().map(read_signature).collect::<Result<_>>()?;
    for entry in root.tables(model::METADATA)? {
        let name = entry.string(metadata::NAME)?.into_owned();
        graph.metadata.extend(file.buffer(entry.get(metadata::BUFFER)?)?.map(|bytes| (name, bytes)));
    }
    if trim::IS_TRIMMED {
        graph.validate().map_err(|fault| kept::explain(&graph, fault))?;
        kept::mark_missing_parts(&mut graph);
    } else {
        graph.validate()?;
    }
    // The structure has been copied out.
    bytes.release();
    Ok(graph)
}

/// What the subgraphs of a file share.
struct File<'a> {
    bytes: &'a Bytes,
    buffers: Vec<Table<'a>>,
    /// The buffers that lie in other files, by their ids.
    #[cfg(feature = "weight-files")]
    external: HashMap<u32, Bytes>,
    codes: Vec<Code>,
    subgraphs: Vec<Table<'a>>,
    /// The number given to each named piece of state.
    resources: HashMap<Vec<u8>, i32>,
    /// The name of the composite that each subgraph decomposes, for the composites so far. Converters put those first.
    decompositions: HashMap<usize, Arc<str>>,
    /// Copies of the buffers that lie misaligned, by number, which the tensors that use them share.
    aligned: HashMap<u32, Bytes, foldhash::fast::RandomState>,
    /// In the subgraphs so far.
    tensor_count: usize,
    operator_count: usize,
}

impl File<'_> {
    /// The contents of a buffer, unless it is empty.
    fn buffer(&self, index: u32) -> Result<Option<Bytes>> {
        let Some(table) = self.buffers.get(index as usize) else {
            ensure!(index == 0, InvalidModel, "buffer {index} does not exist");
            return Ok(None);
        };
        self.data(table.bytes_in_place(buffer::DATA)?, table.get(buffer::OFFSET)?, table.get(buffer::SIZE)?)
    }

    /// [`Self::buffer`], at an address that suits elements of `size` bytes.
    fn aligned_buffer(&mut self, index: u32, size: usize) -> Result<Option<Bytes>> {
        let Some(bytes) = self.buffer(index)? else { return Ok(None) };
        let is_aligned = (bytes.as_ptr() as usize).is_multiple_of(size.max(1));
        if is_aligned && !self.is_worth_copying(&bytes) {
            return Ok(Some(bytes));
        }
        if let Some(copy) = self.aligned.get(&index) {
            return Ok(Some(copy.clone()));
        }
        self.buffers[index as usize].charge(bytes.len())?;
        let copy = Bytes::copy_of(&bytes)?;
        self.aligned.insert(index, copy.clone());
        Ok(Some(copy))
    }

    #[cfg(feature = "weight-files")]
    fn external_buffer(&self, id: u32) -> Result<Bytes> {
        self.external.get(&id).cloned().ok_or_else(|| err!(InvalidModel, "external buffer {id} does not exist"))
    }

    #[cfg(not(feature = "weight-files"))]
    fn external_buffer(&self, _id: u32) -> Result<Bytes> {
        Err(err!(Unsupported, "it is in an external buffer, which needs a build with the `weight-files` feature"))
    }

    /// With its weights packed and its small constants copied, a model seldom reads its file. An invoke then need not
    /// check the file, and none of its pages stays resident. To a large model neither matters.
    fn is_worth_copying(&self, constant: &Bytes) -> bool {
        const LARGEST_FILE: usize = 32 << 20;
        const LARGEST_CONSTANT: usize = 128;
        let is_mapped = constant.source_as::<Mapping>().is_some();
        is_mapped && self.bytes.len() <= LARGEST_FILE && constant.len() <= LARGEST_CONSTANT
    }

    /// Data that is either within the flatbuffer or, in a large model, at an offset past its end.
    fn data(&self, inline: &[u8], offset: u64, size: u64) -> Result<Option<Bytes>> {
        /// What writers put in place of an offset that they never fill in.
        const PLACEHOLDER: u64 = 1;
        if !inline.is_empty() || offset <= PLACEHOLDER || size == 0 {
            return Ok(self.bytes.share(inline).filter(|bytes| !bytes.is_empty()));
        }
        let range = usize::try_from(offset).ok().zip(usize::try_from(size).ok());
        let bytes = range.and_then(|(offset, size)| self.bytes.slice(offset, size));
        let truncated = || err!(InvalidModel, "the file is truncated: it lacks {size} bytes at offset {offset}");
        bytes.map(Some).ok_or_else(truncated)
    }
}

fn read_subgraph(file: &mut File<'_>, index: usize, table: Table<'_>) -> Result<Subgraph> {
    let mut graph = Subgraph::default();
    let tensors = table.tables(subgraph::TENSORS)?;
    let operators = table.tables(subgraph::OPERATORS)?;
    file.tensor_count += tensors.len();
    file.operator_count += operators.len();
    Limit::Nodes.check(file.tensor_count.max(file.operator_count).max(file.subgraphs.len()) as u64)?;
    tensors::read_all(file, &tensors, &mut graph)?;
    let ids = |field| table.vector(field)?.into_iter().map(|id| tensors::id(id, tensors.len())).collect::<Result<_>>();
    graph.inputs = ids(subgraph::INPUTS)?;
    graph.outputs = ids(subgraph::OUTPUTS)?;
    graph.nodes.reserve_exact(operators.len());
    for (position, operator) in operators.into_iter().enumerate() {
        let label = if index == 0 { position.to_string() } else { format!("{position} of subgraph {index}") };
        let composite = file.decompositions.get(&index).cloned();
        node::read(file, operator, Origin { label, composite, ..Origin::default() }, tensors.len(), &mut graph)?;
    }
    let is_variable =
        tensors.iter().map(|table| table.flag(schema::tensor::IS_VARIABLE)).collect::<Result<Vec<_>>>()?;
    variables::separate(&mut graph, index, &is_variable);
    tensors::fill_empty(&mut graph)?;
    Ok(graph)
}

fn read_signature(table: Table<'_>) -> Result<Signature> {
    let end = |map: Table<'_>| {
        Ok((map.string(tensor_map::NAME)?.into_owned(), ValueId(map.get::<u32>(tensor_map::TENSOR)? as usize)))
    };
    Ok(Signature {
        name: table.string(signature::KEY)?.into_owned(),
        subgraph: table.get::<u32>(signature::SUBGRAPH)? as usize,
        inputs: table.tables(signature::INPUTS)?.into_iter().map(end).collect::<Result<_>>()?,
        outputs: table.tables(signature::OUTPUTS)?.into_iter().map(end).collect::<Result<_>>()?,
    })
}
