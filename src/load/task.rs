//! MediaPipe's `.task` files: zip archives of a detector and the models that follow it.

use std::collections::BTreeMap;

use crate::error::{Result, bail};
use crate::import::archive::Archive;
use crate::tensor::Bytes;

/// The most zero bytes that stand before the archive, so that its files are aligned.
const MOST_PADDING: usize = 3;

#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Face,
    Hand,
    Body,
}

const DETECTORS: [(&str, Subject); 3] = [
    ("face_detector.tflite", Subject::Face),
    ("hand_detector.tflite", Subject::Hand),
    ("pose_detector.tflite", Subject::Body),
];

pub(crate) struct Task {
    pub subject: Subject,
    pub detector: Bytes,
    /// The other models by name, with those of the tasks within this one.
    pub models: BTreeMap<String, Bytes>,
}

impl Task {
    /// Gives nothing for any other file.
    pub fn open(file: &Bytes) -> Result<Option<Self>> {
        let padding = file.iter().take(MOST_PADDING).take_while(|&&byte| byte == 0).count();
        if !file[padding..].starts_with(b"PK\x03\x04") {
            return Ok(None);
        }
        let archive = match Archive::open(file) {
            Ok(archive) => archive,
            // No other format is padded, and each has its own words for a damaged file.
            Err(error) if padding > 0 => return Err(error),
            Err(_) => return Ok(None),
        };
        let mut models = BTreeMap::new();
        add_models(&archive, &mut models)?;
        for name in archive.names().filter(|name| is_part(name, ".task")) {
            add_models(&Archive::open(&archive.read(name)?)?, &mut models)?;
        }
        let mut detectors = DETECTORS.iter().filter_map(|&(name, subject)| Some((subject, models.remove(name)?)));
        match (detectors.next(), detectors.next()) {
            (Some((subject, detector)), None) => Ok(Some(Self { subject, detector, models })),
            (None, _) if models.is_empty() => Ok(None),
            _ => bail!(
                Unsupported,
                "this archive of models is none of the tasks that Serin opens: MediaPipe's face, hand and pose \
                 landmarkers, and its gesture recogniser"
            ),
        }
    }
}

fn is_part(name: &str, ending: &str) -> bool {
    name.ends_with(ending) && !name.contains('/')
}

fn add_models(archive: &Archive, models: &mut BTreeMap<String, Bytes>) -> Result<()> {
    for name in archive.names().filter(|name| is_part(name, ".tflite")) {
        models.insert(name.into(), archive.read(name)?);
    }
    Ok(())
}
