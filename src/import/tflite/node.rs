//! One operator of a subgraph, and what a row of the operator tables is given to read it with.

use std::collections::HashMap;
use std::sync::Arc;

use super::names::BUILTIN_NAMES;
use super::schema::{operator, operator_code, subgraph};
use super::{File, builtins, custom, tensors};
use crate::error::{ErrorKind, Result, err};
use crate::graph::{Node, Operator, Origin, Subgraph, Value, ValueId};
use crate::import::flatbuffer::Table;
use crate::kernels::Clamp;
use crate::ops::missing::Missing;
use crate::ops::window::Padding;
use crate::tensor::{DType, Tensor};

/// Makes the operator of a node. An `Unsupported` error leaves the model loadable, with the node missing.
pub(super) type Import = fn(&mut NodeReader<'_>) -> Result<Arc<dyn Operator>>;

/// An operator's name in the format, and how to import it.
pub(super) type Row = (&'static str, Import);

/// Ends a row.
pub(super) fn op(operator: impl Operator) -> Result<Arc<dyn Operator>> {
    Ok(Arc::new(operator))
}

/// An entry of the file's list of operators.
pub(super) struct Code {
    name: String,
    is_custom: bool,
    import: Option<Import>,
}

impl Code {
    pub fn read(table: Table<'_>) -> Result<Self> {
        // Older files fill in only the narrow field.
        let code = table.get::<i32>(operator_code::BUILTIN)?.max(table.get::<i8>(operator_code::OLD_BUILTIN)?.into());
        let (name, is_custom) = match BUILTIN_NAMES.get(code as usize) {
            Some(&"CUSTOM") => (table.string(operator_code::CUSTOM)?.into_owned(), true),
            Some(&name) => (name.to_owned(), false),
            None => (format!("BUILTIN_{code}"), false),
        };
        let mut rows = if is_custom { custom::TABLES } else { builtins::TABLES }.iter().copied().flatten();
        Ok(Self { import: rows.find(|row| row.0 == name).map(|row| row.1), name, is_custom })
    }
}

/// A node on its way into the graph. A row may change its wiring, and add nodes before and after it.
pub(super) struct NodeReader<'a> {
    /// The builtin options, whose fields count from zero in the schema's order.
    pub options: Table<'a>,
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<ValueId>,
    /// Tensors that only carry the quantisation of an operator's inner results.
    pub intermediates: Vec<Option<ValueId>>,
    /// Nodes that are added here run before this one.
    pub graph: &'a mut Subgraph,
    /// Nodes that run after this one.
    pub followers: Vec<Node>,
    pub origin: Arc<Origin>,
    resources: &'a mut HashMap<Vec<u8>, i32>,
    codes: &'a [Code],
    subgraphs: &'a [Table<'a>],
}

impl NodeReader<'_> {
    pub fn custom_options(&self) -> &[u8] {
        self.origin.options.as_deref().unwrap_or_default()
    }

    pub fn add_constant(&mut self, tensor: Tensor) -> ValueId {
        self.graph.add_value(Value::from_tensor("", tensor))
    }

    /// Gives the outputs the types that the operator always has, whatever the file says, as LiteRT does.
    pub fn declare_outputs(&mut self, dtypes: &[DType]) {
        for (&id, &dtype) in self.outputs.iter().zip(dtypes) {
            // A constant cannot be an output, which is reported later; its type must go on matching its bytes.
            if self.graph[id].constant.is_none() {
                (self.graph[id].dtype, self.graph[id].quantization) = (dtype, None);
            }
        }
    }

    /// The number of a piece of state: the same for the same name, throughout the model.
    pub fn resource(&mut self, name: &[u8]) -> i32 {
        let next = self.resources.len() as i32;
        *self.resources.entry(name.to_vec()).or_insert(next)
    }

    /// The names of the operators in one of the file's subgraphs.
    pub fn operators_of(&self, index: usize) -> Result<Vec<&str>> {
        let missing = || err!(InvalidModel, "subgraph {index}, or one of its operators, does not exist");
        let name = |table: Table<'_>| {
            Ok(&*self.codes.get(table.get::<u32>(operator::CODE)? as usize).ok_or_else(missing)?.name)
        };
        self.subgraphs.get(index).ok_or_else(missing)?.tables(subgraph::OPERATORS)?.into_iter().map(name).collect()
    }

    /// An `ActivationFunctionType` option. As in LiteRT, the two that are not clamps have no effect.
    pub fn clamp(&self, field: u16) -> Result<Clamp> {
        match self.options.get::<i8>(field)? {
            0 | 4 | 5 => Ok(Clamp::NONE),
            1 => Ok(Clamp::RELU),
            2 => Ok(Clamp { min: -1.0, max: 1.0 }),
            3 => Ok(Clamp::RELU6),
            other => Err(err!(Unsupported, "fused activation {other} is unknown")),
        }
    }

    /// A `Padding` option.
    pub fn padding(&self, field: u16) -> Result<Padding> {
        match self.options.get::<i8>(field)? {
            0 => Ok(Padding::Same),
            1 => Ok(Padding::VALID),
            other => Err(err!(Unsupported, "padding {other} is unknown")),
        }
    }
}

