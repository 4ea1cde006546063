//! The tokens that steer Whisper, and those that a transcript may not have.

use std::ops::Range;

use crate::error::{Result, ensure, err};
use crate::text::{Decoder, Tokenizer};

/// The vocabulary of the models that know only English, and take no token for a language or a task.
const ENGLISH_ONLY_SIZE: usize = 51_864;
/// A tokeniser may lack the tokens for times, which come last.
const TIMESTAMPS: usize = 1501;

/// Whisper learnt from subtitles, which mark speakers, noises and music with these.
const MARKS: &str = r##"" # ( ) * + / : ; < = > @ [ \ ] ^ _ ` { | } ~ 「 」 『 』 << >> <<< >>> -- --- -( -[ (' (" (( )) ((( ))) [[ ]] {{ }} ♪♪ ♪♪♪"##;
/// These take several tokens, of which the first is theirs alone.
const NOTES: &str = "♩ ♪ ♫ ♬ ♭ ♮ ♯";
/// These are marks at the start of a word.
const OPENINGS: [&str; 2] = [" -", " '"];

pub(super) struct Vocabulary {
    tokenizer: Tokenizer,
    /// The first token that is not text.
    pub end: u32,
    pub start: u32,
    pub english: u32,
    pub translate: u32,
    pub transcribe: u32,
    pub no_speech: u32,
    pub no_timestamps: u32,
    marks: Vec<u32>,
    space: Vec<u32>,
}

impl Vocabulary {
    pub fn new(file: &[u8]) -> Result<Self> {
        let tokenizer = Tokenizer::from_bytes(file)?;
        let id = |name: &str| {
            let token = format!("<|{name}|>");
            tokenizer
                .id_of(&token)
                .ok_or_else(|| err!(InvalidArgument, "the tokeniser has no {token}, so it is not Whisper's"))
        };
        let this = Self {
            end: id("endoftext")?,
            start: id("startoftranscript")?,
            english: id("en")?,
            translate: id("translate")?,
            transcribe: id("transcribe")?,
            no_speech: id("nocaptions").or_else(|_| id("nospeech"))?,
            no_timestamps: id("notimestamps")?,
            marks: marks(&tokenizer)?,
            space: tokenizer.encode(" ")?,
            tokenizer,
        };
        let order =
            [this.end, this.start, this.english, this.translate, this.transcribe, this.no_speech, this.no_timestamps];
        ensure!(order.is_sorted(), InvalidArgument, "the tokeniser's special tokens are not in Whisper's order");
        Ok(this)
    }

    /// Whether a model with this many logits takes a language and a task.
    pub fn is_multilingual(size: usize) -> bool {
        size != ENGLISH_ONLY_SIZE
    }

    /// Whisper's releases number their special tokens differently, and a model has a logit for each time after them.
    pub fn check_fit(&self, size: usize) -> Result<()> {
        let without_times = self.no_timestamps as usize + 1;
        let fits = [without_times, without_times + TIMESTAMPS].contains(&size);
        ensure!(
            fits,
            InvalidArgument,
            "the tokeniser is for {} tokens, and the model has {size}",
            without_times + TIMESTAMPS
        );
        Ok(())
    }

    pub fn languages(&self) -> Range<usize> {
        self.english as usize..self.translate as usize
    }

    pub fn language(&self, code: &str) -> Result<u32> {
        let token =
            self.tokenizer.id_of(&format!("<|{code}|>")).filter(|&id| self.languages().contains(&(id as usize)));
        token.ok_or_else(|| {
            err!(InvalidArgument, "'{}' is no code of a language of Whisper's, such as 'en'", code.escape_debug())
        })
    }

    /// The logits of text and of its end, with those ruled out that may not come next.
    pub fn allowed<'a>(&self, logits: &'a mut [f32], is_first: bool) -> &'a [f32] {
        let logits = &mut logits[..=self.end as usize];
        let blank = self.space.iter().chain([&self.end]).filter(|_| is_first);
        for &id in self.marks.iter().chain(blank) {
            logits.get_mut(id as usize).into_iter().for_each(|logit| *logit = f32::NEG_INFINITY);
        }
        logits
    }

    pub fn text(&self, tokens: &[u32]) -> String {
        let mut decoder = Decoder::new(true);
        let mut text = String::new();
        tokens.iter().filter(|&&id| id != self.end).for_each(|&id| decoder.push(&self.tokenizer, id, &mut text));
        decoder.finish(&mut text);
        text
    }
}

fn marks(tokenizer: &Tokenizer) -> Result<Vec<u32>> {
    let spellings = |marks: &'static str| marks.split(' ').flat_map(|mark| [mark.to_owned(), format!(" {mark}")]);
    let mut ids = Vec::new();
    for mark in spellings(MARKS).chain(OPENINGS.map(String::from)) {
        if let [id] = tokenizer.encode(&mark)?[..] {
            ids.push(id);
        }
    }
    let space = tokenizer.encode(" ")?;
    for note in spellings(NOTES) {
        ids.extend(tokenizer.encode(&note)?.first().filter(|id| !space.contains(id)));
    }
    Ok(ids)
}
