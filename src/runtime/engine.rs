//! What the executors of one interpreter share: threads, state, the bodies of control flow, the cancel flag.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::executor::Caller;
use super::{Executor, NodeProfile};
use crate::error::{Result, err};
use crate::graph::{Host, Recycler, Setup, State, Subgraph};
use crate::limits::Limit;
use crate::tensor::Tensor;
use crate::threads::{FlushDenormals, Stop};

pub(crate) struct Engine {
    pub setup: Setup,
    pub state: State,
    /// Set from any thread to stop the invoke. The interpreter clears it.
    pub cancelled: Arc<AtomicBool>,
    /// By the number that operators call them by.
    bodies: Vec<Option<Body>>,
}

struct Body {
    graph: Arc<Subgraph>,
    /// More than one only if the body calls itself.
    idle: Vec<Executor>,
}

impl Engine {
    pub fn new(setup: Setup) -> Self {
        Self { setup, state: State::default(), cancelled: Arc::default(), bodies: Vec::new() }
    }

    pub fn body(&self, subgraph: usize) -> Option<&Subgraph> {
        Some(&self.bodies.get(subgraph)?.as_ref()?.graph)
    }

    pub fn add_body(&mut self, subgraph: usize, graph: Arc<Subgraph>) {
        self.bodies.resize_with(self.bodies.len().max(subgraph + 1), || None);
        self.bodies[subgraph] = Some(Body { graph, idle: Vec::new() });
    }

    pub fn invoke(&mut self, executor: &mut Executor, profile: Option<&mut Vec<NodeProfile>>) -> Result<()> {
        self.setup.pool.replace_inherited_workers();
        let _flush = FlushDenormals::new();
        let Self { setup, state, cancelled, bodies } = self;
        executor.invoke(setup, &mut Invocation { setup, state, stop: Stop::new(cancelled), bodies, depth: 0 }, profile)
    }
}

struct Invocation<'a> {
    setup: &'a Setup,
    state: &'a mut State,
    stop: Stop<'a>,
    bodies: &'a mut [Option<Body>],
    depth: usize,
}

impl Invocation<'_> {
    fn body(&mut self, subgraph: usize) -> Result<&mut Body> {
        let body = self.bodies.get_mut(subgraph).and_then(Option::as_mut);
        body.ok_or_else(|| err!(InvalidModel, "subgraph {subgraph} does not exist"))
    }

    /// An idle executor of a subgraph, or else one that `create` makes.
    fn borrow(&mut self, subgraph: usize, create: fn(Arc<Subgraph>) -> Result<Executor>) -> Result<Executor> {
        let body = self.body(subgraph)?;
        body.idle.pop().map_or_else(|| create(body.graph.clone()), Ok)
    }

    /// Lets `run` call subgraphs, one level deeper.
    fn as_caller(&mut self, recycler: &mut Recycler, run: &mut dyn FnMut(&mut Caller<'_>) -> Result<()>) -> Result<()> {
        // This bounds the stack that an invoke needs.
        Limit::Nesting.check(self.depth as u64 + 1)?;
        self.depth += 1;
        let result = run(&mut Caller { setup: self.setup, host: self, recycler });
        self.depth -= 1;
        result
    }
}

impl Host for Invocation<'_> {
    fn state(&mut self) -> &mut State {
        self.state
    }

    fn stop(&self) -> &Stop<'_> {
        &self.stop
    }

    fn call(
        &mut self,
        subgraph: usize,
        inputs: &[Tensor],
        outputs: &mut Vec<Tensor>,
        recycler: &mut Recycler,
    ) -> Result<()> {
        let mut executor = self.borrow(subgraph, Executor::of_body)?;
        let result = self.as_caller(recycler, &mut |caller| executor.call(inputs, outputs, caller));
        self.body(subgraph)?.idle.push(executor);
        result
    }

    fn repeat(
        &mut self,
        condition: usize,
        body: usize,
        values: &mut Vec<Tensor>,
        recycler: &mut Recycler,
    ) -> Result<()> {
        let mut test = self.borrow(condition, Executor::of_body)?;
        let mut step = self.borrow(body, Executor::of_loop_body)?;
        let result = self.as_caller(recycler, &mut |caller| {
            while test.holds_of(values, caller)? {
                step.advance(values, caller)?;
            }
            Ok(())
        });
        self.body(body)?.idle.push(step);
        self.body(condition)?.idle.push(test);
        result
    }
}
