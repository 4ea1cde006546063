//! Finds the conditionals and loops in TensorFlow 1's control flow.
//!
//! There a `Switch` sends a value down one of its outputs, a node runs only if all its inputs came, and a `Merge`
//! passes on whichever one did. `Enter`, `NextIteration` and `Exit` carry values into, around and out of a loop's
//! frame. So each node runs under a set of guards, which follow from those of its inputs.

use std::collections::{HashMap, HashSet};

use super::body::{Body, Edge};
use crate::error::{Result, bail, ensure};

/// The most guards on one node. A loop takes two.
const MAX_GUARDS: usize = 64;

/// Something that must hold for a node to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Guard {
    /// The predicate chooses this output of its switches.
    Branch { predicate: Edge, taken: usize },
    /// The run is within this loop.
    Frame(usize),
}

/// What a node is to the structure.
#[derive(Clone, Debug, Default)]
pub(super) enum Role {
    #[default]
    Plain,
    /// In a branch that a constant predicate never takes.
    Dead,
    /// A `Switch`, and the only output that it can take if its predicate is a constant.
    Switch {
        predicate: Edge,
        only: Option<usize>,
    },
    /// A `Merge` that can receive only this one of its inputs.
    Passes(usize),
    /// A `Merge` that ends a conditional. For each branch, the position of the input that it gives.
    Choice {
        predicate: Edge,
        inputs: Vec<usize>,
    },
    /// A `Merge` that heads a loop.
    Variable {
        frame: usize,
        initial: Edge,
        next: Edge,
    },
    Exit {
        frame: usize,
    },
    /// A `Merge` whose inputs are not the branches of one predicate.
    Unstructured,
}

#[derive(Clone, Default)]
pub(super) struct Position {
    pub role: Role,
    /// Those of a `Switch` leave out its own predicate.
    pub guards: Vec<Guard>,
    /// The most conditionals that end on any path to the node. Those that end at one level are independent.
    pub level: usize,
    /// How many of its outputs the targets reach to. No node need read them.
    ports_targeted: usize,
    /// The innermost loop.
    frame: Option<usize>,
    /// Whether running the node may check an assertion or fill a table.
    has_effects: bool,
    /// Sorting by this puts all the inputs of a conditional or a loop before any of its results.
    rank: usize,
}

#[derive(Default)]
pub(super) struct Frame {
    parent: Option<usize>,
    /// The `LoopCond` node.
    pub condition: Option<usize>,
    /// What the loop as a whole waits for.
    members: Vec<usize>,
    first_exit: Option<usize>,
}

/// The structure of the part of a body that some targets need.
pub(super) struct Flow<'a> {
    pub body: &'a Body,
    pub positions: Vec<Position>,
    pub frames: Vec<Frame>,
    frames_by_name: HashMap<&'a [u8], usize>,
    /// The tensors that come from outside, with the value of each that is a constant scalar.
    given: HashMap<Edge, Option<i64>>,
}

impl<'a> Flow<'a> {
    /// `has_effects` tells whether a node matters although nothing reads it.
    pub fn new(
        body: &'a Body,
        targets: &[Edge],
        given: HashMap<Edge, Option<i64>>,
        has_effects: &dyn Fn(usize) -> bool,
    ) -> Result<Self> {
        let positions = vec![Position::default(); body.vertices.len()];
        let mut flow = Self { body, positions, frames: Vec::new(), frames_by_name: HashMap::new(), given };
        let roots: Vec<usize> = targets.iter().filter(|edge| !flow.is_given(**edge)).map(|edge| edge.node).collect();
        for node in flow.sort(&roots)? {
            flow.positions[node] = flow.place(node, has_effects(node))?;
        }
        for edge in targets.iter().filter(|edge| !edge.is_control()) {
            let ports = &mut flow.positions[edge.node].ports_targeted;
            *ports = (edge.port + 1).max(*ports);
        }
        // Now that the loops are known, their exits wait for them as a whole.
        let mut order = flow.sort(&roots)?;
        for &node in &order {
            let before = flow.predecessors(node).into_iter().map(|input| flow.positions[input].level).max();
            let position = &mut flow.positions[node];
            position.level = before.unwrap_or(0) + usize::from(matches!(position.role, Role::Choice { .. }));
        }
        order.sort_by_key(|&node| flow.positions[node].level);
        order.into_iter().enumerate().for_each(|(rank, node)| flow.positions[node].rank = rank);
        Ok(flow)
    }

    /// How many outputs the node must have, for its readers and for the targets.
    pub fn ports_wanted(&self, node: usize) -> usize {
        self.body.vertices[node].ports_read.max(self.positions[node].ports_targeted)
    }

    /// Whether the node runs wherever `guards` hold.
    pub fn runs_under(&self, node: usize, guards: &[Guard]) -> bool {
        self.positions[node].guards.iter().all(|guard| guards.contains(guard))
    }

