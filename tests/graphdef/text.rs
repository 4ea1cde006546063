//! The operators of text models, with values worked out from their definitions.

use std::collections::HashMap;

use serde_json::json;
use serin::ErrorKind::{InvalidValue, Unsupported};

use super::one_node::*;
use crate::support::fails;

#[test]
fn greedy_decoding_merges_repeats_that_no_blank_parts() {
    const BLANK: usize = 2;
    let steps = [0, 0, BLANK, 0, 1].map(|best| std::array::from_fn::<_, 3, _>(|class| f32::from(class == best)));
    let decode = |merges: bool, len: i32| {
        let inputs = [tensor(&[5, 1, 3], steps.as_flattened()), vector(&[len])];
        outputs::<4>("CTCGreedyDecoder", json!({"merge_repeated": merges}), &inputs)
    };
    let [positions, labels, shape, score] = decode(true, 5).unwrap();
    assert_eq!(values::<i64>(&positions), [0, 0, 0, 1, 0, 2]);
    assert_eq!(values::<i64>(&labels), [0, 0, 1]);
    assert_eq!(values::<i64>(&shape), [1, 3]);
    assert_close(&score, &[-5.0]);
    assert_eq!(values::<i64>(&decode(false, 4).unwrap()[1]), [0, 0, 0]);
    fails(decode(true, 6), InvalidValue, &["past 5 steps"]);
}

/// Every labelling with its probability, summed over all its alignments, from the likeliest down.
fn labellings(steps: &[[f32; 3]]) -> Vec<(Vec<i64>, f32)> {
    const BLANK: i64 = 2;
    let mut chances: HashMap<Vec<i64>, f32> = HashMap::new();
    for alignment in 0..3_i64.pow(steps.len() as u32) {
        let mut classes: Vec<i64> = (0..steps.len() as u32).map(|step| alignment / 3_i64.pow(step) % 3).collect();
        let chance = |(logits, &class): (&[f32; 3], &i64)| {
            logits[class as usize].exp() / logits.map(f32::exp).iter().sum::<f32>()
        };
        let chance: f32 = steps.iter().zip(&classes).map(chance).product();
        classes.dedup();
        classes.retain(|&class| class != BLANK);
        *chances.entry(classes).or_default() += chance;
    }
    let mut ranked: Vec<_> = chances.into_iter().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked
}

#[test]
fn a_wide_beam_finds_the_likeliest_labellings() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let steps = [[0; 3]; 5].map(|step| step.map(|_| random.f32() * 4.0));
        let options = json!({"beam_width": 100, "top_paths": 2, "merge_repeated": false});
        let inputs = [tensor(&[5, 1, 3], steps.as_flattened()), vector(&[5])];
        let [_, _, first, second, _, _, scores] = outputs("CTCBeamSearchDecoder", options, &inputs).unwrap();
        let ranked = labellings(&steps);
        assert_eq!(values::<i64>(&first), ranked[0].0);
        assert_eq!(values::<i64>(&second), ranked[1].0);
        assert_close(&scores, &[ranked[0].1.ln(), ranked[1].1.ln()]);
    }
}

#[test]
fn ragged_rows_are_counted_densely_and_sparsely() {
    let splits = vector(&[0_i64, 3, 3, 4]);
    let tokens = vector(&[1, 5, 1, 0]);
    let dense = |splits| {
        output("RaggedBincount", json!({}), &[splits, tokens.clone(), scalar(2), vector(&[0.5, 9.0, 2.0, 3.0_f32])])
    };
    assert_close(&dense(splits.clone()).unwrap(), &[0.0, 2.5, 0.0, 0.0, 3.0, 0.0]);
    fails(dense(vector(&[0_i64, 3])), InvalidValue, &["do not cover 4 values"]);

    let sparse = |tokens| outputs("RaggedCountSparseOutput", json!({}), &[splits.clone(), tokens, vector::<i64>(&[])]);
    let [positions, counts, shape] = sparse(tokens.clone()).unwrap();
    assert_eq!(values::<i64>(&positions), [0, 1, 0, 5, 2, 0]);
    assert_eq!(values::<i64>(&counts), [2, 1, 1]);
    assert_eq!(values::<i64>(&shape), [3, 6]);
    fails(sparse(vector(&[1, -5, 1, 0])), InvalidValue, &["negative"]);

    let [positions, _, shape] = outputs("RaggedTensorToSparse", json!({}), &[splits, tokens]).unwrap();
    assert_eq!(values::<i64>(&positions), [0, 0, 0, 1, 0, 2, 2, 0]);
    assert_eq!(values::<i64>(&shape), [3, 3]);
}

