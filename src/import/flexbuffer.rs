//! Reads FlexBuffers, in which most custom operators keep their options, checking each offset as it is followed.
//!
//! The `flexbuffers` crate would panic on some corrupt buffers.

use crate::error::{Error, Result, ensure, err};

/// The format's type numbers.
mod kind {
    pub const NULL: u8 = 0;
    pub const INT: u8 = 1;
    pub const UINT: u8 = 2;
    pub const FLOAT: u8 = 3;
    pub const KEY: u8 = 4;
    pub const STRING: u8 = 5;
    pub const INDIRECT_INT: u8 = 6;
    pub const INDIRECT_FLOAT: u8 = 8;
    pub const MAP: u8 = 9;
    pub const VECTOR: u8 = 10;
    pub const VECTOR_INT: u8 = 11;
    pub const VECTOR_STRING: u8 = 15;
    pub const VECTOR_INT_2: u8 = 16;
    pub const VECTOR_FLOAT_4: u8 = 24;
    pub const BLOB: u8 = 25;
    pub const BOOL: u8 = 26;
}

/// A packed type has a kind above this many bits, which hold the logarithm of a width.
const WIDTH_BITS: u8 = 2;

/// The kinds of vectors of a fixed length go through ints, uints and floats, for each length from the shortest on.
const FIXED_VECTOR_ELEMENT_KINDS: u8 = 3;
const SHORTEST_FIXED_VECTOR: u8 = 2;

/// How many words before its elements a vector or a map keeps each fact about itself.
mod before {
    pub const LEN: usize = 1;
    pub const WIDTH_OF_KEYS: usize = 2;
    pub const KEYS: usize = 3;
}

#[cold]
fn corrupt() -> Error {
    err!(InvalidModel, "the custom options are not a valid FlexBuffers map")
}

/// A position in a buffer, and the width of the words there.
#[derive(Clone, Copy)]
struct Words<'a> {
    buffer: &'a [u8],
    start: usize,
    width: usize,
}

impl<'a> Words<'a> {
    fn forward(self, words: usize) -> Self {
        Self { start: self.start.saturating_add(words.saturating_mul(self.width)), ..self }
    }

    fn back(self, words: usize) -> Result<Self> {
        Ok(Self { start: self.start.checked_sub(words * self.width).ok_or_else(corrupt)?, ..self })
    }

    fn bytes(self, len: usize) -> Result<&'a [u8]> {
        self.buffer.get(self.start..).and_then(|rest| rest.get(..len)).ok_or_else(corrupt)
    }

    fn unsigned(self) -> Result<u64> {
        ensure!(matches!(self.width, 1 | 2 | 4 | 8), InvalidModel, "{}", corrupt());
        Ok(self.bytes(self.width)?.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    }

    /// A length or an offset, neither of which can exceed the buffer.
    fn size(self) -> Result<usize> {
        usize::try_from(self.unsigned()?).ok().filter(|&size| size <= self.buffer.len()).ok_or_else(corrupt)
    }

    fn follow(self, width: usize) -> Result<Self> {
        Ok(Self { start: self.start.checked_sub(self.size()?).ok_or_else(corrupt)?, width, ..self })
    }
}

/// One value of any type.
#[derive(Clone, Copy)]
pub(crate) struct Flex<'a> {
    data: Words<'a>,
    kind: u8,
    /// The key that the value was found under, for messages.
    key: &'static str,
}

impl<'a> Flex<'a> {
    pub fn root(buffer: &'a [u8]) -> Result<Self> {
        let [body @ .., packed_type, width] = buffer else { return Err(corrupt()) };
        Self::in_slot(Words { buffer, start: body.len(), width: usize::from(*width) }.back(1)?, *packed_type, "")
    }

