//! Decides where each value lies.
//!
//! A *buffer* is a run of bytes that one step writes, and that views share. Buffers that follow each other in place are
//! *joined*. State, which is a variable or a carried input, lends its own storage to the buffer that will be its next
//! value, so that nothing has to be copied there.

use super::arena::{self, Request};
use crate::error::{Result, err};
use crate::graph::{Node, Subgraph, ValueId};
use crate::tensor::Bytes;

/// Counts the steps from one. Inputs are written at zero, and outputs are read after the last step.
pub(super) type Time = usize;

/// Where a value's bytes are during a run.
#[derive(Clone, Copy, Debug)]
pub(super) enum Home {
    Constant {
        owner: ValueId,
        offset: usize,
    },
    Buffer {
        buffer: usize,
        offset: usize,
    },
    /// In a tensor of its own, because its size is known only as it is computed.
    Late,
}

/// Where a buffer is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Storage {
    /// At this offset.
    Arena(usize),
    /// All of the executor's slot with this number: an input, or where an output is carried to.
    Slot(usize),
    /// All of the plan's variable with this number.
    Variable(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Buffer {
    pub storage: Storage,
    pub size: usize,
}

/// Where everything lies.
pub(super) struct Placement {
    pub homes: Vec<Home>,
    pub buffers: Vec<Buffer>,
    pub arena_size: usize,
}

impl Placement {
    /// The storage that a value is part of.
    pub fn storage_of(&self, id: ValueId) -> Option<Storage> {
        let Home::Buffer { buffer, .. } = self.homes[id.0] else { return None };
        Some(self.buffers[buffer].storage)
    }

    /// Whether a value of `size` bytes is the whole of `storage`.
    pub fn fills(&self, id: ValueId, size: usize, storage: Storage) -> bool {
        let Home::Buffer { buffer, offset: 0 } = self.homes[id.0] else { return false };
        self.buffers[buffer].storage == storage && self.buffers[buffer].size == size
    }
}

/// A variable or a carried input.
pub(super) struct State {
    pub storage: Storage,
    pub size: usize,
    /// The buffer that has its value at first, if the graph reads that.
    pub old: Option<usize>,
    /// The value that it takes at `closes`.
    pub new: Option<ValueId>,
    /// The storage is the plan's own after `opens`, through `closes`.
    pub opens: Time,
    pub closes: Time,
}

/// A step whose kernel can write its output over one of its inputs.
pub(super) struct Offer {
    pub node: usize,
    pub time: Time,
    /// Bit `n` is set if input `n` will do.
    pub inputs: u8,
}

/// A buffer while it is placed.
struct Life {
    size: usize,
    first: Time,
    last: Time,
    /// `None` for the arena.
    storage: Option<Storage>,
    /// The earliest of the buffers that it is joined with, whose life and storage stand for all of them.
    root: usize,
}

pub(super) struct Placer<'a> {
    graph: &'a Subgraph,
    homes: Vec<Home>,
    lives: Vec<Life>,
}

impl<'a> Placer<'a> {
    /// Every value but the constants is late until it gets a home.
    pub fn new(graph: &'a Subgraph) -> Self {
        let home = |id: ValueId| match graph[id].constant {
            Some(_) => Home::Constant { owner: id, offset: 0 },
            None => Home::Late,
        };
        Self { graph, homes: (0..graph.values.len()).map(ValueId).map(home).collect(), lives: Vec::new() }
    }

    pub fn is_late(&self, id: ValueId) -> bool {
        matches!(self.homes[id.0], Home::Late)
    }

    /// The constant that a value is, or is a view of.
    pub fn constant_of(&self, id: ValueId) -> Option<&Bytes> {
        let Home::Constant { owner, .. } = self.homes[id.0] else { return None };
        self.graph[owner].constant.as_ref()
    }

    /// A buffer that is no value's.
    pub fn add_scratch(&mut self, size: usize, time: Time) -> Result<usize> {
        isize::try_from(size).map_err(|_| err!(LimitExceeded, "{size} bytes do not fit in the address space"))?;
        let buffer = self.lives.len();
        self.lives.push(Life { size, first: time, last: time, storage: None, root: buffer });
        Ok(buffer)
    }

    /// Gives a value a buffer of its own, in `storage` or else in the arena.
    pub fn add(&mut self, id: ValueId, time: Time, storage: Option<Storage>) -> Result<usize> {
        let buffer = self.add_scratch(self.size_of(id)?, time)?;
        self.lives[buffer].storage = storage;
        self.homes[id.0] = Home::Buffer { buffer, offset: 0 };
        Ok(buffer)
    }

    /// Puts a value within another, from `by` bytes on.
    pub fn add_view(&mut self, id: ValueId, of: ValueId, by: usize) {
        self.homes[id.0] = match self.homes[of.0] {
            Home::Constant { owner, offset } => Home::Constant { owner, offset: offset + by },
            Home::Buffer { buffer, offset } => Home::Buffer { buffer, offset: offset + by },
            Home::Late => Home::Late,
        };
    }

    /// Times must not go back.
    pub fn read(&mut self, id: ValueId, time: Time) {
        if let Home::Buffer { buffer, .. } = self.homes[id.0] {
            self.lives[buffer].last = time;
        }
    }

