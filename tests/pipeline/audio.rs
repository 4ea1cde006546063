use std::f32::consts::TAU;

use hound::{SampleFormat, WavSpec, WavWriter};
use serde_json::json;
use serin::DType::{F32, I16};
use serin::ErrorKind::{InvalidValue, ShapeMismatch, SizeMismatch, Unsupported};
use serin::TensorView;
use serin::pipeline::Audio;

use super::{assert_near, decode, echo, labels, options, pipeline};
use crate::support::builder::{Field, Graph};
use crate::support::{fails, load};

fn wav(channels: u16, bits: u16, sample_format: SampleFormat, samples: &[f32]) -> Vec<u8> {
    let mut file = std::io::Cursor::new(Vec::new());
    let spec = WavSpec { channels, sample_rate: 8000, bits_per_sample: bits, sample_format };
    let mut writer = WavWriter::new(&mut file, spec).unwrap();
    for &sample in samples {
        match sample_format {
            SampleFormat::Float => writer.write_sample(sample).unwrap(),
            SampleFormat::Int => writer.write_sample((sample * (1_u32 << (bits - 1)) as f32) as i32).unwrap(),
        }
    }
    writer.finalize().unwrap();
    file.into_inner()
}

#[test]
fn every_form_of_sound_is_mixed_down_and_padded() {
    let (stereo, mono) = ([0.5, 0.0, -0.5, -0.25], [0.25, -0.375, 0.0]);
    let feature = json!({"type": "audio", "sample_rate": 8000, "pcm_rate": 8000, "pcm_channels": 2});
    for (bits, format) in
        [8, 16, 24, 32].map(|bits| (bits, SampleFormat::Int)).into_iter().chain([(32, SampleFormat::Float)])
    {
        assert_eq!(decode(F32, &[3], feature.clone(), &wav(2, bits, format, &stereo)), mono, "{bits} bits");
    }
    let shorts = stereo.map(|sample| (sample * 32768.0) as i16);
    assert_eq!(decode(F32, &[1, 3], feature.clone(), Audio::from_i16(&shorts, 8000, 2)), mono);
    assert_eq!(decode(F32, &[3], feature.clone(), shorts.map(i16::to_le_bytes).as_flattened()), mono);
    assert_eq!(decode(I16, &[3], feature.clone(), Audio::from_f32(&stereo, 8000, 2)), [8192.0, -12288.0, 0.0]);
    assert_eq!(decode(F32, &[-1], feature, Audio::from_f32(&stereo, 8000, 1)), stereo);
    let both = json!({"type": "audio", "sample_rate": 8000, "channels": 2});
    assert_eq!(decode(F32, &[1, 2, 2], both, Audio::from_f32(&[0.5, 0.25], 8000, 1)), [0.5, 0.5, 0.25, 0.25]);
}

#[test]
fn a_wav_file_is_read_as_recorders_and_pipes_leave_it() {
    let samples = [0.5, -0.25];
    let read = |parts: &[&[u8]]| decode(F32, &[-1], json!({"type": "audio", "sample_rate": 8000}), &parts.concat());
    let file = wav(1, 16, SampleFormat::Int, &samples);
    let (format, data) = (&file[8..36], &file[44..]);
    for size in [0, 0x7fff_f000, u32::MAX].map(u32::to_le_bytes) {
        assert_eq!(read(&[b"RIFF", &size, format, b"data", &size, data]), samples, "{size:?}");
    }
    assert_eq!(read(&[&file[..36], b"LIST\x03\0\0\0odd\0", &file[36..], b"id3 \x02\0\0\0ab"]), samples);
    let doubles = samples.map(|sample| f64::from(sample).to_le_bytes());
    assert_eq!(
        read(&[&file[..20], b"\x03\0", &file[22..32], b"\x08\0\x40\0data\x10\0\0\0", doubles.as_flattened()]),
        samples
    );
}

#[test]
fn resampling_keeps_a_tone_and_drops_what_would_alias() {
    for (rate, hertz, level) in [(44100, 200.0, 1.0), (8000, 200.0, 1.0), (48000, 10000.0, 0.0)] {
        let tone = |rate: u32, level: f32| {
            (0..rate / 20).map(|at| level * (TAU * hertz * at as f32 / rate as f32).sin()).collect::<Vec<_>>()
        };
        let got = decode(
            F32,
            &[-1],
            json!({"type": "audio", "sample_rate": 16000}),
            Audio::from_f32(&tone(rate, 1.0), rate, 1),
        );
        assert!(got.len().abs_diff(800) <= 1, "{} samples", got.len());
        // One sample of delay would be an error of 0.08.
        assert_near(&got[150..650], &tone(16000, level)[150..650], if level > 0.0 { 0.08 } else { 0.001 });
    }
}

