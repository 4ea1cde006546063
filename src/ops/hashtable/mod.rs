//! Look-up by key: tables that a model fills once, sorted keys, and the distinct values of a vector.

mod items;
mod sorted;
mod table;
mod unique;

pub(crate) use sorted::SortedLookup;
pub(crate) use table::{HashtableFind, HashtableImport, HashtableSize};
pub(crate) use unique::Unique;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::testing::{output, run, tensor};
    use crate::tensor::{DType, Tensor};

    #[test]
    fn unique_keeps_first_appearances_and_has_one_zero() {
        let input = tensor(&[5], &[2f32, 0.0, 2.0, -0.0, 1.0]);
        let results = run(&Unique, &[input], &[output(DType::F32), output(DType::I64)]).unwrap();
        assert_eq!(results[0].values::<f32>(), [2.0, 0.0, 1.0]);
        assert_eq!(results[1].values::<i64>(), [0, 1, 0, 1, 2]);
    }

    #[test]
    fn a_missing_key_gives_an_empty_row() {
        let words = Tensor::from_strings([2], &["five", "nine"]).unwrap();
        let inputs = [tensor(&[3], &[9, 7, 5]), tensor(&[2], &[5, 9]), words];
        let results = run(&SortedLookup, &inputs, &[output(DType::String), output(DType::U8)]).unwrap();
        assert_eq!(results[0].view().strings().unwrap().iter().collect::<Vec<_>>(), [&b"nine"[..], b"", b"five"]);
        assert_eq!(results[1].values::<u8>(), [1, 0, 1]);
    }
}
