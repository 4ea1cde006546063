use png::{BitDepth, ColorType};
use serde_json::json;
use serin::DType::{F16, F32, I8, U8};
use serin::ErrorKind::{InvalidArgument, InvalidValue, LimitExceeded, SizeMismatch, TypeMismatch, Unsupported};
use serin::pipeline::{Frame, Input, PixelFormat, Plane, YuvColor};
use serin::{Limit, ModelOptions, TensorView};

use super::{SEVEN_PNG, assert_near, decode, echo, echo_graph, floats, pipeline};
use crate::support::{fails, load};

/// Red, green, blue and white quarters of a 32x16 picture, which Pillow saved in two ways.
const JPEGS: [&[u8]; 2] = [include_bytes!("samples/quarters.jpg"), include_bytes!("samples/quarters-progressive.jpg")];

/// A 3x2 picture, and the upright picture for each EXIF orientation.
const STORED: [u8; 6] = [1, 2, 3, 4, 5, 6];
const UPRIGHT: [[u8; 6]; 8] = [
    [1, 2, 3, 4, 5, 6],
    [3, 2, 1, 6, 5, 4],
    [6, 5, 4, 3, 2, 1],
    [4, 5, 6, 1, 2, 3],
    [1, 4, 2, 5, 3, 6],
    [4, 1, 5, 2, 6, 3],
    [6, 3, 5, 2, 4, 1],
    [3, 6, 2, 5, 1, 4],
];