#[test]
fn each_window_gets_its_own_findings() {
    let model = echo(&[("x", F32, &[1, 2])]);
    let file = |average| {
        let outputs = json!({"labels": ["first", "second"], "top_k": 1, "average": average});
        json!({"inputs": {"type": "audio", "sample_rate": 100}, "outputs": outputs})
    };
    let sound = Audio::from_f32(&[0.9, 0.1, 0.2, 0.3, 0.4], 100, 1);
    let answer = pipeline(&model, file(false)).run(sound).unwrap();
    assert_eq!(labels(&answer), ["first", "second", "second"]);
    let seconds: Vec<_> = answer.findings().iter().map(|finding| finding.seconds().unwrap()).collect();
    assert_eq!(seconds, [[0.0, 0.02], [0.02, 0.04], [0.03, 0.05]]);
    let answer = pipeline(&model, file(true)).run(sound).unwrap();
    assert_eq!((labels(&answer), answer.findings()[0].seconds()), (vec!["first"], Some([0.0, 0.05])));
    assert_near(&[answer.findings()[0].score()], &[1.4 / 3.0], 1e-6);

    let hopped = decode(F32, &[2], json!({"type": "audio", "sample_rate": 100, "hop": 1}), sound);
    assert_eq!(hopped, [0.9, 0.1, 0.1, 0.2, 0.2, 0.3, 0.3, 0.4]);
}

#[test]
fn bad_sound_is_named() {
    let mut pipeline = pipeline(&echo(&[("x", F32, &[4])]), json!({"inputs": {"type": "audio", "sample_rate": 8000}}));
    let file = wav(1, 16, SampleFormat::Int, &[0.0; 8]);
    (4..file.len()).for_each(|len| fails(pipeline.run(&file[..len]), InvalidValue, &["WAV", "truncated"]));
    fails(pipeline.run(&[&file[..20], b"\x07", &file[21..]].concat()), InvalidValue, &["compressed", "PCM"]);
    fails(pipeline.run("ID3 and so on"), InvalidValue, &["not a WAV file", "pcm_rate"]);
    fails(pipeline.run(Audio::from_f32(&[], 8000, 1)), InvalidValue, &["no samples"]);
    fails(pipeline.run(Audio::from_f32(&[0.0], 0, 1)), InvalidValue, &["0 Hz"]);
    fails(pipeline.run(Audio::from_f32(&[0.0; 3], 8000, 2)), SizeMismatch, &["3 samples", "2 channels"]);
}

fn read_whole<'a>(sound: impl Into<serin::pipeline::Input<'a>>) -> Vec<f32> {
    decode(F32, &[-1], json!({"type": "audio", "sample_rate": 8000}), sound)
}

#[test]
fn a_stale_length_does_not_cut_a_recording_short() {
    let samples: Vec<f32> = (0..64).map(|index| (index - 32) as f32 / 64.0).collect();
    let file = wav(1, 16, SampleFormat::Int, &samples);
    let header = &wav(1, 16, SampleFormat::Int, &samples[..5])[..44];
    assert_eq!(read_whole(&[header, &file[44..]].concat()), samples);
    assert_eq!(read_whole(&[&file[..8], &header[8..], &file[44..]].concat()), samples);
    assert_eq!(read_whole(&[header, &file[44..], b"LIST\x04\0\0\0INFO"].concat()), samples);
    for trailer in
        [&b"bext\x02\0\0\0ab"[..], b"LIST\xff\0\0\0cut", b"ID3\x03\0\0\0\0\0\0", &[b"TAG", &[0; 125][..]].concat()]
    {
        assert_eq!(read_whole(&[&file, trailer].concat()), samples);
    }
}

#[test]
fn rf64_has_its_lengths_in_a_chunk_of_their_own() {
    let file = wav(1, 16, SampleFormat::Int, &[0.5, -0.25]);
    let lengths = [0_u64, 4, 2].map(u64::to_le_bytes);
    let header =
        [b"\xff\xff\xff\xffWAVEds64\x1c\0\0\0", lengths.as_flattened(), &[0; 4], &file[12..40], &[0xff; 4]].concat();
    for name in [b"RF64", b"BW64"] {
        assert_eq!(read_whole(&[name, &header[..], &file[44..], b"junk\x02\0\0\0ab"].concat()), [0.5, -0.25]);
    }
}

