use super::fails;
use crate::error::ErrorKind::{LimitExceeded, Unsupported};
use crate::error::Result;
use crate::text::pattern::Pattern;

const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

fn matches<'a>(pattern: &str, text: &'a str) -> Result<Vec<&'a str>> {
    let mut found = Vec::new();
    Pattern::regex(pattern)?.each_match(text, &mut |bytes| {
        found.push(&text[bytes]);
        Ok(())
    })?;
    Ok(found)
}

#[test]
fn patterns_backtrack_and_look_ahead() {
    let words = ["I", "'LL", "  ", " pay", " ", "123", "4٥", " €!\n", " \n", "да", "\u{3000} "];
    assert_eq!(matches(LLAMA3, &words.concat()).unwrap(), words);
    assert_eq!(matches(r"(ab)+c|(?:x|y)*z(?=!)", "ababc abab xyz xz!").unwrap(), ["ababc", "xz"]);
    assert_eq!(matches(r"^\x41|[\u0062-\x{63}-]+$", "AA bc\nAc-").unwrap(), ["A", "bc", "A", "c-"]);
    assert_eq!(matches(r"a++a|\P{L}.", "aaa1b").unwrap(), ["1b"]);
}

#[test]
fn unknown_syntax_is_named() {
    for (pattern, words) in [(r"\p{Han}", "'Han'"), ("(?<=a)b", "(?<="), ("a+?", "lazy"), (r"\b", r"\b"), ("[a", "end")]
    {
        fails(Pattern::regex(pattern), Unsupported, words);
    }
    fails(Pattern::regex(&"(".repeat(1000)), LimitExceeded, "nests");
}

#[test]
fn the_work_is_linear_or_refused() {
    // The matcher counts its steps, so success shows that these took linear time.
    for unit in [" ", "a", "\n", " \n", "1", "!", "'", "\t\u{a0}"] {
        let text = unit.repeat(20_000) + "x";
        assert_eq!(matches(LLAMA3, &text).unwrap().concat(), text);
    }
    fails(matches("(a+)+b", &"a".repeat(100)), LimitExceeded, "backtracks");
    fails(matches("(a*)*", "b"), LimitExceeded, "backtracks");
}
