use std::sync::Arc;

use super::*;
use crate::graph::Operator;
use crate::kernels::farmhash::fingerprint64;
use crate::ops::skip_gram::SkipGram;
use crate::ops::testing::{output, quantized_output, run, tensor};
use crate::tensor::{Bytes, Tensor, TensorType};

fn strings(texts: &[&str]) -> Tensor {
    Tensor::from_strings([1, texts.len()], texts).unwrap()
}

/// Runs an operator all of whose `count` outputs are int32.
fn ints(op: &dyn Operator, inputs: &[Tensor], count: usize) -> Result<Vec<Vec<i32>>> {
    Ok(run(op, inputs, &vec![output(DType::I32); count])?.iter().map(|result| result.values().to_vec()).collect())
}

/// The codes from 3 on are `a`, `ab`, `b`, a space, and a space with `a`.
fn model() -> Arc<PieceModel> {
    Arc::new(PieceModel {
        vocabulary: Vocabulary::Sorted { text: "a\0ab\0b\0\u{2581}\0\u{2581}a\0".into(), starts: vec![0, 2, 5, 7, 11] },
        scores: vec![-2.0, -1.0, -2.0, -1.0, -1.5],
        offset: 3,
        start: 0,
        end: 1,
        unknown: Some((2, -10.0)),
        rules: Vec::new(),
        replacements: Vec::new(),
        prefix_space: true,
        squeeze_spaces: true,
        mark_spaces: true,
    })
}

fn encode(coding: Coding, messages: Tensor, count: i32, length: i64) -> Result<Vec<Vec<i32>>> {
    let outputs = if matches!(coding, Coding::Counted) { 3 } else { 4 };
    let inputs = [messages, tensor(&[1], &[count]), tensor(&[], &[length]), tensor(&[1, 2], &[7, 8])];
    ints(&EncodeConversation(coding), &inputs, outputs)
}

#[test]
fn a_conversation_is_padded_or_loses_its_start() {
    let encode = |count, length| encode(Coding::Pieces(model()), strings(&[" ab  a ", "éz"]), count, length);
    assert_eq!(encode(1, 6).unwrap(), [&[0, 6, 4, 7, 1, 1][..], &[0, 1, 2, 3, 4, 6], &[5], &[7; 6]]);
    assert_eq!(encode(2, 5).unwrap(), [&[1, 0, 6, 2, 1][..], &[4, 0, 1, 2, 3], &[5], &[7, 8, 8, 8, 8]]);
    assert_eq!(encode(0, 2).unwrap(), [&[1, 1][..], &[2, 2], &[0], &[0, 0]]);
    assert!(encode(3, 5).unwrap_err().message().contains("cannot take 3 messages"));
}

#[test]
fn bytes_and_counted_tokens_are_laid_out_alike() {
    let bytes = encode(Coding::Bytes, strings(&["é", "a"]), 2, 4).unwrap();
    assert_eq!(bytes, [&[0xc3, 0xa9, 97, 0][..], &[0, 1, 0, 0], &[3], &[7, 7, 8, 8]]);
    let counted = encode(Coding::Counted, tensor(&[1, 2], &[i32::MAX, 1]), 2, 4).unwrap();
    assert_eq!(counted, [&[3, 0, 1, 2][..], &[4], &[7, 8, 8, 8]]);
    assert!(encode(Coding::Counted, tensor(&[1, 2], &[-3, 1]), 2, 4).is_err());
}

#[test]
fn strings_are_tokenised_to_a_ragged_tensor() {
    let flag = |set: u8| Tensor::new(TensorType::new(DType::Bool, [1]), Bytes::copy_of(&[set]).unwrap()).unwrap();
    let inputs = [strings(&["ab\t\na ", "", "b"]), flag(0), flag(1), flag(1)];
    assert_eq!(ints(&TokenizePieces(model()), &inputs, 2).unwrap(), [&[1, 7, 4, 6, 1, 1, 5, 6][..], &[0, 4, 5, 8]]);
    let inputs = [strings(&[&"a".repeat(5 << 20)]), flag(0), flag(0), flag(0)];
    assert!(ints(&TokenizePieces(model()), &inputs, 2).unwrap_err().message().contains("limit"));
}

