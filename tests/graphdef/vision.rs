//! The operators of detectors and image models, with values worked out from their definitions.

use serde_json::json;
use serin::ErrorKind::{InvalidValue, ShapeMismatch};

use super::one_node::*;
use crate::support::fails;

#[test]
fn boxes_suppress_only_those_of_their_own_class() {
    let boxes = [0.0, 0.0, 0.5, 0.5, 0.0, 0.0, 0.5, 0.6, 0.6, 0.6, 1.5, 1.0_f32];
    let suppress = |per_class: i32, overlap: f32, scores: &[usize]| {
        let scores = tensor(scores, &[0.9, 0.0, 0.8, 0.7, 0.6, 0.05_f32]);
        let inputs =
            [tensor(&[1, 3, 1, 4], &boxes), scores, scalar(per_class), scalar(4), scalar(overlap), scalar(0.1_f32)];
        outputs::<4>("CombinedNonMaxSuppression", json!({}), &inputs)
    };
    let [kept, scores, classes, count] = suppress(2, 0.5, &[1, 3, 2]).unwrap();
    assert_close(&kept, &[&boxes[..8], &[0.6, 0.6, 1.0, 1.0], &[0.0; 4]].concat());
    assert_close(&scores, &[0.9, 0.7, 0.6, 0.0]);
    assert_close(&classes, &[0.0, 1.0, 0.0, 0.0]);
    assert_eq!(values::<i32>(&count), [3]);
    assert_close(&suppress(1, 1.0, &[1, 3, 2]).unwrap()[1], &[0.9, 0.7, 0.0, 0.0]);
    fails(suppress(2, 1.5, &[1, 3, 2]), InvalidValue, &["from 0 to 1"]);
    fails(suppress(2, 0.5, &[1, 2, 3]), ShapeMismatch, &["do not suit"]);
}

#[test]
fn patches_are_dilated_and_padded_with_zeros() {
    let patches = |rate: i32, padding: &str| {
        let window =
            json!({"ksizes": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "rates": [1, rate, rate, 1], "padding": padding});
        output("ExtractImagePatches", window, &[tensor(&[1, 3, 3, 1], &[1_u8, 2, 3, 4, 5, 6, 7, 8, 9])]).unwrap()
    };
    assert_eq!(values::<u8>(&patches(1, "SAME")), [1, 2, 4, 5, 3, 0, 6, 0, 7, 8, 0, 0, 9, 0, 0, 0]);
    assert_eq!(values::<u8>(&patches(2, "VALID")), [1, 3, 7, 9]);
}

#[test]
fn each_resize_has_its_own_filter_and_edges() {
    let row = tensor(&[1, 1, 3, 1], &[0.0, 32.0, 8.0_f32]);
    let resize = |op, options, width: i32| output(op, options, &[row.clone(), vector(&[1, width])]).unwrap();
    assert_close(&resize("ResizeArea", json!({}), 2), &[32.0 / 3.0, 16.0]);
    // Halfway between two pixels, the taps weigh -3, 19, 19 and -3 in 32.
    assert_close(&resize("ResizeBicubic", json!({"align_corners": true}), 5), &[0.0, 18.25, 32.0, 23.0, 8.0]);
    // Here they weigh -9, 111, 29 and -3 in 128, and those inside the image are scaled up to one.
    let halves = resize("ResizeBicubic", json!({"half_pixel_centers": true}), 2);
    assert_close(&halves, &[(29.0 * 32.0 - 3.0 * 8.0) / 137.0, (29.0 * 32.0 + 111.0 * 8.0) / 137.0]);

    let shifted = [row.clone(), vector(&[1, 3]), vector(&[1.0, 1.0_f32]), vector(&[0.0, 1.25_f32])];
    assert_close(
        &output("ScaleAndTranslate", json!({"kernel_type": "triangle"}), &shifted).unwrap(),
        &[0.0, 0.0, 24.0],
    );
}

#[cfg(feature = "png")]
mod decoding {
    use serin::ErrorKind::Unsupported;

    use super::*;

    /// A red pixel, then a blue one.
    fn png() -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, 2, 1);
        encoder.set_color(png::ColorType::Rgb);
        encoder.write_header().unwrap().write_image_data(&[255, 0, 0, 0, 0, 51]).unwrap();
        file
    }

    #[test]
    fn an_image_gets_the_channels_and_the_type_that_are_asked_for() {
        let decode = |options| output("DecodeImage", options, &[strings(&[], &[png()])]).unwrap();
        assert_eq!(decode(json!({})).view().shape(), [1, 2, 3]);
        assert_eq!(values::<u8>(&decode(json!({"channels": 4}))), [255, 0, 0, 255, 0, 0, 51, 255]);
        assert_eq!(values::<u8>(&decode(json!({"channels": 1}))), [76, 5]);
        assert_eq!(values::<u16>(&decode(json!({"dtype": "DT_UINT16"}))), [0xffff, 0, 0, 0, 0, 0x3333]);
        assert_close(&decode(json!({"dtype": "DT_FLOAT"})), &[1.0, 0.0, 0.0, 0.0, 0.0, 0.2]);
    }

    #[test]
    fn a_crop_must_lie_inside_the_image() {
        let crop = |window| output("DecodeAndCropJpeg", json!({}), &[strings(&[], &[png()]), vector::<i32>(window)]);
        assert_eq!(values::<u8>(&crop(&[0, 1, 1, 1]).unwrap()), [0, 0, 51]);
        assert!(crop(&[0, 1, 1, 2]).is_err());
    }

    #[test]
    fn a_file_that_cannot_be_decoded_is_named() {
        let decode = |file: &[u8]| output("DecodeImage", json!({}), &[strings(&[], &[file])]);
        fails(decode(&png()[..45]), InvalidValue, &["PNG", "truncated"]);
        fails(decode(b"GIF89a"), Unsupported, &["GIF"]);
        fails(decode(b"RIFF\0\0\0\0WEBPVP8 "), Unsupported, &["WebP"]);
        fails(decode(b""), InvalidValue, &["neither a JPEG nor a PNG"]);
    }
}
