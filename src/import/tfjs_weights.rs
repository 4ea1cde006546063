//! The weights of a TF.js model: a manifest that lists them, and the shards that hold their bytes.

use half::f16;
use serde_json::Value as Json;

use super::stays_inside;
use crate::error::{Result, bail, ensure, err};
use crate::tensor::{Block, Bytes, DType, Shape, Tensor, TensorType};

/// Gets the files at these paths, which are relative to the manifest, in the same order.
pub(crate) type ReadShards<'a> = &'a dyn Fn(&[&str]) -> Result<Vec<Bytes>>;

/// Reads every weight that `manifest`, the array of groups, lists. Quantised weights come back in their own type.
pub(crate) fn read(manifest: &Json, read_shards: ReadShards<'_>) -> Result<Vec<(String, Tensor)>> {
    let groups = manifest.as_array().ok_or_else(|| err!(InvalidModel, "the weights manifest is not a list"))?;
    let groups = groups.iter().map(Group::parse).collect::<Result<Vec<_>>>()?;
    let paths: Vec<&str> = groups.iter().flat_map(|group| group.paths.iter().copied()).collect();
    let mut shards = read_shards(&paths)?.into_iter();
    let mut weights = Vec::new();
    for group in &groups {
        let mut stream = Stream::new(shards.by_ref().take(group.paths.len()).collect());
        let decoded = group.decode(&mut stream, &mut weights);
        decoded.map_err(|error| error.within(&group.describe(&stream.shards)))?;
    }
    Ok(weights)
}

/// Weights whose bytes follow each other through a run of shards.
struct Group<'a> {
    paths: Vec<&'a str>,
    weights: &'a [Json],
}

impl<'a> Group<'a> {
    fn parse(group: &'a Json) -> Result<Self> {
        let lacking =
            || err!(InvalidModel, "a group of the weights manifest lacks its list of 'paths' or of 'weights'");
        let paths = group["paths"].as_array().and_then(|paths| paths.iter().map(Json::as_str).collect());
        let paths: Vec<&str> = paths.ok_or_else(lacking)?;
        let weights = group["weights"].as_array().ok_or_else(lacking)?;
        for path in &paths {
            let path_text = path.escape_debug();
            ensure!(stays_inside(path), InvalidModel, "the manifest's path '{path_text}' leaves the model's folder");
        }
        Ok(Self { paths, weights })
    }

    fn decode(&self, stream: &mut Stream, weights: &mut Vec<(String, Tensor)>) -> Result<()> {
        for entry in self.weights {
            let name = entry["name"].as_str().ok_or_else(|| err!(InvalidModel, "a weight has no name"))?;
            let tensor = decode(entry, stream).map_err(|error| error.within(&format_args!("weight {name:?}")))?;
            weights.push((name.to_owned(), tensor));
        }
        // Some writers pad a group to a whole word.
        let left = stream.left;
        ensure!(left < size_of::<u32>(), InvalidModel, "{left} bytes follow the last weight that the manifest lists");
        Ok(())
    }

    /// The shards and their sizes, among which a short one stands out.
    fn describe(&self, shards: &[Bytes]) -> String {
        let each = self.paths.iter().zip(shards).map(|(path, shard)| format!("{path:?} ({} bytes)", shard.len()));
        format!("in {}", each.collect::<Vec<_>>().join(", "))
    }
}

fn decode(entry: &Json, stream: &mut Stream) -> Result<Tensor> {
    let sizes = entry["shape"].as_array().and_then(|sizes| sizes.iter().map(Json::as_i64).collect::<Option<Vec<_>>>());
    let shape = Shape::from_signed(&sizes.ok_or_else(|| err!(InvalidModel, "its shape is not a list of sizes"))?)?;
    let dtype = match entry["dtype"].as_str() {
        Some("float32") => DType::F32,
        Some("int32") => DType::I32,
        Some("bool") => DType::Bool,
        Some("complex64") => DType::Complex64,
        Some("string") => return decode_strings(shape, stream),
        _ => bail!(Unsupported, "its type {} is unknown", entry["dtype"]),
    };
    let ty = TensorType::new(dtype, shape);
    match &entry["quantization"] {
        Json::Null => Tensor::new(ty.clone(), stream.take(ty.byte_size()?)?),
        quantization => dequantize(ty, quantization, stream),
    }
}

fn decode_strings(shape: Shape, stream: &mut Stream) -> Result<Tensor> {
    let mut strings = Vec::new();
    for _ in 0..shape.elements() {
        let len = u32::from_le_bytes(bytemuck::pod_read_unaligned(&stream.take(size_of::<u32>())?));
        strings.push(stream.take(len as usize)?);
    }
    Tensor::from_strings(shape, &strings.iter().map(|string| &string[..]).collect::<Vec<_>>())
}