    pub fn is_dead(&self, edge: Edge) -> bool {
        !self.is_given(edge)
            && match self.positions[edge.node].role {
                Role::Switch { only: Some(only), .. } => !edge.is_control() && edge.port != only,
                Role::Dead => true,
                _ => false,
            }
    }

    /// The nodes that `targets` need, in the order to lower them, and the edges at which `stop` ended the search.
    pub fn walk(&self, targets: &[Edge], stop: &dyn Fn(Edge) -> bool) -> (Vec<usize>, Vec<Edge>) {
        let mut nodes = Vec::new();
        let mut boundary = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = targets.to_vec();
        while let Some(edge) = pending.pop() {
            if self.is_dead(edge) {
                continue;
            }
            if self.is_given(edge) || stop(edge) {
                boundary.push(edge);
            } else if seen.insert(edge.node) {
                nodes.push(edge.node);
                let vertex = &self.body.vertices[edge.node];
                let position = &self.positions[edge.node];
                pending.extend(&vertex.inputs);
                let effects = vertex.controls.iter().filter(|&&control| self.positions[control].has_effects);
                pending.extend(effects.map(|&control| Edge::control(control)));
                if let Role::Choice { predicate, .. } = position.role {
                    pending.push(predicate);
                }
            }
        }
        nodes.sort_by_key(|&node| self.positions[node].rank);
        boundary.sort();
        boundary.dedup();
        (nodes, boundary)
    }

    /// A fed tensor stands for its node's having run, too.
    fn is_given(&self, edge: Edge) -> bool {
        self.given.contains_key(&if edge.is_control() { Edge::first(edge.node) } else { edge })
    }

    fn is_back_edge(&self, node: usize, input: Edge) -> bool {
        self.body.op(node) == "Merge" && self.body.op(input.node) == "NextIteration"
    }

    /// The data and control inputs that are neither given nor the way back to a loop's head.
    fn arrivals(&self, node: usize) -> impl Iterator<Item = Edge> {
        let vertex = &self.body.vertices[node];
        let edges = vertex.inputs.iter().copied().chain(vertex.controls.iter().copied().map(Edge::control));
        edges.filter(move |&edge| !self.is_given(edge) && !self.is_back_edge(node, edge))
    }

    fn predecessors(&self, node: usize) -> Vec<usize> {
        let mut nodes: Vec<usize> = self.arrivals(node).map(|edge| edge.node).collect();
        if let Role::Exit { frame } = self.positions[node].role {
            match self.frames[frame].first_exit {
                Some(first) if first != node => nodes.push(first),
                _ => nodes.extend(&self.frames[frame].members),
            }
        }
        nodes
    }

