//! From a regular expression, in Oniguruma's syntax, to instructions.

use super::Instruction;
use super::class::{Class, Member};
use crate::error::{Error, Result, ensure, err};

const LONGEST_PATTERN: usize = 16 << 10;
const DEEPEST_GROUP: usize = 16;

type Program = Vec<Instruction>;

pub(super) fn compile(source: &str) -> Result<Program> {
    ensure!(source.len() <= LONGEST_PATTERN, LimitExceeded, "a pattern is longer than {LONGEST_PATTERN} bytes");
    let mut parser = Parser { source, rest: source, depth: 0, ignores_case: false };
    let mut program = parser.alternatives()?;
    if !parser.rest.is_empty() {
        return Err(parser.refuse("a ')' that closes nothing"));
    }
    program.push(Instruction::Match);
    Ok(program)
}

#[derive(Clone, Copy)]
struct Count {
    least: usize,
    most: usize,
}

const ANY: usize = usize::MAX;

struct Parser<'a> {
    source: &'a str,
    rest: &'a str,
    depth: usize,
    ignores_case: bool,
}

impl<'a> Parser<'a> {
    fn refuse(&self, what: &str) -> Error {
        err!(Unsupported, "Serin does not read {what} in the pattern {:?}", self.source)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn character(&mut self) -> Result<char> {
        let character = self.rest.chars().next().ok_or_else(|| self.refuse("an unfinished end"))?;
        self.rest = &self.rest[character.len_utf8()..];
        Ok(character)
    }

    fn until_brace(&mut self) -> Result<&'a str> {
        let (inside, rest) = self.rest.split_once('}').ok_or_else(|| self.refuse("a '{' that is not closed"))?;
        self.rest = rest;
        Ok(inside)
    }

    fn alternatives(&mut self) -> Result<Program> {
        let mut program = Program::new();
        let mut exits = Vec::new();
        loop {
            let alternative = self.sequence()?;
            if !self.eat("|") {
                program.extend(alternative);
                break;
            }
            program.push(Instruction::Fork(alternative.len() as isize + 2));
            program.extend(alternative);
            exits.push(program.len());
            program.push(Instruction::Jump(0));
        }
        for exit in exits {
            program[exit] = Instruction::Jump((program.len() - exit) as isize);
        }
        Ok(program)
    }

