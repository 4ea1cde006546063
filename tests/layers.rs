//! A module of `src/` uses only those below it, and so does a module of the Keras importer or of the builder.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up, as `docs/architecture.md` draws them.
const LAYERS: &str = "error trim limits threads tensor kernels graph ops optimize runtime import text view load model interpreter keras pipeline language";

/// What the crate's root has from the lowest modules. Any other item there could hide a module.
const ROOT_ITEMS: [&str; 5] = ["VERSION", "Error", "ErrorKind", "Result", "DType"];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => {
            path.extension().is_some_and(|extension| extension == "rs").then(|| path.into()).into_iter().collect()
        }
    }
}

/// What follows each `crate::` in the code, tests aside.
fn used_modules(source: &str) -> Vec<&str> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let paths = code.filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| line.split("crate::").skip(1));
    paths.map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()).collect()
}

#[test]
fn modules_depend_only_downward() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let level = |module: &str| LAYERS.split(' ').position(|layer| layer == module);
    let mut faults = Vec::new();
    for path in sources(&root) {
        let relative = path.strip_prefix(&root).unwrap().with_extension("");
        let module = relative.iter().next().unwrap().to_str().unwrap();
        if ["lib", "bin"].contains(&module) || relative.iter().any(|part| part == "tests" || part == "testing") {
            continue;
        }
        let own = level(module).unwrap_or_else(|| panic!("give `{module}` its place in LAYERS"));
        for used in used_modules(&fs::read_to_string(&path).unwrap().replace('\r', "")) {
            if level(used).is_none_or(|used| used > own) && !ROOT_ITEMS.contains(&used) {
                faults.push(format!("{} uses crate::{used}", relative.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// From the bottom up. A folder's own module comes after those within it.
const KERAS_MODULES: &str = "tree config dialect wiring spec objects weights \
    files::json files::contents files::hdf5 files::archive files vocabulary saved literals call custom interface \
    layers::activation layers::int8 layers::convolution layers::categories layers::image layers::merging \
    layers::cells layers::attention layers::audio layers::containers layers::core layers::features layers::local \
    layers::normalization layers::pooling layers::quantization_aware layers::ragged layers::recurrent \
    layers::reshaping layers::text layers \
    operations::operation operations::arithmetic operations::movement operations::network operations lambda registry \
    parse::class parse::unknown parse::wiring parse lower summary \
    serialize::writer serialize::options serialize::operations serialize::calls serialize";

const BUILDER_MODULES: &str =
    "nodes term term::movement term::arithmetic unranked dims symbol rules movement slicing arithmetic products";

/// The paths that follow each `start` in the code, with one level of braces spelt out.
fn paths_after(code: &str, start: &str) -> Vec<String> {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let mut paths = Vec::new();
    for text in code.split(start).skip(1) {
        let (stem, rest) = text.split_at(text.find(|c| !is_in_path(c)).unwrap());
        match rest.strip_prefix('{') {
            Some(list) => {
                let items = list.split('}').next().unwrap().split(',').map(str::trim).filter(|item| !item.is_empty());
                paths.extend(items.map(|item| format!("{stem}{item}")));
            }
            None => paths.push(stem.to_owned()),
        }
    }
    paths
}

/// Where a module of `src/import/{folder}` uses one that `order` does not have before it. The folder's root is last.
fn upward_uses(folder: &str, order: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/import").join(folder);
    let order: Vec<&str> = order.split_ascii_whitespace().collect();
    let level_of = |path: &str| {
        let holds = |module: &&str| path == *module || path.starts_with(&format!("{module}::"));
        order.iter().position(holds).unwrap_or(order.len())
    };
    let mut faults = Vec::new();
    for file in sources(&root) {
        let relative = file.strip_prefix(&root).unwrap().with_extension("");
        let parts: Vec<&str> =
            relative.iter().map(|part| part.to_str().unwrap()).filter(|&part| part != "mod").collect();
        let Some((&name, parents)) = parts.split_last() else { continue };
        if name == "tests" {
            continue;
        }
        let module = parts.join("::");
        let own = order.iter().position(|listed| *listed == module);
        let own = own.unwrap_or_else(|| panic!("give `{folder}::{module}` its place in the order"));

        let source = fs::read_to_string(&file).unwrap().replace('\r', "");
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let from_root = paths_after(code, &format!("crate::import::{folder}::"));
        let from_parent = paths_after(code, "super::").into_iter().map(|path| [parents, &[&path]].concat().join("::"));
        for used in from_root.into_iter().chain(from_parent).filter(|used| level_of(used) > own) {
            faults.push(format!("{folder}::{module} uses {used}"));
        }
    }
    faults
}

#[test]
fn the_importers_modules_depend_only_downward() {
    let faults = [upward_uses("keras", KERAS_MODULES), upward_uses("builder", BUILDER_MODULES)].concat();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_use_against_the_order_is_found() {
    let swapped = KERAS_MODULES.replace("wiring spec", "spec wiring");
    assert_eq!(upward_uses("keras", &swapped), ["keras::spec uses wiring::Wiring"]);
}

/// From the bottom up, as the top of `src/kernels/mod.rs` lists them.
const KERNEL_LAYERS: [&str; 5] = ["simd", "epilogue", "dot", "gemm", "conv"];

#[test]
fn kernels_depend_only_downward() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/kernels");
    let mut faults = Vec::new();
    for (level, module) in KERNEL_LAYERS.into_iter().enumerate() {
        let paths = sources(&root.join(module));
        assert!(!paths.is_empty(), "there is no src/kernels/{module}");
        for path in paths {
            let source = fs::read_to_string(&path).unwrap();
            let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
            let words = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
            let higher = words.filter(|word| KERNEL_LAYERS[level + 1..].contains(word));
            faults.extend(higher.map(|word| format!("{} uses {word}", path.display())));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
