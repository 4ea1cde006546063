//! The calls of a Functional model's layers, in the notation of the other Keras.

use serde_json::{Map, Value as Json, json};

use super::operations;
use super::options::without_tags;
use super::writer::Writer;
use crate::error::Result;
use crate::import::keras::config::is_off;
use crate::import::keras::dialect::Version;
use crate::import::keras::spec::Spec;
use crate::import::keras::tree::{Arguments, Tree};
use crate::import::keras::wiring::{CONSTANT, Port};

impl Writer {
    pub(super) fn ends(&self, model: &Spec, ports: &Tree<Port>) -> Json {
        let first_call = if self.form == Version::Keras3 { Spec::keras3_first_call } else { Spec::keras2_first_call };
        let ends = ports.to_json(&|port| history(model, port, first_call));
        if matches!(ports, Tree::Leaf(_)) { json!([ends]) } else { ends }
    }

    pub(super) fn call(&self, model: &Spec, layer: &Spec, call: &Arguments<Port>) -> Result<Json> {
        let translation = operations::translation(layer);
        let mut call = match &translation {
            Some(translation) => translation.arguments(layer, call, self.form)?,
            None => call.clone(),
        };
        call.named.retain(
            |(name, tree)| !matches!(tree, Tree::Plain(value) if value.is_null() || (is_off(value) && name == "training")),
        );
        let class = layer.python_class();
        let is_recurrent = ["RNN", "GRU", "LSTM", "Bidirectional"].iter().any(|word| class.contains(word));
        if self.form == Version::Keras3 {
            if let (Some(Tree::List(inputs)), true) = (call.positional.first().cloned(), is_recurrent) {
                call.named.push(("initial_state".to_owned(), Tree::List(inputs.iter().skip(1).cloned().collect())));
                call.positional = inputs.into_iter().take(1).collect();
            }
            let write = |tree: &Tree<Port>| tree.to_json(&|port| self.keras_tensor(model, port));
            return Ok(
                json!({"args": Json::from_iter(call.positional.iter().map(write)), "kwargs": named(&call, &write)}),
            );
        }
        // Keras 2 passes one argument by position, and the rest by name.
        let names: &[&str] = match class {
            "MultiHeadAttention" => &["query", "value", "key"],
            _ if is_recurrent => &["sequences", "initial_state"],
            _ => &["inputs", "mask"],
        };
        let by_name = call.named.iter().position(|(name, _)| name == names[0]).map(|at| call.named.remove(at).1);
        let mut positional = by_name.into_iter().chain(std::mem::take(&mut call.positional));
        let first = positional.next().ok_or_else(|| self.refusal(&format_args!("the call of {layer}")))?;
        for (position, tree) in (1..).zip(positional) {
            call.named.push((
                names.get(position).ok_or_else(|| self.refusal(&format_args!("the call of {layer}")))?.to_string(),
                tree,
            ));
        }
        let others = named(&call, &|tree| tree.to_json(&|port| history(model, port, Spec::keras2_first_call)));
        let with_others = |port: &Port| {
            let child = &model.children[port.layer];
            json!([child.wired_name(), port.call + child.keras2_first_call(), port.output, others])
        };
        Ok(match (&first, translation) {
            (Tree::Plain(value), _) => json!([CONSTANT, -1, without_tags(value), others]),
            (Tree::Leaf(port), None) => json!([with_others(port)]),
            _ => first.to_json(&with_others),
        })
    }

    fn keras_tensor(&self, model: &Spec, port: &Port) -> Json {
        let trace = self.traces.get(&model.children[port.layer].identity).and_then(|outputs| outputs.get(port.output));
        let (dtype, shape) = trace.map_or(("float32", &[][..]), |(dtype, shape)| (dtype.name(), shape));
        let config = json!({"shape": shape, "dtype": dtype, "keras_history": history(model, port, |_| 0)});
        json!({"class_name": "__keras_tensor__", "config": config})
    }
}

fn history(model: &Spec, port: &Port, first_call: fn(&Spec) -> usize) -> Json {
    let layer = &model.children[port.layer];
    json!([layer.wired_name(), port.call.saturating_add(first_call(layer)), port.output])
}

fn named(call: &Arguments<Port>, write: &dyn Fn(&Tree<Port>) -> Json) -> Map<String, Json> {
    call.named.iter().map(|(name, tree)| (name.clone(), write(tree))).collect()
}