#[test]
fn a_tensor_may_have_its_channels_first_or_last() {
    let first = [[0.5f32; 100], [0.0; 100]];
    let last = [[0.5f32, 0.0]; 100];
    assert_eq!(read_whole(TensorView::new(&[2, 100], first.as_flattened())), [0.25; 100]);
    assert_eq!(read_whole(TensorView::new(&[100, 2], last.as_flattened())), [0.25; 100]);
    let stereo = json!({"type": "audio", "sample_rate": 8000, "channels": 2});
    assert_eq!(
        decode(F32, &[-1, 2], stereo.clone(), TensorView::new(&[2, 100], first.as_flattened())),
        last.as_flattened()
    );
    let mut pipeline = pipeline(&echo(&[("x", F32, &[-1, 2])]), json!({"inputs": stereo}));
    fails(pipeline.run(TensorView::new(&[80, 100], &[0f32; 8000])), InvalidValue, &["80 channels"]);
}

#[test]
fn a_compressed_file_is_named_and_never_taken_for_samples() {
    let frames = |header: &[u8], len: usize| [header, &vec![7; len - header.len()]].concat().repeat(5);
    let mp3 = frames(b"\xff\xfb\x90\x00", 417);
    let aac = frames(b"\xff\xf1\x50\x80\x08\x1f\xfc", 64);
    let tagged_aac = [b"ID3\x04\0\0\0\0\0\0", &aac[..]].concat();
    let unread: [(&[u8], _); 3] = [(b"\0\0\0\x20ftypM4A ", "M4A"), (&aac, "AAC"), (&tagged_aac, "AAC")];
    let mp3s = [&mp3, &mp3[101..], &frames(b"\xff\xf3\x48\xc4", 144)];
    for pcm_rate in [None, Some(8000)] {
        let file = json!({"inputs": {"type": "audio", "sample_rate": 8000, "pcm_rate": pcm_rate}});
        let mut pipeline = pipeline(&echo(&[("x", F32, &[-1])]), file);
        for (bytes, name) in unread {
            fails(pipeline.run(bytes), Unsupported, &[name, "convert it to WAV"]);
        }
        for bytes in mp3s {
            match pipeline.run(bytes) {
                Ok(answer) => assert_ne!(super::floats(&answer, "x").len(), bytes.len() / 2),
                Err(error) => assert!(error.message().contains("MP3"), "{error}"),
            }
        }
    }
    // Quiet samples are full of the bytes that start a frame.
    let mut random = fastrand::Rng::with_seed(1);
    for loudness in [2, 20, 2000] {
        let raw: Vec<u8> = (0..4000).flat_map(|_| random.i16(-loudness..loudness).to_le_bytes()).collect();
        let raw = [b"\xff\xfb\x90\x00", &raw[..]].concat();
        assert_eq!(
            decode(F32, &[-1], json!({"type": "audio", "sample_rate": 8000, "pcm_rate": 8000}), &raw).len(),
            4002
        );
    }
}

#[test]
fn samples_are_not_poured_into_a_spectrogram() {
    let sound = options(json!({"inputs": {"type": "audio", "sample_rate": 16000}}));
    for shape in [&[1, 80, 3000][..], &[-1, 49, 10, 1], &[1, -1, 80]] {
        fails(sound.create(&echo(&[("x", F32, shape)])), ShapeMismatch, &["spectrogram", "'preprocess'"]);
    }
    let mut graph = Graph::default();
    let flat = [graph.input("x", F32, &[1, 6]), graph.constant("shape", &[4], &[1, 3, 2, 1])];
    let grid = graph.tensor("grid", F32, &[1, 3, 2, 1]);
    let filter = graph.constant("filter", &[1, 1, 1, 1], &[1f32]);
    let y = graph.output("y", F32, &[1, 3, 2, 1]);
    graph.op("RESHAPE", &flat, &[grid]).op("CONV_2D", &[grid, filter, -1], &[y]);
    graph.options(vec![(1, Field::I32(1)), (2, Field::I32(1))]);
    fails(sound.create(&load(graph.build())), ShapeMismatch, &["spectrogram"]);

    let flat = json!({"type": "audio", "sample_rate": 100, "shape": [6]});
    assert_eq!(decode(F32, &[1, 2, 3], flat, Audio::from_f32(&[0.5; 6], 100, 1)), [0.5; 6]);
}

#[test]
fn the_last_window_may_be_padded() {
    let sound = Audio::from_f32(&[0.9, 0.1, 0.2], 100, 1);
    let windows =
        |hop| decode(F32, &[2], json!({"type": "audio", "sample_rate": 100, "last_window": "pad", "hop": hop}), sound);
    assert_eq!(windows(2), [0.9, 0.1, 0.2, 0.0]);
    assert_eq!(windows(4), [0.9, 0.1]);
}
