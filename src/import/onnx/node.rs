//! What a row sees of a node.

use std::cell::Cell;
use std::ops::Deref;

use super::attributes::Attributes;
use super::lower::Scope;
use super::{proto, rows, types};
use crate::error::{Result, bail, ensure, err};
use crate::graph::ValueId;
use crate::import::builder::{Sheet, Term};
use crate::tensor::{DType, Tensor};

/// A node's outputs. It may lack some at the end.
pub(super) type Lowered<'a> = Result<Vec<Term<'a>>>;

pub(super) struct NodeReader<'a> {
    pub scope: &'a Scope<'a>,
    pub sheet: &'a Sheet,
    pub def: &'a proto::Node,
    /// The version of the node's domain.
    pub opset: i64,
    attributes: Attributes<'a>,
    /// Each, and whether the row has asked for it.
    inputs: Vec<(Option<Term<'a>>, Cell<bool>)>,
}

impl<'a> Deref for NodeReader<'a> {
    type Target = Attributes<'a>;

    fn deref(&self) -> &Attributes<'a> {
        &self.attributes
    }
}

impl<'a> NodeReader<'a> {
    pub fn new(scope: &'a Scope<'a>, def: &'a proto::Node, inputs: &[Option<Term<'a>>]) -> Result<Self> {
        let domain = rows::domain_name(&def.domain);
        let opset = scope.frame.opsets.iter().find(|opset| rows::domain_name(&opset.domain) == domain);
        let unknown = || err!(Unsupported, "the model names no opset for the domain {}", domain.escape_debug());
        Ok(Self {
            scope,
            sheet: scope.sheet,
            def,
            opset: opset.ok_or_else(unknown)?.version,
            attributes: Attributes::new(def, scope.frame),
            inputs: inputs.iter().map(|&input| (input, Cell::new(false))).collect(),
        })
    }

    /// Applies the node's row, and checks that it has taken all of the node into account.
    pub fn lower(&self) -> Result<Vec<ValueId>> {
        let lowered = rows::lower(self).and_then(|outputs| {
            self.attributes.check_all_are_read()?;
            if let Some(index) = self.inputs.iter().position(|(input, is_read)| input.is_some() && !is_read.get()) {
                bail!(Unsupported, "Serin lacks its input {index}");
            }
            Ok(outputs.iter().map(|output| output.id).collect())
        });
        lowered.map_err(|error| match error.kind() {
            crate::ErrorKind::Unsupported => {
                let domain = rows::domain_name(&self.def.domain).escape_debug();
                err!(Unsupported, "{error} (domain {domain}, opset {})", self.opset)
            }
            _ => error,
        })
    }

    pub fn optional(&self, index: usize) -> Option<Term<'a>> {
        let (input, is_read) = self.inputs.get(index)?;
        is_read.set(true);
        *input
    }

    pub fn input(&self, index: usize) -> Result<Term<'a>> {
        self.optional(index).ok_or_else(|| err!(InvalidModel, "input {index} is missing"))
    }

    /// The first inputs.
    pub fn first<const N: usize>(&self) -> Result<[Term<'a>; N]> {
        let mut inputs = [self.input(0)?; N];
        for (index, input) in inputs.iter_mut().enumerate() {
            *input = self.input(index)?;
        }
        Ok(inputs)
    }

    /// All the inputs from `first` on.
    pub fn rest(&self, first: usize) -> Result<Vec<Term<'a>>> {
        (first..self.inputs.len()).map(|index| self.input(index)).collect()
    }

    /// A list that older opsets have as an attribute, and newer ones as an input. It is empty if there is neither.
    pub fn list(&self, attribute: &str, index: usize) -> Term<'a> {
        let listed = self.get(attribute).map_or(&[][..], |attribute| &attribute.ints);
        self.optional(index).unwrap_or_else(|| self.sheet.ints(listed))
    }

    /// The values of a constant, for a row that builds them into an operator. Feeding it would then have no effect,
    /// so it loses its name.
    pub fn take_constant(&self, term: Term<'_>) -> Option<Tensor> {
        term.constant().inspect(|_| self.unname(term))
    }

    /// For a value that the row has built into an operator.
    pub fn unname(&self, term: Term<'_>) {
        self.sheet.page().graph[term.id].name = "".into();
    }

    /// [`Self::take_constant`], of a short list of integers.
    pub fn take_ints(&self, term: Term<'_>) -> Option<Vec<i64>> {
        term.constant_ints().inspect(|_| _ = self.take_constant(term))
    }

    /// The element type that an attribute names, as it is computed.
    pub fn dtype(&self, name: &str, default: DType) -> Result<DType> {
        match self.int(name, 0) {
            0 => Ok(default),
            code => types::stored(code).map(types::computed),
        }
    }

    pub fn output_count(&self) -> usize {
        self.def.outputs.len()
    }

    pub fn has_output(&self, index: usize) -> bool {
        self.def.outputs.get(index).is_some_and(|name| !name.is_empty())
    }

    /// Refuses an attribute that has another value than the one that the row assumes.
    pub fn assume(&self, name: &str, value: i64) -> Result<()> {
        let given = self.int(name, value);
        ensure!(given == value, Unsupported, "Serin lacks this operator with '{name}' set to {given}");
        Ok(())
    }
}