/// Appends the nodes for one operator.
pub(super) fn read(
    file: &mut File<'_>,
    table: Table<'_>,
    label: String,
    tensors: usize,
    graph: &mut Subgraph,
) -> Result<()> {
    let index = table.get::<u32>(operator::CODE)?;
    let code = file.codes.get(index as usize);
    let code = code.ok_or_else(|| err!(InvalidModel, "node {label} has operator {index}, which does not exist"))?;
    let (offset, size) = (table.get(operator::CUSTOM_OPTIONS_OFFSET)?, table.get(operator::CUSTOM_OPTIONS_SIZE)?);
    let options = file.data(table.bytes_in_place(operator::CUSTOM_OPTIONS)?, offset, size)?;
    table.charge(code.name.len() + options.as_ref().map_or(0, |options| options.len()))?;
    let mut origin = Origin { kind: code.name.clone(), label, options, ..Origin::default() };
    origin.builtin_options = builtin_options(table)?.position().map(|position| (file.bytes.clone(), position));
    origin.wiring = Some(read_wiring(table, tensors).map_err(|error| error.within(&origin))?);
    let origin = Arc::new(origin);
    read_node(table, code, &origin, tensors, graph, &mut file.resources, (&file.codes, &file.subgraphs))
        .map_err(|error| error.within(&origin))
}

fn builtin_options(table: Table<'_>) -> Result<Table<'_>> {
    let options = table.table(operator::OPTIONS)?;
    if options.is_present() { Ok(options) } else { table.table(operator::OPTIONS_2) }
}

fn optional_ids(table: Table<'_>, field: u16, tensors: usize) -> Result<Vec<Option<ValueId>>> {
    let id = |index: i32| (index != -1).then(|| tensors::id(index, tensors)).transpose();
    table.vector(field)?.into_iter().map(id).collect()
}

fn read_wiring(table: Table<'_>, tensors: usize) -> Result<(Vec<Option<ValueId>>, Vec<ValueId>)> {
    let outputs = table.vector(operator::OUTPUTS)?.into_iter().map(|id| tensors::id(id, tensors));
    Ok((optional_ids(table, operator::INPUTS, tensors)?, outputs.collect::<Result<_>>()?))
}

fn read_node(
    table: Table<'_>,
    code: &Code,
    origin: &Arc<Origin>,
    tensors: usize,
    graph: &mut Subgraph,
    resources: &mut HashMap<Vec<u8>, i32>,
    (codes, subgraphs): (&[Code], &[Table<'_>]),
) -> Result<()> {
    let (inputs, outputs) = origin.wiring.clone().unwrap_or_default();
    #[cfg(feature = "graphdef")]
    if code.is_custom && code.name.starts_with("Flex") {
        return crate::import::graphdef::flex::import(graph, origin, inputs, outputs);
    }
    let mut reader = NodeReader {
        options: builtin_options(table)?,
        inputs,
        outputs,
        intermediates: optional_ids(table, operator::INTERMEDIATES, tensors)?,
        graph,
        followers: Vec::new(),
        origin: origin.clone(),
        resources,
        codes,
        subgraphs,
    };
    let op = match code.import.map_or_else(|| Err(err!(Unsupported, "{}", advice(code))), |import| import(&mut reader))
    {
        Err(error) if error.kind() == ErrorKind::Unsupported => Arc::new(Missing { reason: error.to_string() }),
        imported => imported?,
    };
    let NodeReader { inputs, outputs, followers, origin, .. } = reader;
    graph.nodes.push(Node { op, inputs, outputs, origin });
    graph.nodes.extend(followers);
    Ok(())
}

fn advice(code: &Code) -> &'static str {
    match code {
        Code { is_custom: false, .. } => "Serin lacks this builtin operator: convert without it, or register your own",
        Code { name, .. } if name.starts_with("Flex") => {
            "this TensorFlow operator needs a build with the `graphdef` feature, or your own code for it"
        }
        _ => "this is a custom operator: register its code with the interpreter's resolver",
    }
}
