//! A module of `src/` uses only those below it.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up, as `docs/architecture.md` draws them.
const LAYERS: &str =
    "error limits threads tensor kernels graph ops optimize runtime import view load model interpreter keras pipeline";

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
