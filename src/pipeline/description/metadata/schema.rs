//! The field numbers and constants of TensorFlow Lite's metadata schema, and of MediaPipe's additions to it.

pub const IDENTIFIER: &[u8] = b"M001";
/// Where a flatbuffer has its identifier.
pub const IDENTIFIER_BYTES: std::ops::Range<usize> = 4..8;

pub mod model {
    pub const SUBGRAPHS: u16 = 3;
}

pub mod subgraph {
    pub const INPUTS: u16 = 2;
    pub const OUTPUTS: u16 = 3;
    pub const INPUT_UNITS: u16 = 5;
    pub const CUSTOM: u16 = 9;
}

pub mod custom {
    pub const NAME: u16 = 0;
    pub const DATA: u16 = 1;
}

pub mod tensor {
    pub const NAME: u16 = 0;
    pub const CONTENT: u16 = 3;
    pub const UNITS: u16 = 4;
    pub const FILES: u16 = 6;
}

/// A table that starts with a union, as `Content` and `ProcessUnit` do.
pub mod union {
    pub const KIND: u16 = 0;
    pub const VALUE: u16 = 1;
}

/// The members of the union `ContentProperties`.
pub mod content {
    pub const NONE: u8 = 0;
    pub const IMAGE: u8 = 2;
    pub const BOXES: u8 = 3;
    pub const AUDIO: u8 = 4;
}

pub mod boxes {
    pub const COLUMNS: u16 = 0;
    pub const KIND: u16 = 1;
    pub const UNITS: u16 = 2;

    pub const KIND_UPPER_LEFT: u8 = 2;
    pub const KIND_CENTER: u8 = 3;
    pub const UNITS_PIXELS: u8 = 1;
}

pub mod audio {
    pub const SAMPLE_RATE: u16 = 0;
    pub const CHANNELS: u16 = 1;
}

/// The members of the union `ProcessUnitOptions`.
pub mod unit {
    pub const NORMALIZATION: u8 = 1;
    pub const CALIBRATION: u8 = 2;
    pub const THRESHOLD: u8 = 3;
    pub const WORDPIECE: u8 = 4;
    pub const SENTENCEPIECE: u8 = 5;
    pub const REGEX: u8 = 6;
}

pub mod normalization {
    pub const MEAN: u16 = 0;
    pub const STD: u16 = 1;
}

pub mod calibration {
    pub const TRANSFORM: u16 = 0;
    pub const DEFAULT_SCORE: u16 = 1;

    /// A pipeline file's name for each value of the transform.
    pub const TRANSFORMS: [&str; 3] = ["identity", "log", "inverse_logistic"];
}

pub mod threshold {
    pub const SCORE: u16 = 0;
}

pub mod tokenizer {
    /// Of WordPiece and of SentencePiece.
    pub const FILES: u16 = 0;
    pub const REGEX_PATTERN: u16 = 0;
    pub const REGEX_FILES: u16 = 1;
}

pub mod file {
    pub const NAME: u16 = 0;
    pub const KIND: u16 = 2;

    pub const KIND_AXIS_LABELS: u8 = 2;
    pub const KIND_VALUE_LABELS: u8 = 3;
    pub const KIND_CALIBRATION: u8 = 4;
}

/// MediaPipe's `ImageSegmenterOptions`.
pub mod segmenter {
    pub const NAME: &str = "SEGMENTER_METADATA";
    pub const ACTIVATION: u16 = 0;

    /// A pipeline file's name for each value of the activation.
    pub const ACTIVATIONS: [&str; 3] = ["none", "sigmoid", "softmax"];
}

/// MediaPipe's `ObjectDetectorOptions`, and the tables within it.
pub mod detector {
    pub const NAME: &str = "DETECTOR_METADATA";
    pub const ANCHOR_OPTIONS: u16 = 1;
    pub const DECODING: u16 = 2;

    pub const FIXED_ANCHORS: u16 = 0;
    pub const ANCHOR_LIST: u16 = 0;
    /// The centre's x and y, the width and the height.
    pub const ANCHOR_FIELDS: [u16; 4] = [0, 1, 2, 3];
}

/// MediaPipe's `TensorsDecodingOptions`.
pub mod decoding {
    pub const KEYPOINT_COLUMN: u16 = 3;
    pub const KEYPOINTS: u16 = 4;
    pub const KEYPOINT_STEP: u16 = 5;
    /// Of x, y, the width and the height.
    pub const SCALES: [u16; 4] = [6, 7, 8, 9];
    pub const EXPONENTIAL_SIZE: u16 = 10;
    pub const SIGMOID: u16 = 11;
}
