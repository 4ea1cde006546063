//! Runs of words with gaps.

use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Operands, Operator, Prepare, Prepared};
use crate::tensor::{DType, Tensor, make_room, try_collect, try_push};

/// The most text in the grams of one string, prefixes included. Their number is exponential in the size.
const MAX_BYTES: usize = 1 << 26;

/// The skip-grams of the words of the first string, each joined by spaces.
#[derive(Clone, Copy)]
pub(crate) struct SkipGram {
    pub size: usize,
    /// The most words that may lie between two neighbours in a gram.
    pub max_skip: usize,
    /// Whether shorter grams count too.
    pub include_shorter: bool,
}

impl SkipGram {
    /// Calls `visit(text, words)` for each gram, in the order of the words, with a gram after its extensions.
    pub fn for_each(self, words: &[&[u8]], visit: &mut dyn FnMut(&[u8], usize) -> Result<()>) -> Result<()> {
        // The words of the gram so far, each with the length of the text before it.
        let mut path: Vec<(usize, usize)> = Vec::new();
        let mut text = Vec::new();
        let mut next = 0;
        let mut total = 0;
        loop {
            let in_reach = path.last().is_none_or(|&(last, _)| next - last - 1 <= self.max_skip);
            if path.len() < self.size && next < words.len() && in_reach {
                path.push((next, text.len()));
                text.extend((path.len() > 1).then_some(b' '));
                text.extend_from_slice(words[next]);
                total += text.len() + 1;
                ensure!(total <= MAX_BYTES, LimitExceeded, "the skip-grams are past the limit of {MAX_BYTES} bytes");
                next += 1;
                continue;
            }
            let size = path.len();
            let Some((last, before)) = path.pop() else { return Ok(()) };
            if self.include_shorter || size == self.size {
                visit(&text, size)?;
            }
            text.truncate(before);
            next = last + 1;
        }
    }
}

impl Operator for SkipGram {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        cx.expect_arity(1..=1, 1)?;
        cx.input_of(0, &[DType::String])?;
        cx.expect_output(0, DType::String)?;
        Ok(Inferred::AtRunTime)
    }

    fn prepare(&self, _: &Prepare<'_>) -> Result<Prepared> {
        let options = *self;
        Ok(Prepared::dynamic(move |io| {
            let words = words(io.strings(0)?.iter().next().ok_or_else(|| err!(ShapeMismatch, "wants a string"))?);
            let mut text = Vec::new();
            let mut ends = vec![0];
            if words.len() >= options.size {
                options.for_each(&words, &mut |gram, _| {
                    make_room(&mut text, gram.len())?;
                    text.extend_from_slice(gram);
                    try_push(&mut ends, text.len())
                })?;
            }
            let grams = try_collect(ends.windows(2).map(|ends| &text[ends[0]..ends[1]]))?;
            io.set_output(0, Tensor::from_strings([grams.len()], &grams)?)
        }))
    }
}

/// Splits at white space as LiteRT does: a space at the very start joins the first word, which is then dropped unless
/// it ends the text.
fn words(text: &[u8]) -> Vec<&[u8]> {
    let is_space = |byte: &u8| matches!(byte, b' ' | b'\t'..=b'\r');
    let mut words: Vec<&[u8]> = text.split(is_space).collect();
    if text.first().is_some_and(is_space) {
        words[1] = if words.len() == 2 { text } else { &[] };
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{output, run};

    fn grams(text: &str, size: usize, max_skip: usize, include_shorter: bool) -> Result<String> {
        let input = Tensor::from_strings([1], &[text])?;
        let result = run(&SkipGram { size, max_skip, include_shorter }, &[input], &[output(DType::String)])?;
        Ok(result[0].view().strings()?.iter().map(String::from_utf8_lossy).collect::<Vec<_>>().join("|"))
    }

    #[test]
    fn grams_skip_words() {
        assert_eq!(grams("a b  c\td ", 2, 1, false).unwrap(), "a b|a c|b c|b d|c d");
        assert_eq!(grams("a b c", 2, 0, true).unwrap(), "a b|a|b c|b|c");
        assert_eq!(grams("a b", 3, 0, true).unwrap(), "");
        assert_eq!(grams(" a b", 1, 0, false).unwrap(), "b");
    }

    #[test]
    fn too_many_grams_are_refused() {
        let text = format!("{} ", "x".repeat(999)).repeat(60);
        assert!(grams(&text, 30, 30, false).unwrap_err().message().contains("limit"));
    }
}
