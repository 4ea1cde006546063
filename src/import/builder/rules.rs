//! Asks an operator's rule for the shapes of a new node, whose inputs may have free sizes.
//!
//! A rule takes only known sizes. So it is asked in two trials, with every free size at a first value and then at a
//! greater one, and an output's size counts as fixed if both trials agree on it. That is sound if every size which
//! depends on a free one grows between the trials, which the caller sees to:
//!
//! - Most operators copy, add or multiply sizes, and for those 1 and 2 will do.
//! - One that divides a size, or needs a least size, is given [`Trials`] that lie a whole step apart.
//! - Where a free size must equal a fixed one, the input is first [narrowed](Symbol::narrowed) to it.
//! - A slice stops growing, and a reshape takes its sizes from values, so no trials suit them. Their callers state
//!   what is known, through [`Symbol::apply_stating`].
//!
//! If the rule refuses only the second trial, nothing can be told, and every size of the outputs is free.

use std::rc::Rc;
use std::sync::Arc;

use super::dims::{Dim, fixed};
use super::symbol::{Builder, Referent, Symbol};
use crate::error::{Error, Result, err};
use crate::graph::{Inferred, Operand, Operands, Operator, Value};
use crate::tensor::{Bytes, DType, MAX_RANK, Shape, TensorType};

#[derive(Clone, Copy)]
enum Trial {
    First,
    Second,
}

/// The values that one free size takes.
#[derive(Clone, Copy)]
struct TrialSizes {
    first: usize,
    step: usize,
}

impl TrialSizes {
    const USUAL: Self = Self { first: 1, step: 1 };

    fn at(self, trial: Trial) -> usize {
        match trial {
            Trial::First => self.first,
            Trial::Second => self.first.saturating_add(self.step),
        }
    }
}

/// How the trials of one node differ from the usual ones.
#[derive(Clone, Default)]
pub(crate) struct Trials {
    /// For some axes of the first input.
    axes: Vec<(usize, TrialSizes)>,
    sizes_input: Option<usize>,
}

impl Trials {
    /// If this axis of the first input is free, tries it at `first` and at `first + step`.
    pub fn along(mut self, axis: usize, first: usize, step: usize) -> Self {
        self.axes.push((axis, TrialSizes { first, step }));
        self
    }

    /// Says that the input at `position` holds sizes or counts. Each that is not known is tried as a free size.
    pub fn with_sizes_at(self, position: usize) -> Self {
        Self { sizes_input: Some(position), ..self }
    }

    fn of_axis(&self, position: usize, axis: usize) -> TrialSizes {
        let listed = self.axes.iter().find(|&&(listed, _)| position == 0 && listed == axis);
        listed.map_or(TrialSizes::USUAL, |&(_, sizes)| sizes)
    }
}

/// A node that is about to be added.
struct Question<'a> {
    op: &'a dyn Operator,
    inputs: &'a [&'a Symbol],
    dtypes: &'a [DType],
    trials: &'a Trials,
}

