//! Values worked out from the definitions. `tests/tensorflow` compares many more with TensorFlow's own.

use super::*;
use crate::error::ErrorKind;
use crate::graph::Operator;
use crate::ops::testing::{assert_close, output, random_floats, run, tensor};
use crate::tensor::DType::{self, *};

fn outputs(op: &dyn Operator, inputs: &[Tensor], dtypes: &[DType]) -> Result<Vec<Tensor>> {
    run(op, inputs, &dtypes.iter().copied().map(output).collect::<Vec<_>>())
}

fn one(op: &dyn Operator, inputs: &[Tensor], dtype: DType) -> Tensor {
    outputs(op, inputs, &[dtype]).unwrap().remove(0)
}

fn texts(strings: &[&str]) -> Tensor {
    Tensor::from_strings([strings.len()], strings).unwrap()
}

fn words(tensor: &Tensor) -> Vec<&str> {
    tensor.view().strings().unwrap().iter().map(|text| str::from_utf8(text).unwrap()).collect()
}

#[test]
fn changing_a_list_leaves_the_old_one_as_it_was() {
    let rows = tensor(&[100], &(0..100).collect::<Vec<i32>>());
    let any = tensor(&[], &[-1]);
    let old = one(&ListOp::FromRows, std::slice::from_ref(&rows), Variant);
    let new = one(&ListOp::Set { grows: true }, &[old.clone(), tensor(&[], &[101]), tensor(&[], &[7])], Variant);
    let new = one(&ListOp::Set { grows: false }, &[new, tensor(&[], &[73]), any.clone()], Variant);
    assert_eq!(one(&ListOp::Stack, &[old.clone(), any.clone()], I32).values::<i32>(), rows.values::<i32>());
    let picked = one(&ListOp::Gather, &[new, tensor(&[4], &[72, 73, 100, 101]), any.clone()], I32);
    assert_eq!(picked.values::<i32>(), [72, -1, 0, 7]);
    let past = outputs(&ListOp::Get, &[old, tensor(&[], &[100]), any], &[I32]);
    assert_eq!(past.unwrap_err().kind(), ErrorKind::InvalidValue);
}

#[test]
fn transforms_of_any_length_follow_the_definition() {
    let mut random = fastrand::Rng::with_seed(1);
    for len in [1, 2, 3, 8, 12, 17] {
        let signals = random_floats(&mut random, &[19, len]);
        let length = tensor(&[1], &[len as i32]);
        let spectra = one(&Fourier { inverse: false, real: true }, &[signals.clone(), length.clone()], Complex64);
        let bin = |signal: &[f32], bin: usize, wave: fn(f32) -> f32| -> f32 {
            let angle = |at: usize| -std::f32::consts::TAU * (at * bin % len) as f32 / len as f32;
            signal.iter().enumerate().map(|(at, value)| value * wave(angle(at))).sum()
        };
        let bins = |signal| (0..=len / 2).flat_map(move |at| [bin(signal, at, f32::cos), bin(signal, at, f32::sin)]);
        assert_close(spectra.values(), &signals.values::<f32>().chunks(len).flat_map(bins).collect::<Vec<_>>(), 1e-5);
        assert_close(
            one(&Fourier { inverse: true, real: true }, &[spectra, length], F32).values(),
            signals.values(),
            1e-5,
        );
    }
}

#[test]
fn strings_split_and_join_into_n_grams() {
    let split = SplitStrings::AtAnyByte { skip_empty: true };
    let sparse = outputs(&split, &[texts(&["a  b", "", "c"]), texts(&[" "])], &[I64, String, I64]).unwrap();
    assert_eq!((sparse[0].values::<i64>(), sparse[2].values::<i64>()), (&[0, 0, 0, 1, 2, 0][..], &[3, 2][..]));
    let [separator, left_pad, right_pad] = ["+", "<", ">"].map(Vec::from);
    let pairs = NGrams { widths: vec![2], separator, left_pad, right_pad, padding: None, keeps_short_rows: false };
    let grams = outputs(&pairs, &[sparse[1].clone(), tensor(&[3], &[0, 2, 3])], &[String, I64]).unwrap();
    assert_eq!(words(&grams[0]), ["<+a", "a+b", "b+>", "<+c", "c+>"]);
    assert!(outputs(&pairs, &[sparse[1].clone(), tensor(&[2], &[0, 4])], &[String, I64]).is_err());
}

#[test]
fn empty_rows_gain_an_entry() {
    let positions = tensor(&[2, 2], &[2i64, 5, 0, 1]);
    let filled =
        outputs(&FillEmptyRows, &[positions.clone(), vector(&[3, 6]).unwrap()], &[I64, I64, Bool, I64]).unwrap();
    assert_eq!((filled[0].values::<i64>(), filled[1].values::<i64>()), (&[0, 1, 1, 0, 2, 5][..], &[1, 2, 0][..]));
    assert!(outputs(&FillEmptyRows, &[positions, vector(&[2, 6]).unwrap()], &[I64, I64, Bool, I64]).is_err());
}

#[test]
fn ragged_rows_are_padded_with_the_default() {
    let inputs = [tensor(&[], &[-1]), tensor(&[1], &[3]), tensor(&[4], &[0, 2, 2, 3])];
    let places = one(&RaggedToDense { partitions: vec![Partition::Splits] }, &inputs, I64);
    assert_eq!((&places.ty.shape[..], places.values::<i64>()), (&[3, 2][..], &[0, 1, 3, 3, 2, 3][..]));
}

#[test]
fn a_crop_samples_between_pixels_and_fills_outside() {
    let image = tensor(&[1, 2, 2, 1], &[0f32, 1.0, 2.0, 3.0]);
    let inputs = [image, tensor(&[1, 4], &[0.5f32, 0.0, 0.5, 1.5]), tensor(&[1], &[0]), tensor(&[2], &[1, 4])];
    assert_eq!(
        one(&CropAndResize { nearest: false, outside: 9.0 }, &inputs, F32).values::<f32>(),
        [1.0, 1.5, 2.0, 9.0]
    );
}

#[test]
fn a_wav_file_is_padded_and_a_cut_one_is_refused() {
    let file = b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x80\x3e\0\0\0\0\0\0\x02\0\x10\0data\x02\0\0\0\0\x40";
    let decode = |file: &[u8]| {
        let op = DecodeWav { samples: Some(2), channels: Some(2) };
        outputs(&op, &[Tensor::from_strings([], &[file])?], &[F32, I32])
    };
    let decoded = decode(file).unwrap();
    assert_eq!((decoded[0].values::<f32>(), decoded[1].values::<i32>()), (&[0.5, 0.5, 0.0, 0.0][..], &[16000][..]));
    assert!((0..file.len()).all(|len| decode(&file[..len]).is_err()));
}
