//! One operator of a subgraph, and what a row of the operator tables is given to read it with.

use std::collections::HashMap;
use std::sync::Arc;

use super::names::BUILTIN_NAMES;
use super::schema::{NO_TENSOR, activation, operator, operator_code, padding, stablehlo_composite, subgraph};
use super::{File, kept, tensors};
use crate::error::{ErrorKind, Result, err};
use crate::graph::{Node, Operator, Origin, Subgraph, ValueId};
use crate::import::builder::AddNodes;
use crate::import::flatbuffer::Table;
use crate::kernels::Clamp;
use crate::ops::missing::Missing;
use crate::ops::window::{Padding, Stepping};
use crate::tensor::DType;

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
        let builtin = BUILTIN_NAMES.get(code as usize).copied();
        let is_custom = builtin == Some("CUSTOM");
        let name = match builtin {
            Some(_) if is_custom => table.string(operator_code::CUSTOM)?.into_owned(),
            Some(name) => name.to_owned(),
            None => format!("BUILTIN_{code}"),
        };
        Ok(Self { import: kept::find_import(&name, is_custom), name, is_custom })
    }
}

/// The fields of an operator's options that say how its window moves along each spatial axis, outermost first.
pub(super) struct SteppingFields<const AXES: usize> {
    pub padding: u16,
    pub strides: [u16; AXES],
    /// `None` if the operator cannot be dilated.
    pub dilations: Option<[u16; AXES]>,
}

/// A node on its way into the graph. A row may change its wiring, and add nodes before and after it.
pub(super) struct NodeReader<'a> {
    /// The builtin options, whose fields `schema` names.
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

impl AddNodes for NodeReader<'_> {
    fn graph(&mut self) -> &mut Subgraph {
        self.graph
    }

    fn origin(&self) -> Arc<Origin> {
        self.origin.clone()
    }
}

impl NodeReader<'_> {
    pub fn custom_options(&self) -> &[u8] {
        self.origin.options.as_deref().unwrap_or_default()
    }

    /// The input at this position, unless it is left out.
    pub fn input(&self, position: usize) -> Option<ValueId> {
        self.inputs.get(position).copied().flatten()
    }

    /// Gives the outputs the types that the operator always has, whatever the file says, as LiteRT does.
    pub fn declare_outputs(&mut self, dtypes: &[DType]) {
        for (&id, &dtype) in self.outputs.iter().zip(dtypes) {
            // A constant cannot be an output, which is reported later; its type must go on matching its bytes.
            if self.graph[id].constant.is_none() {
                self.graph[id].dtype = dtype;
                self.graph[id].quantization = None;
            }
        }
    }

    /// The number of a piece of state: the same for the same name, throughout the model.
    pub fn resource(&mut self, name: &[u8]) -> i32 {
        resource(self.resources, name)
    }

    /// The names of the operators in one of the file's subgraphs.
    pub fn operators_of(&self, index: usize) -> Result<Vec<&str>> {
        let missing = || err!(InvalidModel, "subgraph {index}, or one of its operators, does not exist");
        let name = |table: Table<'_>| {
            Ok(&*self.codes.get(table.get::<u32>(operator::CODE)? as usize).ok_or_else(missing)?.name)
        };
        self.subgraphs.get(index).ok_or_else(missing)?.tables(subgraph::OPERATORS)?.into_iter().map(name).collect()
    }

    /// An option that names a fused activation.
    pub fn clamp(&self, field: u16) -> Result<Clamp> {
        let code = self.options.get(field)?;
        clamp_of(code).ok_or_else(|| err!(Unsupported, "fused activation {code} is unknown"))
    }

    pub fn stepping<const AXES: usize>(&self, fields: &SteppingFields<AXES>) -> Result<[Stepping; AXES]> {
        let padding = match self.options.get(fields.padding)? {
            padding::SAME => Padding::Same,
            padding::VALID => Padding::VALID,
            other => return Err(err!(Unsupported, "padding {other} is unknown")),
        };
        let mut axes = [Stepping { padding, ..Stepping::UNIT }; AXES];
        for (axis, stepping) in axes.iter_mut().enumerate() {
            stepping.stride = self.options.size(fields.strides[axis])?;
            if let Some(dilations) = fields.dilations {
                stepping.dilation = self.options.size_or(dilations[axis], 1)?;
            }
        }
        Ok(axes)
    }
}

fn resource(resources: &mut HashMap<Vec<u8>, i32>, name: &[u8]) -> i32 {
    let next = resources.len() as i32;
    *resources.entry(name.to_vec()).or_insert(next)
}

/// What a fused activation does. As in LiteRT, the two that are not clamps have no effect.
pub(super) fn clamp_of(code: i8) -> Option<Clamp> {
    match code {
        activation::NONE | activation::TANH | activation::SIGN_BIT => Some(Clamp::NONE),
        activation::RELU => Some(Clamp::RELU),
        activation::RELU_N1_TO_1 => Some(Clamp { min: -1.0, max: 1.0 }),
        activation::RELU6 => Some(Clamp::RELU6),
        _ => None,
    }
}