fn exif(orientation: u8, big_endian: bool) -> Vec<u8> {
    match big_endian {
        true => [b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0", &[orientation][..], &[0; 6]].concat(),
        false => [b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0", &[orientation][..], &[0; 7]].concat(),
    }
}

pub fn png(size: [u32; 2], color: ColorType, depth: BitDepth, data: &[u8], exif: Option<Vec<u8>>) -> Vec<u8> {
    let (mut file, mut info) = (Vec::new(), png::Info::with_size(size[0], size[1]));
    (info.color_type, info.bit_depth, info.exif_metadata) = (color, depth, exif.map(Into::into));
    info.palette = (color == ColorType::Indexed).then(|| vec![0, 0, 0, 10, 20, 30].into());
    png::Encoder::with_info(&mut file, info).unwrap().write_header().unwrap().write_image_data(data).unwrap();
    file
}

fn grey(frame: &Frame<'_>) -> Vec<f32> {
    decode(U8, &[1, -1, -1, 1], json!({"type": "image"}), frame)
}

#[test]
fn every_kind_of_png_gives_its_colours() {
    let cases: [(_, _, &[u8], _); 6] = [
        (ColorType::Rgb, BitDepth::Eight, &[10, 20, 30], [10.0, 20.0, 30.0]),
        (ColorType::Rgba, BitDepth::Eight, &[10, 20, 30, 255], [10.0, 20.0, 30.0]),
        (ColorType::Rgb, BitDepth::Sixteen, &[10, 10, 20, 20, 30, 30], [10.0, 20.0, 30.0]),
        (ColorType::Indexed, BitDepth::One, &[0x80], [10.0, 20.0, 30.0]),
        (ColorType::Grayscale, BitDepth::Four, &[0x20], [34.0; 3]),
        (ColorType::GrayscaleAlpha, BitDepth::Eight, &[50, 255], [50.0; 3]),
    ];
    for (color, depth, data, wanted) in cases {
        assert_eq!(decode(U8, &[1, 1, 1, 3], json!({}), &png([1, 1], color, depth, data, None)), wanted, "{color:?}");
    }
}

#[test]
#[cfg(feature = "webp")]
fn webp_is_read_upright_and_on_its_background() {
    let lossy = include_bytes!("samples/quarters.webp");
    let quarters = [[255.0, 0.0, 0.0], [0.0, 255.0, 0.0], [0.0, 0.0, 255.0], [255.0; 3]];
    assert_near(&decode(U8, &[1, 2, 2, 3], json!({}), &lossy[..]), quarters.as_flattened(), 6.0);
    // `STORED`, with orientation 6 and a transparent first pixel.
    let lossless = include_bytes!("samples/sideways.webp");
    assert_eq!(decode(U8, &[1, -1, -1, 1], json!({"type": "image"}), &lossless[..]), [4.0, 255.0, 5.0, 2.0, 6.0, 3.0]);
    let mut pipeline = pipeline(&echo(&[("x", U8, &[1, 2, 2, 3])]), json!({}));
    (12..lossy.len() - 4).for_each(|len| fails(pipeline.run(&lossy[..len]), InvalidValue, &["WebP", "truncated"]));
}

#[test]
fn exif_turns_a_photo_upright() {
    for (orientation, wanted) in (1..).zip(UPRIGHT) {
        let file =
            png([3, 2], ColorType::Grayscale, BitDepth::Eight, &STORED, Some(exif(orientation, orientation % 2 == 0)));
        assert_eq!(
            decode(U8, &[1, -1, -1, 1], json!({"type": "image"}), &file),
            wanted.map(f32::from),
            "{orientation}"
        );
    }
    let [red, green, blue, white] = [[255.0, 0.0, 0.0], [0.0, 255.0, 0.0], [0.0, 0.0, 255.0], [255.0; 3]];
    for file in JPEGS {
        assert_near(&decode(U8, &[1, 2, 2, 3], json!({}), file), &[red, green, blue, white].concat(), 4.0);
        let segment = [b"Exif\0\0", &exif(6, true)[..]].concat();
        let turned = [&file[..2], &[0xff, 0xe1, 0, segment.len() as u8 + 2], &segment, &file[2..]].concat();
        assert_near(&decode(U8, &[1, 2, 2, 3], json!({}), &turned), &[blue, red, white, green].concat(), 4.0);
    }
}

#[test]
fn a_frame_is_turned_then_mirrored_then_cropped() {
    let frame = Frame::new(PixelFormat::Gray, 3, 2, &STORED);
    assert_eq!(grey(&frame.rotation(90)), UPRIGHT[5].map(f32::from));
    assert_eq!(grey(&frame.rotation(-90)), UPRIGHT[7].map(f32::from));
    assert_eq!(grey(&frame.rotation(90).crop([0, 1, 1, 3])), [5.0, 6.0]);
    assert_eq!(grey(&frame.rotation(90).mirrored(true).crop([0, 1, 1, 3])), [2.0, 3.0]);
    assert_eq!(grey(&frame.rotation(180).crop([1, 0, 3, 1])), [5.0, 4.0]);
}

#[test]
fn every_layout_of_a_frame_gives_the_same_colours() {
    // Three pixels a side, so that the last chroma sample serves one pixel.
    let (y, u, v) = ([81, 81, 145, 81, 81, 145, 41, 41, 235], [90, 54, 240, 128], [240, 34, 110, 128]);
    let [r, g, b, w] = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255; 3]];
    let rgb: [[u8; 3]; 9] = [r, r, g, r, r, g, b, b, w];
    let pairs = |a: [u8; 4], b: [u8; 4]| a.into_iter().zip(b).flat_map(<[u8; 2]>::from).collect::<Vec<_>>();
    let (vu, padded_y) = (pairs(v, u), y.chunks(3).collect::<Vec<_>>().join(&[0, 0][..]));
    let (nv21, nv12, i420) = ([&y[..], &vu].concat(), [&y[..], &pairs(u, v)].concat(), [&y[..], &u, &v].concat());
    let (rgba, bgra) = (rgb.map(|[r, g, b]| [r, g, b, 9]), rgb.map(|[r, g, b]| [b, g, r, 9]));
    let android = [Plane::new(&padded_y, 5, 1), Plane::new(&vu[1..], 4, 2), Plane::new(&vu[..7], 4, 2)];
    let frames = [
        Frame::new(PixelFormat::Nv21, 3, 3, &nv21),
        Frame::new(PixelFormat::Nv12, 3, 3, &nv12),
        Frame::new(PixelFormat::Yuv420, 3, 3, &i420),
        Frame::from_planes(PixelFormat::Yuv420, 3, 3, &android),
        Frame::new(PixelFormat::Rgba, 3, 3, rgba.as_flattened()),
        Frame::new(PixelFormat::Bgra, 3, 3, bgra.as_flattened()),
    ];
    let wanted: Vec<f32> = rgb.as_flattened().iter().map(|&level| level.into()).collect();
    frames.iter().for_each(|frame| assert_near(&decode(U8, &[1, 3, 3, 3], json!({}), frame), &wanted, 1.0));
    assert_eq!(decode(U8, &[1, 3, 3, 3], json!({}), TensorView::new(&[3, 3, 3], rgb.as_flattened())), wanted);

    for (color, red) in [
        (YuvColor::Bt601Full, [76, 85, 255]),
        (YuvColor::Bt709Video, [63, 102, 240]),
        (YuvColor::Bt709Full, [54, 99, 255]),
    ] {
        let frame = Frame::new(PixelFormat::Yuv420, 1, 1, &red).color(color);
        assert_near(&decode(U8, &[1, 1, 1, 3], json!({}), &frame), &[255.0, 0.0, 0.0], 1.0);
    }
}