fn dequantize(ty: TensorType, quantization: &Json, stream: &mut Stream) -> Result<Tensor> {
    let stored_as = quantization["dtype"].as_str();
    let width = match (stored_as, ty.dtype) {
        (Some("uint8"), DType::F32 | DType::I32) => 1,
        (Some("uint16"), DType::F32 | DType::I32) | (Some("float16"), DType::F32) => 2,
        _ => bail!(Unsupported, "{} cannot be stored as {}", ty.dtype, quantization["dtype"]),
    };
    let stored = stream.take(ty.shape.elements().saturating_mul(width))?;
    let mut block = Block::zeroed(ty.byte_size()?)?;
    let words = stored.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair));
    let values = block.values_mut::<u32>().iter_mut();
    if stored_as == Some("float16") {
        values.zip(words).for_each(|(value, word)| *value = f16::from_bits(word).to_f32_const().to_bits());
    } else {
        let Some((scale, min)) = quantization["scale"].as_f64().zip(quantization["min"].as_f64()) else {
            bail!(InvalidModel, "its quantisation lacks a 'scale' or a 'min'");
        };
        let bits = |stored: u16| match f64::from(stored) * scale + min {
            real if ty.dtype == DType::F32 => (real as f32).to_bits(),
            real => (real + 0.5).floor() as i32 as u32,
        };
        if width == 1 {
            let table: [u32; 256] = std::array::from_fn(|stored| bits(stored as u16));
            values.zip(stored.iter()).for_each(|(value, &byte)| *value = table[usize::from(byte)]);
        } else {
            values.zip(words).for_each(|(value, word)| *value = bits(word));
        }
    }
    stored.release();
    Tensor::new(ty, block.into())
}

/// The shards of a group, read as one run of bytes.
struct Stream {
    shards: Vec<Bytes>,
    shard: usize,
    offset: usize,
    left: usize,
}

impl Stream {
    fn new(shards: Vec<Bytes>) -> Self {
        let left = shards.iter().fold(0usize, |sum, shard| sum.saturating_add(shard.len()));
        Self { shards, shard: 0, offset: 0, left }
    }

    /// The next `len` bytes, which are copied only if they straddle shards.
    fn take(&mut self, len: usize) -> Result<Bytes> {
        let left = self.left;
        ensure!(len <= left, InvalidModel, "it needs {len} bytes and {left} are left: a shard is short");
        self.left -= len;
        while self.shards.get(self.shard).is_some_and(|shard| shard.len() == self.offset) {
            self.shard += 1;
            self.offset = 0;
        }
        if let Some(bytes) = self.shards.get(self.shard).and_then(|shard| shard.slice(self.offset, len)) {
            self.offset += len;
            return Ok(bytes);
        }
        let mut block = Block::zeroed(len)?;
        let mut filled = 0;
        while filled < len {
            let rest = &self.shards[self.shard][self.offset..];
            let count = rest.len().min(len - filled);
            block[filled..][..count].copy_from_slice(&rest[..count]);
            filled += count;
            self.offset += count;
            if count == rest.len() {
                self.shard += 1;
                self.offset = 0;
            }
        }
        Ok(block.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read_group(weights: Json, shards: &[&[u8]]) -> Result<Vec<(String, Tensor)>> {
        let paths: Vec<String> = (0..shards.len()).map(|index| format!("shard{index}")).collect();
        let files = |_: &[&str]| shards.iter().map(|shard| Bytes::copy_of(shard)).collect();
        read(&json!([{ "paths": paths, "weights": weights }]), &files)
    }

    #[test]
    fn weights_straddle_shards_at_any_cut() {
        let weights = json!([
            { "name": "flag", "shape": [], "dtype": "bool" },
            { "name": "floats", "shape": [2], "dtype": "float32" },
            { "name": "words", "shape": [2], "dtype": "string" },
        ]);
        let bytes = [&[1][..], &1.5f32.to_le_bytes(), &(-2f32).to_le_bytes(), b"\x02\0\0\0hi\0\0\0\0"].concat();
        for cut in 0..=bytes.len() {
            let read = read_group(weights.clone(), &[&bytes[..cut], &[], &bytes[cut..]]).unwrap();
            assert_eq!(read[1].1.values::<f32>(), [1.5, -2.0]);
            assert_eq!(read[2].1.view().strings().unwrap().iter().collect::<Vec<_>>(), [&b"hi"[..], b""]);
        }
    }

    #[test]
    fn quantised_weights_come_back_in_their_own_type() {
        let entry = |dtype, stored| {
            let quantization = json!({ "dtype": stored, "scale": 0.5, "min": -1 });
            json!({ "name": "w", "shape": [1], "dtype": dtype, "quantization": quantization })
        };
        let weights = [("float32", "uint8"), ("float32", "uint16"), ("float32", "float16"), ("int32", "uint8")];
        let weights = weights.into_iter().map(|(dtype, stored)| entry(dtype, stored)).collect();
        let read = read_group(weights, &[&[3, 0, 1, 0, 0xc0, 5]]).unwrap();
        assert_eq!([0, 1, 2].map(|index| read[index].1.values::<f32>()[0]), [0.5, 127.0, -2.0]);
        assert_eq!(read[3].1.values::<i32>(), [2]);
    }

    #[test]
    fn data_that_disagrees_with_the_manifest_names_the_shard() {
        let weights = json!([{ "name": "w", "shape": [2], "dtype": "float32" }]);
        let short = read_group(weights.clone(), &[&[0; 7]]).unwrap_err().to_string();
        assert!(short.contains("\"shard0\" (7 bytes)") && short.contains("weight \"w\""), "{short}");
        let long = read_group(weights, &[&[0; 12]]).unwrap_err().to_string();
        assert!(long.contains("shard0") && long.contains("4 bytes follow"), "{long}");
    }

    #[test]
    fn paths_stay_in_the_folder() {
        for path in ["../w", "a/../../w", "/w", "//host/w", "a\\..\\w", "http://host/w", "%2E%2e/w", "c:w", ""] {
            assert!(!stays_inside(path), "{path}");
        }
        assert!(["w.bin", "./w", "weights/a..b"].into_iter().all(stays_inside));
    }
}