/// Appends the nodes for one operator. `place` has what its subgraph tells of it.
pub(super) fn read(
    file: &mut File<'_>,
    table: Table<'_>,
    place: Origin,
    tensor_count: usize,
    graph: &mut Subgraph,
) -> Result<()> {
    let index = table.get::<u32>(operator::CODE)?;
    let code = file.codes.get(index as usize);
    let code =
        code.ok_or_else(|| err!(InvalidModel, "node {} has operator {index}, which does not exist", place.label))?;
    let offset = table.get(operator::CUSTOM_OPTIONS_OFFSET)?;
    let size = table.get(operator::CUSTOM_OPTIONS_SIZE)?;
    let options = file.data(table.bytes_in_place(operator::CUSTOM_OPTIONS)?, offset, size)?;
    table.charge(code.name.len() + options.as_ref().map_or(0, |options| options.len()))?;
    let mut origin = Origin { kind: code.name.clone(), options, ..place };
    if !code.is_custom && code.name == "STABLEHLO_COMPOSITE" {
        origin.composite = read_composite(file, builtin_options(table)?)?;
    }
    origin.builtin_options = builtin_options(table)?.position().map(|position| (file.bytes.clone(), position));
    origin.wiring = Some(read_wiring(table, tensor_count).map_err(|error| error.within(&origin))?);
    let origin = Arc::new(origin);
    read_node(file, table, index as usize, &origin, tensor_count, graph).map_err(|error| error.within(&origin))
}

/// Gives a composite's name, and notes it for the nodes of its decomposition.
fn read_composite(file: &mut File<'_>, options: Table<'_>) -> Result<Option<Arc<str>>> {
    /// Each node's row in a profile has a copy.
    const LONGEST_NAME: usize = 100;
    let name: String = options.string(stablehlo_composite::NAME)?.chars().take(LONGEST_NAME).collect();
    if name.is_empty() {
        return Ok(None);
    }
    let name = Arc::<str>::from(name);
    file.decompositions.entry(options.size(stablehlo_composite::SUBGRAPH)?).or_insert_with(|| name.clone());
    Ok(Some(name))
}

fn builtin_options(table: Table<'_>) -> Result<Table<'_>> {
    let options = table.table(operator::OPTIONS)?;
    if options.is_present() { Ok(options) } else { table.table(operator::OPTIONS_2) }
}

fn optional_ids(table: Table<'_>, field: u16, tensor_count: usize) -> Result<Vec<Option<ValueId>>> {
    let id = |index: i32| (index != NO_TENSOR).then(|| tensors::id(index, tensor_count)).transpose();
    let indices = table.numbers(field)?;
    let mut ids = Vec::with_capacity(indices.len());
    for index in indices {
        ids.push(id(index)?);
    }
    Ok(ids)
}

fn read_wiring(table: Table<'_>, tensor_count: usize) -> Result<(Vec<Option<ValueId>>, Vec<ValueId>)> {
    let outputs = table.numbers(operator::OUTPUTS)?.map(|id| tensors::id(id, tensor_count));
    Ok((optional_ids(table, operator::INPUTS, tensor_count)?, outputs.collect::<Result<_>>()?))
}

fn read_node(
    file: &mut File<'_>,
    table: Table<'_>,
    code_index: usize,
    origin: &Arc<Origin>,
    tensor_count: usize,
    graph: &mut Subgraph,
) -> Result<()> {
    let code = &file.codes[code_index];
    let (inputs, outputs) = origin.wiring.clone().unwrap_or_default();
    #[cfg(feature = "graphdef")]
    {
        use crate::import::graphdef::flex;
        let is_flex = code.is_custom && code.name.starts_with("Flex");
        if is_flex || (!code.is_custom && flex::replaces_builtin(graph, &code.name, &inputs)) {
            return flex::import(graph, origin, inputs, outputs, &mut |name| resource(&mut file.resources, name));
        }
    }
    let mut reader = NodeReader {
        options: builtin_options(table)?,
        inputs,
        outputs,
        intermediates: optional_ids(table, operator::INTERMEDIATES, tensor_count)?,
        graph,
        followers: Vec::new(),
        origin: origin.clone(),
        resources: &mut file.resources,
        codes: &file.codes,
        subgraphs: &file.subgraphs,
    };
    #[cfg(feature = "graphdef")]
    let narrowing = super::halves::widen(&mut reader);
    let imported = match code.import {
        Some(import) => import(&mut reader),
        None => Err(err!(Unsupported, "{}", advice(code))),
    };
    let op = match imported {
        Err(error) if error.kind() == ErrorKind::Unsupported => Arc::new(Missing { reason: error.to_string() }),
        imported => imported?,
    };
    let NodeReader { inputs, outputs, followers, origin, .. } = reader;
    graph.nodes.push(Node { op, inputs, outputs, origin });
    graph.nodes.extend(followers);
    #[cfg(feature = "graphdef")]
    graph.nodes.extend(narrowing);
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
