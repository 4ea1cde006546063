//! Constants that lie in other files, which the format calls external buffers.

use std::collections::HashMap;

use super::schema::{external_buffer, external_group, model_externals};
use crate::error::{Result, ensure, err};
use crate::import::flatbuffer::Table;
use crate::import::{Companions, stays_inside};
use crate::tensor::Bytes;

/// The contents of each external buffer, by its id. A buffer's group names its file.
pub(super) fn read(root: Table<'_>, files: Option<&dyn Companions>) -> Result<HashMap<u32, Bytes>> {
    let groups = root.tables(model_externals::GROUPS)?;
    let mut opened: Vec<Option<Bytes>> = vec![None; groups.len()];
    let mut buffers = HashMap::new();
    for buffer in root.tables(model_externals::BUFFERS)? {
        let id: u32 = buffer.get(external_buffer::ID)?;
        let index = buffer.get::<u32>(external_buffer::GROUP)? as usize;
        let group = groups.get(index).ok_or_else(|| err!(InvalidModel, "external buffer {id} has no group"))?;
        let path = group.string(external_group::NAME)?;
        let packing = buffer.string(external_buffer::PACKING)?;
        let is_plain = matches!(&*packing, "" | "unpacked");
        ensure!(is_plain, Unsupported, "the weights in {path:?} are packed as {packing:?}, which Serin does not read");
        let file = match &mut opened[index] {
            Some(file) => file,
            unopened => unopened.insert(open(&path, files)?),
        };
        let offset: u64 = buffer.get(external_buffer::OFFSET)?;
        let len: u64 = buffer.get(external_buffer::LENGTH)?;
        let range = usize::try_from(offset).ok().zip(usize::try_from(len).ok());
        let truncated = || err!(InvalidModel, "{path:?} is truncated: it lacks {len} bytes at offset {offset}");
        buffers.insert(id, range.and_then(|(offset, len)| file.slice(offset, len)).ok_or_else(truncated)?);
    }
    Ok(buffers)
}

fn open(path: &str, files: Option<&dyn Companions>) -> Result<Bytes> {
    ensure!(stays_inside(path), InvalidModel, "the external weights' path {path:?} leaves the model's folder");
    let files =
        files.ok_or_else(|| err!(Unsupported, "a language model cannot have external weights, as in {path:?}"))?;
    let mut found = files.shards(&[path]).map_err(|error| error.within(&"the external weights"))?;
    Ok(found.remove(0))
}
