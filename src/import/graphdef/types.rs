//! TensorFlow's element types, shapes and constants.

use super::proto::{TensorProto, TensorShape};
use crate::error::{Result, ensure, err};
use crate::graph::DeclaredShape;
use crate::limits::Limit;
use crate::tensor::{Block, Bytes, DType, MAX_RANK, Shape, Strings, Tensor, TensorType};

const TYPES: &[(i32, &str, DType)] = &[
    (1, "FLOAT", DType::F32),
    (2, "DOUBLE", DType::F64),
    (3, "INT32", DType::I32),
    (4, "UINT8", DType::U8),
    (5, "INT16", DType::I16),
    (6, "INT8", DType::I8),
    (7, "STRING", DType::String),
    (8, "COMPLEX64", DType::Complex64),
    (9, "INT64", DType::I64),
    (10, "BOOL", DType::Bool),
    (11, "QINT8", DType::I8),
    (12, "QUINT8", DType::U8),
    (13, "QINT32", DType::I32),
    (14, "BFLOAT16", DType::BF16),
    (15, "QINT16", DType::I16),
    (16, "QUINT16", DType::U16),
    (17, "UINT16", DType::U16),
    (18, "COMPLEX128", DType::Complex128),
    (19, "HALF", DType::F16),
    (20, "RESOURCE", DType::Resource),
    (21, "VARIANT", DType::Variant),
    (22, "UINT32", DType::U32),
    (23, "UINT64", DType::U64),
];

/// What a reference to a type adds to its number.
const REFERENCE: i32 = 100;

/// A constant that repeats its last value to fill its shape may take this many bytes.
const MOST_FILLED_BYTES: usize = 1 << 28;

pub(super) fn dtype(code: i32) -> Result<DType> {
    let found = TYPES.iter().find(|&&(number, ..)| number == code % REFERENCE);
    found
        .map(|&(.., dtype)| dtype)
        .ok_or_else(|| err!(Unsupported, "TensorFlow's element type {code} is not supported"))
}

/// The number of a name such as `DT_FLOAT`, or zero.
pub(super) fn code_of(name: &str) -> i32 {
    let name = name.trim_start_matches("DT_").trim_end_matches("_REF");
    TYPES.iter().find(|&&(_, listed, _)| listed == name).map_or(0, |&(number, ..)| number)
}

impl TensorShape {
    /// The sizes, with -1 for a free one, if the rank is known.
    pub fn sizes(&self) -> Option<Vec<i64>> {
        (!self.unknown_rank).then(|| self.dims.iter().map(|dim| dim.size).collect())
    }

    pub fn declared(&self) -> Option<DeclaredShape> {
        let sizes = self.sizes().filter(|sizes| sizes.len() <= MAX_RANK)?;
        let free = sizes.iter().enumerate().map(|(axis, &size)| u32::from(size < 0) << axis).sum();
        let sizes: Vec<i64> = sizes.into_iter().map(|size| if size < 0 { 1 } else { size }).collect();
        Some(DeclaredShape { sizes: Shape::from_signed(&sizes).ok()?, free, names: None })
    }
}

impl TensorProto {
    pub fn ty(&self) -> Result<TensorType> {
        let sizes = self.shape.as_ref().and_then(TensorShape::sizes).unwrap_or_default();
        Ok(TensorType::new(dtype(self.dtype)?, Shape::from_signed(&sizes)?))
    }

    /// Whether the values are all left out: they are zeros, or a TF.js converter moved them to the shards.
    pub fn is_blank(&self) -> bool {
        *self == Self { dtype: self.dtype, shape: self.shape.clone(), ..Self::default() }
    }

