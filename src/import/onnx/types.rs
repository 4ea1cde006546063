//! Element types, and the types that a file declares for its values.

use std::sync::Arc;

use super::proto::{TensorType, ValueInfo};
use crate::error::{Result, err};
use crate::graph::DeclaredShape;
use crate::tensor::{DType, Shape};

/// The element type with this number.
pub(super) fn stored(code: i64) -> Result<DType> {
    use DType::*;
    let lacking = |name: &str| Err(err!(Unsupported, "Serin lacks the element type {name}"));
    Ok(match code {
        1 => F32,
        2 => U8,
        3 => I8,
        4 => U16,
        5 => I16,
        6 => I32,
        7 => I64,
        8 => String,
        9 => Bool,
        10 => F16,
        11 => F64,
        12 => U32,
        13 => U64,
        14 => Complex64,
        15 => Complex128,
        16 => BF16,
        17..=20 | 24 => return lacking("float8"),
        21 => U4,
        22 => I4,
        23 => return lacking("float4"),
        25 => return lacking("uint2"),
        26 => I2,
        _ => return lacking(&format!("number {code}")),
    })
}

/// The type in which the graph holds values of a type. As on ONNX Runtime's CPU, halves are computed as `float32`.
pub(super) fn computed(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

impl ValueInfo {
    /// An optional tensor counts as a tensor, which an app must give.
    fn tensor(&self) -> Option<&TensorType> {
        let ty = self.ty.as_ref()?;
        ty.optional.as_ref().map_or(Some(ty), |optional| optional.item.as_ref())?.tensor.as_ref()
    }

    pub fn dtype(&self) -> Result<DType> {
        let tensor = self.tensor().ok_or_else(|| err!(Unsupported, "a model's inputs and outputs must be tensors"))?;
        stored(tensor.dtype.into())
    }

    /// With 1 as the size to start from in each free dimension.
    pub fn shape(&self) -> Result<Option<DeclaredShape>> {
        let Some(shape) = self.tensor().and_then(|tensor| tensor.shape.as_ref()) else { return Ok(None) };
        // Some exporters write -1 for a free size.
        let fixed = || shape.dimensions.iter().map(|dimension| dimension.size.filter(|&size| size >= 0));
        let sizes = Shape::from_signed(&Vec::from_iter(fixed().map(|size| size.unwrap_or(1))))?;
        let free = fixed().enumerate().map(|(axis, size)| u32::from(size.is_none()) << axis).sum();
        let names = shape.dimensions.iter().map(|dimension| String::from_utf8_lossy(&dimension.name).into_owned());
        Ok(Some(DeclaredShape { sizes, free, names: (free != 0).then(|| Arc::new(names.collect())) }))
    }
}
