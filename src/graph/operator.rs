//! What an operator is: a rule that turns the types of its inputs into output shapes and a kernel.

use std::any::Any;
use std::fmt;

use super::{Io, Prepare};
use crate::error::Result;
use crate::tensor::Shape;

/// An operation and its attributes, free of any file format.
pub(crate) trait Operator: Any + Send + Sync {
    /// Checks the types, shapes and attributes, and chooses a kernel that may then trust them.
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared>;

    /// The output shapes, or `None` if only a run can tell. Worth overriding where `prepare` is costly.
    fn infer(&self, cx: &Prepare<'_>) -> Result<Option<Vec<Shape>>> {
        shapes_of(self.prepare(cx))
    }

    /// Whether a run reads or changes state. Such a node is neither folded nor dropped.
    fn has_effects(&self) -> bool {
        false
    }

    /// Whether the outputs follow from the shapes of the inputs alone, so that the node folds away in a plan.
    fn reads_only_shapes(&self) -> bool {
        false
    }

    /// The subgraphs that the kernel calls.
    fn subgraphs(&self) -> Vec<usize> {
        Vec::new()
    }

    /// The type's name, for profiles.
    fn name(&self) -> &'static str {
        last_segment(std::any::type_name::<Self>())
    }
}

// These two are out of line, since every operator has its own copy of a default method.
#[inline(never)]
fn shapes_of(prepared: Result<Prepared>) -> Result<Option<Vec<Shape>>> {
    Ok(prepared?.shapes)
}

#[inline(never)]
fn last_segment(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

impl fmt::Debug for dyn Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The code that computes a node's outputs. With static shapes it must not allocate, and it writes every output
/// byte, because the buffers hold leftovers.
pub(crate) type Kernel = Box<dyn FnMut(&Io<'_>) -> Result<()> + Send>;

/// How a node's outputs come about.
pub(crate) enum Action {
    Run(Kernel),
    /// Each output is a run of the first input's bytes, starting at these offsets.
    View(Vec<usize>),
}

/// A node made ready for inputs of certain shapes.
pub(crate) struct Prepared {
    /// `None` if the kernel decides them, and sets its outputs with [`Io::set_output`].
    pub shapes: Option<Vec<Shape>>,
    pub action: Action,
    pub scratch_bytes: usize,
    /// The multiply-accumulates in one run, for profiles.
    pub macs: u64,
    /// The innermost steps in one run, for a kernel that can have far more of them than its tensors have elements.
    pub steps: u64,
}

impl Prepared {
    /// A kernel with one output.
    pub fn new(shape: impl Into<Shape>, kernel: impl FnMut(&Io<'_>) -> Result<()> + Send + 'static) -> Self {
        Self::of(Some(vec![shape.into()]), Action::Run(Box::new(kernel)))
    }

    /// A kernel with any number of outputs.
    pub fn multiple(shapes: Vec<Shape>, kernel: impl FnMut(&Io<'_>) -> Result<()> + Send + 'static) -> Self {
        Self::of(Some(shapes), Action::Run(Box::new(kernel)))
    }

    /// A kernel whose output sizes depend on data, as those of strings always do.
    pub fn dynamic(kernel: impl FnMut(&Io<'_>) -> Result<()> + Send + 'static) -> Self {
        Self::of(None, Action::Run(Box::new(kernel)))
    }

    /// An output that is the first input's bytes from `byte_offset` on, at no cost. Strings can be viewed whole only.
    pub fn view(shape: impl Into<Shape>, byte_offset: usize) -> Self {
        Self::views(vec![shape.into()], vec![byte_offset])
    }

    /// Several outputs that are each a [`Self::view`].
    pub fn views(shapes: Vec<Shape>, byte_offsets: Vec<usize>) -> Self {
        Self::of(Some(shapes), Action::View(byte_offsets))
    }

    /// Asks for working memory, which [`Io::scratch`] then gives.
    pub fn with_scratch(self, scratch_bytes: usize) -> Self {
        Self { scratch_bytes, ..self }
    }

    pub fn with_macs(self, macs: u64) -> Self {
        Self { macs, steps: macs, ..self }
    }

    /// Sets the steps to the product of `factors`.
    pub fn with_steps(self, factors: &[usize]) -> Self {
        Self { steps: factors.iter().fold(1, |steps, &factor| steps.saturating_mul(factor as u64)), ..self }
    }

    fn of(shapes: Option<Vec<Shape>>, action: Action) -> Self {
        Self { shapes, action, scratch_bytes: 0, macs: 0, steps: 0 }
    }
}
