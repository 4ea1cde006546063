//! Walks a model's graphs and functions, keeps their names, and hands each node to its row.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::attributes::Attributes;
use super::node::NodeReader;
use super::tensors::Storage;
use super::{order, proto, rows, types};
use crate::error::{Error, ErrorKind, Result, ensure, err};
use crate::graph::{Origin, Subgraph, Value};
use crate::import::builder::{Sheet, Term};
use crate::limits::Limit;
use crate::ops::missing::Missing;
use crate::ops::movement::Identity;
use crate::ops::quantize::Dequantize;
use crate::tensor::{DType, Tensor};

/// What all the graphs of a model share.
pub(super) struct Context<'a> {
    pub storage: &'a Storage<'a>,
    /// By domain, name and overload.
    functions: HashMap<[&'a str; 3], &'a proto::Function>,
    /// The first is a place for the primary graph.
    subgraphs: RefCell<Vec<Subgraph>>,
    /// The nodes and tensors so far. Functions that each call the next twice make them grow exponentially.
    size: Cell<u64>,
    /// Whether a node was missing, so that the types after it are guesses.
    has_guessed: Cell<bool>,
}

/// The main graph, or one call of a function.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub opsets: &'a [proto::Opset],
    /// The attributes of the call, and then the function's defaults.
    pub arguments: Option<(&'a Attributes<'a>, &'a [proto::Attribute])>,
    /// How many calls and bodies it lies within.
    pub depth: u64,
}

/// The names of one graph or function.
pub(super) struct Scope<'a> {
    pub context: &'a Context<'a>,
    pub sheet: &'a Sheet,
    pub frame: Frame<'a>,
    pub terms: HashMap<&'a str, Term<'a>>,
    /// The inputs of a function that its call leaves out.
    pub absent: HashSet<&'a str>,
    /// What the file says of its values, if they are those that an app can name.
    declared: Option<HashMap<&'a str, &'a proto::ValueInfo>>,
}

/// The primary graph, and then the bodies of control flow.
pub(super) fn model(model: &proto::Model, storage: &Storage<'_>) -> Result<Vec<Subgraph>> {
    let graph = model.graph.as_ref().ok_or_else(|| err!(InvalidModel, "the ONNX model has no graph"))?;
    ensure!(!model.opsets.is_empty(), InvalidModel, "the ONNX model names no opset, and may be truncated");
    let functions =
        model.functions.iter().map(|function| ([&*function.domain, &function.name, &function.overload], function));
    let context = Context {
        storage,
        functions: functions.collect(),
        subgraphs: vec![Subgraph::default()].into(),
        size: Cell::new(0),
        has_guessed: Cell::new(false),
    };
    let sheet = Sheet::new(Origin::new("", ""));
    let mut scope = Scope::new(&context, &sheet, Frame { opsets: &model.opsets, arguments: None, depth: 0 });
    scope.declared = Some(graph.values.iter().chain(&graph.outputs).map(|info| (&*info.name, info)).collect());
    scope.add_initializers(graph)?;
    for input in &graph.inputs {
        scope.add_input(input).map_err(|error| error.within(&format_args!("input '{}'", input.name.escape_debug())))?;
    }
    scope.add_nodes(&graph.nodes)?;
    let outputs = graph.outputs.iter().map(|output| scope.output(output)).collect::<Result<Vec<_>>>()?;
    let mut subgraphs = context.subgraphs.take();
    subgraphs[0] = sheet.finish(&outputs)?;
    Ok(subgraphs)
}

impl Context<'_> {
    /// Gives the subgraph's number.
    pub fn add_subgraph(&self, subgraph: Subgraph) -> Result<usize> {
        self.grow(subgraph.inputs.len())?;
        let mut subgraphs = self.subgraphs.borrow_mut();
        subgraphs.push(subgraph);
        Ok(subgraphs.len() - 1)
    }

    /// A number that no other node is given.
    pub fn serial_number(&self) -> i64 {
        self.size.get() as i64
    }

    pub fn grow(&self, more: usize) -> Result<()> {
        self.size.set(self.size.get().saturating_add(more as u64));
        Limit::Nodes.check(self.size.get())
    }
}

impl Frame<'_> {
    pub fn deeper(self) -> Result<Self> {
        let depth = self.depth + 1;
        Limit::Nesting.check(depth).map_err(|error| error.within(&"functions call themselves, or nest too deeply"))?;
        Ok(Self { depth, ..self })
    }
}

impl<'a> Scope<'a> {
    pub fn new(context: &'a Context<'a>, sheet: &'a Sheet, frame: Frame<'a>) -> Self {
        Self { context, sheet, frame, terms: HashMap::new(), absent: HashSet::new(), declared: None }
    }

