//! FLAC, MP3 and Ogg files.

use std::f32::consts::TAU;

use serde_json::json;
use serin::DType::F32;
use serin::ErrorKind::{InvalidValue, Unsupported};
use serin::pipeline::Pipeline;

use super::{assert_near, echo, floats, pipeline};
use crate::support::fails;

/// [`tones`], as `flac`, LAME and libsndfile saved them.
const FLAC: &[u8] = include_bytes!("samples/tones.flac");
const MP3: &[u8] = include_bytes!("samples/tones.mp3");
const OGG: &[u8] = include_bytes!("samples/tones.ogg");
/// Their left channel alone, at 16 kHz.
const MONO_MP3: &[u8] = include_bytes!("samples/tone-16k.mp3");

/// Half a second of stereo at 8 kHz.
fn tones() -> Vec<f32> {
    (0..4000).flat_map(|frame| [250.0, 400.0].map(|hertz| 0.4 * (TAU * hertz * frame as f32 / 8000.0).sin())).collect()
}

fn reader() -> Pipeline {
    let input = json!({"type": "audio", "sample_rate": 8000, "channels": 2});
    pipeline(&echo(&[("x", F32, &[-1, 2])]), json!({"inputs": input, "outputs": []}))
}

#[track_caller]
fn read(file: &[u8]) -> Vec<f32> {
    floats(&reader().run(file).unwrap(), "x")
}

#[test]
fn each_format_gives_the_samples_that_it_was_made_from() {
    assert_near(&read(FLAC), &tones(), 1e-4);
    for lossy in [MP3, OGG] {
        let samples = read(lossy);
        assert_eq!(samples.len(), tones().len());
        // A shift by one frame would be off by 0.12. The sudden start and end are blurred.
        assert_near(&samples[200..7800], &tones()[200..7800], 0.04);
    }
}

#[test]
fn tags_change_nothing() {
    // This picture holds what look like frames.
    let picture = &MONO_MP3[..1000];
    let front = [b"ID3\x03\0\0\0\0\x07\x68", picture].concat();
    let ape_footer = [2000, picture.len() as u32 + 32, 1, 0, 0, 0].map(u32::to_le_bytes);
    let back = [picture, b"APETAGEX", ape_footer.as_flattened(), b"TAG", &[b' '; 125]].concat();
    for file in [FLAC, MP3, OGG] {
        assert_eq!(read(&[&front, &front, file].concat()), read(file));
        assert_eq!(read(&[file, &back].concat()), read(file));
    }
}

#[test]
fn joined_files_are_read_to_the_end() {
    assert_eq!(read(&OGG.repeat(2)), read(OGG).repeat(2));
    for second in [MP3, MONO_MP3] {
        let samples = read(&[MP3, second].concat());
        assert_eq!(samples[..8000], read(MP3));
        let loud = samples[8000..].iter().filter(|sample| sample.abs() > 0.2).count();
        // Two thirds of a sine are above half its peak.
        assert!((4800..5600).contains(&loud), "{loud}");
    }
}

#[test]
fn a_flac_file_that_lacks_frames_is_refused_and_a_cut_recording_is_read() {
    fails(reader().run(&FLAC[..FLAC.len() / 2]), InvalidValue, &["FLAC", "truncated", "of its 4000 frames"]);
    let mut damaged = FLAC.to_vec();
    damaged[FLAC.len() / 2] ^= 1;
    fails(reader().run(&damaged), InvalidValue, &["FLAC", "corrupt"]);
    let start = read(&MP3[..MP3.len() * 2 / 3]);
    assert!(start.len() > 1000 && read(MP3).starts_with(&start));
    for (file, name) in [(&FLAC[..20], "FLAC"), (&OGG[..99], "Ogg"), (b"ID3\x04\0\0\0\0\x01\0", "MP3")] {
        fails(reader().run(file), InvalidValue, &[name, "truncated"]);
    }
}

#[test]
fn opus_and_surround_vorbis_are_refused_by_name() {
    let surround = include_bytes!("samples/three-channels.ogg");
    fails(reader().run(&surround[..]), Unsupported, &["Vorbis", "3 channels", "convert it to WAV"]);
    fails(reader().run(&include_bytes!("samples/tones.opus")[..]), Unsupported, &["Opus", "convert it to WAV"]);
}

#[test]
fn damage_gives_samples_or_an_error() {
    let mut pipeline = reader();
    let mut random = fastrand::Rng::with_seed(1);
    for file in [FLAC, MP3, OGG] {
        for _ in 0..30 {
            let mut damaged = file.to_vec();
            let reach = if random.bool() { 100 } else { file.len() };
            (0..3).for_each(|_| damaged[random.usize(4..reach)] = random.u8(..));
            match pipeline.run(&damaged) {
                Ok(answer) => assert!(floats(&answer, "x").iter().all(|sample| sample.is_finite())),
                Err(error) => assert!([InvalidValue, Unsupported].contains(&error.kind()), "{error}"),
            }
        }
    }
}
