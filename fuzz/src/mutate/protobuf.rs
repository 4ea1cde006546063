//! Changes the fields of a protocol buffer, whose schema it guesses.

use super::Mutator;
use super::values::{self, change_list};

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

/// A key, and the bytes after it and any length.
type Field<'a> = (u64, &'a [u8]);

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let digits = bytes.split_off(..=bytes.iter().take(10).position(|&byte| byte < 0x80)?)?;
    Some(digits.iter().rev().fold(0, |value, &digit| value << 7 | u64::from(digit & 0x7f)))
}

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}

pub fn write(fields: &[Field<'_>]) -> Vec<u8> {
    let length = |key: u64, bytes: &[u8]| if key & 7 == DELIMITED { varint(bytes.len() as u64) } else { Vec::new() };
    let parts: Vec<_> =
        fields.iter().map(|&(key, bytes)| [&varint(key), &length(key, bytes), bytes].concat()).collect();
    parts.concat()
}

fn parse(mut bytes: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        // Text often parses too, but with large field numbers.
        let key = take_varint(&mut bytes).filter(|key| matches!(key >> 3, 1..=14 | 20 | 21 | 24 | 25 | 35))?;
        let len = match key & 7 {
            VARINT => bytes.iter().position(|&byte| byte < 0x80)? + 1,
            DELIMITED => take_varint(&mut bytes)? as usize,
            5 => 4,
            _ => return None,
        };
        fields.push((key, bytes.split_off(..len)?));
    }
    Some(fields).filter(|fields| !fields.is_empty())
}

impl Mutator<'_> {
    pub fn protobuf(&mut self, file: &[u8]) -> Option<Vec<u8>> {
        (0..self.count()).try_fold(file.to_vec(), |file, _| {
            let donor = if self.random.bool() { self.donor } else { &file };
            self.change_message(&file, donor)
        })
    }

    fn change_message(&mut self, message: &[u8], donor: &[u8]) -> Option<Vec<u8>> {
        let mut fields = parse(message)?;
        // The longer of two, since names are short and matter little.
        let at =
            [(); 2].map(|()| self.random.usize(..fields.len())).into_iter().max_by_key(|&at| fields[at].1.len())?;
        let (key, old) = fields[at];
        let alike: Vec<_> = parse(donor).into_iter().flatten().filter(|field| field.0 == key).collect();
        let borrowed = self.random.choice(alike).unwrap_or((key, old));
        let mut new = old.to_vec();
        match key & 7 {
            _ if self.random.u8(..16) == 0 => {
                change_list(&mut self.random, &mut fields, borrowed);
                return Some(write(&fields));
            }
            VARINT => new = varint(values::int(&mut self.random, take_varint(&mut &*old)? as i64) as u64),
            DELIMITED => match self.change_message(old, borrowed.1) {
                Some(changed) => new = changed,
                None if old.iter().all(u8::is_ascii_graphic) && borrowed.1 != old => new = borrowed.1.to_vec(),
                // A packed list.
                None if !old.is_empty() && old.len() < 12 && self.random.bool() => {
                    let at = self.random.usize(..old.len());
                    new.splice(at..=at, varint(values::int(&mut self.random, old[at].into()) as u64));
                }
                None => new = self.bytes(old),
            },
            _ => values::change_word(&mut self.random, &mut new, 4),
        }
        fields[at].1 = &new;
        Some(write(&fields))
    }
}
