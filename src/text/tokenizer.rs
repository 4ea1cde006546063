//! A tokeniser of either format.

use foldhash::{HashMap, HashSet};

use super::added::{AddedToken, AddedTokens, Part};
use super::decode::Step;
use super::model::Model;
use super::normalize::{Normalizer, normalize};
use super::sentencepiece::SentencePiece;
use super::split::{Splitter, split};
use super::vocabulary::Vocabulary;
use super::{Allowed, MAX_TEXT, json};
use crate::error::{Result, ensure};

pub(crate) struct Tokenizer {
    pub(super) format: Format,
    /// The tokens that are found before the text is normalised.
    pub(super) added: AddedTokens,
    /// Those, and all other tokens that could mark a turn in a chat.
    pub(super) markers: AddedTokens,
    pub(super) special: HashSet<u32>,
    /// The added tokens that the normaliser changes. They decode as it spells them.
    pub(super) respelt: HashMap<u32, Box<str>>,
    pub(super) frame: Frame,
    pub(super) decoder: Vec<Step>,
}

pub(super) enum Format {
    Json(Stages),
    SentencePiece(SentencePiece),
}

/// The tokens that go around a text.
#[derive(Default)]
pub(super) struct Frame {
    pub start: Vec<u32>,
    pub end: Vec<u32>,
    pub pad: Option<u32>,
}

/// What a `tokenizer.json` does to the text between its added tokens.
pub(super) struct Stages {
    pub normalizers: Vec<Normalizer>,
    /// The tokens that are found after the text is normalised.
    pub normalized_added: AddedTokens,
    pub splitters: Vec<Splitter>,
    pub model: Model,
    pub pieces: Vocabulary,
    /// Apart from the pieces, so that the model cannot find them.
    pub added_pieces: Vocabulary,
}

impl Tokenizer {
    /// Reads a `tokenizer.json` or a SentencePiece model.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if without_bom(bytes).trim_ascii_start().starts_with(b"{") {
            return Self::from_json(bytes);
        }
        let model = SentencePiece::parse(bytes);
        model.map(Self::from_sentencepiece).map_err(|error| error.within(&"the tokeniser is not JSON in UTF-8"))
    }

    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        json::read(without_bom(bytes)).map_err(|error| error.within(&"tokenizer.json"))
    }

    fn from_sentencepiece(model: SentencePiece) -> Self {
        let ids = 0..model.pieces.size() as u32;
        let tokens = |is_wanted: Allowed<'_>| {
            let token = |id| Some(AddedToken { text: model.pieces.piece(id)?.into(), id, ..AddedToken::default() });
            AddedTokens::new(ids.clone().filter(|&id| is_wanted(id)).filter_map(token).collect())
        };
        // Gemma's `<start_of_turn>` is a user-defined piece, as are its runs of spaces.
        let is_tag = |id| model.is_user_defined(id) && model.pieces.piece(id).is_some_and(is_bracketed);
        Self {
            added: tokens(&|id| model.is_special(id)),
            markers: tokens(&|id| model.is_special(id) || is_tag(id)),
            special: ids.clone().filter(|&id| model.is_special(id)).collect(),
            respelt: HashMap::default(),
            frame: Frame { start: Vec::from_iter(model.start_token()), ..Frame::default() },
            decoder: model.decoder(),
            format: Format::SentencePiece(model),
        }
    }

    /// The highest id, plus one.
    pub fn vocabulary_size(&self) -> usize {
        match &self.format {
            Format::Json(stages) => stages.pieces.size().max(stages.added_pieces.size()),
            Format::SentencePiece(model) => model.pieces.size(),
        }
    }

    /// What the post-processor puts before a text, or SentencePiece's start token.
    pub fn start_tokens(&self) -> &[u32] {
        &self.frame.start
    }

    /// What the post-processor puts after a text.
    pub fn closing_tokens(&self) -> &[u32] {
        &self.frame.end
    }

    /// The token that the file's padding names.
    pub fn pad_token(&self) -> Option<u32> {
        self.frame.pad
    }

    /// SentencePiece's end token. A `tokenizer.json` names none.
    pub fn end_token(&self) -> Option<u32> {
        match &self.format {
            Format::Json(_) => None,
            Format::SentencePiece(model) => model.end_token(),
        }
    }

    pub fn id_of(&self, piece: &str) -> Option<u32> {
        match &self.format {
            Format::Json(stages) => stages.added_pieces.id(piece).or_else(|| stages.pieces.id(piece)),
            Format::SentencePiece(model) => model.pieces.id(piece),
        }
    }

    /// A token as the vocabulary spells it, which is not always its text.
    pub fn piece(&self, id: u32) -> Option<&str> {
        match &self.format {
            Format::Json(stages) => stages.added_pieces.piece(id).or_else(|| stages.pieces.piece(id)),
            Format::SentencePiece(model) => model.pieces.piece(id),
        }
    }

    pub fn is_special(&self, id: u32) -> bool {
        self.special.contains(&id)
    }

    pub(super) fn is_user_defined(&self, id: u32) -> bool {
        matches!(&self.format, Format::SentencePiece(model) if model.is_user_defined(id))
    }

    /// The ids of a text, in which added and special tokens are recognised. Nothing is put around them.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        check_len(text)?;
        self.encode_parts(text, self.added.cut(text, &|_, _| true), &|_| true)
    }

    /// The ids of a chat, in which a reserved token counts only if `is_genuine` holds for its position and id.
    pub(super) fn encode_chat(
        &self,
        text: &str,
        is_reserved: Allowed<'_>,
        is_genuine: &dyn Fn(usize, u32) -> bool,
    ) -> Result<Vec<u32>> {
        check_len(text)?;
        // SentencePiece finds its user-defined pieces itself.
        let finds_all_markers = matches!(self.format, Format::Json(_));
        let counts = |position, id| if is_reserved(id) { is_genuine(position, id) } else { finds_all_markers };
        self.encode_parts(text, self.markers.cut(text, &counts), &|id| !is_reserved(id))
    }

    fn encode_parts(&self, text: &str, parts: Vec<Part>, allowed: Allowed<'_>) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        for part in parts {
            match (part, &self.format) {
                (Part::Token(id), _) => ids.push(id),
                (Part::Text(bytes), Format::SentencePiece(model)) => model.encode(&text[bytes], allowed, &mut ids)?,
                (Part::Text(bytes), Format::Json(stages)) => {
                    let is_first = bytes.start == 0;
                    stages.encode(&text[bytes], is_first, allowed, &mut ids)?;
                }
            }
        }
        Ok(ids)
    }
}

impl Stages {
    fn encode(&self, text: &str, is_first: bool, allowed: Allowed<'_>, ids: &mut Vec<u32>) -> Result<()> {
        let text = normalize(&self.normalizers, text)?;
        for part in self.normalized_added.cut(&text, &|_, id| allowed(id)) {
            match part {
                Part::Token(id) => ids.push(id),
                Part::Text(bytes) => {
                    let is_first = is_first && bytes.start == 0;
                    let mut encode_word = |word: &str| self.model.encode(word, &self.pieces, allowed, ids);
                    split(&self.splitters, &text[bytes], is_first, &mut encode_word)?;
                }
            }
        }
        Ok(())
    }
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn is_bracketed(piece: &str) -> bool {
    piece.starts_with(['<', '[']) && piece.ends_with(['>', ']'])
}

fn check_len(text: &str) -> Result<()> {
    let size = text.len();
    ensure!(size <= MAX_TEXT, LimitExceeded, "the text has {size} bytes, past the limit of {MAX_TEXT}");
    Ok(())
}
