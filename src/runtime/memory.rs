//! All the bytes that a plan's values lie in, but for the constants.
#![allow(unsafe_code)]

use super::placement::{Home, Storage};
use super::plan::{StaticKernel, Values};
use crate::error::{Error, Result, err};
use crate::graph::{Argument, Node, Place, ValueId};
use crate::tensor::{Block, Bytes, DType, Tensor, TensorRef, TensorType};

pub(super) struct Memory {
    /// The inputs, and after them any other tensors that outputs are carried to.
    pub slots: Vec<Tensor>,
    /// The plan's variables, while they are loaded.
    pub variables: Vec<Option<Tensor>>,
    pub arena: Block,
    /// By value.
    pub late: Vec<Option<Tensor>>,
}

impl Memory {
    pub fn new() -> Result<Self> {
        Ok(Self { slots: Vec::new(), variables: Vec::new(), arena: Block::zeroed(0)?, late: Vec::new() })
    }

    pub fn read<'a>(&'a self, values: &'a Values, id: ValueId) -> Result<TensorRef<'a>> {
        let (ty, place) = self.locate(values, id)?;
        // SAFETY: the place is in `self` or in `values`, which are borrowed for 'a. Only a run writes there, and a run
        // borrows the memory mutably.
        Ok(TensorRef { ty, bytes: unsafe { place.bytes() } })
    }

    /// A value as the input of a late node.
    pub fn argument<'a>(&'a self, values: &'a Values, id: ValueId) -> Result<Argument<'a>> {
        let TensorRef { ty, bytes } = self.read(values, id)?;
        let constant = values.graph[id].constant.as_ref();
        let owner = self.owner(values, id, false);
        let lender = if owner.is_none() { self.owner(values, id, true) } else { None };
        Ok(Argument { ty, bytes: Some(bytes), constant, owner, lender })
    }

    /// Copies a tensor to where the plan has put a static value.
    pub fn write(&mut self, values: &Values, id: ValueId, bytes: &[u8]) -> Result<()> {
        let target = match values.placement.storage_of(id) {
            Some(Storage::Arena(offset)) => &mut self.arena[offset..][..bytes.len()],
            Some(Storage::Slot(slot)) => self.slots[slot].bytes.make_mut()?,
            Some(Storage::Variable(number)) => {
                self.variables[number].as_mut().ok_or_else(|| unset(values, id))?.bytes.make_mut()?
            }
            None => return Err(unset(values, id)),
        };
        target.copy_from_slice(bytes);
        Ok(())
    }

    /// The bytes that a value is in, if a result may keep a share of them.
    ///
    /// The app writes to an input in place, and so does a loop. So a slot is shared only if the caller says that it
    /// `may_be_input`, or if it holds a variant, which nothing writes to.
    pub fn owner<'a>(&'a self, values: &'a Values, id: ValueId, may_be_input: bool) -> Option<&'a Bytes> {
        match (values.placement.homes[id.0], values.placement.storage_of(id)) {
            (Home::Constant { owner, .. }, _) => values.graph[owner].constant.as_ref(),
            (Home::Late, _) => Some(&self.late[id.0].as_ref()?.bytes),
            (_, Some(Storage::Slot(slot))) if may_be_input || values.graph[id].dtype == DType::Variant => {
                Some(&self.slots[slot].bytes)
            }
            _ => None,
        }
    }

    /// Points a kernel at the present addresses of its node's values.
    pub fn bind(&self, kernel: &mut StaticKernel, node: &Node, values: &Values) -> Result<()> {
        kernel.places.clear();
        kernel.places.reserve_exact(node.inputs.len() + node.outputs.len() + 1);
        for (position, input) in node.inputs.iter().enumerate() {
            kernel.places.push(match input {
                _ if kernel.overwritten == Some(position) => Place::overwritten(),
                Some(id) => self.locate(values, *id)?.1,
                None => Place::empty(),
            });
        }
        for &id in &node.outputs {
            kernel.places.push(self.locate(values, id)?.1);
        }
        let scratch = values.placement.buffers[kernel.scratch];
        let Storage::Arena(offset) = scratch.storage else { return Err(err!(Internal, "scratch is not in the arena")) };
        kernel.places.push(self.in_arena(offset, scratch.size));
        Ok(())
    }

    /// The type and the place of a value.
    fn locate<'a>(&'a self, values: &'a Values, id: ValueId) -> Result<(&'a TensorType, Place)> {
        let unset = || unset(values, id);
        let Some(ty) = &values.types[id.0] else {
            let tensor = self.late[id.0].as_ref().ok_or_else(unset)?;
            return Ok((&tensor.ty, Place::of(&tensor.bytes)));
        };
        let len = ty.dtype.byte_size(ty.shape.elements())?;
        let part = |bytes: &Bytes, offset: usize| {
            // Strings are only ever seen whole.
            if ty.dtype.is_sized() { Place::new(bytes.pointer_to(offset, len), len) } else { Place::of(bytes) }
        };
        let place = match values.placement.homes[id.0] {
            Home::Constant { owner, offset } => part(values.graph[owner].constant.as_ref().ok_or_else(unset)?, offset),
            Home::Buffer { buffer, offset } => match values.placement.buffers[buffer].storage {
                Storage::Arena(start) => self.in_arena(start + offset, len),
                Storage::Slot(slot) => part(&self.slots[slot].bytes, offset),
                Storage::Variable(number) => part(&self.variables[number].as_ref().ok_or_else(unset)?.bytes, offset),
            },
            Home::Late => return Err(unset()),
        };
        Ok((ty, place))
    }

    fn in_arena(&self, offset: usize, len: usize) -> Place {
        assert!(offset + len <= self.arena.size());
        Place::new(self.arena.start().wrapping_add(offset), len)
    }
}

#[cold]
fn unset(values: &Values, id: ValueId) -> Error {
    err!(NotReady, "'{}' has no value until an invoke succeeds", values.graph[id].name.escape_debug())
}

/// Makes `target` a copy of `value`, at the same address if it has the room and is not shared.
pub(super) fn assign(target: &mut Tensor, value: TensorRef<'_>) -> Result<()> {
    match target.bytes.get_mut().filter(|bytes| bytes.len() == value.bytes.len()) {
        Some(bytes) => bytes.copy_from_slice(value.bytes),
        None => target.bytes.replace_with(&|| Bytes::copy_of(value.bytes))?,
    }
    if target.ty.shape != value.ty.shape {
        target.ty.shape = value.ty.shape.clone();
    }
    Ok(())
}
