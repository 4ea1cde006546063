//! Feeds tokens to a language model's network, and keeps its caches.

use super::embedder::Embedder;
use super::layout::{DECODE, LOGITS, Layout, Role, Step};
use super::masks::{Columns, Mask};
use super::{LanguageModel, Shared};
use crate::error::{Result, ensure, err};
use crate::interpreter::{Interpreter, InterpreterOptions};
use crate::kernels::staggered_stride;
use crate::tensor::{Pages, Shape};
use crate::threads::CancelToken;
use crate::view::TensorViewMut;

/// Room for the start of a reply, so that caches do not grow again straight after a prompt.
const HEADROOM: usize = 48;

/// Caches share mappings of this size, so that they get huge pages, and give them back one by one as they grow.
const MAPPING_BYTES: usize = 8 << 20;

/// The positions that a cache has room for at first.
const FIRST_CAPACITY: usize = 16;

/// Fewer tokens than this part of a padded prefill are quicker one at a time.
const LEAST_USEFUL_SHARE: usize = 16;

pub(super) struct Network {
    model: LanguageModel,
    interpreter: Interpreter,
    embedders: Vec<Embedder>,
    /// The tokens whose positions the state holds.
    fed: Vec<u32>,
    /// The positions that the caches have room for.
    capacity: usize,
}

impl Network {
    pub fn new(model: &LanguageModel, options: &InterpreterOptions) -> Result<Self> {
        let Shared { network, layout, embedders, .. } = &*model.0;
        let mut options = options.clone();
        options.feeds.clear();
        options.fetches.clear();
        let mut this = Self {
            model: model.clone(),
            interpreter: options.signature(DECODE).create(network)?,
            embedders: embedders.iter().map(|(input, model)| Embedder::new(input, model)).collect::<Result<_>>()?,
            fed: Vec::new(),
            capacity: 0,
        };
        if layout.can_grow {
            this.set_capacity(first_capacity(layout))?;
        }
        for step in layout.steps() {
            this.interpreter.select_signature(Some(&step.signature))?;
            for state in &layout.states {
                this.interpreter.carry_to(&state.name, Some(DECODE), &state.name)?;
                this.interpreter.carry(&state.name, &state.name)?;
            }
        }
        this.reset();
        Ok(this)
    }

    /// Forgets every token.
    pub fn reset(&mut self) {
        self.fed.clear();
        // This also gives the caches the shapes that they were first carried in.
        self.interpreter.reset_state();
        self.capacity = first_capacity(&self.model.0.layout);
    }

    /// The logits of the token that follows `tokens`, of which there are one or more, and no more than the context.
    /// Only those that differ from the last call's are computed.
    pub fn logits_after(&mut self, tokens: &[u32], cancel: &CancelToken, logits: &mut Vec<f32>) -> Result<()> {
        let model = self.model.clone();
        let layout = &model.0.layout;
        let before_last = tokens.len() - 1;
        let kept = self.fed.iter().zip(&tokens[..before_last]).take_while(|(old, new)| old == new).count();
        if kept < self.fed.len() && !layout.can_rewind() {
            self.reset();
        }
        self.fed.truncate(kept);
        self.reserve(tokens.len())?;
        while self.fed.len() < before_last {
            let pending = &tokens[self.fed.len()..before_last];
            let step = self.step_for(layout, pending.len());
            self.feed(step, &pending[..pending.len().min(step.length)], cancel)?;
        }
        self.feed(&layout.decode, &tokens[before_last..], cancel)?;
        let output = self.interpreter.output(LOGITS)?;
        ensure!(output.element_count() == layout.vocabulary, InvalidModel, "the logits are {output}");
        logits.resize(layout.vocabulary, 0.0);
        output.read_floats(logits)
    }

