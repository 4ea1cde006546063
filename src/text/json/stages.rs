//! The normalisers, pre-tokenisers, post-processors and decoders that Serin reads.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::settings::{Settings, as_count, as_id};
use crate::error::{Result, ensure};
use crate::text::decode::Step;
use crate::text::normalize::{BertNormalizer, Normalizer, Rules};
use crate::text::pattern::Pattern;
use crate::text::split::{self, Behavior, Delimiter, Splitter};
use crate::text::tokenizer::Frame;

/// GPT-2's words, which the byte-level pre-tokeniser implies.
const GPT2_WORDS: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";

pub(super) fn normalizers(file: Settings<'_>) -> Result<Vec<Normalizer>> {
    file.steps("normalizer", "normalizers")?.into_iter().map(normalizer).collect()
}

fn normalizer(step: Settings<'_>) -> Result<Normalizer> {
    Ok(match step.kind()? {
        "NFC" => Normalizer::Nfc,
        "NFD" => Normalizer::Nfd,
        "NFKC" => Normalizer::Nfkc,
        "NFKD" => Normalizer::Nfkd,
        "Lowercase" => Normalizer::Lowercase,
        "StripAccents" => Normalizer::StripAccents,
        "ByteLevel" => Normalizer::ByteLevel,
        "Strip" => Normalizer::Strip { start: step.flag("strip_left", true)?, end: step.flag("strip_right", true)? },
        "Prepend" => Normalizer::Prepend(step.affix("prepend", "")?),
        "Replace" => Normalizer::Replace { pattern: pattern(step)?, replacement: step.affix("content", "")? },
        "BertNormalizer" => {
            let lowercases = step.flag("lowercase", true)?;
            Normalizer::Bert(BertNormalizer {
                cleans: step.flag("clean_text", true)?,
                separates_ideographs: step.flag("handle_chinese_chars", true)?,
                strips_accents: step.flag("strip_accents", lowercases)?,
                lowercases,
            })
        }
        "Precompiled" => {
            let bytes = step.optional("precompiled_charsmap", |value| BASE64_STANDARD.decode(value.as_str()?).ok())?;
            Normalizer::Precompiled(Rules::parse(&bytes.unwrap_or_default())?)
        }
        other => return Err(step.unsupported(other)),
    })
}

fn pattern(step: Settings<'_>) -> Result<Pattern> {
    let pattern = step.get("pattern").ok_or_else(|| step.invalid("pattern"))?;
    match pattern.optional("Regex", Value::as_str)? {
        Some(regex) => Pattern::regex(regex),
        None => Ok(Pattern::literal(&literal(step)?)),
    }
}

fn literal(step: Settings<'_>) -> Result<String> {
    let pattern = step.get("pattern").ok_or_else(|| step.invalid("pattern"))?;
    if pattern.get("Regex").is_some() {
        return Err(step.unsupported("Replace with a regular expression"));
    }
    Some(pattern.affix("String", "")?).filter(|text| !text.is_empty()).ok_or_else(|| step.invalid("pattern"))
}

pub(super) fn splitters(file: Settings<'_>) -> Result<Vec<Splitter>> {
    let mut splitters = Vec::new();
    for step in file.steps("pre_tokenizer", "pretokenizers")? {
        add_splitters(step, &mut splitters)?;
    }
    Ok(splitters)
}

fn add_splitters(step: Settings<'_>, splitters: &mut Vec<Splitter>) -> Result<()> {
    use Behavior::{Contiguous, Isolated, MergedWithNext, Removed};
    use Delimiter::{Character, Each, Gaps, Matches};
    use Splitter::Split;
    match step.kind()? {
        "BertPreTokenizer" => splitters.extend(split::BERT),
        "Whitespace" => splitters.push(Split(Gaps(Pattern::regex(r"\w+|[^\w\s]+")?), Removed)),
        "WhitespaceSplit" => splitters.push(Split(Each(char::is_whitespace), Removed)),
        "CharDelimiterSplit" => splitters.push(Split(Character(step.character("delimiter")?), Removed)),
        "Punctuation" => splitters.push(Split(Each(split::is_punctuation), behavior(step)?)),
        "Digits" => {
            let behavior = if step.flag("individual_digits", false)? { Isolated } else { Contiguous };
            splitters.push(Split(Each(char::is_numeric), behavior));
        }
        "Split" => {
            let delimiter = if step.flag("invert", false)? { Gaps } else { Matches };
            splitters.push(Split(delimiter(pattern(step)?), behavior(step)?));
        }
        "ByteLevel" => {
            if step.flag("add_prefix_space", true)? {
                splitters.push(Splitter::Prefix { character: ' ', only_first: false });
            }
            if step.flag("use_regex", true)? {
                splitters.push(Split(Matches(Pattern::regex(GPT2_WORDS)?), Isolated));
            }
            splitters.push(Splitter::ByteLevel);
        }
        "Metaspace" => {
            let character = step.character("replacement")?;
            splitters.push(Splitter::ReplaceSpaces(character));
            match prepend_scheme(step)? {
                PrependScheme::Never => {}
                scheme => splitters.push(Splitter::Prefix { character, only_first: scheme == PrependScheme::First }),
            }
            if step.flag("split", true)? {
                splitters.push(Split(Character(character), MergedWithNext));
            }
        }
        other => return Err(step.unsupported(other)),
    }
    Ok(())
}

