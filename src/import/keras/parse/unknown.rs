//! Finds the classes and functions of a config that are neither built in nor registered.

use crate::error::{Result, ensure};
use crate::import::keras::layers::activation;
use crate::import::keras::objects::{CustomObjects, function_name, registered_as, trained_activation};
use crate::import::keras::spec::{Class, Spec};
use crate::import::keras::{operations, registry};

/// The most that one message names.
const MOST_NAMED: usize = 100;

/// Fails with all of them named at once.
pub(in crate::import::keras) fn expect_all_known(root: &Spec, custom: &dyn CustomObjects) -> Result<()> {
    let mut unknown = Vec::new();
    collect(root, custom, &mut unknown);
    let advice = "Add an operator of each name to a Resolver, and give that to ModelOptions as its custom objects \
        (in C, serin_model_options_set_custom_objects). Serin never runs the Python code in a file";
    let listed = unknown.join(", ");
    ensure!(unknown.is_empty(), Unsupported, "the model uses objects that are not built in: {listed}. {advice}");
    Ok(())
}

fn collect(spec: &Spec, custom: &dyn CustomObjects, unknown: &mut Vec<String>) {
    for name in unknown_to(spec, custom) {
        if !unknown.contains(&name) && unknown.len() < MOST_NAMED {
            unknown.push(name);
        }
    }
    let needed = spec.wiring.as_ref().map(|wiring| wiring.needed_layers());
    for (index, child) in spec.children.iter().enumerate() {
        if needed.as_ref().is_none_or(|needed| needed[index]) {
            collect(child, custom, unknown);
        }
    }
}

/// Those of one layer, as a message shows them.
fn unknown_to(spec: &Spec, custom: &dyn CustomObjects) -> Vec<String> {
    match &spec.class {
        Class::Unknown(name) if spec.class_name == "Lambda" => vec![format!("{name:?} (a Lambda layer)")],
        Class::Unknown(name) => vec![format!("{name:?}")],
        Class::Builtin(_) => {
            let function = operations::unknown_function(spec).map(|name| format!("{name:?} (a function)"));
            let activations = ["activation", "recurrent_activation"]
                .into_iter()
                .filter_map(|key| function_name(trained_activation(spec.options.get(key)?)));
            let activations = activations.filter(|name| !is_known_activation(name, custom));
            function.into_iter().chain(activations.map(|name| format!("{name:?} (an activation)"))).collect()
        }
        Class::Operation | Class::Custom(_) => Vec::new(),
    }
}

/// A layer may stand in for an activation.
fn is_known_activation(name: &str, custom: &dyn CustomObjects) -> bool {
    registered_as(name, custom).is_some() || activation::is_builtin(name) || registry::class_of(name).is_some()
}
