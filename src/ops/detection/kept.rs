//! The boxes that suppression has kept so far, in a list for each class, so that a candidate meets only its rivals.

use super::{Corners, area};
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::lanes::inlined;
use crate::kernels::simd::{Simd, dispatch};
use crate::tensor::{try_filled, with_room};

/// The boxes that are compared with a candidate at once.
const GROUP: usize = 8;

#[derive(Clone, Copy)]
struct Group {
    /// Each of the four sides of every box. Empty boxes and free places hold zeros, which overlap nothing.
    sides: [[f32; GROUP]; 4],
    /// The group of the same list that was filled before.
    older: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct List {
    len: usize,
    newest: Option<usize>,
}

pub(super) struct Kept {
    isa: Isa,
    lists: Vec<List>,
    groups: Vec<Group>,
}

impl Kept {
    /// For `most` boxes in all, with no later allocation.
    pub fn new(isa: Isa, lists: usize, most: usize) -> Result<Self> {
        let groups = with_room(most / GROUP + lists.min(most))?;
        Ok(Self { isa, lists: try_filled(lists, List::default())?, groups })
    }

    pub fn clear(&mut self) {
        self.lists.fill(List::default());
        self.groups.clear();
    }

    pub fn count(&self, list: usize) -> usize {
        self.lists[list].len
    }

    pub fn push(&mut self, list: usize, corners: Corners) {
        let list = &mut self.lists[list];
        let place = list.len % GROUP;
        let group = list.newest.filter(|_| place > 0).unwrap_or_else(|| {
            self.groups.push(Group { sides: Default::default(), older: list.newest });
            self.groups.len() - 1
        });
        let corners = if area(corners) <= 0.0 { Corners::default() } else { corners };
        self.groups[group].sides.iter_mut().zip(corners).for_each(|(sides, side)| sides[place] = side);
        *list = List { len: list.len + 1, newest: Some(group) };
    }

    /// Whether a box of the list overlaps this one by more than `most_overlap`, which is positive.
    pub fn suppresses(&self, list: usize, corners: Corners, most_overlap: f32) -> bool {
        if area(corners) <= 0.0 {
            return false;
        }
        dispatch!(self.isa, |s| self.greatest_overlap(s, list, corners)) > most_overlap
    }

    /// As [`overlap`](super::overlap) with each box of the list, for `corners` that are not empty. NaN is passed over.
    #[inline(always)]
    fn greatest_overlap<S: Simd>(&self, s: S, list: usize, corners: Corners) -> f32 {
        let zero = s.splat(0.0);
        let mut greatest = zero;
        let mut next = self.lists[list].newest;
        while let Some(group) = next {
            let Group { sides, older } = &self.groups[group];
            for at in (0..GROUP).step_by(S::LANES) {
                let side = inlined!(|side: usize| s.load(&sides[side][at..]));
                let common = inlined!(|axis: usize| {
                    let end = s.min(side(axis + 2), s.splat(corners[axis + 2]));
                    s.at_least(s.sub(end, s.max(side(axis), s.splat(corners[axis]))), zero)
                });
                let intersection = s.mul(common(0), common(1));
                let areas = s.add(s.mul(s.sub(side(2), side(0)), s.sub(side(3), side(1))), s.splat(area(corners)));
                greatest = s.at_least(s.div(intersection, s.sub(areas, intersection)), greatest);
            }
            next = *older;
        }
        s.max_lanes(greatest)
    }
}