#[test]
fn close_candidates_are_dropped() {
    let distances: Vec<f32> = (0..25i32).map(|index| (index / 5 - index % 5).abs() as f32).collect();
    let keep =
        |most: i32| ints(&Diversify, &[tensor(&[5, 5], &distances), tensor(&[1], &[2f32]), tensor(&[1], &[most])], 2);
    assert_eq!(keep(4).unwrap(), [&[0, 2, 4, -1][..], &[3]]);
    assert_eq!(keep(2).unwrap(), [&[0, 2][..], &[2]]);
    assert!(keep(-1).is_err());
}

#[test]
fn phrases_are_found_across_gaps_case_and_punctuation() {
    let mut phrases = Phrases::default();
    phrases.add(b"red apple", 1);
    phrases.add("éclair.* pie".as_bytes(), 2);
    let op = Blacklist { phrases: Arc::new(phrases), categories: 3, negative_categories: 1, max_skip: 1 };
    let texts = strings(&["RED, ripe apple!", "red big ripe apple", "red apples", "¿Éclairs pie red apple"]);
    let result = run(&op, &[texts], &[quantized_output(DType::U8, 0.25, 1)]).unwrap();
    assert_eq!(result[0].ty.shape[..], [1, 4, 3]);
    assert_eq!(result[0].values::<u8>(), [1, 5, 1, 5, 1, 1, 5, 1, 1, 1, 5, 5]);
}

const WORDS: Tokenizer = Tokenizer {
    max_bytes: 300,
    shorten_repeats: false,
    separators: Vec::new(),
    by_character: false,
    lower_case: true,
    trim_punctuation: true,
};

#[test]
fn text_is_cut_into_words() {
    let tokens = |tokenizer: Tokenizer, text: &str| {
        String::from_utf8(tokenizer.tokens(&tokenizer.normalize(text.as_bytes())).join(&b'|')).unwrap()
    };
    assert_eq!(tokens(WORDS, " Hi,  YOU?! :)"), "hi|you|:)");
    assert_eq!(tokens(Tokenizer { separators: b",'".into(), ..WORDS }, "it's,ok"), "it|'s|,|ok");
    assert_eq!(tokens(Tokenizer { shorten_repeats: true, ..WORDS }, "sooo hahahah 1000"), "soo|hahah|1000");
    assert_eq!(tokens(Tokenizer { by_character: true, max_bytes: 5, ..WORDS }, "Aé é"), "a|é| ");
}

#[test]
fn a_projection_sums_the_hashes_of_distinct_grams() {
    let seeds: Vec<f32> = (0..32).map(|seed| seed as f32 / 8.0).collect();
    let grams = [("a", 1.0), ("<S> a", 2.0), ("a a", 2.0), ("a <E>", 2.0)];
    let feature = |seed: &f32| {
        let key = |gram: &str| [seed.to_le_bytes(), (fingerprint64(gram.as_bytes()) as u32).to_le_bytes()].concat();
        f32::from(
            grams.iter().map(|(gram, weight)| weight * fingerprint64(&key(gram)) as i64 as f64).sum::<f64>() > 0.0,
        )
    };
    let expected: Vec<f32> = seeds.iter().map(feature).chain([0.0; 32]).collect();
    let grams = SkipGram { size: 2, max_skip: 0, include_shorter: true };
    let op = StringProjection { tokenizer: WORDS, grams, seeds, binary: true };
    assert_eq!(run(&op, &[strings(&["A a a!", ""])], &[output(DType::F32)]).unwrap()[0].values::<f32>(), expected);
}

#[test]
fn each_row_gets_its_range() {
    let range = |step: i32| ints(&RaggedRange, &[tensor(&[3], &[0, 9, 4]), tensor(&[], &[5]), tensor(&[], &[step])], 2);
    assert_eq!(range(2).unwrap(), [&[0, 3, 3, 4][..], &[0, 2, 4, 4]]);
    assert_eq!(range(-3).unwrap(), [&[0, 0, 2, 2][..], &[9, 6]]);
    assert!(range(0).unwrap_err().message().contains("step of zero"));
}

