//! NumPy's `.npy` files, each of one array. The crates that read them depend on C code, which cross builds avoid.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use serin::ndarray::{ArrayViewD, ShapeBuilder};
use serin::{DType, TensorBuf, TensorView};

const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// The version whose header has a length of two bytes. Later ones have four.
const VERSION_1: [u8; 2] = [1, 0];
/// The values start at a multiple of this.
const ALIGNMENT: usize = 64;
/// NumPy's `U` strings are UTF-32.
const CHARACTER_SIZE: usize = 4;

/// NumPy's code for each type that both have.
const CODES: [(DType, &str); 14] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::Complex64, "c8"),
    (DType::Complex128, "c16"),
];

/// What a file says of its array.
struct Header {
    /// NumPy's type, such as `<f4`.
    description: String,
    is_fortran_order: bool,
    shape: Vec<usize>,
}

impl Header {
    fn read(reader: &mut dyn Read) -> Result<Self> {
        let mut start = [0; MAGIC.len() + VERSION_1.len()];
        reader.read_exact(&mut start).context("it is too short")?;
        let version = start.strip_prefix(MAGIC).context("it is not an .npy file")?;
        let len_size = if version == VERSION_1 { size_of::<u16>() } else { size_of::<u32>() };
        let mut len = [0; size_of::<u32>()];
        reader.read_exact(&mut len[..len_size]).context("it is too short")?;
        let mut text = String::new();
        reader.take(u32::from_le_bytes(len).into()).read_to_string(&mut text)?;

        let text = text.replace('"', "'").replace(' ', "");
        let value = |start: &str, end: char| Some(text.split_once(start)?.1.split_once(end)?.0);
        let sizes = value("'shape':(", ')').context("its header has no shape")?.split_terminator(',');
        Ok(Self {
            description: value("'descr':'", '\'').context("it holds records, which no tensor does")?.to_owned(),
            is_fortran_order: text.contains("'fortran_order':True"),
            shape: sizes.map(str::parse).collect::<Result<_, _>>().context("its size is out of range")?,
        })
    }
}

pub fn read(reader: &mut dyn Read) -> Result<TensorBuf> {
    let Header { description, is_fortran_order, shape } = Header::read(reader)?;
    let unknown = || format!("no tensor holds {description:?}");
    let code = description.trim_start_matches(['<', '>', '|', '=']);
    let (kind, count) = code.split_at_checked(1).with_context(unknown)?;
    ensure!(kind != "O", "it holds Python objects; save strings with dtype 'S' or 'U'");
    let count: usize = count.parse().ok().with_context(unknown)?;
    let element_size = if kind == "U" { count.saturating_mul(CHARACTER_SIZE) } else { count };
    let mut bytes = read_values(reader, element_size, &shape)?;

    if description.starts_with('>') {
        let word_size = match kind {
            "S" => 1,
            "U" => CHARACTER_SIZE,
            "c" => element_size.div_ceil(2),
            _ => element_size,
        };
        bytes.chunks_mut(word_size).for_each(<[u8]>::reverse);
    }
    if is_fortran_order {
        bytes = in_c_order(&bytes, element_size, &shape)?;
    }
    let elements = bytes.chunks(element_size);
    let strings: Vec<Vec<u8>> = match kind {
        "S" => elements.map(<[u8]>::to_vec).collect(),
        "U" => elements.map(utf8).collect::<Result<_>>()?,
        _ => {
            let &(dtype, _) = CODES.iter().find(|(_, known)| *known == code).with_context(unknown)?;
            return Ok(TensorView::from_bytes(dtype, &shape, &bytes).to_buf()?);
        }
    };
    let strings: Vec<&[u8]> = strings.iter().map(|text| unpadded(text)).collect();
    Ok(TensorBuf::from_strings(&shape, &strings)?)
}

fn read_values(reader: &mut dyn Read, element_size: usize, shape: &[usize]) -> Result<Vec<u8>> {
    let wanted = shape.iter().try_fold(element_size, |bytes, &dimension| bytes.checked_mul(dimension));
    let wanted = wanted.filter(|_| element_size > 0).context("its size is out of range")?;
    let mut bytes = Vec::new();
    // The byte after the last is asked for too, as only the end of an entry checks its checksum.
    reader.take((wanted as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    ensure!(bytes.len() == wanted, "its data is not the {wanted} bytes that its shape takes");
    Ok(bytes)
}

/// Takes an element's bytes for one more axis, which is the first in Fortran's order and the last in C's.
fn in_c_order(bytes: &[u8], element_size: usize, shape: &[usize]) -> Result<Vec<u8>> {
    let dimensions: Vec<usize> = std::iter::once(element_size).chain(shape.iter().copied()).collect();
    let element_last: Vec<usize> = (1..dimensions.len()).chain([0]).collect();
    let array = ArrayViewD::from_shape(dimensions.f(), bytes).map_err(anyhow::Error::msg)?;
    Ok(array.permuted_axes(element_last).iter().copied().collect())
}

fn unpadded(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

fn utf8(utf32: &[u8]) -> Result<Vec<u8>> {
    let chars = utf32.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code)));
    Ok(chars.collect::<Option<String>>().context("a string is not valid Unicode")?.into_bytes())
}

pub fn write(out: &mut dyn Write, array: &TensorView<'_>) -> Result<()> {
    match (array.dtype(), CODES.iter().find(|(dtype, _)| *dtype == array.dtype())) {
        (_, Some((_, code))) => {
            write_header(out, &format!("<{code}"), array.shape())?;
            out.write_all(array.bytes())?;
        }
        (DType::String, _) => {
            let would_lose_bytes = array.strings()?.any(|text| text.ends_with(&[0]));
            ensure!(!would_lose_bytes, "a string ends in a zero byte, which NumPy would drop as padding");
            let width = array.strings()?.map(<[u8]>::len).max().unwrap_or(0).max(1);
            write_header(out, &format!("|S{width}"), array.shape())?;
            for text in array.strings()? {
                io::copy(&mut text.chain(io::repeat(0)).take(width as u64), out)?;
            }
        }
        // NumPy lacks this type, and float32 holds each of its values exactly.
        (DType::BF16, _) => {
            write_header(out, "<f4", array.shape())?;
            out.write_all(bytemuck::cast_slice(&array.to_floats()?))?;
        }
        (dtype, None) => bail!("NumPy has no {dtype}"),
    }
    Ok(())
}

fn write_header(out: &mut dyn Write, code: &str, shape: &[usize]) -> Result<()> {
    /// What comes before the header's text, and the newline after it.
    const FRAMING: usize = MAGIC.len() + VERSION_1.len() + size_of::<u16>() + 1;
    let shape: String = shape.iter().map(|size| format!("{size},")).collect();
    let text = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape})}}");
    let width = (text.len() + FRAMING).next_multiple_of(ALIGNMENT) - FRAMING;
    let text = format!("{text:width$}\n");
    let len = u16::try_from(text.len())?.to_le_bytes();
    Ok(out.write_all(&[&MAGIC[..], &VERSION_1, &len, text.as_bytes()].concat())?)
}
