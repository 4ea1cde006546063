//! The operators that Android's text classifier registers, and MediaPipe for its text models.

use std::sync::Arc;

use crate::error::{Result, bail, ensure, err};
use crate::import::flatbuffer::{Reader, Table};
use crate::import::flexbuffer::Flex;
use crate::import::tflite::node::{NodeReader, Row, op};
use crate::import::tflite::schema::tables;
use crate::ops::random::{Random, Stream};
use crate::ops::skip_gram::SkipGram;
use crate::ops::text_classifier::{
    Blacklist, Coding, Diversify, EncodeConversation, Gram, KmeansEmbedding, NGramHash, Partition, Phrases, PieceModel,
    RaggedRange, RaggedToDense, StringProjection, TokenizePieces, Tokenizer, Vocabulary,
};
use crate::tensor::DType;

tables! {
    text_encoder_config {
        START = 0, END = 1, OFFSET = 2, UNKNOWN_CODE = 3, UNKNOWN_SCORE = 4, RULES = 5, REPLACEMENTS = 6,
        PREFIX_SPACE = 7, SQUEEZE_SPACES = 8, MARK_SPACES = 9, SCORES = 10, PIECES = 11, PIECE_STARTS = 12,
        MATCHER_TYPE = 13
    }
    encoder_config {
        VERSION = 0, START = 1, END = 2, UNKNOWN_CODE = 3, UNKNOWN_SCORE = 4, OFFSET = 5, PIECES = 6, SCORES = 7,
        SQUEEZE_SPACES = 8, PREFIX_SPACE = 9, MARK_SPACES = 10, RULES = 11, REPLACEMENTS = 12
    }
    trie { NODES = 0 }
}

/// The code of unknown text in a model that has none.
const NO_CODE: i32 = -1;

pub(super) const ROWS: &[Row] = &[
    ("BLACKLIST", |node| op(blacklist(node.custom_options())?)),
    ("DistanceDiversification", |_| op(Diversify)),
    ("KmeansEmbeddingLookup", |_| op(KmeansEmbedding)),
    ("NGramHash", |node| op(ngram_hash(Flex::root(node.custom_options())?)?)),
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
    let entries = map.get("blacklist")?.list(Ok)?;
    let categories = map.get("blacklist_category")?.list(Flex::count)?;
    ensure!(entries.len() == categories.len(), InvalidModel, "the phrases and their categories differ in number");
    let mut phrases = Phrases::default();
    let mut total = 0;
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

fn ngram_hash(map: Flex<'_>) -> Result<NGramHash> {
    const DEFAULT_MAX_TOKENS: usize = 128;
    let lengths = map.get("ngram_lengths")?.list(Flex::count)?;
    let sizes = map.get("vocab_sizes")?.list(Flex::count)?;
    ensure!(lengths.len() == sizes.len(), InvalidModel, "'ngram_lengths' and 'vocab_sizes' differ in length");
    let seed = map.get("seed")?;
    Ok(NGramHash {
        grams: lengths.into_iter().zip(sizes).map(|(len, ids)| Gram { len, ids }).collect(),
        seed: if seed.is_null() { 0 } else { seed.integer()? as u64 },
        max_tokens: map.size_or("max_splits", DEFAULT_MAX_TOKENS)?,
        lower_case: map.float_or("lowercase_input", 1.0)? != 0.0,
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
    use text_encoder_config::*;
    const TRIE_MATCHER: i8 = 0;
    const SORTED_MATCHER: i8 = 1;
    let trie = |field| config.bytes(field).map(bytemuck::pod_collect_to_vec);
    Ok(PieceModel {
        start: config.get(START)?,
        end: config.get_or(END, 1)?,
        offset: config.get_or(OFFSET, 2)?,
        unknown: Some((config.get_or(UNKNOWN_CODE, NO_CODE)?, config.get(UNKNOWN_SCORE)?))
            .filter(|&(code, _)| code >= 0),
        rules: trie(RULES)?,
        replacements: config.vector(REPLACEMENTS)?,
        prefix_space: config.flag_or_true(PREFIX_SPACE)?,
        squeeze_spaces: config.flag_or_true(SQUEEZE_SPACES)?,
        mark_spaces: config.flag_or_true(MARK_SPACES)?,
        scores: config.vector(SCORES)?,
        vocabulary: match config.get(MATCHER_TYPE)? {
            TRIE_MATCHER => Vocabulary::Trie(trie(PIECES)?),
            SORTED_MATCHER => Vocabulary::Sorted { text: config.vector(PIECES)?, starts: config.vector(PIECE_STARTS)? },
            other => bail!(Unsupported, "matcher type {other} is unknown"),
        },
    })
}

/// The first input holds the table `EncoderConfig`. The third and the fourth are for sampling, which is never done.
fn tokenizer(node: &mut NodeReader<'_>) -> Result<TokenizePieces> {
    use encoder_config::*;
    let &[Some(model), text, _, _, add_start, add_end, reverse] = &node.inputs[..] else {
        bail!(InvalidModel, "wants 7 inputs, got {}", node.inputs.len());
    };
    node.inputs = vec![text, add_start, add_end, reverse];
    let bytes = node.graph[model].constant.as_ref().ok_or_else(|| err!(Unsupported, "the model is not a constant"))?;
    let reader = Reader::new(bytes);
    let config = reader.root()?;
    let version = config.get::<i8>(VERSION)?;
    ensure!(version == 0, Unsupported, "encoder version {version} is unknown");
    Ok(TokenizePieces(Arc::new(PieceModel {
        start: config.get(START)?,
        end: config.get(END)?,
        unknown: Some((config.get_or(UNKNOWN_CODE, NO_CODE)?, config.get(UNKNOWN_SCORE)?))
            .filter(|&(code, _)| code >= 0),
        offset: config.get(OFFSET)?,
        vocabulary: Vocabulary::Trie(config.table(PIECES)?.vector(trie::NODES)?),
        scores: config.vector(SCORES)?,
        squeeze_spaces: config.flag(SQUEEZE_SPACES)?,
        prefix_space: config.flag(PREFIX_SPACE)?,
        mark_spaces: config.flag(MARK_SPACES)?,
        rules: config.table(RULES)?.vector(trie::NODES)?,
        replacements: config.vector(REPLACEMENTS)?,
    })))
}
