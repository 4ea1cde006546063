//! Calls a model on symbols, which turns its config into a graph.

use super::call::{Call, Dispatch, Lowering, Outputs};
use super::interface::{self, InputType};
use super::objects::CustomObjects;
use super::registry::{self, Masks};
use super::saved::Saved;
use super::spec::Class;
use super::tree::{Arguments, Tree};
use super::{custom, operations, parse};
use crate::error::{Result, bail, err};
use crate::graph::Signature;

/// Builds the graph for inputs of these types or, with none, for those that the config declares.
pub(super) fn model<'a>(
    saved: &'a Saved,
    inputs: &[InputType],
    custom: &'a dyn CustomObjects,
) -> Result<(Lowering<'a>, Signature)> {
    let dispatch = Dispatch { outputs, parse: |config, version| parse::spec(config, version, &|_| false) };
    let model = Lowering::new(saved, custom, dispatch);
    let inputs = interface::inputs(&model, inputs)?;
    let outputs = model.call(&saved.spec, Arguments::of(inputs.clone()))?;
    let signature = interface::signature(&model, &inputs, &outputs)?;
    Ok((model, signature))
}

fn outputs(call: &Call<'_>) -> Result<Outputs> {
    match &call.spec.class {
        Class::Builtin(class) => builtin_outputs(call, class),
        Class::Custom(name) => custom::layer(call, name),
        Class::Operation => operations::keras3(call),
        Class::Unknown(name) => bail!(Unsupported, "{name:?} is not registered"),
    }
}

fn builtin_outputs(call: &Call<'_>, class: &str) -> Result<Outputs> {
    let builtin = registry::builtin(class).ok_or_else(|| err!(Internal, "the registry lacks {class}"))?;
    call.check_policy()?;
    let outputs = (builtin.lower)(call)?;
    call.expect_all_read()?;
    Ok(match (builtin.masks, outputs) {
        (Masks::PassedOn, Tree::Leaf(output)) => output.with_mask(call.mask()).into(),
        (_, outputs) => outputs,
    })
}
