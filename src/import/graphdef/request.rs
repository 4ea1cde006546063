//! The graphs that a program gives: for its own inputs and outputs, and for those that an app chooses.

use std::collections::HashSet;

use super::body::Edge;
use super::lower::lower;
use super::program::{End, Program};
use crate::error::{Result, ensure, err};
use crate::graph::{Graph, Signature, Value, ValueId};
use crate::tensor::{DType, try_collect};

impl Program {
    /// The graph from the model's inputs to its outputs, with every weight as a named constant.
    pub fn whole(&self) -> Result<Graph> {
        let mut graph = self.cut(&[], &[])?;
        let main = &mut graph.subgraphs[0];
        let mut named = try_collect(main.values.iter().map(|value| value.name.clone()))?;
        named.sort_unstable();
        let is_named = |name: &str| named.binary_search_by(|other| other[..].cmp(name)).is_ok();
        let mut functions: Vec<_> = self.functions.iter().collect();
        functions.sort_by_key(|function| function.0);
        let bodies =
            [&self.main, &self.initializer].into_iter().chain(functions.into_iter().map(|function| function.1));
        for vertex in bodies.flat_map(|body| &body.vertices).filter(|vertex| !is_named(&vertex.def.name)) {
            if let Some(Ok(tensor)) = &vertex.constant {
                main.add_value(Value::from_tensor(&vertex.def.name[..], tensor.clone()));
            }
        }
        Ok(graph)
    }

    /// The graph whose inputs are `feeds`, then those of the model's that it still needs, and whose outputs are
    /// `fetches`. With no feeds it has all the model's inputs, and with no fetches the model's outputs.
    pub fn cut(&self, feeds: &[String], fetches: &[String]) -> Result<Graph> {
        let resolve = |names: &[String], own: &[End]| -> Result<Vec<(Edge, String)>> {
            let own = own.iter().filter(|_| names.is_empty()).map(|end| Ok((end.edge, self.main.name(end.edge))));
            own.chain(names.iter().map(|name| Ok((self.find(name)?, name.clone())))).collect()
        };
        let fed = resolve(feeds, &self.inputs)?;
        let fetched = resolve(fetches, &self.outputs)?;
        let mut seen = HashSet::new();
        for (edge, name) in &fed {
            ensure!(seen.insert(edge), InvalidArgument, "{name:?} is fed twice");
        }
        let described = self.describe_all(&fed)?;
        let unset =
            |(feed, value): (&(Edge, String), &Value)| (feed.0, Value { constant: None, shape: None, ..value.clone() });
        let (mut graph, input_edges) =
            lower(self, &fed.iter().zip(&described).map(unset).collect::<Vec<_>>(), &fetched)?;
        let main = &mut graph.subgraphs[0];
        // A constant that is fed starts with its own values.
        main.inputs.clone().into_iter().zip(described).for_each(|(id, value)| main[id] = value);
        for &id in main.inputs.iter().take(feeds.len()).chain(main.outputs.iter().take(fetches.len())) {
            ensure!(main[id].dtype != DType::Variant, Unsupported, "{:?} is a list, and not a tensor", main[id].name);
        }
        if self.has_signature {
            let keyed = |ends: &[End], edges: &mut dyn Iterator<Item = Edge>, ids: &[ValueId]| {
                let key = |edge, id: ValueId| {
                    ends.iter().find(|end| end.edge == edge).map_or(main[id].name.to_string(), |end| end.key.clone())
                };
                edges.zip(ids).map(|(edge, &id)| (key(edge, id), id)).collect()
            };
            let inputs = keyed(&self.inputs, &mut input_edges.into_iter(), &main.inputs);
            let outputs = keyed(&self.outputs, &mut fetched.iter().map(|fetch| fetch.0), &main.outputs);
            graph.signatures.push(Signature { name: "serving_default".to_owned(), subgraph: 0, inputs, outputs });
        }
        Ok(graph)
    }

    /// The type of any tensor of the main graph.
    pub fn describe(&self, name: &str) -> Result<Value> {
        Ok(self.describe_all(&[(self.find(name)?, name.to_owned())])?.remove(0))
    }

    fn describe_all(&self, tensors: &[(Edge, String)]) -> Result<Vec<Value>> {
        let (graph, _) = lower(self, &[], tensors)?;
        let main = &graph.subgraphs[0];
        // The last nodes give the outputs their names.
        let sources = main.nodes[main.nodes.len() - tensors.len()..].iter().filter_map(|node| node.input(0));
        let described = |(source, &output): (ValueId, &ValueId)| Value {
            constant: main[source].constant.clone(),
            shape: main[source].shape.clone(),
            ..main[output].clone()
        };
        Ok(sources.zip(&main.outputs).map(described).collect())
    }

    /// By its own name, or else by its name in the signature.
    fn find(&self, name: &str) -> Result<Edge> {
        let keyed = || self.inputs.iter().chain(&self.outputs).find(|end| end.key == name).map(|end| end.edge);
        self.main.edge(name).or_else(keyed).ok_or_else(|| {
            let inputs: Vec<String> = self.inputs.iter().map(|input| self.main.name(input.edge)).collect();
            err!(NotFound, "the model has no tensor '{}'; its inputs are {inputs:?}", name.escape_debug())
        })
    }
}