#[test]
fn a_picture_is_stretched_cropped_or_boxed() {
    let frame = Frame::new(PixelFormat::Gray, 4, 2, &[10, 20, 30, 40, 50, 60, 70, 80]);
    let resized = |side, feature| decode(F32, &[1, side, side, 1], feature, &frame);
    assert_eq!(resized(2, json!({"type": "image"})), [15.0, 35.0, 55.0, 75.0]);
    assert_eq!(resized(2, json!({"type": "image", "resize": "center_crop"})), [20.0, 30.0, 60.0, 70.0]);
    let boxed = resized(4, json!({"type": "image", "resize": "letterbox", "pad": 7}));
    assert_eq!(boxed, [[7.0; 4], [10.0, 20.0, 30.0, 40.0], [50.0, 60.0, 70.0, 80.0], [7.0; 4]].concat());

    let stripes = Frame::new(PixelFormat::Gray, 8, 1, &[200, 0, 0, 0, 0, 0, 0, 200]);
    assert_eq!(decode(F32, &[1, 1, 1, 1], json!({"type": "image"}), &stripes), [0.0]);
    assert_near(&decode(F32, &[1, 1, 1, 1], json!({"type": "image", "filter": "antialias"}), &stripes), &[37.5], 1e-3);
}

/// The levels are those that OpenCV 5.1 and Pillow 13 give.
#[test]
fn two_filters_give_the_very_bytes_of_their_libraries_however_a_frame_is_stored() {
    let level = |x: usize, y: usize| ((y * 7 + x).pow(2) * 37) as u8;
    let upright: Vec<u8> = (0..35).map(|at| level(at % 7, at / 7)).collect();
    let turned: Vec<u8> = (0..35).flat_map(|at| [9, 9, level(6 - at / 5, at % 5), 255]).collect();
    let frames =
        [Frame::new(PixelFormat::Gray, 7, 5, &upright), Frame::new(PixelFormat::Bgra, 5, 7, &turned).rotation(90)];
    let cases: [(&str, [i32; 2], &[u8]); 4] = [
        ("opencv", [4, 3], &[21, 150, 94, 109, 102, 25, 210, 147, 138, 67, 46, 75]),
        ("pillow", [4, 3], &[33, 120, 114, 121, 113, 105, 149, 139, 148, 114, 90, 87]),
        ("opencv", [3, 8], &[25, 77, 122, 35, 94, 145, 54, 121, 170, 96, 172, 123]),
        ("pillow", [3, 8], &[48, 97, 103, 59, 114, 126, 75, 136, 154, 83, 139, 144]),
    ];
    for (filter, [width, height], first_levels) in cases {
        let wanted: Vec<f32> = first_levels.iter().map(|&level| f32::from(level) / 255.0).collect();
        for frame in &frames {
            let feature = json!({"type": "image", "filter": filter, "std": 255, "layout": "nchw"});
            assert_eq!(decode(F32, &[1, 3, height, width], feature, frame)[..wanted.len()], wanted, "{filter}");
        }
    }
}

#[test]
fn a_warp_rounds_places_and_levels_as_opencv_does() {
    let frame = Frame::new(PixelFormat::Gray, 2, 1, &[1, 255]);
    // Two thirds of a pixel become 21/32, and the last sample has 11/32 of the padding.
    assert_eq!(decode(F32, &[1, 1, 3, 1], json!({"type": "image", "filter": "warp"}), &frame), [1.0, 168.0, 167.0]);
}

#[test]
fn levels_are_normalised_and_quantised_in_either_layout() {
    let frame = Frame::new(PixelFormat::Rgb, 2, 1, &[10, 20, 30, 110, 120, 130]);
    let feature = json!({"type": "image", "mean": [10, 0, 30], "std": [10, 20, 50]});
    assert_near(&decode(F32, &[1, 1, 2, 3], feature.clone(), &frame), &[0.0, 1.0, 0.0, 10.0, 6.0, 2.0], 1e-5);
    assert_near(&decode(F16, &[1, 3, 1, 2], feature.clone(), &frame), &[0.0, 10.0, 1.0, 6.0, 0.0, 2.0], 1e-3);
    let reversed = decode(I8, &[1, 1, 2, 3], json!({"type": "image", "channel_order": "bgr"}), &frame);
    assert_eq!(reversed, [-98.0, -108.0, -118.0, 2.0, -8.0, -18.0]);

    let mut graph = echo_graph(&[("x", I8, &[1, 3, 1, 2])]);
    graph.quantize(0, &[0.05], &[-20], 0);
    let answer = pipeline(&load(graph.build()), json!({"inputs": feature, "outputs": []})).run(&frame).unwrap();
    assert_eq!(answer.tensor(0).unwrap().values::<i8>().unwrap(), [-20, 127, 0, 100, -20, 20]);
    // A model may take its picture flat.
    assert_eq!(decode(F32, &[1, 6], json!({"type": "image", "shape": [1, 2, 3]}), &frame)[3], 110.0);
}