    fn sequence(&mut self) -> Result<Program> {
        let mut program = Program::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            if self.eat("(") {
                let group = self.group()?;
                program.extend(self.repeated_group(group)?);
            } else if self.eat("^") {
                program.push(Instruction::LineStart);
            } else if self.eat("$") {
                program.push(Instruction::LineEnd);
            } else {
                let class = self.class()?;
                // After braces, Oniguruma reads a '+' as a second repetition.
                let can_be_possessive = !self.rest.starts_with('{');
                program.push(match self.count()? {
                    Some(Count { least, most }) => {
                        Instruction::Run { class, least, most, possessive: can_be_possessive && self.eat("+") }
                    }
                    None => Instruction::once(class),
                });
            }
        }
        Ok(program)
    }

    fn group(&mut self) -> Result<Program> {
        let outer_ignores_case = self.ignores_case;
        let mut must_match = None;
        if self.eat("?=") {
            must_match = Some(true);
        } else if self.eat("?!") {
            must_match = Some(false);
        } else if self.eat("?i:") {
            self.ignores_case = true;
        } else if !self.eat("?:") && self.rest.starts_with('?') {
            return Err(self.refuse(&format!("the group '({}'", String::from_iter(self.rest.chars().take(3)))));
        }
        self.depth += 1;
        ensure!(self.depth <= DEEPEST_GROUP, LimitExceeded, "a pattern nests more than {DEEPEST_GROUP} groups");
        let mut program = self.alternatives()?;
        self.depth -= 1;
        self.ignores_case = outer_ignores_case;
        if !self.eat(")") {
            return Err(self.refuse("a '(' that is not closed"));
        }
        if let Some(must_match) = must_match {
            program.push(Instruction::Match);
            program.insert(0, Instruction::LookAhead { len: program.len(), must_match });
        }
        Ok(program)
    }

    fn repeated_group(&mut self, mut group: Program) -> Result<Program> {
        let len = group.len() as isize;
        match self.count()? {
            None => {}
            Some(Count { least: 0, most: 1 }) => group.insert(0, Instruction::Fork(len + 1)),
            Some(Count { least: 0, most: ANY }) => {
                group.insert(0, Instruction::Fork(len + 2));
                group.push(Instruction::Jump(-len - 1));
            }
            Some(Count { least: 1, most: ANY }) => group.extend([Instruction::Fork(2), Instruction::Jump(-len - 1)]),
            Some(_) => return Err(self.refuse("a counted group")),
        }
        Ok(group)
    }

    fn count(&mut self) -> Result<Option<Count>> {
        Ok(Some(if self.eat("?") {
            Count { least: 0, most: 1 }
        } else if self.eat("*") {
            Count { least: 0, most: ANY }
        } else if self.eat("+") {
            Count { least: 1, most: ANY }
        } else if self.eat("{") {
            let inside = self.until_brace()?;
            let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
            let number = |digits: &str, default: usize| if digits.is_empty() { Ok(default) } else { digits.parse() };
            match (number(least, 0), number(most, ANY)) {
                (Ok(least), Ok(most)) if least <= most && !inside.is_empty() => Count { least, most },
                _ => return Err(self.refuse(&format!("the count '{{{inside}}}'"))),
            }
        } else {
            return Ok(None);
        }))
    }

    fn class(&mut self) -> Result<Class> {
        if self.rest.starts_with(['?', '*', '+', '{']) {
            return Err(self.refuse("a lazy or doubled repetition"));
        }
        if self.eat(".") {
            return Ok(Class::new(vec![Member::Range('\n', '\n')], true, false));
        }
        if !self.eat("[") {
            return Ok(Class::new(vec![self.member()?], false, self.ignores_case));
        }
        let negated = self.eat("^");
        let mut members = Vec::new();
        while members.is_empty() || !self.eat("]") {
            if self.rest.starts_with('[') || self.rest.starts_with("&&") {
                return Err(self.refuse("a class within a class"));
            }
            let mut member = self.member()?;
            if let Member::Range(first, _) = member
                && !self.rest.starts_with("-]")
                && self.eat("-")
            {
                let Member::Range(last, _) = self.member()? else { return Err(self.refuse("a range up to a class")) };
                member = Member::Range(first, last);
            }
            members.push(member);
        }
        Ok(Class::new(members, negated, self.ignores_case))
    }

    fn member(&mut self) -> Result<Member> {
        let mut character = self.character()?;
        if character == '\\' {
            character = match self.character()? {
                letter @ ('s' | 'w' | 'd' | 'p') => return self.named_class(letter),
                letter @ ('S' | 'W' | 'D' | 'P') => {
                    return Ok(self.named_class(letter.to_ascii_lowercase())?.negated());
                }
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'f' => '\x0c',
                'v' => '\x0b',
                'x' if self.eat("{") => self.code_point(None)?,
                'x' => self.code_point(Some(2))?,
                'u' => self.code_point(Some(4))?,
                other if other.is_ascii_alphanumeric() => return Err(self.refuse(&format!("the escape \\{other}"))),
                other => other,
            };
        }
        Ok(Member::Range(character, character))
    }

    fn named_class(&mut self, letter: char) -> Result<Member> {
        let name = match letter {
            's' => return Ok(Member::Space),
            'w' => return Ok(Member::Word),
            'd' => "Nd",
            _ if self.eat("{") => self.until_brace()?,
            _ => return Err(self.refuse("\\p without braces")),
        };
        Member::category(name).ok_or_else(|| self.refuse(&format!("the property '{name}'")))
    }

    /// So many hexadecimal digits, or those up to a brace.
    fn code_point(&mut self, digit_count: Option<usize>) -> Result<char> {
        let digits = match digit_count {
            Some(count) => (0..count).map(|_| self.character()).collect::<Result<String>>()?,
            None => self.until_brace()?.to_owned(),
        };
        let character = u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32);
        character.ok_or_else(|| self.refuse(&format!("the code point '{digits}'")))
    }
}
