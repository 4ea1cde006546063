//! The prefix beam search of Graves's "Supervised Sequence Labelling with Recurrent Neural Networks".
//!
//! Every probability here is a logarithm.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::Path;
use crate::error::{Result, ensure};
use crate::tensor::{refusal, try_filled, try_push, with_room};

const NEVER: f32 = f32::NEG_INFINITY;

/// A sequence of labels: a shorter one, by its number, and one label more.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Prefix {
    parent: usize,
    label: usize,
}

/// The empty sequence, which is the first.
const ROOT: Prefix = Prefix { parent: usize::MAX, label: usize::MAX };

/// The probability of the steps so far spelling a prefix: with a blank last, with its label last, and in all.
#[derive(Clone, Copy)]
struct Hypothesis {
    prefix: usize,
    blank: f32,
    label: f32,
    total: f32,
}

/// A bid for a place in the next beam: a member of this one, as it is or with a label added.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Bid {
    rank: i32,
    member: usize,
    added: Option<usize>,
}

/// What has become of a member of the beam during a step.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Holds,
    Displaced,
    /// Displaced before its parent's turn to grow. TensorFlow then does not grow it either.
    Forgotten,
}

pub(super) struct Search {
    width: usize,
    prefixes: Vec<Prefix>,
    numbers: HashMap<Prefix, usize>,
    /// For each prefix, its position in the beam.
    members: Vec<Option<usize>>,
    /// The likeliest first.
    beam: Vec<Hypothesis>,
}

impl Search {
    pub fn new(width: usize) -> Self {
        let empty = Hypothesis { prefix: 0, blank: 0.0, label: NEVER, total: 0.0 };
        Self { width, prefixes: vec![ROOT], numbers: HashMap::new(), members: vec![Some(0)], beam: vec![empty] }
    }

    /// `logits` has the blank's last.
    pub fn step(&mut self, logits: &[f32]) -> Result<()> {
        let highest = logits.iter().fold(NEVER, |highest, &logit| highest.max(logit));
        let norm = highest + libm::logf(logits.iter().map(|logit| libm::expf(logit - highest)).sum());
        let chance = |class: usize| logits[class] - norm;
        let blank = logits.len() - 1;

        let mut unchanged = with_room(self.beam.len())?;
        unchanged.extend(self.beam.iter().map(|old| self.unchanged(old, blank, &chance)));
        let bids = self.best_bids(&unchanged, blank, &chance)?;

        let mut next = with_room(bids.len())?;
        for Reverse(Bid { member, added, .. }) in bids.into_sorted_vec() {
            let old = self.beam[member];
            next.push(match added {
                None => unchanged[member],
                Some(label) => {
                    let total = self.before_adding(&old, label) + chance(label);
                    let prefix = self.number_of(Prefix { parent: old.prefix, label })?;
                    Hypothesis { prefix, blank: NEVER, label: total, total }
                }
            });
        }
        self.beam.iter().for_each(|old| self.members[old.prefix] = None);
        next.iter().enumerate().for_each(|(member, new)| self.members[new.prefix] = Some(member));
        self.beam = next;
        Ok(())
    }

    pub fn best(&self, count: usize) -> Result<Vec<Path>> {
        let found = self.beam.len();
        ensure!(count <= found, InvalidValue, "wants {count} paths, and a sequence has only {found}");
        let path = |hypothesis: &Hypothesis| {
            let mut labels = Vec::new();
            let mut prefix = self.prefixes[hypothesis.prefix];
            while prefix != ROOT {
                try_push(&mut labels, prefix.label as i64)?;
                prefix = self.prefixes[prefix.parent];
            }
            labels.reverse();
            Ok(Path { labels, score: hypothesis.total })
        };
        self.beam[..count].iter().map(path).collect()
    }

    /// The position in the beam of a hypothesis's parent.
    fn parent(&self, of: &Hypothesis) -> Option<usize> {
        *self.members.get(self.prefixes[of.prefix].parent)?
    }