#[test]
fn malformed_text_is_replaced_skipped_or_refused() {
    let decode = |encoding: &str, errors: &str| {
        let texts = strings(&[2], &["é😊".as_bytes(), b"\xe2\x82b"]);
        outputs("UnicodeDecodeWithOffsets", json!({"input_encoding": encoding, "errors": errors}), &[texts])
    };
    let [splits, points, starts] = decode("UTF-8", "replace").unwrap();
    assert_eq!(values::<i64>(&splits), [0, 2, 4]);
    assert_eq!(values::<i32>(&points), ['é', '😊', char::REPLACEMENT_CHARACTER, 'b'].map(|point| point as i32));
    assert_eq!(values::<i64>(&starts), [0, 2, 0, 2]);
    assert_eq!(values::<i64>(&decode("utf8", "ignore").unwrap()[0]), [0, 2, 3]);
    fails(decode("UTF-8", "strict"), InvalidValue, &["string 1", "byte 0"]);
    let unknown = output("UnicodeDecode", json!({"input_encoding": "Shift_JIS"}), &[strings(&[], &["a"])]);
    fails(unknown, Unsupported, &["Shift_JIS"]);
}

#[test]
fn code_points_and_other_encodings_become_utf8() {
    let inputs = [vector(&[0x1f60a, 0xd800, 0x41]), vector(&[0_i64, 2, 2, 3])];
    let encoded = output("UnicodeEncode", json!({"output_encoding": "UTF-8"}), &inputs).unwrap();
    assert_eq!(words(&encoded), ["😊\u{fffd}", "", "A"]);
    let from_utf16 = json!({"input_encoding": "UTF-16-LE", "output_encoding": "UTF-8"});
    let transcoded = output("UnicodeTranscode", from_utf16, &[strings(&[], &[b"\x3d\xd8\x0a\xdea\0"])]).unwrap();
    assert_eq!(words(&transcoded), ["😊a"]);
}

#[test]
fn strings_are_measured_cut_and_joined() {
    let texts = strings(&[2, 2], &["déjà", "vu", "ab", "cde"]);
    let with = |op, options, others: &[_]| output(op, options, &[std::slice::from_ref(&texts), others].concat());
    let by_character = json!({"unit": "UTF8_CHAR"});
    assert_eq!(values::<i32>(&with("StringLength", json!({}), &[]).unwrap()), [6, 2, 2, 3]);
    assert_eq!(words(&with("Substr", by_character.clone(), &[scalar(-2), scalar(1)]).unwrap()), ["j", "v", "a", "d"]);
    fails(with("Substr", by_character, &[scalar(3), scalar(1)]), InvalidValue, &["no position 3"]);
    assert_eq!(words(&with("ReduceJoin", json!({"separator": "+"}), &[scalar(0)]).unwrap()), ["déjà+ab", "vu+cde"]);
    assert_eq!(
        words(&with("StringJoin", json!({}), &[strings(&[], &["!"])]).unwrap()),
        ["déjà!", "vu!", "ab!", "cde!"]
    );
    assert_eq!(words(&output("DecodeBase64", json!({}), &[strings(&[2], &["Pz8_", "YQ"])]).unwrap()), ["???", "a"]);
}