    /// The tensor, which shares the bytes of `file` where it can.
    pub fn tensor(&self, file: Option<&Bytes>) -> Result<Tensor> {
        let ty = self.ty()?;
        let dtype = ty.dtype;
        let count = ty.shape.elements();
        ensure!(!matches!(dtype, DType::Variant | DType::Resource), Unsupported, "a {dtype} constant cannot be read");
        if !self.content.is_empty() {
            ensure!(dtype.is_sized(), Unsupported, "a packed {dtype} constant cannot be read");
            let shared = file.and_then(|file| file.share(&self.content));
            return Tensor::new(ty, shared.map_or_else(|| Bytes::copy_of(&self.content), Ok)?);
        }
        if dtype == DType::String {
            let last = self.strings.last().map_or(&[][..], Vec::as_slice);
            Self::check_filling(&ty, self.strings.len(), last.len() + size_of::<u32>())?;
            return Tensor::new(ty, Strings::encode(count, &|index| self.strings.get(index).map_or(last, |s| s))?);
        }
        let size = dtype.size();
        let narrowed = |ints: &[i64]| ints.iter().flat_map(|int| int.to_le_bytes().into_iter().take(size)).collect();
        let listed: Vec<u8> = match dtype {
            DType::F32 => bytemuck::cast_slice(&self.floats).to_vec(),
            DType::F64 => bytemuck::cast_slice(&self.doubles).to_vec(),
            DType::Complex64 => bytemuck::cast_slice(&self.complex_floats).to_vec(),
            DType::Complex128 => bytemuck::cast_slice(&self.complex_doubles).to_vec(),
            DType::F16 | DType::BF16 => narrowed(&self.half_bits),
            DType::Bool => narrowed(&self.bools),
            DType::I64 => narrowed(&self.longs),
            DType::U32 => narrowed(&self.unsigned_ints),
            DType::U64 => narrowed(&self.unsigned_longs),
            _ => narrowed(&self.ints),
        };
        Self::check_filling(&ty, listed.len() / size, size)?;
        let mut block = Block::zeroed(ty.byte_size()?)?;
        let elements = listed.chunks_exact(size);
        if let Some(last) = elements.clone().next_back() {
            let filled = elements.chain(std::iter::repeat(last));
            block.chunks_exact_mut(size).zip(filled).for_each(|(to, from)| to.copy_from_slice(from));
        }
        Tensor::new(ty, block.into())
    }

    fn check_filling(ty: &TensorType, listed: usize, element_size: usize) -> Result<()> {
        let missing = ty.shape.elements().checked_sub(listed);
        let missing = missing.ok_or_else(|| err!(InvalidModel, "{ty} has {listed} values"))?;
        let fits = missing.saturating_mul(element_size) <= MOST_FILLED_BYTES;
        ensure!(fits, LimitExceeded, "{ty} repeats one value past the limit of {MOST_FILLED_BYTES} bytes");
        Limit::MemoryBytes.check((missing * element_size) as u64)
    }
}

/// A weight of a TF.js manifest, which knows few types, in the type that the graph declares.
pub(super) fn restore(weight: &Tensor, dtype: DType) -> Result<Tensor> {
    let mut restored = Tensor::zeros(TensorType::new(dtype, &weight.ty.shape))?;
    let elements = restored.bytes.make_mut()?.chunks_exact_mut(dtype.size().max(1));
    match (weight.ty.dtype, dtype) {
        (DType::I32, DType::I64 | DType::U64 | DType::U32 | DType::I16 | DType::U16 | DType::I8 | DType::U8) => {
            for (to, &value) in elements.zip(weight.values::<i32>()) {
                to.copy_from_slice(&i64::from(value).to_le_bytes()[..to.len()]);
            }
        }
        (DType::F32, DType::F64) => {
            elements.zip(weight.values::<f32>()).for_each(|(to, &x)| to.copy_from_slice(&f64::from(x).to_le_bytes()));
        }
        (DType::F32, DType::F16) => {
            let narrow = |x| half::f16::from_f32(x).to_le_bytes();
            elements.zip(weight.values::<f32>()).for_each(|(to, &x)| to.copy_from_slice(&narrow(x)));
        }
        _ => return Err(err!(InvalidModel, "the graph wants {dtype}, and the manifest has {}", weight.ty)),
    }
    Ok(restored)
}

/// The value of a tensor that holds one integer or one boolean.
pub(super) fn scalar(tensor: &Tensor) -> Option<i64> {
    match (tensor.ty.dtype, tensor.ty.shape.elements()) {
        (DType::Bool, 1) => Some(i64::from(tensor.bytes[0] != 0)),
        (_, 1) => tensor.view().to_i64s().ok()?.pop(),
        _ => None,
    }
}
