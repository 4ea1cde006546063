//! A loaded model, which any number of interpreters share.

mod format;
mod info;
#[cfg(feature = "keras")]
mod keras;
mod key;
#[cfg(feature = "graphdef")]
mod lowered;
mod numbering;
mod options;
mod variants;

use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use info::{NodeInfo, Signature, TensorInfo};
#[cfg(feature = "keras")]
pub(crate) use keras::{Registered, read_keras};
pub use key::Key;
pub(crate) use key::{find_value, list};
pub use options::ModelOptions;
pub(crate) use variants::Alteration;
use variants::Variants;

use crate::error::{Result, err};
use crate::graph::{Graph, Setup, Subgraph, ValueId, WeightCache};
use crate::limits::{Budget, Limit};
use crate::load::MappedFiles;
use crate::ops::recurrent::LoadState;
use crate::tensor::Bytes;
use crate::view::TensorBuf;

/// A checked graph and its weights.
///
/// Any number of interpreters, on any threads, share one model and its packed weights. Clones are cheap.
#[derive(Clone)]
pub struct Model(Arc<Shared>);

struct Shared {
    graph: Graph,
    #[cfg(feature = "pipeline")]
    files: OnceLock<crate::load::bundle::ModelFiles>,
    #[cfg(feature = "keras")]
    keras: OnceLock<keras::Extras>,
    /// Held even if no weights point into it, so that an app's buffer is given back when the docs say.
    _file: Option<Bytes>,
    mapped: OnceLock<MappedFiles>,
    primary: Signature,
    signatures: Vec<Signature>,
    variants: Variants,
    weights: Arc<WeightCache>,
    budget: Budget,
    version: Option<String>,
    #[cfg(feature = "graphdef")]
    lowerings: Option<lowered::Lowerings>,
}

impl Shared {
    fn new(graph: Graph, file: Option<Bytes>) -> Self {
        let main = &graph.subgraphs[0];
        let describe = |ids: &[ValueId]| ids.iter().map(|&id| TensorInfo::new(main, id)).collect();
        let inputs = describe(&main.inputs);
        let outputs = describe(&main.outputs);
        let primary = Signature { name: String::new(), subgraph: 0, inputs, outputs };
        let signatures = graph.signatures.iter().map(|signature| {
            let subgraph = &graph.subgraphs[signature.subgraph];
            let describe = |ends: &[(String, ValueId)]| {
                ends.iter().map(|(name, id)| TensorInfo::new(subgraph, *id).named(name)).collect()
            };
            let inputs = describe(&signature.inputs);
            let outputs = describe(&signature.outputs);
            Signature { name: signature.name.clone(), subgraph: signature.subgraph, inputs, outputs }
        });
        let signatures = signatures.collect();
        let variants = Variants::new(&graph);
        Self {
            graph,
            #[cfg(feature = "keras")]
            keras: Default::default(),
            _file: file,
            mapped: OnceLock::new(),
            primary,
            signatures,
            variants,
            weights: Arc::default(),
            budget: Budget::current(),
            version: None,
            #[cfg(feature = "pipeline")]
            files: Default::default(),
            #[cfg(feature = "graphdef")]
            lowerings: None,
        }
    }
}

