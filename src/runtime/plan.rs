//! Turns a graph and the shapes of its inputs into steps, and a home for every value.

use super::arena::{self, Request};
use crate::error::{Result, err};
use crate::graph::{Action, Eager, Kernel, Operands, Place, Prepare, Prepared, Setup, Subgraph, ValueId};
use crate::kernels::dot::{Family, Word};
use crate::optimize;
use crate::tensor::{DType, Shape, TensorType};

/// Where a value's bytes are during a run.
#[derive(Clone, Copy, Debug)]
pub(super) enum Home {
    /// In a constant or an input, from `offset` on.
    Constant {
        owner: ValueId,
        offset: usize,
    },
    Input {
        index: usize,
        offset: usize,
    },
    /// In one of the arena's buffers.
    Arena {
        buffer: usize,
        offset: usize,
    },
    /// In a tensor of its own, because its size is known only as it is computed.
    Late,
}

impl Home {
    fn shifted(mut self, by: usize) -> Self {
        if let Self::Constant { offset, .. } | Self::Input { offset, .. } | Self::Arena { offset, .. } = &mut self {
            *offset += by;
        }
        self
    }
}

pub(super) enum Work {
    /// A kernel whose buffers have fixed sizes. `places` is filled in once their addresses are known.
    Static { kernel: Kernel, scratch: usize, places: Vec<Place> },
    /// A node that is prepared as it runs. The `dying` values are not read again.
    Late { eager: Eager, dying: Vec<ValueId> },
}

pub(super) struct Step {
    /// A position in the plan's graph.
    pub node: usize,
    pub work: Work,
    pub macs: u64,
}

pub(super) struct Plan {
    pub input_shapes: Vec<Shape>,
    pub graph: Subgraph,
    pub steps: Vec<Step>,
    /// For each value; the type is absent from a late one.
    pub homes: Vec<(Home, Option<TensorType>)>,
    /// The offset and the size of each buffer in the arena.
    pub buffers: Vec<(usize, usize)>,
    pub arena_size: usize,
}

impl Plan {
    pub fn new(graph: &Subgraph, input_shapes: Vec<Shape>, setup: &Setup) -> Result<Self> {
        let mut graph = graph.clone();
        optimize::specialize(&mut graph, &input_shapes, setup)?;
        setup.weights.expect(packed_size(&graph, setup));
        let mut planner = Planner::new(&graph);
        for (index, node) in graph.nodes.iter().enumerate() {
            planner.add(index, setup).map_err(|error| error.within(&node.origin))?;
        }
        planner.end_lives();
        let Planner { steps, homes, requests, .. } = planner;
        let (offsets, arena_size) = arena::lay_out(&requests)?;
        let buffers = offsets.into_iter().zip(requests).map(|(offset, request)| (offset, request.size)).collect();
        let typed = |(home, value): (Home, &crate::graph::Value)| match home {
            Home::Late => (home, None),
            _ => (home, value.ty()),
        };
        let homes = homes.into_iter().zip(&graph.values).map(typed).collect();
        Ok(Self { input_shapes, graph, steps, homes, buffers, arena_size })
    }
}

/// About what the graph's weights take once they are packed.
fn packed_size(graph: &Subgraph, setup: &Setup) -> usize {
    let widens_bytes = Family::integer(setup.isa).word() == Word::Pair;
    let is_widened = |dtype| dtype == DType::F16 || (widens_bytes && matches!(dtype, DType::I8 | DType::U8));
    let constants = graph.values.iter().filter_map(|value| Some((value.dtype, value.constant.as_ref()?.len())));
    constants.fold(0, |sum, (dtype, len)| sum.saturating_add(len << usize::from(is_widened(dtype))))
}

struct Planner<'a> {
    graph: &'a Subgraph,
    steps: Vec<Step>,
    homes: Vec<Home>,
    requests: Vec<Request>,
    last_use: Vec<Option<usize>>,
}

