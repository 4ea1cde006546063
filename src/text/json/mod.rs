//! Reads `tokenizer.json`, the format of Hugging Face's `tokenizers` package.

mod document;
mod settings;
mod stages;

use document::{Document, MergeList};
use foldhash::{HashMap, HashMapExt, HashSet};
use serde_json::Value;
use settings::{Settings, as_count, as_id};

use super::added::{AddedToken, AddedTokens};
use super::model::byte_pair::{BytePair, Merge};
use super::model::unigram::Unigram;
use super::model::{Model, WordPiece};
use super::normalize::{Normalizer, normalize};
use super::tokenizer::{Format, Stages, Tokenizer};
use super::vocabulary::Vocabulary;
use crate::error::{Result, ensure, err};

pub(super) fn read(bytes: &[u8]) -> Result<Tokenizer> {
    let Document { settings, model, pieces, scores, merges, .. } = Document::parse(bytes)?;
    ensure!(pieces.size() > 0, InvalidValue, "it has no 'model' with a 'vocab'");
    let file = Settings { value: &settings.into(), role: "file" };
    let model = read_model(Settings { value: &model.into(), role: "model" }, &pieces, scores, merges)?;
    let normalizers = stages::normalizers(file)?;
    let added = Added::read(file, &normalizers)?;
    let tokenizer = Tokenizer {
        added: AddedTokens::new(added.raw),
        markers: AddedTokens::new(added.markers),
        special: added.special,
        respelt: added.respelt,
        frame: stages::frame(file)?,
        decoder: stages::decoder(file)?,
        format: Format::Json(Stages {
            normalizers,
            normalized_added: AddedTokens::new(added.normalized),
            splitters: stages::splitters(file)?,
            model,
            pieces,
            added_pieces: added.pieces,
        }),
    };
    for &id in tokenizer.start_tokens().iter().chain(tokenizer.closing_tokens()) {
        let is_known = (id as usize) < tokenizer.vocabulary_size();
        ensure!(is_known, InvalidValue, "the post_processor adds the id {id}, which the vocabulary lacks");
    }
    Ok(tokenizer)
}

fn read_model(model: Settings<'_>, pieces: &Vocabulary, scores: Vec<f64>, merges: Option<MergeList>) -> Result<Model> {
    // Older files do not name the kind.
    let implied_kind = match merges {
        Some(_) => "BPE",
        None if !scores.is_empty() => "Unigram",
        None if model.get("continuing_subword_prefix").is_some() => "WordPiece",
        None => "WordLevel",
    };
    match model.optional("type", Value::as_str)?.unwrap_or(implied_kind) {
        "BPE" => {
            let merges = merges.ok_or_else(|| model.invalid("merges"))?;
            byte_pair(model, pieces, &merges).map(Model::BytePair)
        }
        "Unigram" => {
            ensure!(scores.len() == pieces.size(), InvalidValue, "a Unigram model needs a score for each piece");
            let unknown = model.optional("unk_id", |id| as_id(id).filter(|&id| (id as usize) < scores.len()))?;
            Ok(Model::Unigram(Unigram::new(scores, unknown, model.flag("byte_fallback", false)?)))
        }
        "WordPiece" => {
            let usual = WordPiece::new(id_of(model.text("unk_token")?, pieces)?);
            Ok(Model::WordPiece(WordPiece {
                prefix: model.affix("continuing_subword_prefix", &usual.prefix)?,
                longest_word: model.optional("max_input_chars_per_word", as_count)?.unwrap_or(usual.longest_word),
                ..usual
            }))
        }
        other => Err(model.unsupported(other)),
    }
}

fn id_of(piece: &str, pieces: &Vocabulary) -> Result<u32> {
    pieces.id(piece).ok_or_else(|| err!(InvalidValue, "the vocabulary lacks the token '{}'", piece.escape_debug()))
}

fn byte_pair(model: Settings<'_>, pieces: &Vocabulary, list: &MergeList) -> Result<BytePair> {
    let dropout = model.optional("dropout", Value::as_f64)?.unwrap_or(0.0);
    ensure!(dropout == 0.0, Unsupported, "Serin lacks BPE's 'dropout', which is for training");
    let prefix = model.affix("continuing_subword_prefix", "")?;
    let mut merges = HashMap::with_capacity(list.iter().len());
    for (rank, merge) in (0..).zip(list.iter()) {
        let id = match merge.right.strip_prefix(&prefix) {
            Some(right) if !prefix.is_empty() => id_of(&[merge.left, right].concat(), pieces)?,
            _ => id_of(merge.both, pieces)?,
        };
        merges.insert([id_of(merge.left, pieces)?, id_of(merge.right, pieces)?], Merge { rank, id });
    }
    // A byte-level model needs no unknown token, and some name one that they lack.
    let unknown = model.optional("unk_token", Value::as_str)?.and_then(|token| pieces.id(token));
    Ok(BytePair {
        merges,
        unknown,
        fuses_unknown: model.flag("fuse_unk", false)?,
        byte_fallback: model.flag("byte_fallback", false)?,
        prefers_whole_words: model.flag("ignore_merges", false)?,
        prefix,
        suffix: model.affix("end_of_word_suffix", "")?,
    })
}

/// The file's added tokens, sorted by where they are needed.
#[derive(Default)]
struct Added {
    raw: Vec<AddedToken>,
    normalized: Vec<AddedToken>,
    markers: Vec<AddedToken>,
    pieces: Vocabulary,
    special: HashSet<u32>,
    respelt: HashMap<u32, Box<str>>,
}

impl Added {
    fn read(file: Settings<'_>, normalizers: &[Normalizer]) -> Result<Self> {
        let mut added = Self::default();
        for value in file.optional("added_tokens", Value::as_array)?.into_iter().flatten() {
            let entry = Settings { value, role: "added token" };
            let token = AddedToken {
                text: entry.text("content")?.into(),
                id: entry.required("id", as_id)?,
                single_word: entry.flag("single_word", false)?,
                takes_space_before: entry.flag("lstrip", false)?,
                takes_space_after: entry.flag("rstrip", false)?,
            };
            added.pieces.insert(&token.text, token.id)?;
            let is_special = entry.flag("special", false)?;
            if is_special {
                added.special.insert(token.id);
            }
            let is_normalized = entry.flag("normalized", !is_special)?;
            if is_special || !is_normalized {
                added.markers.push(token.clone());
            }
            if is_normalized {
                let text: Box<str> = normalize(normalizers, &token.text)?.into();
                if text != token.text {
                    added.respelt.insert(token.id, text.clone());
                }
                added.normalized.push(AddedToken { text, ..token });
            } else {
                added.raw.push(token);
            }
        }
        Ok(added)
    }
}