    /// The probability from which `label` can follow. A label follows itself only after a blank.
    fn before_adding(&self, to: &Hypothesis, label: usize) -> f32 {
        if self.prefixes[to.prefix].label == label { to.blank } else { to.total }
    }

    /// The same prefix a step later: by a blank, by its last label again, or from its parent.
    fn unchanged(&self, old: &Hypothesis, blank_class: usize, chance: &dyn Fn(usize) -> f32) -> Hypothesis {
        let own = self.prefixes[old.prefix];
        let from_parent = self.parent(old).map_or(NEVER, |parent| self.before_adding(&self.beam[parent], own.label));
        let label = if own == ROOT { NEVER } else { either(old.label, from_parent) + chance(own.label) };
        let blank = old.total + chance(blank_class);
        Hypothesis { prefix: old.prefix, blank, label, total: either(blank, label) }
    }

    /// The heap has the worst bid on top.
    fn best_bids(
        &self,
        unchanged: &[Hypothesis],
        labels: usize,
        chance: &impl Fn(usize) -> f32,
    ) -> Result<BinaryHeap<Reverse<Bid>>> {
        let count = self.beam.len();
        let mut bids = BinaryHeap::from(with_room(self.width.min(count.saturating_mul(labels + 1)))?);
        let mut children = try_filled(count, Vec::new())?;
        for (member, hypothesis) in unchanged.iter().enumerate() {
            bids.push(Reverse(Bid { rank: rank(hypothesis.total), member, added: None }));
            self.parent(hypothesis).into_iter().for_each(|parent| children[parent].push(member));
        }
        let would_win = |bids: &BinaryHeap<Reverse<Bid>>, total: f32| {
            total > NEVER && (bids.len() < self.width || bids.peek().is_some_and(|worst| rank(total) > worst.0.rank))
        };
        let mut standings = try_filled(count, Standing::Holds)?;
        let mut child_by_label = try_filled(labels, None)?;
        for (member, old) in self.beam.iter().enumerate() {
            if standings[member] == Standing::Forgotten || !would_win(&bids, old.total) {
                continue;
            }
            for &child in &children[member] {
                child_by_label[self.prefixes[self.beam[child].prefix].label] = Some(child);
            }
            for (label, child) in child_by_label.iter_mut().enumerate() {
                // A child that is in the beam has made its own bid, which includes this one.
                if let Some(child) = child.take() {
                    if standings[child] == Standing::Displaced {
                        standings[child] = Standing::Forgotten;
                    }
                    continue;
                }
                let total = self.before_adding(old, label) + chance(label);
                if !would_win(&bids, total) {
                    continue;
                }
                if bids.len() == self.width
                    && let Some(Reverse(Bid { member: loser, added: None, .. })) = bids.pop()
                {
                    standings[loser] = Standing::Displaced;
                }
                bids.push(Reverse(Bid { rank: rank(total), member, added: Some(label) }));
            }
        }
        Ok(bids)
    }

    /// A prefix keeps its number if it leaves the beam and comes back, so that its children still find it.
    fn number_of(&mut self, prefix: Prefix) -> Result<usize> {
        self.numbers.try_reserve(1).map_err(|_| refusal(self.numbers.len() * size_of::<(Prefix, usize)>()))?;
        let number = *self.numbers.entry(prefix).or_insert(self.prefixes.len());
        if number == self.prefixes.len() {
            try_push(&mut self.prefixes, prefix)?;
            try_push(&mut self.members, None)?;
        }
        Ok(number)
    }
}

/// The probability of one of two events that exclude each other.
fn either(a: f32, b: f32) -> f32 {
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    if low == NEVER { high } else { high + libm::log1pf(libm::expf(low - high)) }
}

/// An integer that orders as the float does.
fn rank(probability: f32) -> i32 {
    let bits = probability.to_bits() as i32;
    if bits < 0 { bits ^ i32::MAX } else { bits }
}
