//! The regular expressions that split text into words.
//!
//! They need look-ahead and Unicode's categories. The crates that have both would double the size of this module, so
//! this is a small backtracking matcher for the syntax that tokenisers use.

mod class;
mod parse;

use std::ops::Range;

use class::Class;
pub(super) use class::is_word_character;

use crate::error::{Result, ensure};

/// Distances count instructions from the one that holds them.
enum Instruction {
    /// As many characters of a class as possible. Unless it is possessive, fewer are tried if what follows fails.
    Run {
        class: Class,
        least: usize,
        most: usize,
        possessive: bool,
    },
    /// Goes on, and on failure tries again at this distance.
    Fork(isize),
    Jump(isize),
    /// Tries the instructions that follow, up to their `Match`, without taking any text.
    LookAhead {
        len: usize,
        must_match: bool,
    },
    LineStart,
    LineEnd,
    Match,
}

pub(crate) struct Pattern(Vec<Instruction>);

impl Pattern {
    pub fn regex(source: &str) -> Result<Self> {
        parse::compile(source).map(Self)
    }

    pub fn literal(text: &str) -> Self {
        let characters = text.chars().map(|character| Instruction::once(Class::of(character, false)));
        Self(characters.chain([Instruction::Match]).collect())
    }

    /// Calls `found` with each match that is not empty, from left to right.
    pub fn each_match(&self, text: &str, found: &mut dyn FnMut(Range<usize>) -> Result<()>) -> Result<()> {
        // The patterns of real models take up to about 40 steps for a byte.
        const STEPS_PER_BYTE: usize = 256;
        const SPARE_STEPS: usize = 4096;
        let steps_left = text.len().saturating_mul(STEPS_PER_BYTE).saturating_add(SPARE_STEPS);
        let mut search = Search { program: &self.0, text, steps_left, retries: Vec::new() };
        let mut start = 0;
        while let Some(character) = text[start..].chars().next() {
            match search.match_at(0, start)? {
                Some(end) if end > start => {
                    found(start..end)?;
                    start = end;
                }
                _ => start += character.len_utf8(),
            }
        }
        Ok(())
    }
}

impl Instruction {
    fn once(class: Class) -> Self {
        Self::Run { class, least: 1, most: 1, possessive: false }
    }
}

/// Where to go on after a failure: at an instruction, from each position between `latest` and `earliest` in turn.
struct Retry {
    instruction: usize,
    earliest: usize,
    latest: usize,
}

struct Search<'a> {
    program: &'a [Instruction],
    text: &'a str,
    steps_left: usize,
    retries: Vec<Retry>,
}

impl Search<'_> {
    /// The end of the match that starts at this instruction and position.
    fn match_at(&mut self, mut instruction: usize, mut position: usize) -> Result<Option<usize>> {
        let outer_retries = self.retries.len();
        loop {
            self.spend(1)?;
            let mut next = instruction + 1;
            let holds = match self.program[instruction] {
                Instruction::Run { ref class, least, most, possessive } => {
                    let mut count = 0;
                    let mut earliest = position;
                    for character in self.text[position..].chars().take(most).take_while(|&c| class.contains(c)) {
                        position += character.len_utf8();
                        count += 1;
                        if count == least {
                            earliest = position;
                        }
                    }
                    self.spend(count)?;
                    if count > least && !possessive {
                        self.retries.push(Retry { instruction: next, earliest, latest: self.before(position) });
                    }
                    count >= least
                }
                Instruction::Fork(distance) => {
                    let instruction = instruction.wrapping_add_signed(distance);
                    self.retries.push(Retry { instruction, earliest: position, latest: position });
                    true
                }
                Instruction::Jump(distance) => {
                    next = instruction.wrapping_add_signed(distance);
                    true
                }
                Instruction::LookAhead { len, must_match } => {
                    let matches = self.match_at(next, position)?.is_some();
                    next += len;
                    matches == must_match
                }
                Instruction::LineStart => position == 0 || self.text[..position].ends_with('\n'),
                Instruction::LineEnd => position == self.text.len() || self.text[position..].starts_with('\n'),
                Instruction::Match => {
                    self.retries.truncate(outer_retries);
                    return Ok(Some(position));
                }
            };
            if holds {
                instruction = next;
                continue;
            }
            let retry = if self.retries.len() > outer_retries { self.retries.pop() } else { None };
            let Some(retry) = retry else { return Ok(None) };
            instruction = retry.instruction;
            position = retry.latest;
            if retry.latest > retry.earliest {
                self.retries.push(Retry { latest: self.before(position), ..retry });
            }
        }
    }

    /// The start of the character that ends at `position`.
    fn before(&self, position: usize) -> usize {
        position - self.text[..position].chars().next_back().map_or(0, char::len_utf8)
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        const MOST_RETRIES: usize = 1 << 20;
        let is_affordable = steps <= self.steps_left && self.retries.len() < MOST_RETRIES;
        ensure!(is_affordable, LimitExceeded, "the tokeniser's pattern backtracks too much on this text");
        self.steps_left -= steps;
        Ok(())
    }
}
