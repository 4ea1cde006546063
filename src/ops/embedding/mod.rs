//! Looks up rows of a table, and turns them into floats or sums them.

mod quantized;
mod sparse;

pub(crate) use quantized::QuantizedEmbedding;
pub(crate) use sparse::SparseEmbedding;

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::ops::testing::{output, run, tensor};
    use crate::tensor::{Bytes, DType, Quantization, Tensor, TensorType};

    #[test]
    fn packed_rows_take_the_scale_of_each_block() {
        let mut ty = TensorType::new(DType::I4, [2, 4]);
        let blocks = Quantization { scales: vec![1.0, 2.0, 3.0, 4.0], zero_points: vec![0; 4], axis: 0, block_size: 2 };
        ty.quantization = Some(Arc::new(blocks));
        let table = Tensor::new(ty, Bytes::copy_of(&[0x21, 0x43, 0x8F, 0x07]).unwrap()).unwrap();
        let rows = |ids: &[i32]| run(&QuantizedEmbedding, &[table.clone(), tensor(&[2], ids)], &[output(DType::F32)]);
        assert_eq!(rows(&[1, 0]).unwrap()[0].values::<f32>(), [-3.0, -24.0, 28.0, 0.0, 1.0, 2.0, 6.0, 8.0]);
        assert!(rows(&[0, 2]).unwrap_err().message().contains("index 2 is out of range"));
    }

    #[test]
    fn bags_are_weighted_means_and_may_be_empty() {
        let ids = tensor(&[3], &[0, 1, 1]);
        let places = tensor(&[3, 2], &[0, 0, 0, 1, 2, 0]);
        let inputs =
            [ids, places, tensor(&[2], &[3, 2]), tensor(&[3], &[1f32, 3.0, 2.0]), tensor(&[2, 1], &[4f32, 8.0])];
        let bags = run(&SparseEmbedding::Mean, &inputs, &[output(DType::F32)]).unwrap();
        assert_eq!(bags[0].values::<f32>(), [7.0, 0.0, 8.0]);
    }
}