#[test]
fn a_bad_picture_is_named_and_the_pipeline_goes_on() {
    let mut pipeline = pipeline(&echo(&[("x", U8, &[1, 2, 2, 3])]), json!({}));
    for file in JPEGS {
        fails(pipeline.run(&file[..file.len() - 12]), InvalidValue, &["input 'x'", "JPEG", "truncated"]);
    }
    fails(pipeline.run(&SEVEN_PNG[..500]), InvalidValue, &["PNG", "truncated"]);
    fails(pipeline.run("no picture"), InvalidValue, &["neither a JPEG nor a PNG"]);
    fails(pipeline.run("GIF89a"), Unsupported, &["GIF"]);
    fails(pipeline.run(TensorView::new(&[1], &[1f32])), TypeMismatch, &["float32 [1]"]);
    let frame = Frame::new(PixelFormat::Nv21, 4, 4, &[0; 24]);
    fails(pipeline.run(&Frame::new(PixelFormat::Nv21, 4, 4, &[0; 23])), SizeMismatch, &["plane 1", "8 bytes, got 7"]);
    fails(pipeline.run(&frame.rotation(45)), InvalidArgument, &["45"]);
    fails(pipeline.run(&frame.crop([0, 0, 5, 4])), InvalidArgument, &["crop"]);
    fails(pipeline.run(&Frame::new(PixelFormat::Gray, usize::MAX, 2, &[])), LimitExceeded, &["too large"]);
    fails(
        pipeline.run(&Frame::from_planes(PixelFormat::Gray, 2, 3, &[Plane::new(&[0; 9], usize::MAX, 0)])),
        SizeMismatch,
        &[],
    );
    assert_eq!(floats(&pipeline.run(&frame).unwrap(), "x").len(), 12);
}

#[test]
fn the_limit_on_pixels_holds_on_every_thread() {
    let model =
        ModelOptions::new().limit(Limit::ImagePixels, 511).load_buffer(echo_graph(&[("x", U8, &[1, 2, 2, 3])]).build());
    let threads = serin::InterpreterOptions::new().threads(2).clone();
    let mut pipeline = serin::pipeline::PipelineOptions::new().interpreter(&threads).create(&model.unwrap()).unwrap();
    fails(pipeline.run(JPEGS[0]), LimitExceeded, &["32x16", "ImagePixels"]);
    let item = [("", SEVEN_PNG.into())];
    pipeline.run_batch(&[&item[..]; 16]).into_iter().for_each(|answer| fails(answer, LimitExceeded, &["64x64"]));
}

#[test]
fn no_damage_to_a_file_is_a_panic() {
    let mut pipeline = pipeline(&echo(&[("x", U8, &[1, 2, 2, 3])]), json!({}));
    let mut random = fastrand::Rng::with_seed(1);
    for file in [JPEGS[0], JPEGS[1], SEVEN_PNG] {
        let refused = (0..100).filter(|_| {
            let mut damaged = file.to_vec();
            damaged[random.usize(..file.len())] ^= 1 << random.u8(..4);
            pipeline.run(&damaged).inspect_err(|error| assert_ne!(error.kind(), serin::ErrorKind::Internal)).is_err()
        });
        assert!(refused.count() > 0);
    }
}

