//! Constants of 8-bit floats, which become float16 as they load. That holds each of their values exactly.

use super::schema::tensor_type;
use crate::error::Result;
use crate::tensor::{Block, Bytes};

pub(super) fn is_float8(type_code: i8) -> bool {
    matches!(type_code, tensor_type::FLOAT8_E4M3FN | tensor_type::FLOAT8_E5M2)
}

pub(super) fn widen(type_code: i8, bytes: &[u8]) -> Result<Bytes> {
    let mut block = Block::zeroed_for::<u16>(bytes.len())?;
    for (wide, &byte) in block.values_mut::<u16>().iter_mut().zip(bytes) {
        // E5M2 is the upper half of a float16.
        *wide = if type_code == tensor_type::FLOAT8_E5M2 { u16::from(byte) << 8 } else { from_e4m3(byte) };
    }
    Ok(block.into())
}

/// The bits of the float16 that equals a number with four bits of exponent, three of fraction, and no infinity.
fn from_e4m3(byte: u8) -> u16 {
    const SIGN: u8 = 0x80;
    const NAN: u8 = 0x7f;
    const SUBNORMALS: [u16; 8] = [0, 0x1800, 0x1c00, 0x1e00, 0x2000, 0x2100, 0x2200, 0x2300];
    /// The exponents' biases are 15 and 7.
    const BIAS_STEP: u16 = (15 - 7) << 10;
    let magnitude = match byte & !SIGN {
        NAN => half::f16::NAN.to_bits(),
        small @ 0..8 => SUBNORMALS[usize::from(small)],
        normal => (u16::from(normal) << 7) + BIAS_STEP,
    };
    u16::from(byte & SIGN) << 8 | magnitude
}

#[cfg(test)]
#[test]
fn every_e4m3_number_keeps_its_value() {
    for byte in 0..0x7f_u8 {
        let fraction = f32::from(byte & 7) / 8.0;
        let exponent = i32::from(byte >> 3);
        let wanted = if exponent == 0 { fraction / 64.0 } else { (1.0 + fraction) * 2_f32.powi(exponent - 7) };
        assert_eq!(half::f16::from_bits(from_e4m3(byte)).to_f32(), wanted);
        assert_eq!(half::f16::from_bits(from_e4m3(byte | 0x80)).to_f32(), -wanted);
    }
    assert!(half::f16::from_bits(from_e4m3(0xff)).is_nan());
}