impl Model {
    /// Maps a file into memory and loads the model in it. The contents tell the format, not the name.
    ///
    /// Deleting or replacing the file is safe. If it is written to between calls, those that need it fail.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        ModelOptions::new().load_file(path)
    }

    /// Loads from an `http`, `https` or `file` URL, or from a path. [`ModelOptions`] adds headers and handlers.
    pub fn from_url(url: &str) -> Result<Self> {
        ModelOptions::new().load_url(url)
    }

    /// As [`Self::from_file`], for `len` bytes at any `offset` of an open file, which may then be closed.
    pub fn from_file_range(file: &File, offset: u64, len: u64) -> Result<Self> {
        ModelOptions::new().load_file_range(file, offset, len)
    }

    /// Loads a copy of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ModelOptions::new().load_bytes(bytes)
    }

    /// Loads from a buffer of any alignment with no copy, such as a `Vec<u8>` or the result of `include_bytes!`.
    ///
    /// The buffer is dropped when nothing needs it any longer.
    pub fn from_buffer(buffer: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        ModelOptions::new().load_buffer(buffer)
    }

    /// The inputs of the primary graph, in the order of their indices.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.0.primary.inputs
    }

    /// The outputs of the primary graph, in the order of their indices.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.0.primary.outputs
    }

    /// For a TensorFlow graph, the format's versions as `producer.minConsumer`, such as `1395.12`.
    pub fn version(&self) -> Option<&str> {
        self.0.version.as_deref()
    }

    /// The named entry points. Many models have none.
    pub fn signatures(&self) -> &[Signature] {
        &self.0.signatures
    }

    /// The entry point with this name.
    pub fn signature(&self, name: &str) -> Result<&Signature> {
        self.signatures().iter().find(|signature| signature.name == name).ok_or_else(|| {
            let names = list(&mut self.signatures().iter().map(Signature::name));
            err!(NotFound, "there is no signature '{}': the model has {names}", name.escape_debug())
        })
    }

    /// Where a signature's inputs and outputs are among the primary graph's, if they all are. For the drop-in, where
    /// the two share their tensors.
    #[doc(hidden)]
    pub fn positions_in_primary(&self, signature: &Signature) -> Option<(Vec<usize>, Vec<usize>)> {
        let positions = |own: &[TensorInfo], primary: &[TensorInfo]| -> Option<Vec<usize>> {
            own.iter().map(|info| primary.iter().position(|other| other.id == info.id)).collect()
        };
        let inputs = positions(&signature.inputs, self.inputs()).filter(|_| signature.subgraph == 0)?;
        Some((inputs, positions(&signature.outputs, self.outputs())?))
    }

    /// How many tensors of the primary graph keep their values between invokes. For the drop-in.
    #[doc(hidden)]
    pub fn variable_tensor_count(&self) -> usize {
        let nodes = self.graph().subgraphs[0].nodes.iter();
        nodes.filter(|node| node.op_as::<LoadState>().is_some()).count()
    }

    /// Every named tensor of the primary graph, weights included. Any of them can be fed or fetched.
    pub fn tensors(&self) -> impl Iterator<Item = TensorInfo> {
        let graph = &self.graph().subgraphs[0];
        let named = (0..graph.values.len()).map(ValueId).filter(|&id| !graph[id].name.is_empty());
        named.map(|id| TensorInfo::new(graph, id))
    }

    /// The tensor of the primary graph with this name.
    pub fn tensor(&self, name: &str) -> Result<TensorInfo> {
        self.check_files()?;
        let graph = &self.graph().subgraphs[0];
        #[cfg(feature = "graphdef")]
        if let (None, Some(lowerings)) = (find_value(graph, name), &self.0.lowerings) {
            return lowerings.tensor(name);
        }
        let id = find_value(graph, name).ok_or_else(|| err!(NotFound, "there is no tensor '{}'", name.escape_debug()));
        Ok(TensorInfo::new(graph, id?))
    }

    /// The values of the weights, or of another constant, with this name.
    pub fn constant(&self, name: &str) -> Result<TensorBuf> {
        self.tensor(name)?.constant().ok_or_else(|| err!(NotFound, "'{}' is not a constant", name.escape_debug()))
    }

    /// The nodes of every subgraph, before any optimisation.
    pub fn nodes(&self) -> impl Iterator<Item = NodeInfo<'_>> {
        self.graph().subgraphs.iter().flat_map(|graph| {
            let groups = graph.nodes.chunk_by(|a, b| Arc::ptr_eq(&a.origin, &b.origin));
            groups.filter_map(move |group| {
                let nodes = group.iter().map(move |node| NodeInfo { graph, node });
                nodes.max_by_key(|node| node.unsupported().is_some())
            })
        })
    }

    /// For `serin needs`: the names of the operators and the parts that a trimmed build must keep, with repeats.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn needs(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for (index, subgraph) in self.graph().subgraphs.iter().enumerate() {
            for node in &subgraph.nodes {
                let is_in_file = node.origin.wiring.is_some();
                names.extend(is_in_file.then_some(node.origin.kind.as_str()));
                names.extend(crate::ops::parts::parts_for(self.graph(), index, node).iter().map(|part| part.name));
            }
        }
        names
    }

    /// The names of the blobs that the file carries beside the graph.
    pub fn metadata_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.graph().metadata.iter().map(|(name, _)| name.as_str())
    }

    /// The blob with this name, such as `TFLITE_METADATA`. There is none once the model's file has changed.
    pub fn metadata(&self, name: &str) -> Option<&[u8]> {
        let (_, bytes) = self.graph().metadata.iter().find(|entry| entry.0 == name)?;
        bytes.if_unchanged().map(|bytes| &bytes[..])
    }

    /// The value of a limit for this model and its interpreters.
    pub fn limit(&self, limit: Limit) -> u64 {
        self.0.budget.limit(limit)
    }

    /// Fails if a file that the model has mapped was written to. Every call that reads weights starts with this.
    pub(crate) fn check_files(&self) -> Result<()> {
        self.0.mapped.get().map_or(Ok(()), MappedFiles::check_unchanged)
    }

    /// What a call that works for this model enters.
    pub(crate) fn budget(&self) -> Budget {
        self.0.budget.clone()
    }

    /// Wraps a graph that has passed [`Graph::validate`].
    fn with_file(graph: Graph, file: Option<Bytes>) -> Self {
        Self(Arc::new(Shared::new(graph, file)))
    }

    /// Wraps a validated graph that came from one section of a file.
    #[cfg(feature = "language")]
    pub(crate) fn of_section(graph: Graph, section: &Bytes) -> Self {
        let model = Self::with_file(graph, Some(section.clone()));
        model.0.mapped.get_or_init(|| MappedFiles::holding(section));
        model
    }

    /// A model of a validated graph that was made from this one's. The caller checks this one's files.
    #[cfg(feature = "speech")]
    pub(crate) fn with_graph(&self, graph: Graph) -> Self {
        Self::with_file(graph, self.0._file.clone())
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.0.graph
    }

    /// The files that the model was loaded from.
    #[cfg(feature = "pipeline")]
    pub(crate) fn files(&self) -> Result<Option<&crate::load::bundle::ModelFiles>> {
        self.check_files()?;
        Ok(self.0.files.get())
    }

    /// The primary graph as an entry point.
    pub(crate) fn primary(&self) -> &Signature {
        &self.0.primary
    }

    pub(crate) fn weight_cache(&self) -> Arc<WeightCache> {
        self.0.weights.clone()
    }

    pub(crate) fn simplified(&self, alteration: Alteration, setup: &Setup) -> Result<Arc<Subgraph>> {
        self.0.variants.get(self.graph(), alteration, setup)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