    /// An entry of this map; null if it has none under `key`.
    pub fn get(self, key: &'static str) -> Result<Self> {
        ensure!(self.kind == kind::MAP, InvalidModel, "{}", corrupt());
        let keys = self.data.back(before::KEYS)?.follow(self.data.back(before::WIDTH_OF_KEYS)?.size()?)?;
        for index in 0..self.len()? {
            let stored = keys.forward(index).follow(1)?.bytes(key.len() + 1);
            if stored.is_ok_and(|stored| stored.strip_suffix(&[0]) == Some(key.as_bytes())) {
                return Self { key, ..self }.element(index);
            }
        }
        Ok(Self { kind: kind::NULL, key, ..self })
    }

    pub fn is_null(self) -> bool {
        self.kind == kind::NULL
    }

    /// All 64 bits, which a float would round. An unsigned integer past the largest signed one wraps.
    pub fn integer(self) -> Result<i64> {
        match self.kind {
            kind::INT => {
                let word = self.data.unsigned()?;
                // Shifting up and back extends the sign.
                let spare_bits = 8 * (size_of::<u64>() - self.data.width);
                Ok((word << spare_bits) as i64 >> spare_bits)
            }
            kind::UINT | kind::BOOL => Ok(self.data.unsigned()? as i64),
            _ => Err(self.is_not("an integer")),
        }
    }

    pub fn number(self) -> Result<f64> {
        let word = || self.data.unsigned();
        match (self.kind, self.data.width) {
            (kind::INT, _) => Ok(self.integer()? as f64),
            (kind::UINT | kind::BOOL, _) => Ok(word()? as f64),
            (kind::FLOAT, 4) => Ok(f32::from_bits(word()? as u32).into()),
            (kind::FLOAT, 8) => Ok(f64::from_bits(word()?)),
            _ => Err(self.is_not("a number")),
        }
    }

    /// A count or an index. A fraction is dropped.
    pub fn count(self) -> Result<usize> {
        let number = self.number()?;
        let fits = (0.0..=f64::from(i32::MAX)).contains(&number);
        ensure!(fits, InvalidModel, "the option '{}' is out of range: {number}", self.key);
        Ok(number as usize)
    }

