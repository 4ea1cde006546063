//! The corpus of saved models, where it lies beside the checkout. `.ci/checks/46-keras` runs these.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, panic};

use serde_json::Value;
use serin::keras::{Layer, Version};
use serin::{DType, ErrorKind, Interpreter, Model, TensorBuf, TensorView};

use super::{custom, mutate};

struct Case {
    name: String,
    folder: PathBuf,
    entry: Value,
}

fn cases() -> Vec<Case> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/corpus/formats");
    let manifest: serde_json::Map<String, Value> =
        serde_json::from_slice(&fs::read(root.join("manifest.json")).unwrap()).unwrap();
    let entries = manifest.into_iter().filter(|(name, _)| name.starts_with("keras/"));
    entries.map(|(name, entry)| Case { folder: root.join(&name), name, entry }).collect()
}

fn read_array(bytes: &[u8]) -> TensorBuf {
    let (header, rest) = bytes[10..].split_at(u16::from_le_bytes([bytes[8], bytes[9]]).into());
    let value = |start, end| str::from_utf8(header).unwrap().split_once(start).unwrap().1.split_once(end).unwrap().0;
    let sizes = value("'shape': (", ')').split_terminator(',');
    let shape: Vec<usize> = sizes.map(|size| size.trim().parse().unwrap()).collect();
    let dtype = match &value("'descr': '", '\'')[1..] {
        "f4" => DType::F32,
        "i4" => DType::I32,
        "i8" => DType::I64,
        "u1" => DType::U8,
        "b1" => DType::Bool,
        text => {
            let strings =
                rest.chunks(text[1..].parse().unwrap()).map(|padded| padded.split(|&byte| byte == 0).next().unwrap());
            return TensorBuf::from_strings(&shape, &strings.collect::<Vec<_>>()).unwrap();
        }
    };
    TensorView::from_bytes(dtype, &shape, rest).to_buf().unwrap()
}

impl Case {
    fn layer(&self) -> Layer {
        let file = |key| self.entry[key].as_str().map(|path| self.folder.join(Path::new(path).file_name().unwrap()));
        let mut layer = Layer::from_file(file("model").unwrap(), &custom::objects()).unwrap();
        file("weights").into_iter().for_each(|path| layer.load_weights(path).unwrap());
        layer
    }

    /// The arrays whose keys start with `prefix`, in order.
    fn arrays(&self, prefix: &str) -> Vec<TensorBuf> {
        let archive = rawzip::ZipArchive::from_slice(fs::read(self.folder.join("case.npz")).unwrap()).unwrap();
        let mut entries = archive.entries();
        let mut arrays = Vec::new();
        while let Some(entry) = entries.next_entry().unwrap() {
            let data = archive.get_entry(entry.wayfinder()).unwrap().data();
            let mut inflated = Vec::new();
            if entry.file_path().as_ref().starts_with(prefix.as_bytes()) {
                let is_stored = entry.compression_method() == rawzip::CompressionMethod::STORE;
                assert!(is_stored || flate2::read::DeflateDecoder::new(data).read_to_end(&mut inflated).is_ok());
                arrays.push(read_array(if is_stored { data } else { &inflated }));
            }
        }
        arrays
    }

    fn check(&self, model: &Model) {
        let inputs = self.arrays("in:");
        let expected = self.arrays("out:");
        let mut interpreter = Interpreter::new(model).unwrap();
        let outputs = interpreter.predict(&inputs.iter().map(TensorBuf::view).collect::<Vec<_>>()).unwrap();
        assert_eq!(outputs.len(), expected.len());
        for (index, (output, expected)) in outputs.iter().zip(expected.iter().map(TensorBuf::view)).enumerate() {
            assert_eq!((output.dtype(), output.shape()), (expected.dtype(), expected.shape()));
            if output.bytes() != expected.bytes() {
                let tolerance = self.entry["atol"][index.to_string()].as_f64().unwrap() as f32;
                let pairs = output.to_floats().unwrap().into_iter().zip(expected.to_floats().unwrap());
                pairs.for_each(|(got, wanted)| {
                    assert!((got - wanted).abs() <= tolerance, "output {index}: {got}, not {wanted}")
                });
            }
        }
    }
}

/// Runs `check` on every case, and then names those on which it panicked.
fn for_each_case(check: impl Fn(&Case)) {
    let cases = cases();
    assert!(!cases.is_empty());
    let failed = cases.into_iter().filter(|case| panic::catch_unwind(panic::AssertUnwindSafe(|| check(case))).is_err());
    assert_eq!(failed.map(|case| case.name).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "needs the corpus"]
fn every_config_survives_serialising_in_both_forms() {
    for_each_case(|case| {
        let original = case.layer();
        let model = original.build(&[]).unwrap();
        case.check(&model);
        for form in [Version::Keras2, Version::Keras3] {
            let json = match original.to_json(form) {
                Err(error) if form != original.version() && error.kind() == ErrorKind::Unsupported => {
                    println!("{}: {error}", case.name);
                    continue;
                }
                json => json.unwrap(),
            };
            let mut twin = Layer::from_json(&json, &custom::objects()).unwrap();
            assert_eq!(twin.version(), form);
            for layer in model.layers().iter().filter(|layer| layer.parameters > 0) {
                let weights = original.layer_weights(&layer.name).unwrap();
                twin.set_layer_weights(&layer.name, &weights.iter().map(TensorBuf::view).collect::<Vec<_>>()).unwrap();
            }
            case.check(&twin.build(&[]).unwrap());
        }
    });
}

#[test]
#[ignore = "needs the corpus"]
fn damaged_configs_never_panic() {
    for_each_case(|case| {
        if case.name.contains("real_") || case.entry.get("custom").is_some() {
            return;
        }
        let original = case.layer();
        let mut random = fastrand::Rng::with_seed(1);
        let config = original.to_value(original.version()).unwrap();
        let weights = original.weights().unwrap();
        for _ in 0..20 {
            let mut config = config.clone();
            mutate(&mut config, &mut random);
            let outcome = Layer::from_value(config, &custom::objects()).and_then(|mut layer| {
                layer.set_weights(&weights.iter().map(TensorBuf::view).collect::<Vec<_>>())?;
                drop([Version::Keras2, Version::Keras3].map(|form| layer.to_value(form)));
                layer.build(&[])
            });
            assert_ne!(outcome.err().map(|error| error.kind()), Some(ErrorKind::Internal));
        }
    });
}