impl Question<'_> {
    /// Whether the trials differ at all.
    fn has_free_size(&self) -> bool {
        let has_unknown_sizes =
            self.trials.sizes_input.is_some_and(|position| self.inputs[position].all_ints().is_none());
        has_unknown_sizes || self.inputs.iter().any(|input| input.shape.contains(&None))
    }

    /// The shape of each output, or `None` if the rule leaves them to a run.
    fn answer(&self) -> Result<Option<Vec<Vec<Dim>>>> {
        let Inferred::Shapes(first) = self.ask(Trial::First).map_err(|error| self.explained(error))? else {
            return Ok(None);
        };
        if !self.has_free_size() {
            return Ok(Some(first.iter().map(|shape| fixed(shape)).collect()));
        }
        let second = self.ask(Trial::Second).unwrap_or(Inferred::AtRunTime);
        let agreed = |(output, shape): (usize, &Shape)| {
            let other = second.shapes().map_or(&[][..], |shapes| &shapes[output][..]);
            shape.iter().enumerate().map(|(axis, size)| (other.get(axis) == Some(size)).then_some(*size)).collect()
        };
        Ok(Some(first.iter().enumerate().map(agreed).collect()))
    }

    fn ask(&self, trial: Trial) -> Result<Inferred> {
        // Strings are moved as numbers are, but a rule leaves a string output to the run, which decides its bytes.
        let moves_strings = self.dtypes.contains(&DType::String);
        let as_asked = |dtype: DType| if moves_strings && dtype == DType::String { DType::I32 } else { dtype };

        let values: Vec<Option<Bytes>> =
            (0..self.inputs.len()).map(|position| self.values(position, trial)).collect::<Result<_>>()?;
        let mut operands = Vec::new();
        for (position, (input, values)) in self.inputs.iter().zip(&values).enumerate() {
            let size = |(axis, size): (usize, &Dim)| size.unwrap_or(self.trials.of_axis(position, axis).at(trial));
            let shape: Shape = input.shape.iter().enumerate().map(size).collect();
            shape.checked_elements()?;
            let ty = TensorType::new(as_asked(input.dtype), shape);
            let constant = values.as_ref().filter(|_| ty.dtype == input.dtype);
            operands.push(Some(Operand { ty, constant, current: None }));
        }
        let outputs: Vec<Value> = self.dtypes.iter().map(|&dtype| Value::new("", as_asked(dtype))).collect();
        Operands::new(&operands, &outputs.iter().collect::<Vec<_>>()).infer(self.op)
    }

    /// The bytes of an input, if it is a constant or a list of integers that the trial knows.
    fn values(&self, position: usize, trial: Trial) -> Result<Option<Bytes>> {
        let input = self.inputs[position];
        if let Referent::Constant(tensor) = &input.referent {
            return Ok(Some(tensor.bytes.clone()));
        }
        let count = match input.shape[..] {
            [] => 1,
            [Some(count)] if count <= MAX_RANK => count,
            _ => return Ok(None),
        };
        let tried = (self.trials.sizes_input == Some(position)).then(|| TrialSizes::USUAL.at(trial) as i64);
        let known = |index: usize| *input.ints.as_ref()?.get(index)?;
        let Some(ints) = (0..count).map(|index| known(index).or(tried)).collect::<Option<Vec<i64>>>() else {
            return Ok(None);
        };
        let narrowed = || ints.iter().map(|&int| i32::try_from(int).ok()).collect::<Option<Vec<i32>>>();
        match input.dtype {
            DType::I64 => Bytes::copy_of(bytemuck::cast_slice(&ints)).map(Some),
            DType::I32 => narrowed().map(|ints| Bytes::copy_of(bytemuck::cast_slice(&ints))).transpose(),
            _ => Ok(None),
        }
    }

    /// A rule's message shows the sizes of the trial, so the shapes as the model has them go before it.
    fn explained(&self, error: Error) -> Error {
        const MOST_SHOWN: usize = 4;
        let shown: Vec<String> = self.inputs.iter().take(MOST_SHOWN).map(ToString::to_string).collect();
        let note = if self.has_free_size() { ", with a size tried for each ?" } else { "" };
        error.within(&format_args!("{} of {}{note}", self.op.name(), shown.join(" and ")))
    }
}

impl Builder {
    /// Adds a node with outputs of these types, whose shapes its rule gives.
    pub fn node(
        self: &Rc<Self>,
        op: Arc<dyn Operator>,
        inputs: &[&Symbol],
        dtypes: &[DType],
        trials: &Trials,
    ) -> Result<Vec<Symbol>> {
        let shapes = Question { op: &*op, inputs, dtypes, trials }.answer()?;
        let shapes = shapes.ok_or_else(|| err!(Unsupported, "the shape of its {} depends on data", op.name()))?;
        self.node_of_shapes(op, inputs, dtypes.iter().copied().zip(shapes).collect())
    }
}

