//! What the subcommands print: tables for people, JSON for scripts.

use std::io::{self, Write};

use serde_json::Value;

/// Text from a model, with the control characters that a terminal would obey made visible.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

/// Prints indented rows in columns. Each character of `alignment` is `<` or `>`, for its column.
pub fn table(out: &mut dyn Write, alignment: &str, rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    /// A longer cell pushes its own row out, and not every row.
    const WIDEST: usize = 72;
    let rows: Vec<Vec<String>> = rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST);
    let columns: Vec<(usize, char)> = (0..alignment.len()).map(width).zip(alignment.chars()).collect();
    for row in &rows {
        let pad = |(cell, &(width, side)): (&String, &(usize, char))| match side {
            '>' => format!("  {cell:>width$}"),
            _ => format!("  {cell:width$}"),
        };
        writeln!(out, "{}", row.iter().zip(&columns).map(pad).collect::<String>().trim_end())?;
    }
    Ok(())
}

pub fn json(out: &mut dyn Write, value: &Value) -> io::Result<()> {
    writeln!(out, "{value:#}")
}
