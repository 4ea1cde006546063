//! The 16-bit activations, looked up in tables that fill as they are used.
//!
//! A value takes some twenty dependent multiplications, and a whole table would cost more than a small model's start.

use std::sync::atomic::{AtomicI16, Ordering::Relaxed};

use crate::kernels::fixed_point::{self, ONE};

/// The results for minus each magnitude; zero if not yet known. Threads that race write the same value.
type Table = [AtomicI16; (1 << 15) + 1];

static SIGMOID: Table = [const { AtomicI16::new(0) }; _];
/// For each number of integer bits.
static TANH: [Table; 7] = [const { [const { AtomicI16::new(0) }; _] }; _];

pub(super) fn sigmoid(values: &mut [i16]) {
    look_up(&SIGMOID, ONE, &fixed_point::sigmoid, values);
}

pub(super) fn tanh(values: &mut [i16], integer_bits: u32) {
    look_up(&TANH[integer_bits as usize], 0, &|x| fixed_point::tanh(x, integer_bits), values);
}

/// `function(x)` and `function(-x)` must add up to `sum`.
fn look_up(table: &Table, sum: i16, function: &dyn Fn(i16) -> i16, values: &mut [i16]) {
    for value in values {
        let magnitude = value.unsigned_abs();
        let entry = &table[usize::from(magnitude)];
        let mut of_negative = entry.load(Relaxed);
        if of_negative == 0 {
            of_negative = function(magnitude.wrapping_neg() as i16);
            entry.store(of_negative, Relaxed);
        }
        *value = std::hint::select_unpredictable(*value > 0, sum - of_negative, of_negative);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_give_what_the_functions_do() {
        let (mut sigmoids, mut tanhs): (Vec<i16>, Vec<i16>) = (i16::MIN..=i16::MAX).map(|x| (x, x)).collect();
        sigmoid(&mut sigmoids);
        tanh(&mut tanhs, 4);
        assert!(sigmoids.into_iter().eq((i16::MIN..=i16::MAX).map(fixed_point::sigmoid)));
        assert!(tanhs.into_iter().eq((i16::MIN..=i16::MAX).map(|x| fixed_point::tanh(x, 4))));
    }
}