#[test]
fn rows_are_padded_and_cut() {
    let dense = |shape: Tensor, partitions: &[(Partition, &[i64])]| {
        let mut inputs = vec![shape, tensor(&[4], &[1, 2, 3, 4]), tensor(&[], &[9])];
        inputs.extend(partitions.iter().map(|(_, numbers)| tensor(&[numbers.len()], numbers)));
        let op = RaggedToDense(partitions.iter().map(|partition| partition.0).collect());
        run(&op, &inputs, &[output(DType::I32)])
            .map(|result| (result[0].ty.shape.to_vec(), result[0].values().to_vec()))
    };
    let open = || tensor(&[], &[-1]);
    let splits = Partition::Splits;
    assert_eq!(dense(open(), &[(splits, &[0, 3, 3, 4])]).unwrap(), (vec![3, 3], vec![1, 2, 3, 9, 9, 9, 4, 9, 9]));
    let nested = [(Partition::RowCount, &[2][..]), (Partition::RowIds, &[0, 0, 1]), (splits, &[0, 3, 3, 4])];
    assert_eq!(dense(tensor(&[3], &[-1, -1, 2]), &nested).unwrap(), (vec![2, 2, 2], vec![1, 2, 9, 9, 4, 9, 9, 9]));
    for wrong in [&[0, 5][..], &[0, 3, 2], &[1, 4], &[]] {
        assert!(dense(open(), &[(splits, wrong)]).is_err());
    }
}

#[test]
fn ngram_ids_are_those_of_mediapipe() {
    let grams = vec![Gram { len: 1, ids: 100 }, Gram { len: 5, ids: 1000 }];
    let op = NGramHash { grams, seed: u64::MAX - 4, max_tokens: 7, lower_case: true };
    let ids = |op: &NGramHash, text: &[u8]| ints(op, &[Tensor::from_strings([1], &[text])?], 1).map(|ids| ids.concat());
    let of = |text: &str| ids(&op, text.as_bytes()).unwrap();
    assert_eq!(of(""), [73, 62, 375, 362]);
    assert_eq!(of("İz"), [73, 7, 25, 62, 688, 284, 831, 362]);
    assert_eq!(of("Да, 分久必合"), [73, 77, 95, 85, 85, 54, 62, 56, 783, 831, 64, 555, 42, 362]);
    assert_eq!(ids(&op, b"a\xe5\x88b\xe5\x88").unwrap(), of("a  b"));
    assert_ne!(ids(&NGramHash { lower_case: false, ..op.clone() }, b"A").unwrap(), of("A"));
    let no_ids = NGramHash { grams: vec![Gram { len: 1, ids: 0 }], ..op.clone() };
    assert!(ids(&no_ids, b"a").unwrap_err().message().contains("'vocab_sizes'"));
}

#[test]
fn a_kmeans_embedding_is_the_mean_up_to_the_padding() {
    let table = tensor(&[4, 2], &[0u8, 0, 0, 1, 1, 1, 2, 0]);
    let codebook = tensor(&[2, 2], &[1f32, 2.0, 5.0, 8.0]);
    let mean = |ids: &[i32]| {
        let inputs = [tensor(&[1, ids.len()], ids), table.clone(), codebook.clone()];
        run(&KmeansEmbedding, &inputs, &[output(DType::F32)]).map(|means| means[0].values::<f32>().to_vec())
    };
    assert_eq!(mean(&[1, 2, 0, 9]).unwrap(), [3.0, 5.0, 5.0, 8.0]);
    assert_eq!(mean(&[0, 1]).unwrap(), [0.0; 4]);
    for (id, cause) in [(4, "id 4"), (-1, "id -1"), (3, "code 2")] {
        assert!(mean(&[id]).unwrap_err().message().contains(cause));
    }
}
