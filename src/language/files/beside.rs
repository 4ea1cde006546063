//! A bare `.tflite` model, with the files that Hugging Face keeps beside a tokeniser.

use std::path::Path;

use serde_json::Value;

use super::{Conventions, Package, Token, TokenizerFile};
use crate::error::{Result, err};
use crate::language::sampler::Sampling;
use crate::load::MappedFiles;
use crate::tensor::Bytes;

pub(super) fn open(network: &Bytes, tokenizer: &Path) -> Result<Package> {
    let tokens = read_json(&tokenizer.with_file_name("tokenizer_config.json"))?;
    let generation = read_json(&tokenizer.with_file_name("generation_config.json"))?;
    let config = read_json(&tokenizer.with_file_name("config.json"))?;
    let template = read_text(&tokenizer.with_file_name("chat_template.jinja"))?;

    let eos_token = token_text(&tokens["eos_token"]);
    let stop_ids = [&generation, &config].map(|file| ids(&file["eos_token_id"])).concat();
    let stop_ids = stop_ids.into_iter().map(|id| Token::Ids(vec![id]));
    let conventions = Conventions {
        stops: eos_token.clone().map(Token::Text).into_iter().chain(stop_ids).collect(),
        suppressed: ids(&generation["suppress_tokens"]),
        template: template.or_else(|| default_template(&tokens["chat_template"])),
        bos_token: token_text(&tokens["bos_token"]),
        eos_token,
        sampling: sampling(&generation),
        window: count(&config["sliding_window"]),
        ..Conventions::default()
    };
    let tokenizer = TokenizerFile::Plain(MappedFiles::default().map(tokenizer)?);
    Ok(Package { network: network.clone(), embedders: Vec::new(), tokenizer, conventions })
}

/// `None` if there is no such file.
fn read_text(path: &Path) -> Result<Option<String>> {
    if !path.exists() {
        return Ok(None);
    }
    let bytes = MappedFiles::default().map(path)?;
    let text = str::from_utf8(&bytes).map_err(|error| err!(InvalidModel, "{path:?} is not in UTF-8: {error}"))?;
    // Editors on Windows add these, and they would become part of every prompt.
    Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n")))
}

/// Null if there is no such file.
fn read_json(path: &Path) -> Result<Value> {
    let Some(text) = read_text(path)? else { return Ok(Value::Null) };
    serde_json::from_str(&text).map_err(|error| err!(InvalidModel, "{path:?} is not JSON: {error}"))
}

/// A token is its text, or an object that has it.
fn token_text(token: &Value) -> Option<String> {
    token.as_str().or(token["content"].as_str()).map(str::to_owned)
}

/// A template is its source, or one of a list of named ones.
fn default_template(templates: &Value) -> Option<String> {
    let named = || templates.as_array()?.iter().find(|entry| entry["name"] == "default")?["template"].as_str();
    templates.as_str().or_else(named).map(str::to_owned)
}

/// One id, or a list.
fn ids(value: &Value) -> Vec<u32> {
    let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    list.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()).collect()
}

fn count(value: &Value) -> Option<usize> {
    usize::try_from(value.as_u64()?).ok().filter(|&count| count > 0)
}

fn sampling(generation: &Value) -> Sampling {
    /// What transformers takes where the file gives none.
    const USUAL_TOP_K: usize = 50;
    if generation["do_sample"] != true {
        return Sampling::default();
    }
    let number = |key: &str| generation[key].as_f64().unwrap_or(1.0) as f32;
    let top_k = if generation["top_k"].is_null() { USUAL_TOP_K } else { count(&generation["top_k"]).unwrap_or(0) };
    Sampling { temperature: number("temperature"), top_k, top_p: number("top_p"), ..Sampling::default() }
}
