//! The operators that Android's text classifier registers.

use std::sync::Arc;

use crate::error::{Result, bail, ensure, err};
use crate::import::flatbuffer::{Reader, Table};
use crate::import::flexbuffer::Flex;
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::ops::random::{Random, Stream};
use crate::ops::skip_gram::SkipGram;
use crate::ops::text_classifier::{
    Blacklist, Coding, Diversify, EncodeConversation, Partition, Phrases, PieceModel, RaggedRange, RaggedToDense,
    StringProjection, TokenizePieces, Tokenizer, Vocabulary,
};
use crate::tensor::DType;

pub(super) const ROWS: &[Row] = &[
    ("BLACKLIST", |node| op(blacklist(node.custom_options())?)),
    ("DistanceDiversification", |_| op(Diversify)),
    ("RaggedRange", |_| op(RaggedRange)),
    ("RaggedTensorToTensor", |node| {
        op(RaggedToDense(Flex::root(node.custom_options())?.get("row_partition_types")?.list(partition)?))
    }),
    // Android ignores the seeds in the options, and starts each interpreter from the same one.
    ("RandomUniform", |node| {
        let id = node.resource(format!("stream {}", node.origin.label).as_bytes()).into();
        op(Random { stream: Stream { id, seeds: [1, 1] }, normal: false })
    }),
    ("STRING_PROJECTION", |node| op(projection(Flex::root(node.custom_options())?)?)),
    ("TFSentencepieceTokenizeOp", |node| op(tokenizer(node)?)),
    ("TextEncoder", |node| {
        let reader = Reader::new(Flex::root(node.custom_options())?.get("text_encoder_config")?.bytes()?);
        let config = reader.root()?;
        op(EncodeConversation(Coding::Pieces(Arc::new(text_encoder_config(config)?))))
    }),
    ("TextEncoder3S", |node| {
        node.declare_outputs(&[DType::I32; 3]);
        op(EncodeConversation(Coding::Bytes))
    }),
    ("TokenEncoder", |_| op(EncodeConversation(Coding::Counted))),
];

fn blacklist(options: &[u8]) -> Result<Blacklist> {
    /// Entries can share their text, so a small file could otherwise hold a vast list.
    const MOST_SHARING: usize = 16;
    let map = Flex::root(options)?;
    let (entries, categories) = (map.get("blacklist")?.list(Ok)?, map.get("blacklist_category")?.list(Flex::count)?);
    ensure!(entries.len() == categories.len(), InvalidModel, "the phrases and their categories differ in number");
    let (mut phrases, mut total) = (Phrases::default(), 0);
    for (entry, category) in entries.into_iter().zip(categories) {
        let phrase = entry.bytes()?;
        total += phrase.len();
        ensure!(total / MOST_SHARING <= options.len(), InvalidModel, "the phrases repeat one another");
        phrases.add(phrase, category);
    }
    Ok(Blacklist {
        phrases: Arc::new(phrases),
        categories: map.size("categories")?,
        negative_categories: map.size_or("negative_categories", 0)?,
        max_skip: map.size_or("max_skip_size", 0)?,
    })
}

fn partition(name: Flex<'_>) -> Result<Partition> {
    match name.bytes()? {
        b"FIRST_DIM_SIZE" => Ok(Partition::RowCount),
        b"VALUE_ROWIDS" => Ok(Partition::RowIds),
        b"ROW_SPLITS" => Ok(Partition::Splits),
        other => bail!(Unsupported, "the partition type '{}' is not supported", other.escape_ascii()),
    }
}

fn projection(map: Flex<'_>) -> Result<StringProjection> {
    let text = |key| map.get(key).and_then(|text| if text.is_null() { Ok(&[][..]) } else { text.bytes() });
    let method = text("hash_method")?;
    let is_experimental = matches!(method, b"[DEV] FastHash" | b"[DEV] AXB");
    ensure!(!is_experimental, Unsupported, "the hash method '{}' is not supported", method.escape_ascii());
    let mut seeds = map.get("hash_function")?.list(|seed| Ok(seed.number()? as f32))?;
    let count = map.size("num_hash")?.saturating_mul(map.size("num_bits")?);
    ensure!(count <= seeds.len(), InvalidModel, "wants {count} seeds, got {}", seeds.len());
    seeds.truncate(count);
    Ok(StringProjection {
        tokenizer: Tokenizer {
            // A negative limit is none.
            max_bytes: usize::try_from(map.float_or("max_input_chars", 300.0)? as i64).unwrap_or(usize::MAX),
            shorten_repeats: map.flag("normalize_repetition")?,
            separators: text("token_separators")?.to_vec(),
            by_character: map.flag("char_level")?,
            lower_case: map.flag("preprocess")?,
            trim_punctuation: map.flag("remove_punctuation")?,
        },
        grams: SkipGram {
            size: map.size("ngram_size")?,
            max_skip: map.size_or("max_skip_size", 0)?,
            include_shorter: map.flag("include_all_ngrams")?,
        },
        seeds,
        binary: map.flag("binary_projection")?,
    })
}

/// Reads the table `TextEncoderConfig`.
fn text_encoder_config(config: Table<'_>) -> Result<PieceModel> {
    let units = |field| config.bytes(field).map(bytemuck::pod_collect_to_vec);
    let is_on = |field| config.get_or(field, 1u8).map(|flag| flag != 0);
    Ok(PieceModel {
        start: config.get(0)?,
        end: config.get_or(1, 1)?,
        offset: config.get_or(2, 2)?,
        unknown: Some((config.get_or(3, -1)?, config.get(4)?)).filter(|&(code, _)| code >= 0),
        rules: units(5)?,
        replacements: config.vector(6)?,
        prefix_space: is_on(7)?,
        squeeze_spaces: is_on(8)?,
        mark_spaces: is_on(9)?,
        scores: config.vector(10)?,
        vocabulary: match config.get::<i8>(13)? {
            0 => Vocabulary::Trie(units(11)?),
            1 => Vocabulary::Sorted { text: config.vector(11)?, starts: config.vector(12)? },
            other => bail!(Unsupported, "matcher type {other} is unknown"),
        },
    })
}

/// The first input holds the table `EncoderConfig`. The third and the fourth are for sampling, which is never done.
fn tokenizer(node: &mut NodeReader<'_>) -> Result<TokenizePieces> {
    let &[Some(model), text, _, _, add_start, add_end, reverse] = &node.inputs[..] else {
        bail!(InvalidModel, "wants 7 inputs, got {}", node.inputs.len());
    };
    node.inputs = vec![text, add_start, add_end, reverse];
    let bytes = node.graph[model].constant.as_ref().ok_or_else(|| err!(Unsupported, "the model is not a constant"))?;
    let reader = Reader::new(bytes);
    let config = reader.root()?;
    let version = config.get::<i8>(0)?;
    ensure!(version == 0, Unsupported, "encoder version {version} is unknown");
    Ok(TokenizePieces(Arc::new(PieceModel {
        start: config.get(1)?,
        end: config.get(2)?,
        unknown: Some((config.get_or(3, -1)?, config.get(4)?)).filter(|&(code, _)| code >= 0),
        offset: config.get(5)?,
        vocabulary: Vocabulary::Trie(config.table(6)?.vector(0)?),
        scores: config.vector(7)?,
        squeeze_spaces: config.flag(8)?,
        prefix_space: config.flag(9)?,
        mark_spaces: config.flag(10)?,
        rules: config.table(11)?.vector(0)?,
        replacements: config.vector(12)?,
    })))
}
