//! The custom operators that LiteRT itself registers.

use crate::import::flexbuffer::Flex;
use crate::import::tflite::node::{Row, op};
use crate::ops::detection::DetectionPostProcess;
use crate::ops::signal::{AudioSpectrogram, HadamardRotation, Mfcc};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("AudioSpectrogram", |node| {
        let map = Flex::root(node.custom_options())?;
        let squared = map.flag("magnitude_squared")?;
        op(AudioSpectrogram { window: map.size("window_size")?, stride: map.size("stride")?, squared })
    }),
    ("Mfcc", |node| {
        let map = Flex::root(node.custom_options())?;
        op(Mfcc {
            lowest_hertz: map.size_or("lower_frequency_limit", 0)? as f64,
            highest_hertz: map.size("upper_frequency_limit")? as f64,
            bands: map.size("filterbank_channel_count")?,
            coefficients: map.size("dct_coefficient_count")?,
        })
    }),
    ("TFLite_Detection_PostProcess", |node| {
        node.declare_outputs(&[DType::F32; 4]);
        let map = Flex::root(node.custom_options())?;
        op(DetectionPostProcess {
            classes: map.size("num_classes")?,
            max_detections: map.size("max_detections")?,
            classes_per_detection: map.size_or("max_classes_per_detection", 1)?,
            per_class: map.flag("use_regular_nms")?.then(|| map.size_or("detections_per_class", 100)).transpose()?,
            least_score: map.float_or("nms_score_threshold", 0.0)?,
            most_overlap: map.float("nms_iou_threshold")?,
            scales: [map.float("y_scale")?, map.float("x_scale")?, map.float("h_scale")?, map.float("w_scale")?],
        })
    }),
    // The options also hold a `random_binary_vector`, which LiteRT does not apply.
    ("aeq.hadamard_rotation", |node| {
        op(HadamardRotation { size: Flex::root(node.custom_options())?.size("hadamard_size")? })
    }),
];
