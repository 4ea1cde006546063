//! The tables of operators are sound, and `docs/operators.md` lists them.

use std::collections::BTreeSet;
use std::fs;

use super::names::BUILTIN_NAMES;
use super::node::Row;
use super::{builtins, custom};

/// The page is written by hand up to this line.
const MARKER: &str = "<!-- scripts/generate.sh writes the rest from the importer's tables. -->\n";

/// Codes that stand for no operator.
const PLACEHOLDERS: [&str; 3] = ["CUSTOM", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"];

fn names(tables: &[&[Row]]) -> BTreeSet<&'static str> {
    let mut names = BTreeSet::new();
    tables.iter().copied().flatten().for_each(|row| assert!(names.insert(row.0), "{} has two rows", row.0));
    names
}

fn section(title: &str, names: &BTreeSet<&str>) -> String {
    let lines: String = names.iter().map(|name| format!("`{name}`\n")).collect();
    format!("\n## {title} ({})\n\n{lines}", names.len())
}

#[test]
fn each_builtin_row_has_a_name_from_the_schema() {
    names(builtins::TABLES).iter().for_each(|name| assert!(BUILTIN_NAMES.contains(name), "{name}"));
}

#[test]
#[cfg_attr(not(all(feature = "language", feature = "text-classifier")), ignore = "the page lists the default features")]
fn the_page_of_operators_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/operators.md");
    let page = fs::read_to_string(path).unwrap().replace('\r', "");
    let present = names(builtins::TABLES);
    let absent = BUILTIN_NAMES.iter().copied().filter(|name| !present.contains(name) && !PLACEHOLDERS.contains(name));
    let wanted = [
        page.split_once(MARKER).unwrap().0,
        MARKER,
        &section("Builtin operators", &present),
        &section("Custom operators that are built in", &names(custom::TABLES)),
        &section("Builtin operators that Serin lacks", &absent.collect()),
    ];
    if std::env::var_os("SERIN_GENERATE").is_some() {
        return fs::write(path, wanted.concat()).unwrap();
    }
    assert!(page == wanted.concat(), "docs/operators.md is out of date: run scripts/generate.sh");
}