    /// The best way to feed the first of `count` tokens.
    fn step_for<'a>(&self, layout: &'a Layout, count: usize) -> &'a Step {
        // Padding is written to the state too. A cache must have room for it, and no other state can bear it.
        let may_pad = |step: &Step| {
            let has_room = self.fed.len() + step.length <= self.capacity;
            has_room && layout.can_rewind() && count * LEAST_USEFUL_SHARE >= step.length
        };
        let takes_all = layout.prefills.iter().find(|step| step.length >= count && (step.is_loose || may_pad(step)));
        let is_filled = || layout.prefills.iter().rfind(|step| step.length <= count);
        takes_all.or_else(is_filled).filter(|_| count > 1).unwrap_or(&layout.decode)
    }

    fn feed(&mut self, step: &Step, tokens: &[u32], cancel: &CancelToken) -> Result<()> {
        self.interpreter.select_signature(Some(&step.signature))?;
        let rows = if step.is_loose { tokens.len() } else { step.length };
        for (index, &role) in step.roles.iter().enumerate().filter(|(_, role)| **role != Role::State) {
            let mask = self.mask(step, role, rows);
            self.resize(index, role, rows, mask.width())?;
            self.fill(index, role, tokens, &mask)?;
        }
        let result = self.interpreter.invoke_with(cancel);
        match result {
            Ok(()) => self.fed.extend(tokens),
            // What a cache got past its filled positions stays hidden. Any other state may be half updated.
            Err(_) if !self.model.0.layout.can_rewind() => self.reset(),
            Err(_) => {}
        }
        result
    }

    /// What the next call's tokens see through an input with this role, if it is a mask.
    fn mask(&self, step: &Step, role: Role, rows: usize) -> Mask {
        let layout = &self.model.0.layout;
        let is_local = role == Role::LocalMask;
        let columns = match layout.ring_slots.filter(|_| is_local) {
            None => Columns::Linear(self.capacity),
            Some(slots) if step.signature == DECODE => Columns::Ring(slots),
            Some(slots) => Columns::RingThenTokens(slots),
        };
        let window = layout.window.filter(|_| is_local).unwrap_or(usize::MAX);
        Mask { columns, rows, start: self.fed.len(), window }
    }

    fn resize(&mut self, index: usize, role: Role, rows: usize, mask_width: usize) -> Result<()> {
        let mut shape = Shape::from(self.interpreter.input(index)?.shape());
        if let Some(axis) = role.token_axis(shape.rank()) {
            shape[axis] = rows;
        }
        if let Some(columns) = shape.last_mut().filter(|_| role.is_mask()) {
            *columns = mask_width;
        }
        self.interpreter.resize_input(index, &shape)
    }

    /// The rows after the tokens are padding, which counts on from them.
    fn fill(&mut self, index: usize, role: Role, tokens: &[u32], mask: &Mask) -> Result<()> {
        let Mask { rows, start, .. } = *mask;
        let end = start + tokens.len();
        let token_at = |row: usize| tokens.get(row).copied().unwrap_or(0);
        let input = self.interpreter.input_mut(index)?;
        match role {
            Role::Tokens => write_integers(input, &|row| token_at(row) as usize),
            Role::Positions => write_integers(input, &|row| start + row),
            Role::Range => write_integers(input, &|at| [start, end, end].get(at).copied().unwrap_or(0)),
            Role::Mask | Role::LocalMask => mask.write(input),
            Role::Embeddings(name) => {
                let embedder = self.embedders.iter_mut().find(|embedder| embedder.input == name);
                let embedder =
                    embedder.ok_or_else(|| err!(InvalidModel, "the file has no model that computes '{name}'"))?;
                embedder.embed(&mut (0..rows).map(token_at), input.into_bytes())?;
            }
            Role::State => {}
        }
        Ok(())
    }

    /// Makes room for this many positions. Caches grow by half, so that copying them costs a constant for each token.
    fn reserve(&mut self, positions: usize) -> Result<()> {
        if positions <= self.capacity {
            return Ok(());
        }
        let wanted = (positions + HEADROOM).max(self.capacity + self.capacity / 2);
        let result = self.set_capacity(staggered_stride(wanted).min(self.model.0.layout.context));
        if result.is_err() {
            // Some caches may have grown and others not, so the next call sets them all again.
            self.fed.clear();
            self.capacity = 0;
        }
        result
    }

    fn set_capacity(&mut self, capacity: usize) -> Result<()> {
        self.interpreter.select_signature(Some(DECODE))?;
        let states = &self.model.0.layout.states;
        let mut caches_left = states.iter().filter(|state| state.position_axis.is_some()).count();
        let mut pages: Option<Pages> = None;
        let mut allocate = |len: usize| {
            let sharers = (MAPPING_BYTES / len.max(1)).clamp(1, caches_left);
            caches_left -= 1;
            if let Some(block) = pages.as_mut().and_then(|pages| pages.take(len)) {
                return Ok(block);
            }
            pages = Pages::filled_slowly(sharers * len);
            pages.as_mut().and_then(|pages| pages.take(len)).map_or_else(|| Pages::block(len), Ok)
        };
        for state in states {
            let Some(axis) = state.position_axis else { continue };
            let mut shape = Shape::from(self.interpreter.input(&state.name)?.shape());
            let old_capacity = std::mem::replace(&mut shape[axis], capacity);
            let position_len: usize = shape[axis + 1..].iter().product();
            let old = self.interpreter.replace_input(&state.name, shape, &mut allocate)?;
            let position_bytes = position_len * old.ty.dtype.size();
            let filled = self.fed.len() * position_bytes;
            if filled == 0 {
                continue;
            }
            let new = self.interpreter.input_mut(&state.name)?.into_bytes();
            for (to, from) in
                new.chunks_mut(capacity * position_bytes).zip(old.bytes.chunks(old_capacity * position_bytes))
            {
                to[..filled].copy_from_slice(&from[..filled]);
            }
        }
        self.capacity = capacity;
        Ok(())
    }
}

fn first_capacity(layout: &Layout) -> usize {
    if layout.can_grow { FIRST_CAPACITY.min(layout.context) } else { layout.context }
}

/// The layout has checked that the input is `int32` or `int64`.
fn write_integers(input: TensorViewMut<'_>, value: &dyn Fn(usize) -> usize) {
    let size = input.dtype().size();
    for (index, element) in input.into_bytes().chunks_exact_mut(size).enumerate() {
        element.copy_from_slice(&(value(index) as u64).to_le_bytes()[..size]);
    }
}
