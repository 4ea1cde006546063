//! The changes that a template's source needs before minijinja runs it.

use crate::error::{Result, ensure};

/// The filter that every value passes through on its way into a namespace.
pub(super) const SNAPSHOT_FILTER: &str = "serin_snapshot";

/// The filter that every other assigned value passes through, unchanged.
pub(super) const WEIGH_FILTER: &str = "serin_weigh";

/// Line numbers stay as they are.
pub(super) fn prepare(source: &str) -> Result<String> {
    // Python's Jinja reads every line ending as `\n`.
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut prepared = String::new();
    let mut rest = &*source;
    let mut is_raw = false;
    while let Some(start) = rest.find('{') {
        let (text, tag) = rest.split_at(start);
        prepared.push_str(text);
        let closer = match tag.get(..2) {
            Some("{%") if !is_raw || tag[2..].trim_start_matches(is_padding).starts_with("endraw") => "%}",
            Some("{{") if !is_raw => "}}",
            Some("{#") if !is_raw => "#}",
            _ => {
                prepared.push('{');
                rest = &tag[1..];
                continue;
            }
        };
        let (opener, after) = tag.split_at(2);
        let (inside, after) = after.split_at(inside_len(after, closer)?);
        prepared.push_str(opener);
        if closer == "%}" {
            let statement = inside.trim_matches(is_padding);
            is_raw = statement == "raw";
            prepared.push_str(&inside.replacen(statement, &rewrite(statement)?, 1));
        } else {
            prepared.push_str(inside);
        }
        rest = after;
    }
    Ok(prepared + rest)
}

fn is_padding(character: char) -> bool {
    character.is_whitespace() || matches!(character, '-' | '+')
}

/// The bytes before a tag's closer, which counts neither in a string nor between braces.
fn inside_len(text: &str, closer: &str) -> Result<usize> {
    // The time to compile a chain of operators grows with the square of its length, and takes no fuel.
    const LONGEST_CODE: usize = 1024;
    if closer == "#}" {
        return Ok(text.find(closer).unwrap_or(text.len()));
    }
    let mut quote = None;
    let mut open_braces = 0;
    let mut code_len = 0;
    let mut characters = text.char_indices();
    while let Some((index, character)) = characters.next() {
        code_len += usize::from(quote.is_none() && !character.is_whitespace());
        ensure!(
            code_len <= LONGEST_CODE,
            LimitExceeded,
            "a tag of the chat template has over {LONGEST_CODE} characters of code"
        );
        match (quote, character) {
            (Some(_), '\\') => _ = characters.next(),
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, _) if open_braces == 0 && text[index..].starts_with(closer) => return Ok(index),
            (None, '"' | '\'') => quote = Some(character),
            (None, '{') => open_braces += 1,
            (None, '}') => open_braces -= 1,
            (None, _) => {}
        }
    }
    Ok(text.len())
}

fn rewrite(statement: &str) -> Result<String> {
    Ok(match statement {
        // `transformers` adds this block, which only marks text for training.
        "generation" => "if true".into(),
        "endgeneration" => "endif".into(),
        _ => match statement.strip_prefix("set").and_then(|assignment| assignment.split_once(['=', '|'])) {
            Some((targets, _)) => with_checks(statement, targets)?,
            None => statement.into(),
        },
    })
}

/// Passes each assigned value through a filter, which charges fuel for all of it and bounds its depth.
///
/// minijinja prints and drops a value with no such bound, and `set a = [a, a]` doubles one at no cost. A namespace
/// gets a copy, since it could otherwise come to hold itself.
fn with_checks(statement: &str, targets: &str) -> Result<String> {
    let is_block = statement["set".len() + targets.len()..].starts_with('|');
    let mut statements = statement.to_owned();
    for target in targets.split([',', '(', ')']) {
        let target: String = target.split_whitespace().collect();
        let is_in_namespace = target.contains('.');
        ensure!(
            !(is_block && is_in_namespace),
            Unsupported,
            "Serin lacks the chat template's filtered 'set {target}' block"
        );
        if !is_block && !target.is_empty() {
            let filter = if is_in_namespace { SNAPSHOT_FILTER } else { WEIGH_FILTER };
            statements += &format!(" %}}{{% set {target} = {target} | {filter}");
        }
    }
    Ok(statements)
}
