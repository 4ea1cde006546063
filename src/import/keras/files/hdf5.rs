//! The two ways in which Keras lays weights out in an HDF5 file.

use std::collections::{BTreeMap, HashMap};

use hdf5_pure::{AttrValue, Dataset, Datatype, DatatypeByteOrder, File, FormatError, Group, Layout};

use super::contents::normal_path;
use crate::error::{Error, Result, bail, ensure, err};
use crate::import::keras::weights::{NamedWeight, Store};
use crate::tensor::{Bytes, DType, Shape, Tensor, TensorType};

/// Links can make groups contain each other, so a walk needs bounds.
const MOST_DEPTH: usize = 64;
const MOST_GROUPS: usize = 1 << 20;
/// Deflate cannot shrink data further than this.
const MOST_EXPANSION: usize = 1032;

pub(super) fn is_hdf5(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x89HDF\r\n\x1a\n")
}

struct InMemory(Bytes);

impl hdf5_pure::Source for InMemory {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), FormatError> {
        let start = usize::try_from(offset).unwrap_or(usize::MAX);
        let end = start.saturating_add(buffer.len());
        let truncated = FormatError::UnexpectedEof { expected: end, available: self.0.len() };
        buffer.copy_from_slice(self.0.get(start..end).ok_or(truncated)?);
        Ok(())
    }
}

fn corrupt(error: hdf5_pure::Error) -> Error {
    err!(InvalidModel, "the HDF5 file is truncated or corrupt: {error}")
}

pub(super) struct Hdf5 {
    bytes: Bytes,
    root: Group,
    attributes: HashMap<String, AttrValue>,
}

impl Hdf5 {
    pub fn open(bytes: &Bytes) -> Result<Self> {
        ensure!(is_hdf5(bytes), UnknownFormat, "the weights are not an HDF5 file");
        let root = File::from_source(InMemory(bytes.clone())).map_err(corrupt)?.root();
        Ok(Self { bytes: bytes.clone(), attributes: root.attrs().map_err(corrupt)?, root })
    }

    /// A text attribute of the whole file.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.attributes.get(name)?.as_str()
    }

    pub fn weights(&self) -> Result<Store> {
        if let Ok(group) = self.root.group("model_weights") {
            return self.by_layer(&group);
        }
        if self.attributes.keys().any(|key| key.starts_with("layer_names")) {
            return self.by_layer(&self.root);
        }
        let mut variables = BTreeMap::new();
        self.collect(&self.root, "", MOST_DEPTH, &mut 0, &mut variables)?;
        Ok(Store::ByPath(variables))
    }

    /// The legacy layout: a group for each layer, with attributes that list the layers and their weights.
    fn by_layer(&self, model: &Group) -> Result<Store> {
        let mut groups: HashMap<String, Group> = model.iter_groups().map_err(corrupt)?.collect();
        let mut layers = Vec::new();
        for layer in names(model, "layer_names")? {
            // A slash in a layer's name nests its group.
            let group = groups.remove(&layer).map_or_else(|| model.group(&layer), Ok).map_err(corrupt)?;
            let read =
                |name: String| Ok(NamedWeight { tensor: self.tensor(&group.dataset(&name).map_err(corrupt)?)?, name });
            let weights = names(&group, "weight_names")?.into_iter().map(read).collect::<Result<_>>();
            let weights = weights.map_err(|error| error.within(&format_args!("the weights of layer {layer:?}")))?;
            layers.push((layer, weights));
        }
        Ok(Store::ByLayer(layers))
    }

    /// The layout of `.keras` and `.weights.h5`: each object keeps its variables in a `vars` group.
    fn collect(
        &self,
        group: &Group,
        path: &str,
        depth_left: usize,
        visited: &mut usize,
        variables: &mut BTreeMap<String, Vec<NamedWeight>>,
    ) -> Result<()> {
        *visited += 1;
        ensure!(depth_left > 0 && *visited <= MOST_GROUPS, InvalidModel, "the HDF5 file's groups nest without end");
        for (name, child) in group.iter_groups().map_err(corrupt)? {
            if name == "vars" {
                let read = |(name, dataset)| Ok(NamedWeight { name, tensor: self.tensor(&dataset)? });
                let own = child.iter_datasets().map_err(corrupt)?.map(read).collect::<Result<Vec<_>>>();
                let mut own = own.map_err(|error| error.within(&format_args!("the weights at {path:?}")))?;
                own.sort_by_cached_key(|variable| (variable.name.len(), variable.name.clone()));
                variables.insert(normal_path(path), own);
            } else if !(path.is_empty() && name == "optimizer") {
                self.collect(&child, &format!("{path}/{name}"), depth_left - 1, visited, variables)?;
            }
        }
        Ok(())
    }

    fn tensor(&self, dataset: &Dataset) -> Result<Tensor> {
        let sizes = dataset.shape().map_err(corrupt)?;
        let shape = Shape::from_signed(&sizes.iter().map(|&size| size as i64).collect::<Vec<_>>())?;
        let ty = TensorType::new(element_type(dataset)?, shape);
        let size = ty.byte_size()?;
        let bytes = match dataset.layout().map_err(corrupt)? {
            Layout::Contiguous { address: Some(address), .. } => usize::try_from(address)
                .ok()
                .and_then(|address| self.bytes.slice(address, size))
                .ok_or_else(|| err!(InvalidModel, "the HDF5 file is truncated: it lacks the {size} bytes of a {ty}"))?,
            _ => {
                let possible = size / MOST_EXPANSION <= self.bytes.len();
                ensure!(possible, InvalidModel, "the HDF5 file is too short to hold a {ty}");
                Bytes::copy_of(&dataset.read_raw().map_err(corrupt)?)?
            }
        };
        Tensor::new(ty, bytes)
    }
}

fn element_type(dataset: &Dataset) -> Result<DType> {
    use hdf5_pure::DType as Stored;
    let datatype = dataset.datatype().map_err(corrupt)?;
    if let Datatype::FloatingPoint { byte_order, .. } | Datatype::FixedPoint { byte_order, .. } = &datatype {
        ensure!(*byte_order == DatatypeByteOrder::LittleEndian, Unsupported, "they are not stored little-endian");
    }
    Ok(match (dataset.dtype().map_err(corrupt)?, datatype) {
        (Stored::F32, _) => DType::F32,
        (Stored::F64, _) => DType::F64,
        (Stored::I8, _) => DType::I8,
        (Stored::I16, _) => DType::I16,
        (Stored::I32, _) => DType::I32,
        (Stored::I64, _) => DType::I64,
        (Stored::U8, _) => DType::U8,
        (Stored::U16, _) => DType::U16,
        (Stored::U32, _) => DType::U32,
        (Stored::U64, _) => DType::U64,
        (_, Datatype::FloatingPoint { size: 2, .. }) => DType::F16,
        // HDF5 has no bfloat16, so Keras stores it as two opaque bytes; h5py stores a bool as an enumeration.
        (_, Datatype::Opaque { size: 2, .. }) => DType::BF16,
        (_, Datatype::Enumeration { size: 1, .. }) => DType::Bool,
        (stored, _) => bail!(Unsupported, "they are stored as {stored}, which is not a number type"),
    })
}

/// A list of names, which Keras splits over `key0`, `key1` and so on when one attribute cannot hold it.
fn names(group: &Group, key: &str) -> Result<Vec<String>> {
    let attributes = group.attrs().map_err(corrupt)?;
    let parts = (0..).map_while(|part| attributes.get(&format!("{key}{part}")));
    Ok(attributes.get(key).into_iter().chain(parts).filter_map(AttrValue::as_strings).flatten().cloned().collect())
}
