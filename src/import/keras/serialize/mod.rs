//! Writes a config in the form of either Keras.
//!
//! In its own form, a config is written as it was read. In the other, it is translated, or refused if that Keras
//! would not load it or would compute something else.

mod calls;
mod operations;
mod options;

mod writer;

use std::collections::HashMap;

use serde_json::{Map, Value as Json, json};

use super::dialect::Version;
use super::objects::CustomObjects;
use super::saved::Saved;
use super::spec::{Class, Spec};
use super::{interface, lower};
use crate::error::Result;
use writer::Writer;

pub(super) fn config(saved: &Saved, form: Version, custom: &dyn CustomObjects) -> Result<Json> {
    let dialect = saved.dialect.clone();
    let mut writer =
        Writer { form, translates: form != dialect.version, dialect, traces: HashMap::new(), copies: HashMap::new() };
    saved.spec.visit(&mut |spec| *writer.copies.entry(spec.identity).or_default() += 1);
    if writer.translates && interface::knows_inputs(&saved.spec) {
        let (model, _) = lower::model(saved, &[], custom)?;
        if let Some(matter) = model.peculiarities.borrow().first() {
            return Err(writer.refusal(&format_args!("{matter}, which it computes differently")));
        }
        writer.traces = model.traces.take();
    }
    let mut config = writer.layer(&saved.spec)?;
    if let Some(release) = saved.dialect.release.as_ref().filter(|_| !writer.translates) {
        config["keras_version"] = release.as_str().into();
    }
    Ok(config)
}

impl Writer {
    fn layer(&self, spec: &Spec) -> Result<Json> {
        let (class, mut options) = match operations::translation(spec).filter(|_| self.translates) {
            Some(translation) => translation.class_and_options(spec, self.form)?,
            None => self.class_and_options(spec).map_err(|error| error.within(spec))?,
        };
        options.insert("name".to_owned(), spec.name.as_str().into());
        self.children(spec, &mut options)?;
        let stated = |key| spec.envelope.get(key).filter(|value| !value.is_null() && !self.translates).cloned();
        let mut config = json!({"class_name": class, "config": options});
        if self.form == Version::Keras3 {
            let (module, registered) = match (&spec.class, class) {
                (_, "Functional") => ("keras.src.models.functional".into(), class.into()),
                (_, "Sequential") => ("keras".into(), Json::Null),
                (Class::Custom(_), _) => (Json::Null, spec.registered_name().into()),
                _ => operations::module(spec)
                    .map_or(("keras.layers".into(), Json::Null), |module| (module.into(), class.into())),
            };
            config["module"] = stated("module").unwrap_or(module);
            config["registered_name"] = stated("registered_name").unwrap_or(registered);
            if let Some(built) = stated("build_config") {
                config["build_config"] = built;
            }
        }
        if self.copies[&spec.identity] > 1 {
            config["shared_object_id"] = spec.identity.into();
        }
        Ok(config)
    }

    fn children(&self, spec: &Spec, options: &mut Map<String, Json>) -> Result<()> {
        if spec.is("Sequential") {
            options.insert("layers".to_owned(), self.implied_input(spec)?.into_iter().collect());
        }
        for (index, child) in spec.children.iter().enumerate() {
            let mut config = self.layer(child)?;
            if let Some(wiring) = &spec.wiring {
                config["name"] = child.wired_name().into();
                config["inbound_nodes"] = match child.envelope.get("inbound_nodes").filter(|_| !self.translates) {
                    Some(nodes) => nodes.clone(),
                    None => {
                        wiring.calls[index].iter().map(|call| self.call(spec, child, call)).collect::<Result<_>>()?
                    }
                };
            }
            match options.entry(child.role).or_insert_with(|| json!([])) {
                Json::Array(list) if child.role.ends_with('s') => list.push(config),
                single => *single = config,
            }
        }
        if let Some(wiring) = spec.wiring.as_ref().filter(|_| self.translates) {
            options.insert("input_layers".to_owned(), self.ends(spec, &wiring.inputs));
            options.insert("output_layers".to_owned(), self.ends(spec, &wiring.outputs));
        }
        Ok(())
    }

    /// The input layer of a Sequential model that states its input some other way, which not every Keras reads.
    fn implied_input(&self, spec: &Spec) -> Result<Option<Json>> {
        let Some(first) = spec.children.first().filter(|first| !first.is("InputLayer")) else { return Ok(None) };
        let is_outermost = spec.role.is_empty();
        let declared = if is_outermost && !first.is_container() { interface::declared_input(first)? } else { None };
        let Some((dtype, shape)) = declared.filter(|_| self.translates) else { return Ok(None) };
        let mut config = json!({"class_name": "InputLayer", "config": {"dtype": dtype.name(), "name": format!("{}_input", first.name)}});
        config["config"][if self.form == Version::Keras3 { "batch_shape" } else { "batch_input_shape" }] = json!(shape);
        if self.form == Version::Keras3 {
            config["module"] = "keras.layers".into();
        }
        Ok(Some(config))
    }
}
