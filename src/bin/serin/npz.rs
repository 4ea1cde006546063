//! NumPy's `.npz` files: a zip of `.npy` arrays.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::DeflateDecoder;
use rawzip::path::EntryPath;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};
use serin::ndarray::{ArrayViewD, ShapeBuilder};
use serin::{DType, TensorBuf, TensorView};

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

/// The arrays of a file, by name.
pub fn read(path: &Path) -> Result<Vec<(String, TensorBuf)>> {
    read_archive(path).with_context(|| format!("cannot read {path:?}"))
}

fn read_archive(path: &Path) -> Result<Vec<(String, TensorBuf)>> {
    let file = fs::read(path)?;
    let archive = ZipArchive::from_slice(&file).context("it is not an .npz file")?;
    let (mut headers, mut arrays) = (archive.entries(), Vec::new());
    while let Some(header) = headers.next_entry()? {
        let name = String::from_utf8_lossy(header.file_path().as_ref()).into_owned();
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        let entry = archive.get_entry(header.wayfinder())?;
        let array = match header.compression_method() {
            CompressionMethod::STORE => read_array(&mut entry.verifying_reader(entry.data())),
            CompressionMethod::DEFLATE => read_array(&mut entry.verifying_reader(DeflateDecoder::new(entry.data()))),
            _ => bail!("array {name:?} is neither stored nor deflated"),
        };
        let array = array.with_context(|| format!("array {name:?}"))?;
        arrays.push((name, array));
    }
    Ok(arrays)
}

/// What an `.npy` file says of its array. The crates that parse this depend on C code, which cross builds avoid.
struct Header {
    /// NumPy's type, such as `<f4`.
    code: String,
    is_fortran_order: bool,
    shape: Vec<usize>,
}

impl Header {
    fn read(reader: &mut dyn Read) -> Result<Self> {
        let (mut start, mut len, mut text) = ([0; 8], [0; 4], String::new());
        reader.read_exact(&mut start).context("it is too short")?;
        ensure!(start.starts_with(b"\x93NUMPY"), "it is not an .npy file");
        reader.read_exact(&mut len[..if start[6] == 1 { 2 } else { 4 }]).context("it is too short")?;
        reader.take(u32::from_le_bytes(len).into()).read_to_string(&mut text)?;
        let text = text.replace('"', "'").replace(' ', "");
        let value = |start: &str, end: char| Some(text.split_once(start)?.1.split_once(end)?.0);
        let sizes = value("'shape':(", ')').context("its header has no shape")?.split_terminator(',');
        Ok(Self {
            code: value("'descr':'", '\'').context("it holds records, which no tensor does")?.to_owned(),
            is_fortran_order: text.contains("'fortran_order':True"),
            shape: sizes.map(str::parse).collect::<Result<_, _>>().context("its size is out of range")?,
        })
    }
}

fn read_array(reader: &mut dyn Read) -> Result<TensorBuf> {
    let Header { code: described, is_fortran_order, shape } = Header::read(reader)?;
    let code = described.trim_start_matches(['<', '>', '|', '=']);
    let unknown = || format!("no tensor holds {described:?}");
    let (kind, count) = code.split_at_checked(1).with_context(unknown)?;
    ensure!(kind != "O", "it holds Python objects; save strings with dtype 'S' or 'U'");
    let size = count.parse::<usize>().ok().with_context(unknown)?.saturating_mul(if kind == "U" { 4 } else { 1 });
    let wanted = shape.iter().try_fold(size, |bytes, &dimension| bytes.checked_mul(dimension));
    let wanted = wanted.filter(|_| size > 0).context("its size is out of range")?;
    let mut bytes = Vec::new();
    // The byte after the last is asked for too, as only the end of an entry checks its checksum.
    reader.take((wanted as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    ensure!(bytes.len() == wanted, "its data is not the {wanted} bytes that its shape takes");

    if described.starts_with('>') {
        let word = match kind {
            "S" => 1,
            "U" => 4,
            "c" => size.div_ceil(2),
            _ => size,
        };
        bytes.chunks_mut(word).for_each(<[u8]>::reverse);
    }
    if is_fortran_order {
        let dimensions: Vec<usize> = std::iter::once(size).chain(shape.iter().copied()).collect();
        let element_last: Vec<usize> = (1..dimensions.len()).chain([0]).collect();
        bytes = ArrayViewD::from_shape(dimensions.f(), &bytes)
            .map_err(anyhow::Error::msg)?
            .permuted_axes(element_last)
            .iter()
            .copied()
            .collect();
    }
    let elements = bytes.chunks(size);
    let strings: Vec<Vec<u8>> = match kind {
        "S" => elements.map(<[u8]>::to_vec).collect(),
        "U" => elements.map(utf8).collect::<Result<_>>()?,
        _ => {
            let dtype = CODES.iter().find(|known| known.1 == code).with_context(unknown)?;
            return Ok(TensorView::from_bytes(dtype.0, &shape, &bytes).to_buf()?);
        }
    };
    let unpadded = strings.iter().map(|text| &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)]);
    Ok(TensorBuf::from_strings(&shape, &unpadded.collect::<Vec<_>>())?)
}

fn utf8(utf32: &[u8]) -> Result<Vec<u8>> {
    let chars = utf32.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code)));
    Ok(chars.collect::<Option<String>>().context("a string is not valid Unicode")?.into_bytes())
}

/// Writes the arrays in order. The file is replaced whole or not at all.
pub fn write(path: &Path, arrays: &[(String, TensorView<'_>)]) -> Result<()> {
    replace_file(path, |out| {
        let mut archive = ZipArchiveWriter::new(BufWriter::new(out));
        for (name, array) in arrays {
            // The conformant form would take the `top:` of `top:1` for a drive, and drop it.
            let file = format!("{name}.npy");
            let file =
                if file.is_ascii() { EntryPath::verbatim(file.into_bytes()) } else { EntryPath::conformant(file) };
            let (mut entry, config) = archive.new_file(file).start()?;
            let mut writer = config.wrap(&mut entry);
            write_array(&mut writer, array).with_context(|| format!("cannot save {name:?}"))?;
            let (_, descriptor) = writer.finish()?;
            entry.finish(descriptor)?;
        }
        Ok(archive.finish()?.flush()?)
    })
}

fn write_array(out: &mut dyn Write, array: &TensorView<'_>) -> Result<()> {
    match (array.dtype(), CODES.iter().find(|known| known.0 == array.dtype())) {
        (_, Some((_, code))) => {
            write_header(out, &format!("<{code}"), array.shape())?;
            out.write_all(array.bytes())?;
        }
        (DType::String, _) => {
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
    let shape: String = shape.iter().map(|size| format!("{size},")).collect();
    let header = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape})}}");
    // With the ten bytes before it and its newline, the header fills a multiple of 64 bytes.
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    let header = format!("{header:width$}\n");
    Ok(out.write_all(
        &[b"\x93NUMPY\x01\x00", &u16::try_from(header.len())?.to_le_bytes()[..], header.as_bytes()].concat(),
    )?)
}

pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let replace = || {
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return write(&mut File::create(path)?);
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().context("it has no folder")?;
        // Made as any new file is, since a temporary file's own permissions are for its owner alone.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        write(&mut file)?;
        file.persist(&path)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {path:?}"))
}
