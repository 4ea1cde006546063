//! Element types.

use std::fmt;

use half::{bf16, f16};

use crate::error::{Result, err};

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident = $code:literal, $name:literal, $bits:literal;)*) => {
        /// The type of a tensor's elements. The numbers are those of TensorFlow Lite's `TfLiteType`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(i32)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant = $code,)*
        }

        impl DType {
            /// The type with this `TfLiteType` number.
            pub fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name that NumPy and TensorFlow use, such as `float32`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The bits in one element; zero for strings and variants, which have no fixed size.
            pub fn bits(self) -> usize {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }
        }
    };
}

dtypes! {
    /// 32-bit float.
    F32 = 1, "float32", 32;
    /// 32-bit integer.
    I32 = 2, "int32", 32;
    /// 8-bit unsigned integer.
    U8 = 3, "uint8", 8;
    /// 64-bit integer.
    I64 = 4, "int64", 64;
    /// A run of bytes of any length.
    String = 5, "string", 0;
    /// One byte: zero for false, anything else for true.
    Bool = 6, "bool", 8;
    /// 16-bit integer.
    I16 = 7, "int16", 16;
    /// Two 32-bit floats, the real part first.
    Complex64 = 8, "complex64", 64;
    /// 8-bit integer.
    I8 = 9, "int8", 8;
    /// IEEE half-precision float.
    F16 = 10, "float16", 16;
    /// 64-bit float.
    F64 = 11, "float64", 64;
    /// Two 64-bit floats, the real part first.
    Complex128 = 12, "complex128", 128;
    /// 64-bit unsigned integer.
    U64 = 13, "uint64", 64;
    /// The 32-bit number of a variable or hash table.
    Resource = 14, "resource", 32;
    /// An opaque value, such as a list of tensors.
    Variant = 15, "variant", 0;
    /// 32-bit unsigned integer.
    U32 = 16, "uint32", 32;
    /// 16-bit unsigned integer.
    U16 = 17, "uint16", 16;
    /// 4-bit integer, two to a byte, the low half first.
    I4 = 18, "int4", 4;
    /// Brain float: the upper half of a 32-bit float.
    BF16 = 19, "bfloat16", 16;
    /// 2-bit integer, four to a byte, the low bits first.
    I2 = 20, "int2", 2;
    /// 4-bit unsigned integer, two to a byte, the low half first.
    U4 = 21, "uint4", 4;
}

impl DType {
    /// Whole bytes in one element; zero for packed types and those of no fixed size.
    pub(crate) fn size(self) -> usize {
        self.bits() / 8
    }

    /// Whether the shape alone decides a tensor's byte size.
    pub(crate) fn is_sized(self) -> bool {
        self.bits() != 0
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }

    pub(crate) fn byte_size(self, elements: usize) -> Result<usize> {
        let bytes = (elements as u64).saturating_mul(self.bits() as u64).div_ceil(8);
        isize::try_from(bytes)
            .map(|bytes| bytes as usize)
            .map_err(|_| err!(LimitExceeded, "{elements} elements of {self} do not fit in the address space"))
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A Rust number type that a tensor can hold.
pub trait Element: bytemuck::Pod + PartialOrd + fmt::Debug + Send + Sync {
    /// The element type of a tensor of these.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}

elements!(f32 => F32, f64 => F64, f16 => F16, bf16 => BF16);
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
