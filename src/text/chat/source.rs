//! The changes that a template's source needs before minijinja compiles it.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use crate::error::{Result, ensure};

/// A filter that does nothing. The compiler cannot know that, so it leaves the value to the run.
pub(super) const OPAQUE_FILTER: &str = "serin_opaque";

/// The time to compile a chain of operators grows with the square of its length, and takes no fuel.
const LONGEST_CODE: usize = 1024;

/// Line numbers stay as they are.
pub(super) fn prepare(source: &str, syntax: SyntaxConfig) -> Result<String> {
    // Python's Jinja reads every line ending as `\n`.
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut prepared = String::new();
    let mut copied = 0;
    let mut code_len = 0;
    let mut previous = None;
    // The parser reports what the lexer refuses.
    for (token, span) in tokenize(&source, false, syntax).map_while(Result::ok) {
        let bytes = span.start_offset as usize..span.end_offset as usize;
        code_len = match token {
            Token::TemplateData(_) | Token::BlockStart | Token::VariableStart => 0,
            Token::BlockEnd | Token::VariableEnd => code_len,
            Token::Str(_) | Token::String(_) => code_len + 1,
            _ => code_len + bytes.len(),
        };
        ensure!(
            code_len <= LONGEST_CODE,
            LimitExceeded,
            "a tag of the chat template has over {LONGEST_CODE} characters of code"
        );
        if let Some(replacement) = previous.as_ref().and_then(|previous| replacement(previous, &token)) {
            prepared += &source[copied..bytes.start];
            prepared += &replacement;
            copied = bytes.end;
        }
        previous = Some(token);
    }
    Ok(prepared + &source[copied..])
}

fn replacement(previous: &Token<'_>, token: &Token<'_>) -> Option<String> {
    match (previous, token) {
        // `transformers` adds this block, which only marks text for training.
        (Token::BlockStart, Token::Ident("generation")) => Some("if true".into()),
        (Token::BlockStart, Token::Ident("endgeneration")) => Some("endif".into()),
        // This star spreads a list into arguments.
        (Token::ParenOpen | Token::Comma, Token::Mul) => None,
        // The compiler computes with constants, at no cost in fuel, and a product of two can be of any size.
        (_, Token::Mul) => Some(format!("|{OPAQUE_FILTER} *")),
        _ => None,
    }
}