impl<'a> Planner<'a> {
    fn new(graph: &'a Subgraph) -> Self {
        let home = |id: ValueId| match graph[id].constant {
            Some(_) => Home::Constant { owner: id, offset: 0 },
            None => Home::Late,
        };
        let mut homes: Vec<Home> = (0..graph.values.len()).map(ValueId).map(home).collect();
        for (index, id) in graph.inputs.iter().enumerate() {
            homes[id.0] = Home::Input { index, offset: 0 };
        }
        Self { graph, steps: Vec::new(), last_use: vec![None; homes.len()], homes, requests: Vec::new() }
    }

    fn add(&mut self, index: usize, setup: &Setup) -> Result<()> {
        let node = &self.graph.nodes[index];
        let (work, macs) = match self.prepare(index, setup)? {
            Some(Prepared { action: Action::View(offsets), .. }) => {
                let source = node.input(0).ok_or_else(|| err!(Internal, "a view has no input"))?;
                for (id, offset) in node.outputs.iter().zip(offsets) {
                    self.homes[id.0] = self.homes[source.0].shifted(offset);
                }
                return Ok(());
            }
            Some(Prepared { action: Action::Run(kernel), scratch_bytes, macs, .. }) => {
                for &id in &node.outputs {
                    let ty = self.graph[id].ty().ok_or_else(|| err!(Internal, "an output has no shape"))?;
                    let buffer = self.request(ty.byte_size()?)?;
                    self.homes[id.0] = Home::Arena { buffer, offset: 0 };
                }
                (Work::Static { kernel, scratch: self.request(scratch_bytes)?, places: Vec::new() }, macs)
            }
            Some(Prepared { action: Action::Dynamic(_), .. }) | None => {
                (Work::Late { eager: Eager::default(), dying: Vec::new() }, 0)
            }
        };
        for id in node.present_inputs().chain(node.outputs.iter().copied()) {
            self.keep(id, self.steps.len());
        }
        self.steps.push(Step { node: index, work, macs });
        Ok(())
    }

    /// The node's kernel, if the shapes of all its tensors are known before the run.
    fn prepare(&self, index: usize, setup: &Setup) -> Result<Option<Prepared>> {
        let node = &self.graph.nodes[index];
        let planned = || node.outputs.iter().map(|&id| self.graph[id].shape.as_ref());
        let reads_late = node.present_inputs().any(|id| matches!(self.homes[id.0], Home::Late));
        if reads_late || planned().any(|shape| shape.is_none()) {
            return Ok(None);
        }
        let Some(operands) = Operands::of_node(node, self.graph) else { return Ok(None) };
        // The rule is asked again, because fusion has made nodes that it has not seen.
        let inferred = operands.infer(&*node.op)?;
        let Some(shapes) = inferred.shapes() else { return Ok(None) };
        if !shapes.iter().eq(planned().flatten()) {
            return Err(err!(Internal, "the kernel's shapes are not those that were inferred"));
        }
        let cx = Prepare::new(operands, inferred, setup);
        match cx.prepare(&*node.op) {
            Ok(prepared) => Ok(Some(prepared)),
            Err(_) if cx.is_waiting() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn request(&mut self, size: usize) -> Result<usize> {
        isize::try_from(size).map_err(|_| err!(LimitExceeded, "{size} bytes do not fit in the address space"))?;
        self.requests.push(Request { size, first: self.steps.len(), last: self.steps.len() });
        Ok(self.requests.len() - 1)
    }

    fn keep(&mut self, id: ValueId, through_step: usize) {
        match self.homes[id.0] {
            Home::Arena { buffer, .. } => self.requests[buffer].last = through_step,
            Home::Late => self.last_use[id.0] = Some(through_step),
            Home::Constant { .. } | Home::Input { .. } => {}
        }
    }

    /// Keeps the outputs past the last step, and tells each late step which values it is the last to read.
    fn end_lives(&mut self) {
        self.graph.outputs.iter().for_each(|&id| self.keep(id, self.steps.len()));
        for (id, last_use) in self.last_use.iter().enumerate() {
            if let Some(Step { work: Work::Late { dying, .. }, .. }) = last_use.and_then(|at| self.steps.get_mut(at)) {
                dying.push(ValueId(id));
            }
        }
    }
}