    /// Also gives, for each offer, the input that it writes over.
    pub fn finish(mut self, states: &mut [State], offers: &[Offer]) -> Result<(Placement, Vec<Option<usize>>)> {
        states.iter_mut().for_each(|state| self.copy_if_outlived(state));
        let destinies = self.destinies(states, offers);
        let overwritten = offers.iter().map(|offer| self.join(offer, &destinies)).collect();
        states.iter().for_each(|state| _ = self.lend_storage(state));
        Ok((self.lay_out()?, overwritten))
    }

    fn size_of(&self, id: ValueId) -> Result<usize> {
        let value = &self.graph[id];
        let shape = value.shape.as_ref().ok_or_else(|| err!(Internal, "a value to place has no shape"))?;
        value.dtype.byte_size(shape.checked_elements()?)
    }

    /// The first of the joined buffers that a value is in.
    fn root_of(&self, id: ValueId) -> Option<usize> {
        let Home::Buffer { buffer, .. } = self.homes[id.0] else { return None };
        Some(self.lives[buffer].root)
    }

    /// The same, if the value is all of it.
    fn root_filled_by(&self, id: ValueId) -> Option<usize> {
        let root = self.root_of(id).filter(|_| self.graph[id].dtype.is_sized())?;
        (self.size_of(id).ok()? == self.lives[root].size).then_some(root)
    }

    /// An old value that is read after the state has closed must be a copy in the arena.
    fn copy_if_outlived(&mut self, state: &mut State) {
        if let Some(old) = state.old.take_if(|old| self.lives[*old].last > state.closes) {
            self.lives[old].storage = None;
        }
    }

    /// For each buffer, the state whose new value it is or can become in place. Only such a buffer may take a state's
    /// storage, so that a run which fails leaves no unrelated tensor there.
    fn destinies<'s>(&self, states: &'s [State], offers: &[Offer]) -> Vec<Option<&'s State>> {
        let mut destinies = vec![None; self.lives.len()];
        for state in states {
            if let Some(buffer) = state.new.and_then(|new| self.root_filled_by(new)) {
                destinies[buffer] = Some(state).filter(|state| self.lives[buffer].last <= state.closes);
            }
        }
        for offer in offers.iter().rev() {
            let node = &self.graph.nodes[offer.node];
            let Some(state) = self.root_of(node.outputs[0]).and_then(|output| destinies[output]) else { continue };
            for input in offered(node, offer).filter_map(|(_, id)| self.root_filled_by(id)) {
                destinies[input] = destinies[input].or(Some(state).filter(|_| self.lives[input].last == offer.time));
            }
        }
        destinies
    }

    /// Puts a step's output on an input that nothing else needs, and says which.
    fn join(&mut self, offer: &Offer, destinies: &[Option<&State>]) -> Option<usize> {
        let node = &self.graph.nodes[offer.node];
        let output = self.root_of(node.outputs[0])?;
        let destiny = destinies[output].map(|state| state.storage);
        let free_root = |id: ValueId| {
            let root = self.root_filled_by(id)?;
            let life = &self.lives[root];
            let is_writable = life.storage.is_none() || life.storage == destiny;
            let is_read_once = node.present_inputs().filter(|&other| self.root_of(other) == Some(root)).count() == 1;
            let fits = life.size == self.lives[output].size && life.last == offer.time;
            (is_writable && is_read_once && fits).then_some(root)
        };
        // The state's own storage is best, since the result is then where it has to go.
        let free = offered(node, offer).filter_map(|(position, id)| Some((position, free_root(id)?)));
        let (position, root) = free.min_by_key(|&(_, root)| self.lives[root].storage.is_none())?;
        self.lives[root].last = self.lives[output].last;
        self.lives[output].root = root;
        Some(position)
    }

    /// Has a state's new value written straight into its storage, if the old one is not needed by then.
    fn lend_storage(&mut self, state: &State) -> Option<()> {
        let root = self.root_filled_by(state.new?)?;
        let free_after = state.old.map_or(state.opens, |old| self.lives[old].last);
        let life = &mut self.lives[root];
        let fits = life.size == state.size && life.first > free_after && life.last <= state.closes;
        (fits && life.storage.is_none()).then(|| life.storage = Some(state.storage))
    }

    fn lay_out(self) -> Result<Placement> {
        let request = |(buffer, life): (usize, &Life)| {
            let takes_room = life.root == buffer && life.storage.is_none();
            Request { size: if takes_room { life.size } else { 0 }, first: life.first, last: life.last }
        };
        let requests: Vec<Request> = self.lives.iter().enumerate().map(request).collect();
        let (offsets, arena_size) = arena::lay_out(&requests)?;
        let buffer = |life: &Life| Buffer {
            storage: self.lives[life.root].storage.unwrap_or(Storage::Arena(offsets[life.root])),
            size: life.size,
        };
        Ok(Placement { buffers: self.lives.iter().map(buffer).collect(), homes: self.homes, arena_size })
    }
}

/// The inputs that an offer names, each with its position.
fn offered<'a>(node: &'a Node, offer: &Offer) -> impl Iterator<Item = (usize, ValueId)> + 'a {
    let inputs = offer.inputs;
    let positions = (0..u8::BITS as usize).filter(move |position| inputs >> position & 1 != 0);
    positions.filter_map(|position| Some((position, node.input(position)?)))
}
