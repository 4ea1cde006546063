//! A model in a format that Serin does not run is named, with the way to convert it.

use std::fs;

use serin::ErrorKind::UnknownFormat;
use serin::Model;

use crate::support::fails;

const CORE_ML: &[u8] = b"\x08\x01\x12\x0e\x0a\x07\x0a\x05image\x52\x03\x0a\x01y";
const SAFETENSORS: &[u8] = b"{\0\0\0\0\0\0\0{\"class_name\":{\"dtype\":\"F32\"";

#[test]
fn each_format_is_named() {
    let zip = [b"PK\x03\x04", &[0; 22][..], b"\x0a\0\x18\0a/data.pklFB\x14\0ZZ"].concat();
    let files: [(&[u8], [&str; 2]); 8] = [
        (b"GGUF\x03\0\0\0", ["GGUF", "export_hf"]),
        (SAFETENSORS, ["safetensors", "optimum-cli"]),
        (&zip, ["PyTorch", "litert_torch.convert"]),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", ["PyTorch", "torch.onnx.export"]),
        (b"\x1c\0\0\0ET12eh00", ["ExecuTorch", "litert_torch.convert"]),
        (CORE_ML, ["Core ML", "TFLiteConverter"]),
        (b"\x14\0\0\0ORTM", [".ort", ".onnx"]),
        (b"version https://git-lfs.github.com/spec/v1\n", ["LFS", "git lfs pull"]),
    ];
    for (bytes, words) in files {
        fails(Model::from_bytes(bytes), UnknownFormat, &words);
        (0..bytes.len()).for_each(|len| assert!(Model::from_bytes(&bytes[..len]).is_err()));
    }
}

#[test]
fn a_folder_is_named_by_the_model_in_it() {
    let files =
        [("Data/com.apple.CoreML/model.mlmodel", CORE_ML, "Core ML"), ("model.safetensors", SAFETENSORS, "no graph")];
    for (name, bytes, words) in files {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        fails(Model::from_file(folder.path()), UnknownFormat, &[words]);
    }
}

#[test]
#[cfg(feature = "language")]
fn a_language_model_in_another_format_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, b"GGUF\x03\0\0\0").unwrap();
    fails(serin::language::LanguageModel::from_file(file.path()), UnknownFormat, &["GGUF", "export_hf"]);
}
