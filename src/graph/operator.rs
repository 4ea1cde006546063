//! What an operator is: a rule that gives its outputs' shapes on any machine, and a choice of kernel for this one.

use std::any::Any;
use std::fmt;

use smallvec::SmallVec;

use super::{Io, Operands, Prepare};
use crate::error::Result;
use crate::tensor::Shape;

/// An operation and its attributes, free of any file format.
pub(crate) trait Operator: Any + Send + Sync {
    /// The rule: checks the arity, types, shapes and attributes, and gives the shapes of the outputs.
    ///
    /// It is asked for every node and every new input shape, so it packs nothing and builds no table. Callers go
    /// through [`Operands::infer`], which holds the shapes to the limits.
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred>;

    /// Chooses and builds a kernel, or a view, for operands that [`Self::infer`] has accepted.
    ///
    /// Callers go through [`Prepare::prepare`], which checks the answer.
    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared>;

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

// Out of line, since every operator has its own copy of a default method.
#[inline(never)]
fn last_segment(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

impl fmt::Debug for dyn Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A shape for each output of a node; on the stack for the usual numbers of them.
pub(crate) type Shapes = SmallVec<[Shape; 2]>;

/// What an operator's rule says of the outputs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Inferred {
    Shapes(Shapes),
    /// The shapes depend on data, and the kernel is [`Prepared::dynamic`].
    AtRunTime,
}

impl Inferred {
    // These two are out of line, since every rule ends in one of them.

    /// For a node with one output.
    #[inline(never)]
    pub fn one(shape: impl Into<Shape>) -> Self {
        Self::each(&[shape.into()])
    }

    /// For a node with any number of outputs, or none.
    #[inline(never)]
    pub fn each(shapes: &[Shape]) -> Self {
        let mut all = Shapes::new();
        shapes.iter().for_each(|shape| all.push(shape.into()));
        Self::Shapes(all)
    }

    pub fn shapes(&self) -> Option<&[Shape]> {
        match self {
            Self::Shapes(shapes) => Some(shapes),
            Self::AtRunTime => None,
        }
    }
}

/// The code that computes a node's outputs. With static shapes it must not allocate, and it writes every output
/// byte, because the buffers hold leftovers.
pub(crate) type Kernel = Box<dyn FnMut(&Io<'_>) -> Result<()> + Send>;

/// How a node's outputs come about.
pub(crate) enum Action {
    /// The kernel fills buffers of the shapes that the rule gave.
    Run(Kernel),
    /// The kernel makes its outputs, and sets them with [`Io::set_output`].
    Dynamic(Kernel),
    /// Each output is a run of the first input's bytes, starting at these offsets.
    View(Vec<usize>),
}

/// A node made ready for inputs of certain shapes.
pub(crate) struct Prepared {
    pub action: Action,
    pub scratch_bytes: usize,
    /// Bit `n` is set if the output may lie on input `n`.
    pub overwritable: u8,
    /// Bit `n` is set if no run reads input `n`.
    pub ignored: u32,
    /// The multiply-accumulates in one run, for profiles.
    pub macs: u64,
    /// The innermost steps in one run, for a kernel that can have far more of them than its tensors have elements.
    pub steps: u64,
}

impl Prepared {
    /// A kernel that fills outputs of the shapes that the rule gave.
    pub fn new(kernel: impl FnMut(&Io<'_>) -> Result<()> + Send + 'static) -> Self {
        Self::of(Action::Run(Box::new(kernel)))
    }

    /// A kernel for outputs that have no elements.
    pub fn idle() -> Self {
        Self::new(|_| Ok(()))
    }

    /// A kernel whose outputs' sizes in bytes depend on data, as those of strings do even where their shapes do not.
    pub fn dynamic(kernel: impl FnMut(&Io<'_>) -> Result<()> + Send + 'static) -> Self {
        Self::of(Action::Dynamic(Box::new(kernel)))
    }

    /// An output that is the first input's bytes from `byte_offset` on, at no cost. Strings can be viewed whole only.
    pub fn view(byte_offset: usize) -> Self {
        Self::views(vec![byte_offset])
    }

    /// Several outputs that are each a [`Self::view`].
    pub fn views(byte_offsets: Vec<usize>) -> Self {
        Self::of(Action::View(byte_offsets))
    }

    /// Asks for working memory, which [`Io::scratch`] then gives.
    pub fn with_scratch(self, scratch_bytes: usize) -> Self {
        Self { scratch_bytes, ..self }
    }

    /// Lets the planner put the only output on this input, one of the first eight, if the two have the same size and
    /// nothing else needs the input. [`Io::is_overwritten`] then says so.
    ///
    /// The kernel says this and not the rule, since it depends on the order in which the kernel reads and writes.
    pub fn overwriting(self, input: usize) -> Self {
        Self { overwritable: self.overwritable | 1 << input, ..self }
    }

    /// Says which constants the kernel has a copy of, with a bit for each input. A plan that reads nothing in a model's
    /// file need not check the file before each run.
    pub fn ignoring(self, ignored: u32) -> Self {
        Self { ignored, ..self }
    }

    pub fn with_macs(self, macs: u64) -> Self {
        Self { macs, steps: macs, ..self }
    }

    /// Sets the steps to the product of `factors`.
    pub fn with_steps(self, factors: &[usize]) -> Self {
        Self { steps: factors.iter().fold(1, |steps, &factor| steps.saturating_mul(factor as u64)), ..self }
    }

    fn of(action: Action) -> Self {
        Self { action, scratch_bytes: 0, overwritable: 0, ignored: 0, macs: 0, steps: 0 }
    }
}