fn behavior(step: Settings<'_>) -> Result<Behavior> {
    Ok(match step.optional("behavior", Value::as_str)?.unwrap_or("Isolated") {
        "Removed" => Behavior::Removed,
        "Isolated" => Behavior::Isolated,
        "MergedWithPrevious" => Behavior::MergedWithPrevious,
        "MergedWithNext" => Behavior::MergedWithNext,
        "Contiguous" => Behavior::Contiguous,
        _ => return Err(step.invalid("behavior")),
    })
}

/// Which words Metaspace puts its space before.
#[derive(PartialEq)]
enum PrependScheme {
    Always,
    First,
    Never,
}

fn prepend_scheme(step: Settings<'_>) -> Result<PrependScheme> {
    // Older files have only this flag.
    if !step.flag("add_prefix_space", true)? {
        return Ok(PrependScheme::Never);
    }
    match step.optional("prepend_scheme", Value::as_str)?.unwrap_or("always") {
        "always" => Ok(PrependScheme::Always),
        "first" => Ok(PrependScheme::First),
        "never" => Ok(PrependScheme::Never),
        _ => Err(step.invalid("prepend_scheme")),
    }
}

pub(super) fn frame(file: Settings<'_>) -> Result<Frame> {
    let pad = file.get("padding").map(|padding| padding.required("pad_id", as_id)).transpose()?;
    let mut frame = Frame { pad, ..Frame::default() };
    for step in file.steps("post_processor", "processors")? {
        let outer = match step.kind()? {
            // It changes only offsets.
            "ByteLevel" => continue,
            "BertProcessing" | "RobertaProcessing" => {
                let id = |key| step.required(key, |token| as_id(token.get(1)?));
                Frame { start: vec![id("cls")?], end: vec![id("sep")?], pad }
            }
            "TemplateProcessing" => template_frame(step)?,
            other => return Err(step.unsupported(other)),
        };
        frame.start.splice(..0, outer.start);
        frame.end.extend(outer.end);
    }
    Ok(frame)
}

fn template_frame(step: Settings<'_>) -> Result<Frame> {
    const MOST_TOKENS: usize = 1024;
    let mut frame = Frame::default();
    let mut texts = 0;
    for item in step.required("single", Value::as_array)? {
        if item.get("Sequence").is_some() {
            texts += 1;
            continue;
        }
        let name = item["SpecialToken"]["id"].as_str().ok_or_else(|| step.invalid("single"))?;
        let ids = |tokens: &Value| tokens[name]["ids"].as_array()?.iter().map(as_id).collect::<Option<Vec<u32>>>();
        let side = if texts == 0 { &mut frame.start } else { &mut frame.end };
        side.extend(step.required("special_tokens", ids)?);
        ensure!(side.len() <= MOST_TOKENS, LimitExceeded, "the post_processor adds more than {MOST_TOKENS} tokens");
    }
    ensure!(texts == 1, Unsupported, "the post_processor's template holds the text {texts} times, not once");
    Ok(frame)
}

pub(super) fn decoder(file: Settings<'_>) -> Result<Vec<Step>> {
    if file.get("decoder").is_none() {
        return Ok(vec![Step::SpaceBetween]);
    }
    let mut steps = Vec::new();
    // Once pieces are joined, a step sees the whole text, and few such steps can be streamed.
    let mut is_joined = false;
    let mut reads_bytes = false;
    for step in file.steps("decoder", "decoders")? {
        let kind = step.kind()?;
        match kind {
            "Fuse" => {}
            "Strip" => steps.push(strip(step, is_joined)?),
            _ if is_joined => return Err(step.unsupported(&format!("{kind} after the pieces are joined"))),
            "ByteLevel" | "ByteFallback" if reads_bytes => {
                return Err(step.unsupported(&format!("{kind} after ByteFallback")));
            }
            _ => steps.push(piece_step(step)?),
        }
        is_joined |= matches!(kind, "Fuse" | "ByteLevel");
        reads_bytes |= kind == "ByteFallback";
    }
    // Decoding cannot fail, so steps that could multiply a piece's length over and over are refused here.
    const MOST_GROWING_STEPS: usize = 1;
    let grows = |step: &&Step| matches!(step, Step::Replace { from, to } if to.len() > from.len());
    let is_bounded = steps.iter().filter(grows).count() <= MOST_GROWING_STEPS;
    ensure!(is_bounded, LimitExceeded, "the decoder has more than one Replace that makes text longer");
    Ok(steps)
}

fn strip(step: Settings<'_>, is_joined: bool) -> Result<Step> {
    let character = step.character("content")?;
    let start = step.required("start", as_count)?;
    let end = step.required("stop", as_count)?;
    match is_joined {
        false => Ok(Step::StripPiece { character, start, end }),
        true if end == 0 => Ok(Step::StripText { character, count: start }),
        true => Err(step.unsupported("Strip at the end of the text")),
    }
}

fn piece_step(step: Settings<'_>) -> Result<Step> {
    Ok(match step.kind()? {
        "ByteLevel" => Step::ByteLevel,
        "ByteFallback" => Step::ByteFallback,
        "Replace" => Step::Replace { from: literal(step)?, to: step.affix("content", "")? },
        "WordPiece" => Step::WordPiece { prefix: step.affix("prefix", "##")?, cleans_up: step.flag("cleanup", true)? },
        "BPEDecoder" => match step.affix("suffix", "</w>")? {
            suffix if suffix.is_empty() => return Err(step.invalid("suffix")),
            suffix => Step::WordEnd(suffix),
        },
        "Metaspace" => Step::Metaspace {
            replacement: step.character("replacement")?,
            was_prefixed: prepend_scheme(step)? != PrependScheme::Never,
        },
        other => return Err(step.unsupported(other)),
    })
}