    /// The nodes that `roots` need, each after its predecessors.
    fn sort(&self, roots: &[usize]) -> Result<Vec<usize>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            New,
            Open,
            Done,
        }
        let mut marks = vec![Mark::New; self.positions.len()];
        let mut order = Vec::new();
        let mut roots = roots.iter().rev().copied().collect::<Vec<_>>();
        while let Some(root) = roots.pop() {
            let mut stack = vec![(root, false)];
            while let Some((node, is_closing)) = stack.pop() {
                match marks[node] {
                    Mark::Open if is_closing => {
                        marks[node] = Mark::Done;
                        order.push(node);
                    }
                    Mark::Open => bail!(InvalidModel, "node {:?} is in a cycle", self.body.vertices[node].def.name),
                    Mark::Done => {}
                    Mark::New => {
                        marks[node] = Mark::Open;
                        stack.push((node, true));
                        stack.extend(self.predecessors(node).into_iter().rev().map(|input| (input, false)));
                        let inputs = self.body.vertices[node].inputs.iter();
                        roots.extend(inputs.filter(|&&input| self.is_back_edge(node, input)).map(|input| input.node));
                    }
                }
            }
        }
        Ok(order)
    }

    fn guards_of(&self, edge: Edge) -> Vec<Guard> {
        if self.is_given(edge) {
            return Vec::new();
        }
        let Position { role, guards, .. } = &self.positions[edge.node];
        let own = match *role {
            Role::Switch { predicate, only: None } if !edge.is_control() => {
                Some(Guard::Branch { predicate, taken: edge.port })
            }
            _ => None,
        };
        guards.iter().copied().chain(own).collect()
    }

    fn guards_of_all(&self, edges: impl Iterator<Item = Edge>) -> Vec<Guard> {
        let mut guards = Vec::new();
        for guard in edges.flat_map(|edge| self.guards_of(edge)) {
            if guards.len() <= MAX_GUARDS && !guards.contains(&guard) {
                guards.push(guard);
            }
        }
        guards
    }

    /// The position of a node, from those of its inputs.
    fn place(&mut self, node: usize, has_effects: bool) -> Result<Position> {
        let body = self.body;
        let def = &self.body.vertices[node].def;
        let before = || self.arrivals(node).map(|edge| &self.positions[edge.node]);
        let mut position = Position {
            frame: before().find_map(|input| input.frame),
            has_effects: has_effects || before().any(|input| input.has_effects),
            guards: self.guards_of_all(self.arrivals(node)),
            ..Position::default()
        };
        ensure!(position.guards.len() <= MAX_GUARDS, LimitExceeded, "control flow nests too deep at {:?}", def.name);
        if body.op(node) == "Merge" {
            (position.role, position.guards) = self.place_merge(node, position.frame);
            return Ok(position);
        }
        if self.arrivals(node).any(|edge| self.is_dead(edge)) {
            return Ok(Position { role: Role::Dead, ..position });
        }
        match (body.op(node), &body.vertices[node].inputs[..], position.frame) {
            ("Switch" | "_SwitchN", &[_, predicate], _) => {
                let predicate = self.origin_of(predicate);
                let settled = position.guards.iter().find_map(|guard| taken_by(*guard, predicate));
                let last = def.int_or("num_outs", 2).saturating_sub(1).max(0);
                let chosen = self.scalar(predicate).map(|value| if (0..last).contains(&value) { value } else { last });
                position.role = Role::Switch { predicate, only: settled.or(chosen.map(|port| port as usize)) };
            }
            ("Enter", [_], parent) => {
                let frame = *self.frames_by_name.entry(def.text("frame_name")).or_insert(self.frames.len());
                if frame == self.frames.len() {
                    self.frames.push(Frame { parent, ..Frame::default() });
                }
                self.frames[frame].members.push(node);
                position.frame = Some(frame);
                position.guards.push(Guard::Frame(frame));
            }
            ("NextIteration", [_], Some(frame)) => self.frames[frame].members.push(node),
            ("LoopCond", [_], Some(frame)) => {
                self.frames[frame].members.push(node);
                self.frames[frame].condition = Some(node);
            }
            ("Exit", [_], Some(frame)) => {
                let Frame { parent, condition, first_exit, .. } = &mut self.frames[frame];
                first_exit.get_or_insert(node);
                let of_loop = |guard: Guard| condition.and_then(|node| taken_by(guard, Edge::first(node))).is_some();
                position.guards.retain(|&guard| guard != Guard::Frame(frame) && !of_loop(guard));
                position.role = Role::Exit { frame };
                position.frame = *parent;
            }
            _ => {}
        }
        Ok(position)
    }

    fn place_merge(&self, node: usize, frame: Option<usize>) -> (Role, Vec<Guard>) {
        let inputs = &self.body.vertices[node].inputs;
        let next = inputs.iter().copied().find(|&input| self.is_back_edge(node, input));
        let is_live = |input: Edge| !self.is_back_edge(node, input) && !self.is_dead(input);
        let live: Vec<usize> = (0..inputs.len()).filter(|&index| is_live(inputs[index])).collect();
        let mut guards = self.guards_of_all(live.iter().map(|&index| inputs[index]));
        let role = match (&live[..], next, frame) {
            ([], ..) => Role::Dead,
            (&[only], Some(next), Some(frame)) => Role::Variable { frame, initial: inputs[only], next },
            (&[only], None, _) => Role::Passes(only),
            (&[first, ..], None, _) => {
                let choice = self.guards_of(inputs[first]).into_iter().rev().find_map(|guard| {
                    let Guard::Branch { predicate, .. } = guard else { return None };
                    Some((predicate, self.branches(inputs, &live, predicate)?))
                });
                choice.map_or(Role::Unstructured, |(predicate, inputs)| {
                    guards.retain(|&guard| taken_by(guard, predicate).is_none());
                    Role::Choice { predicate, inputs }
                })
            }
            _ => Role::Unstructured,
        };
        if matches!(role, Role::Unstructured) {
            guards.clear();
        }
        (role, guards)
    }

    /// The `live` positions in the order of the branches, if `predicate` gives each input a branch of its own.
    fn branches(&self, inputs: &[Edge], live: &[usize], predicate: Edge) -> Option<Vec<usize>> {
        let mut branches = vec![None; live.len()];
        for &index in live {
            let taken = self.guards_of(inputs[index]).into_iter().find_map(|guard| taken_by(guard, predicate))?;
            *branches.get_mut(taken)? = Some(index);
        }
        branches.into_iter().collect()
    }

    /// The first tensor that has the same value as `edge`, so that copies of one predicate compare equal.
    fn origin_of(&self, mut edge: Edge) -> Edge {
        while !self.is_given(edge)
            && matches!(self.body.op(edge.node), "Identity" | "PlaceholderWithDefault" | "Switch" | "_SwitchN")
            && let Some(&input) = self.body.vertices[edge.node].inputs.first()
        {
            edge = input;
        }
        edge
    }

    fn scalar(&self, edge: Edge) -> Option<i64> {
        match self.given.get(&edge) {
            Some(&value) => value,
            None => super::types::scalar(self.body.vertices[edge.node].constant.as_ref()?.as_ref().ok()?),
        }
    }
}

/// The branch that `guard` asks for, if it is about `predicate`.
fn taken_by(guard: Guard, predicate: Edge) -> Option<usize> {
    match guard {
        Guard::Branch { predicate: own, taken } if own == predicate => Some(taken),
        _ => None,
    }
}