    /// The contents of a string or a blob.
    pub fn bytes(self) -> Result<&'a [u8]> {
        match self.kind {
            kind::STRING | kind::BLOB => self.data.bytes(self.len()?),
            kind::KEY => {
                let rest = self.data.buffer.get(self.data.start..).unwrap_or_default();
                Ok(&rest[..rest.iter().position(|&byte| byte == 0).ok_or_else(corrupt)?])
            }
            _ => Err(self.is_not("a string")),
        }
    }

    /// The elements of a vector, each as `read` gives it.
    pub fn list<T>(self, read: fn(Self) -> Result<T>) -> Result<Vec<T>> {
        ensure!((kind::VECTOR..=kind::VECTOR_FLOAT_4).contains(&self.kind), InvalidModel, "{}", self.is_not("a list"));
        (0..self.len()?).map(|index| read(self.element(index)?)).collect()
    }

    /// The [`Self::count`] under `key`.
    pub fn size(self, key: &'static str) -> Result<usize> {
        self.get(key)?.count()
    }

    pub fn size_or(self, key: &'static str, default: usize) -> Result<usize> {
        if self.get(key)?.is_null() { Ok(default) } else { self.size(key) }
    }

    pub fn float(self, key: &'static str) -> Result<f32> {
        Ok(self.get(key)?.number()? as f32)
    }

    pub fn float_or(self, key: &'static str, default: f32) -> Result<f32> {
        if self.get(key)?.is_null() { Ok(default) } else { self.float(key) }
    }

    /// False if absent.
    pub fn flag(self, key: &'static str) -> Result<bool> {
        Ok(self.float_or(key, 0.0)? != 0.0)
    }

    /// The value whose slot holds either itself or an offset to it.
    fn in_slot(slot: Words<'a>, packed_type: u8, key: &'static str) -> Result<Self> {
        let kind = packed_type >> WIDTH_BITS;
        let width = 1 << (packed_type % (1 << WIDTH_BITS));
        slot.unsigned()?;
        Ok(match kind {
            kind::NULL..=kind::FLOAT | kind::BOOL => Self { data: slot, kind, key },
            kind::INDIRECT_INT..=kind::INDIRECT_FLOAT => {
                Self { data: slot.follow(width)?, kind: kind - kind::INDIRECT_INT + kind::INT, key }
            }
            _ => Self { data: slot.follow(width)?, kind, key },
        })
    }

    fn len(self) -> Result<usize> {
        match self.kind {
            kind::VECTOR_INT_2..=kind::VECTOR_FLOAT_4 => {
                Ok(usize::from(SHORTEST_FIXED_VECTOR + (self.kind - kind::VECTOR_INT_2) / FIXED_VECTOR_ELEMENT_KINDS))
            }
            _ => self.data.back(before::LEN)?.size(),
        }
    }

    fn element(self, index: usize) -> Result<Self> {
        let packed_type = match self.kind {
            kind::MAP | kind::VECTOR => self.data.forward(self.len()?).bytes(index + 1)?[index],
            // The widths of these strings' lengths are not recorded, so they are read to their terminators.
            kind::VECTOR_STRING => kind::KEY << WIDTH_BITS,
            kind::VECTOR_INT..kind::VECTOR_STRING => (self.kind - kind::VECTOR_INT + kind::INT) << WIDTH_BITS,
            _ => ((self.kind - kind::VECTOR_INT_2) % FIXED_VECTOR_ELEMENT_KINDS + kind::INT) << WIDTH_BITS,
        };
        Self::in_slot(self.data.forward(index), packed_type, self.key)
    }

    #[cold]
    fn is_not(self, wanted: &str) -> Error {
        let state = if self.is_null() { "missing" } else { "of another type" };
        err!(InvalidModel, "the option '{}' wants {wanted}, and is {state}", self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `{"count": 300, "down": -2, "half": 0.5, "list": [1, 2.5], "name": "ab", "on": true, "typed": [7, 8, 9]}`
    const MAP: &[u8] =
        b"count\0down\0half\0list\0\0\0\0\x02\0\0\0\x01\0\0\0\0\0\x20\x40\x06\x0ename\0\x02ab\0on\0typed\0\
        \x03\x07\x08\x09\x07\x3d\x38\x34\x30\x1b\x13\x11\x07\0\0\0\x01\0\0\0\x07\0\0\0\x2c\x01\0\0\xfe\xff\xff\xff\0\
        \0\0\x3f\x40\0\0\0\x34\0\0\0\x01\0\0\0\x2f\0\0\0\x06\x06\x0e\x2a\x14j\x2c\x23\x26\x01";

    fn read_all(buffer: &[u8]) -> Result<String> {
        let map = Flex::root(buffer)?;
        let numbers = (map.size("count")?, map.float("down")?, map.float("half")?, map.flag("on")?);
        let lists = (map.get("list")?.list(Flex::number)?, map.get("typed")?.list(Flex::count)?);
        Ok(format!("{numbers:?} {lists:?} {:?}", map.get("name")?.bytes()?))
    }

    #[test]
    fn reads_each_type() {
        assert_eq!(read_all(MAP).unwrap(), "(300, -2.0, 0.5, true) ([1.0, 2.5], [7, 8, 9]) [97, 98]");
        assert_eq!(Flex::root(MAP).unwrap().size_or("coun", 4).unwrap(), 4);
    }

    #[test]
    fn errors_name_the_option() {
        let map = Flex::root(MAP).unwrap();
        assert_eq!(map.size("gone").unwrap_err().message(), "the option 'gone' wants a number, and is missing");
        assert_eq!(map.size("down").unwrap_err().message(), "the option 'down' is out of range: -2");
    }

    #[test]
    fn damage_is_an_error_or_other_values() {
        let mut refused = 0;
        for index in 0..MAP.len() {
            for byte in 0..=u8::MAX {
                let mut damaged = MAP.to_vec();
                damaged[index] = byte;
                refused += usize::from(read_all(&damaged).is_err());
            }
            assert!(read_all(&MAP[..index]).is_err());
        }
        assert!(refused > 0);
    }
}