#[test]
fn what_is_transparent_shows_the_background() {
    // Clear, a fifth of red, and solid blue.
    let straight = [9, 9, 9, 0, 250, 0, 0, 51, 0, 0, 200, 255];
    let file = png([3, 1], ColorType::Rgba, BitDepth::Eight, &straight, None);
    let frames = [
        Frame::new(PixelFormat::RgbaUnpremultiplied, 3, 1, &straight),
        Frame::new(PixelFormat::BgraUnpremultiplied, 3, 1, &[9, 9, 9, 0, 0, 0, 250, 51, 200, 0, 0, 255]),
        Frame::new(PixelFormat::RgbaPremultiplied, 3, 1, &[0, 0, 0, 0, 50, 0, 0, 51, 0, 0, 200, 255]),
        Frame::new(PixelFormat::BgraPremultiplied, 3, 1, &[0, 0, 0, 0, 0, 0, 50, 51, 200, 0, 0, 255]),
    ];
    let others = [Input::from(&file), TensorView::new(&[1, 3, 4], &straight).into()];
    for input in frames.iter().map(Input::from).chain(others) {
        let on = |background| decode(U8, &[1, 1, 3, 3], json!({"background": background}), input);
        assert_eq!(on(json!(null)), [255.0, 255.0, 255.0, 254.0, 204.0, 204.0, 0.0, 0.0, 200.0]);
        assert_eq!(on(json!([0, 100, 10])), [0.0, 100.0, 10.0, 50.0, 80.0, 8.0, 0.0, 0.0, 200.0]);
    }
    let grey = png([1, 2], ColorType::GrayscaleAlpha, BitDepth::Eight, &[0, 0, 7, 255], Some(exif(6, true)));
    assert_eq!(decode(U8, &[1, 1, 2, 3], json!({"background": [1, 2, 3]}), &grey), [7.0, 7.0, 7.0, 1.0, 2.0, 3.0]);

    let mut pipeline = pipeline(&echo(&[("x", U8, &[1, 1, 3, 3])]), json!({}));
    fails(pipeline.run(&Frame::new(PixelFormat::RgbaPremultiplied, 3, 1, &[0; 11])), SizeMismatch, &["12 bytes"]);
}

#[test]
fn the_orientation_is_found_wherever_it_was_written() {
    let segment =
        |prefix: &[u8], body: &[u8]| [&[0xff, 0xe1, 0, (2 + prefix.len() + body.len()) as u8], prefix, body].concat();
    let in_exif = |block: &[u8]| segment(b"Exif\0\0", block);
    let in_xmp = |packet: &str| segment(b"http://ns.adobe.com/xap/1.0/\0", packet.as_bytes());
    let silent = in_exif(b"MM\0*\0\0\0\x08\0\0\0\0\0\0");
    let read = |segments: &[Vec<u8>]| {
        decode(U8, &[1, 2, 2, 3], json!({}), &[&JPEGS[0][..2], &segments.concat(), &JPEGS[0][2..]].concat())
    };
    let turned = read(&[in_exif(&exif(6, true))]);
    assert_ne!(turned, read(&[]));
    assert_eq!(read(&[silent.clone(), in_exif(&exif(6, true))]), turned);
    assert_eq!(read(&[in_exif(&exif(6, true)), silent.clone()]), turned);
    assert_eq!(read(&[silent, in_xmp("<a tiff:Orientation=\"6\"/>")]), turned);
    assert_eq!(read(&[in_xmp("<tiff:Orientation> 6 </tiff:Orientation>")]), turned);
    assert_eq!(read(&[in_xmp("<a tiff:Orientation='3'/>"), in_exif(&exif(6, false))]), turned);

    let digits: String = exif(6, true).iter().map(|byte| format!("{byte:02x}")).collect();
    for is_xmp in [true, false] {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, 3, 2);
        match is_xmp {
            true => encoder.add_itxt_chunk("XML:com.adobe.xmp".into(), "<a tiff:Orientation=\"6\"/>".into()).unwrap(),
            false => {
                encoder.add_ztxt_chunk("Raw profile type exif".into(), format!("\nexif\n 26\n{digits}\n")).unwrap()
            }
        }
        encoder.write_header().unwrap().write_image_data(&STORED).unwrap();
        assert_eq!(decode(U8, &[1, -1, -1, 1], json!({"type": "image"}), &file), UPRIGHT[5].map(f32::from));
    }
}

#[test]
fn a_file_may_lack_its_end_marker_but_no_pixel() {
    let mut pipeline = pipeline(&echo(&[("x", U8, &[1, 16, 32, 3])]), json!({}));
    // Unlike that of the flat quarters, the last scan of this noise has something to lose.
    let noise = include_bytes!("samples/noise-progressive.jpg");
    for (file, marker_size) in [(JPEGS[0], 2), (JPEGS[1], 2), (noise, 2), (SEVEN_PNG, 12)] {
        let whole = floats(&pipeline.run(file).unwrap(), "x");
        for len in 0..file.len() {
            let pixels = pipeline.run(&file[..len]).map(|answer| floats(&answer, "x"));
            match pixels {
                Ok(pixels) => assert!(pixels == whole, "{len} of {} bytes give another picture", file.len()),
                Err(error) => assert!(len < file.len() - marker_size, "{len} of {} bytes: {error}", file.len()),
            }
        }
    }
}