impl Symbol {
    /// Adds a node whose inputs are this symbol and then `others`, and whose one output has this symbol's type.
    pub fn apply(&self, op: impl Operator, others: &[&Self]) -> Result<Self> {
        self.apply_as(self.dtype, op, others)
    }

    /// [`Self::apply`], for an output of another type.
    pub fn apply_as(&self, dtype: DType, op: impl Operator, others: &[&Self]) -> Result<Self> {
        self.apply_shared(dtype, Arc::new(op), others, &Trials::default())
    }

    /// [`Self::apply`], for an operator that the usual trials do not suit.
    pub fn apply_trying(&self, trials: &Trials, op: impl Operator, others: &[&Self]) -> Result<Self> {
        self.apply_shared(self.dtype, Arc::new(op), others, trials)
    }

    /// For an operator that no trials suit. The output has the `stated` shape, unless the rule can be asked exactly.
    pub fn apply_stating(&self, dtype: DType, stated: Vec<Dim>, op: impl Operator, others: &[&Self]) -> Result<Self> {
        self.apply_shared_stating(dtype, stated, Arc::new(op), others)
    }

    // These two are not generic, so that there is one copy of each for all the operators.
    fn apply_shared(&self, dtype: DType, op: Arc<dyn Operator>, others: &[&Self], trials: &Trials) -> Result<Self> {
        Ok(self.builder().node(op, &[&[self], others].concat(), &[dtype], trials)?.remove(0))
    }

    fn apply_shared_stating(
        &self,
        dtype: DType,
        stated: Vec<Dim>,
        op: Arc<dyn Operator>,
        others: &[&Self],
    ) -> Result<Self> {
        let inputs = [&[self], others].concat();
        let question = Question { op: &*op, inputs: &inputs, dtypes: &[dtype], trials: &Trials::default() };
        let exact = if question.has_free_size() { None } else { question.answer()? };
        let shape = exact.map_or(stated, |mut shapes| shapes.remove(0));
        Ok(self.builder().node_of_shapes(op, &inputs, vec![(dtype, shape)])?.remove(0))
    }

    /// The elements of a short list of integers, if all are known.
    fn all_ints(&self) -> Option<Vec<i64>> {
        self.ints.as_ref()?.iter().copied().collect()
    }

    /// The same value, with `size` along `axis` if that is free. For an operator that accepts no other size there.
    pub fn narrowed(&self, axis: usize, size: Dim) -> Self {
        self.changed(|facts| facts.shape[axis] = facts.shape[axis].or(size))
    }

    /// Narrows each of `parts` to the fixed sizes that the others have along the same axis, counted from the last.
    ///
    /// `binds` is given such an axis and a fixed size, and says whether the other parts must have that size too.
    pub(super) fn narrowed_together(parts: &[&Self], binds: &dyn Fn(usize, usize) -> bool) -> Vec<Self> {
        let rank = parts.iter().map(|part| part.rank()).max().unwrap_or(0);
        let binding = |from_last: usize| {
            let mut sizes = parts.iter().filter_map(|part| *part.shape.iter().nth_back(from_last)?);
            sizes.find(|&size| binds(from_last, size))
        };
        let bindings: Vec<Dim> = (0..rank).map(binding).collect();
        let narrow = |shape: &mut [Dim]| {
            shape.iter_mut().rev().zip(&bindings).for_each(|(size, binding)| *size = size.or(*binding));
        };
        parts.iter().map(|part| part.changed(|facts| narrow(&mut facts.shape))).collect()
    }

    /// Narrows symbols that must all have one shape.
    pub fn of_one_shape(parts: &[&Self]) -> Vec<Self> {
        Self::narrowed_together(parts, &|_, _| true)
    }

    /// [`Self::apply_as`], with all the inputs in one list, which is not empty.
    pub fn apply_to_all(dtype: DType, op: impl Operator, inputs: &[Self]) -> Result<Self> {
        inputs[0].apply_as(dtype, op, &inputs[1..].iter().collect::<Vec<_>>())
    }
}
