//! Changes files. Each format's module keeps the container valid, so that the change reaches what lies within.

mod flatbuffer;
mod json;
mod operators;
mod protobuf;
pub mod values;
pub mod zip;

use fastrand::Rng;

pub struct Mutator<'a> {
    pub random: Rng,
    /// Another input of the target's, to borrow parts from.
    pub donor: &'a [u8],
}

impl Mutator<'_> {
    /// How many changes to make: mostly one, since each may get the file refused.
    fn count(&mut self) -> usize {
        values::pick(&mut self.random, &[1, 1, 1, 1, 1, 2, 2, 2, 3, 5])
    }

    /// Changes a file as suits its format, and now and then regardless of it.
    pub fn any(&mut self, file: &[u8]) -> Vec<u8> {
        if self.random.u8(..16) == 0 {
            return self.bytes(file);
        }
        let structured = self.archive(file, |_| 1).or_else(|| self.json(file, "")).or_else(|| self.operators(file));
        structured.or_else(|| self.protobuf(file)).unwrap_or_else(|| self.bytes(file))
    }

    /// Changes bytes with no regard to their meaning.
    pub fn bytes(&mut self, file: &[u8]) -> Vec<u8> {
        let mut file = file.to_vec();
        for _ in 0..self.count() {
            let random = &mut self.random;
            let mut at = random.usize(..=file.len());
            // Formats such as HDF5 are mostly zeros that nothing reads.
            for _ in 0..6 {
                if file[at..].iter().take(4).all(|&byte| byte == 0) {
                    at = random.usize(..=file.len());
                }
            }
            let len = random.usize(..=(file.len() - at).min(32));
            match random.u8(..16) {
                0 => file.truncate(at),
                1 => drop(file.drain(at..at + len)),
                2 | 3 => {
                    let source = if random.bool() { self.donor } else { &file };
                    let part: Vec<u8> =
                        source.iter().skip(random.usize(..=source.len())).take(len + 1).copied().collect();
                    drop(file.splice(at..at + if random.bool() { len } else { 0 }, part));
                }
                4..=9 => {
                    let width = values::pick(random, &[1, 2, 4, 4, 4, 8]);
                    values::change_word(random, &mut file[at / width * width..], width);
                }
                kind => {
                    let Some(byte) = file.get_mut(at) else { continue };
                    *byte = match kind {
                        10 | 11 => *byte ^ 1 << random.u8(..8),
                        12 | 13 => byte.wrapping_add_signed(random.i8(-4..=4)),
                        _ => random.u8(..),
                    };
                }
            }
        }
        file
    }
}
