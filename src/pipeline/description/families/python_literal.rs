//! What Python's `repr` writes for dictionaries, lists, tuples, strings, numbers, truth values and `None`.

use std::iter::Peekable;
use std::str::Chars;

use serde_json::Value;

/// Rewrites the text as JSON, and reads that. A key that is a number becomes a string.
pub(super) fn parse(text: &str) -> Option<Value> {
    let mut json = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\'' | '"' => json += &Value::from(read_string(&mut characters, character)?).to_string(),
            '(' => json.push('['),
            '{' | '[' | ',' | ':' => json.push(character),
            '}' | ']' | ')' => {
                // A tuple of one ends in a comma.
                json.truncate(json.strip_suffix(',').unwrap_or(&json).len());
                json.push(if character == ')' { ']' } else { character });
            }
            _ if character.is_whitespace() => {}
            _ => {
                let rest =
                    std::iter::from_fn(|| characters.next_if(|&next| next.is_alphanumeric() || ".+-".contains(next)));
                let word: String = std::iter::once(character).chain(rest).collect();
                match word.as_str() {
                    _ if characters.peek() == Some(&':') => json += &Value::from(word).to_string(),
                    "True" => json += "true",
                    "False" => json += "false",
                    "None" | "nan" | "inf" | "-inf" => json += "null",
                    number => json += number,
                }
            }
        }
    }
    serde_json::from_str(&json).ok()
}

/// Reads up to the closing `quote`.
fn read_string(characters: &mut Peekable<Chars<'_>>, quote: char) -> Option<String> {
    let mut string = String::new();
    loop {
        match characters.next()? {
            '\\' => string.push(read_escape(characters)?),
            character if character == quote => return Some(string),
            character => string.push(character),
        }
    }
}

fn read_escape(characters: &mut Peekable<Chars<'_>>) -> Option<char> {
    let digits = match characters.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        itself => return Some(itself),
    };
    let code = u32::from_str_radix(&characters.take(digits).collect::<String>(), 16).ok()?;
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::parse;

    #[test]
    fn literals_are_read_as_python_writes_them() {
        let text = r#"{'a': (1,), 0: "it's", 1: 'both \' and "', 2: '\xe9\u732b猫\\', 'b': [True, None, -1e-05]}"#;
        let wanted = json!({"a": [1], "0": "it's", "1": "both ' and \"", "2": "é猫猫\\", "b": [true, null, -1e-5]});
        assert_eq!(parse(text), Some(wanted));
        for broken in ["{'a': 'b", "{'a': print('b')}", "[1", "'\\x", &"[".repeat(100_000)] {
            assert_eq!(parse(broken), None);
        }
    }
}
