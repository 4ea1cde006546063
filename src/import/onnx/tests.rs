//! The table of rows is sound, and `docs/onnx.md` lists it.

use std::collections::BTreeSet;
use std::fs;

use super::rows::{FAMILIES, MICROSOFT, STANDARD};

/// The page is written by hand up to this line.
const MARKER: &str = "<!-- scripts/generate.sh writes the rest from the importer's table. -->\n";

fn section(domain: &str) -> String {
    let mut seen = BTreeSet::new();
    let mut table = String::from("| Family | Operators |\n|---|---|\n");
    for (_, title, rows) in FAMILIES.iter().filter(|family| family.0 == domain) {
        rows.iter().for_each(|row| assert!(seen.insert(row.0), "{} has two rows", row.0));
        table += &format!("| {title} | {} |\n", Vec::from_iter(rows.iter().map(|row| row.0)).join(", "));
    }
    format!("\n## Operators of `{domain}` ({})\n\n{table}", seen.len())
}

#[test]
fn the_page_of_operators_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/onnx.md");
    let page = fs::read_to_string(path).unwrap().replace('\r', "");
    let wanted = [page.split_once(MARKER).unwrap().0, MARKER, &section(STANDARD), &section(MICROSOFT)].concat();
    if std::env::var_os("SERIN_GENERATE").is_some() {
        return fs::write(path, wanted).unwrap();
    }
    assert!(page == wanted, "docs/onnx.md is out of date: run scripts/generate.sh");
}
