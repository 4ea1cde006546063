//! Model files that Serin does not run, and how to convert each.

use crate::error::{Result, bail};

/// Fails if the bytes are in such a format.
pub(crate) fn refuse(bytes: &[u8]) -> Result<()> {
    match advice(bytes) {
        Some(advice) => bail!(UnknownFormat, "this is {advice}"),
        None => Ok(()),
    }
}

fn advice(bytes: &[u8]) -> Option<&'static str> {
    const PYTORCH: &str =
        "a PyTorch file: load it in PyTorch, and convert it with `litert_torch.convert` or `torch.onnx.export`";
    Some(match bytes {
        [b'G', b'G', b'U', b'F', ..] | [b'l', b'm', b'g', b'g', ..] => {
            "a GGUF or GGML file: convert the Hugging Face model that it was made from with `litert-torch export_hf`"
        }
        // The header's length in 64 bits, then its JSON.
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => {
            "a safetensors file, which has weights and no graph: convert its model with `optimum-cli export onnx`, \
             or a language model with `litert-torch export_hf`"
        }
        // A pickle of PyTorch's magic number, as it saved before version 1.6.
        [0x80, 2, 0x8a, 0x0a, 0x6c, 0xfc, ..] => PYTORCH,
        [b'P', b'K', 3, 4, ..] if is_zip_of_pytorch(bytes) => PYTORCH,
        [_, _, _, _, b'E', b'T', b'0'..=b'9', b'0'..=b'9', ..] => {
            "an ExecuTorch program: convert the PyTorch module that it was made from with `litert_torch.convert`"
        }
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => {
            "in ONNX Runtime's .ort format: use the .onnx file that it was made from"
        }
        _ if is_core_ml(bytes) => {
            "a Core ML model: convert the model that it was made from with `litert_torch.convert` or \
             `tf.lite.TFLiteConverter`"
        }
        _ if bytes.starts_with(b"version https://git-lfs") => "a Git LFS pointer: get the file with `git lfs pull`",
        _ => return None,
    })
}

/// PyTorch aligns each file of its archives with an extra field of its own, which follows the file's name.
fn is_zip_of_pytorch(zip: &[u8]) -> bool {
    const NAME_LEN_AT: usize = 26;
    let Some(&[low, high, _, _, ref rest @ ..]) = zip.get(NAME_LEN_AT..) else { return false };
    matches!(rest.get(u16::from_le_bytes([low, high]).into()..), Some([b'F', b'B', ..]))
}

/// A version, then a description that lists inputs and then outputs. ONNX files and SavedModels start with a version
/// and a second field too, but differ within that.
fn is_core_ml(bytes: &[u8]) -> bool {
    const INPUT: u8 = 0x0a;
    const OUTPUT: u8 = 0x52;
    let [0x08, _version, 0x12, rest @ ..] = bytes else { return false };
    let Some((mut description @ [INPUT, ..], _)) = split_field(rest) else { return false };
    while let [INPUT, rest @ ..] = description {
        description = split_field(rest).map_or(&[], |(_, after)| after);
    }
    description.first() == Some(&OUTPUT)
}

/// The contents of a protocol buffer's field, from its length on, and what follows them.
fn split_field(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    const MOST_DIGITS: usize = 4;
    let last = bytes.iter().take(MOST_DIGITS).position(u8::is_ascii)?;
    let (digits, rest) = bytes.split_at_checked(last + 1)?;
    rest.split_at_checked(digits.iter().rfold(0, |len, &digit| len << 7 | usize::from(digit & 0x7f)))
}