    pub fn get(&self, name: &str) -> Result<Term<'a>> {
        self.terms.get(name).copied().ok_or_else(|| err!(InvalidModel, "nothing writes '{}'", name.escape_debug()))
    }

    /// Lowers a body, whose inputs and captured values have been named, and gives its outputs.
    pub fn add_body(&mut self, graph: &'a proto::Graph) -> Result<Vec<Term<'a>>> {
        self.add_initializers(graph)?;
        self.add_nodes(&graph.nodes)?;
        graph.outputs.iter().map(|output| self.get(&output.name)).collect()
    }

    /// A constant, in the type that it is computed in.
    pub fn constant(&self, tensor: Tensor) -> Term<'a> {
        let dtype = types::computed(tensor.ty.dtype);
        let stored = self.sheet.constant(tensor);
        // A layer sees past this node, and reads its weights from the file.
        if stored.dtype() == dtype { stored } else { stored.apply_as(dtype, Dequantize, &[]) }
    }

    fn add_initializers(&mut self, graph: &'a proto::Graph) -> Result<()> {
        self.context.grow(graph.initializers.len() + graph.sparse_initializers.len())?;
        let dense = graph.initializers.iter().map(|tensor| (tensor, self.context.storage.tensor(tensor)));
        let sparse = graph.sparse_initializers.iter().filter_map(|sparse| sparse.values.as_ref());
        let sparse = sparse.map(|values| (values, Err(err!(Unsupported, "Serin lacks sparse initializers"))));
        for (proto::Tensor { name, .. }, tensor) in dense.chain(sparse) {
            self.sheet.page().origin = Origin::new("Initializer", name);
            let term = match tensor {
                Ok(tensor) => self.constant(tensor),
                Err(error) if error.kind() == ErrorKind::Unsupported => self.missing(&error, &[], &[DType::F32])[0],
                Err(error) => return Err(error.within(&format_args!("tensor '{}'", name.escape_debug()))),
            };
            self.define(name, term)?;
        }
        Ok(())
    }

    fn add_input(&mut self, input: &'a proto::ValueInfo) -> Result<()> {
        // Older exporters list the weights among the inputs.
        if self.terms.contains_key(&*input.name) {
            return Ok(());
        }
        self.sheet.page().origin = Origin::new("Input", &input.name);
        let dtype = input.dtype();
        let value = Value::new(&*input.name, dtype.clone().unwrap_or(DType::Variant));
        let given = self.sheet.add(Value { declared: input.shape()?, ..value });
        let term = match dtype {
            Ok(dtype) => given.cast(types::computed(dtype)),
            Err(error) => self.missing(&error, &[given], &[DType::F32])[0],
        };
        self.terms.insert(&input.name, term);
        Ok(())
    }

    fn output(&self, output: &proto::ValueInfo) -> Result<Term<'a>> {
        let term = self.get(&output.name)?;
        self.sheet.page().origin = Origin::new("Output", &output.name);
        let converted = match output.dtype() {
            _ if term.dtype() == DType::Variant => {
                self.missing(&err!(Unsupported, "a model's outputs must be tensors"), &[term], &[DType::F32])[0]
            }
            Ok(dtype) if types::computed(dtype) == term.dtype() => term.cast(dtype),
            _ => term,
        };
        let graph = &mut self.sheet.page().graph;
        graph[term.id].name = "".into();
        graph[converted.id].name = output.name.as_str().into();
        let declared = output.shape().ok().flatten();
        if declared.is_some() && !graph.inputs.contains(&converted.id) {
            graph[converted.id].declared = declared;
        }
        Ok(converted)
    }

    fn add_nodes(&mut self, nodes: &'a [proto::Node]) -> Result<()> {
        order::sorted(nodes)?.into_iter().try_for_each(|index| self.add_node(&nodes[index], index))
    }

    fn add_node(&mut self, node: &'a proto::Node, index: usize) -> Result<()> {
        let label = if node.name.is_empty() { index.to_string() } else { node.name.clone() };
        let origin = Origin::new(rows::qualified_name(&node.domain, &node.operator), label);
        self.sheet.page().origin = origin.clone();
        self.lower_node(node).map_err(|error| error.within(&origin))
    }

    fn lower_node(&mut self, node: &'a proto::Node) -> Result<()> {
        self.context.grow(1 + node.inputs.len().max(node.outputs.len()) / 4)?;
        let is_given = |name: &str| !name.is_empty() && !self.absent.contains(name);
        let given = |name: &String| is_given(name).then(|| self.get(name)).transpose();
        let inputs: Vec<Option<Term<'a>>> = node.inputs.iter().map(given).collect::<Result<_>>()?;
        let first_node = self.sheet.page().graph.nodes.len();
        let first_value = self.sheet.page().graph.values.len();
        let mut outputs = match self.context.functions.get(&[&*node.domain, &node.operator, &node.overload]) {
            Some(function) => self.call(function, node, &inputs)?,
            None => self.apply_row(node, &inputs, first_node)?,
        };
        Limit::Nodes.check(self.sheet.page().graph.values.len() as u64)?;
        for name in node.outputs.iter().skip(outputs.len()) {
            // This counts against the model only if something reads it.
            let lacking = err!(Unsupported, "Serin lacks output {} of this operator", outputs.len());
            outputs.push(match name.as_str() {
                "" => self.sheet.int(0),
                _ => self.missing(&lacking, &[], &[self.guessed_type(name, None)])[0],
            });
        }
        for (name, term) in node.outputs.iter().zip(outputs).filter(|(name, _)| !name.is_empty()) {
            let is_taken = term.id.0 < first_value || !self.sheet.page().graph[term.id].name.is_empty();
            self.define(name, if is_taken && self.declared.is_some() { self.copy(term) } else { term })?;
        }
        self.record_wiring(node, &inputs, first_node);
        Ok(())
    }

    /// The node's outputs, from its row or else from a stand-in.
    fn apply_row(&self, node: &'a proto::Node, inputs: &[Option<Term<'a>>], first: usize) -> Result<Vec<Term<'a>>> {
        let lowered = NodeReader::new(self, node, inputs).and_then(|reader| reader.lower());
        let is_excused = |error: &Error| match error.kind() {
            ErrorKind::TypeMismatch => self.context.has_guessed.get(),
            kind => kind == ErrorKind::Unsupported,
        };
        match lowered {
            Ok(outputs) => Ok(outputs.into_iter().map(|id| self.sheet.term(id)).collect()),
            Err(error) if is_excused(&error) => {
                self.sheet.page().graph.nodes.truncate(first);
                self.context.has_guessed.set(true);
                let dtypes = node.outputs.iter().map(|name| self.guessed_type(name, inputs.first().copied().flatten()));
                let present: Vec<Term<'a>> = inputs.iter().flatten().copied().collect();
                Ok(self.missing(&error, &present, &Vec::from_iter(dtypes)))
            }
            Err(error) => Err(error),
        }
    }

    fn call(
        &self,
        function: &proto::Function,
        node: &proto::Node,
        inputs: &[Option<Term<'a>>],
    ) -> Result<Vec<Term<'a>>> {
        let attributes = Attributes::new(node, self.frame);
        let opsets = if function.opsets.is_empty() { self.frame.opsets } else { &function.opsets };
        let frame = Frame { opsets, arguments: Some((&attributes, &function.defaults)), ..self.frame.deeper()? };
        let mut scope = Scope::new(self.context, self.sheet, frame);
        for (position, name) in function.inputs.iter().enumerate() {
            match inputs.get(position).copied().flatten() {
                Some(term) => _ = scope.terms.insert(name, term),
                None => _ = scope.absent.insert(name),
            }
        }
        let origin = self.sheet.page().origin.clone();
        scope.add_nodes(&function.nodes)?;
        self.sheet.page().origin = origin;
        function.outputs.iter().map(|name| Ok(self.sheet.term(scope.get(name)?.id))).collect()
    }

    fn guessed_type(&self, name: &str, first_input: Option<Term<'_>>) -> DType {
        let declared = self.declared.as_ref().and_then(|declared| declared.get(name)?.dtype().ok());
        declared.map(types::computed).or(first_input.map(Term::dtype)).unwrap_or(DType::F32)
    }

    fn missing(&self, error: &Error, inputs: &[Term<'_>], dtypes: &[DType]) -> Vec<Term<'a>> {
        self.sheet.emit(Arc::new(Missing { reason: error.message().to_owned() }), inputs, dtypes)
    }

    /// Another value with the same contents, which can have a name of its own.
    fn copy(&self, term: Term<'a>) -> Term<'a> {
        term.constant().map_or_else(|| term.apply(Identity, &[]), |tensor| self.sheet.constant(tensor))
    }

    fn define(&mut self, name: &'a str, term: Term<'a>) -> Result<()> {
        let is_new = self.terms.insert(name, term).is_none();
        let Some(declared) = &self.declared else { return Ok(()) };
        ensure!(is_new, InvalidModel, "two tensors are named '{}'", name.escape_debug());
        let value = &mut self.sheet.page().graph[term.id];
        value.name = name.into();
        value.declared = declared.get(name).filter(|_| value.constant.is_none()).and_then(|info| info.shape().ok()?);
        Ok(())
    }

    /// Tells the nodes from `first` on how the file wires the one that they stand for.
    fn record_wiring(&self, node: &proto::Node, inputs: &[Option<Term<'_>>], first: usize) {
        let inputs = inputs.iter().map(|input| input.map(|input| input.id)).collect();
        let outputs = node.outputs.iter().filter_map(|name| Some(self.terms.get(name.as_str())?.id)).collect();
        let mut page = self.sheet.page();
        let bare = page.origin.clone();
        let wiring = Some((inputs, outputs));
        let wired =
            Arc::new(Origin { kind: bare.kind.clone(), label: bare.label.clone(), wiring, ..Origin::default() });
        // The nodes of a function keep their own origins.
        for node in page.graph.nodes[first..].iter_mut().filter(|node| Arc::ptr_eq(&node.origin, &bare)) {
            node.origin = wired.clone();
        }
    }
}
