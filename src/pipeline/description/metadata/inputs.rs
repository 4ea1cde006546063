//! What the metadata says of pictures, sounds and texts.

use serde_json::{Value, json};

use super::schema::{audio, content, file, normalization, subgraph, tokenizer, unit};
use super::{Annotated, find_unit, first_table};
use crate::error::Result;
use crate::import::flatbuffer::Table;
use crate::pipeline::spec::Spec;
use crate::tensor::DType;

/// The ids, the segments and the mask.
const BERT_INPUTS: usize = 3;

pub(super) fn describe(main: Table<'_>, inputs: &[Annotated<'_>]) -> Result<Vec<Value>> {
    // A tokeniser of the whole subgraph fills all the inputs of a BERT model.
    if let Some(text) = describe_tokenizer(&main.tables(subgraph::INPUT_UNITS)?)?
        && inputs.len() <= BERT_INPUTS
    {
        return Ok(vec![with_bert_inputs(text, inputs)]);
    }
    let describe = |input: &Annotated<'_>| {
        let is_unique = inputs.iter().filter(|other| other.name == input.name).count() == 1;
        let name = if is_unique && !input.name.is_empty() { &input.name } else { &input.port.name };
        let mut entry = describe_one(input)?;
        entry["name"] = name.as_str().into();
        entry["tensor"] = input.position.into();
        Ok(entry)
    };
    inputs.iter().map(describe).collect()
}

pub(super) fn unscaled_images(inputs: &[Annotated<'_>]) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for input in inputs.iter().filter(|input| input.content == content::IMAGE && input.port.spec.dtype.is_float()) {
        if find_unit(&input.units, unit::NORMALIZATION)?.is_none() {
            positions.push(input.position);
        }
    }
    Ok(positions)
}

/// Inputs that their names do not tell apart are in the Task library's order: the ids, the segments, the mask.
fn with_bert_inputs(mut text: Value, inputs: &[Annotated<'_>]) -> Value {
    let called = |words| inputs.iter().find(|input| input.is_called(words)).map(|input| input.position);
    let mask = called(&["mask"]);
    let segments = called(&["segment", "type"]);
    let mut unnamed = (0..inputs.len()).filter(|&position| ![mask, segments].contains(&Some(position)));
    text["name"] = "text".into();
    text["tensor"] = unnamed.next().into();
    text["mask_tensor"] = mask.or_else(|| unnamed.next_back()).into();
    text["segments_tensor"] = segments.or_else(|| unnamed.next()).into();
    text
}

fn describe_one(input: &Annotated<'_>) -> Result<Value> {
    let Spec { dtype, shape } = &input.port.spec;
    let holds_pixels = *dtype == DType::U8 && matches!(shape.as_deref(), Some([1 | Spec::FREE, _, _, 3]));
    if input.content == content::IMAGE || holds_pixels {
        // A uint8 input takes the pixels as they are: its quantisation stands for the normalisation.
        let options = find_unit(&input.units, unit::NORMALIZATION)?.filter(|_| *dtype != DType::U8).unwrap_or_default();
        return Ok(json!({
            "type": "image",
            "mean": options.optional_vector::<f32>(normalization::MEAN)?,
            "std": options.optional_vector::<f32>(normalization::STD)?,
        }));
    }
    if input.content == content::AUDIO {
        return Ok(json!({
            "type": "audio",
            "sample_rate": input.properties.get::<u32>(audio::SAMPLE_RATE)?,
            "channels": input.properties.get::<u32>(audio::CHANNELS)?.max(1),
            "last_window": "pad",
        }));
    }
    Ok(describe_tokenizer(&input.units)?.unwrap_or_else(|| json!({})))
}

fn describe_tokenizer(units: &[Table<'_>]) -> Result<Option<Value>> {
    if let Some(options) = find_unit(units, unit::REGEX)? {
        return Ok(Some(json!({
            "type": "text",
            "tokenizer": "regex",
            "pattern": options.string(tokenizer::REGEX_PATTERN)?,
            "vocabulary": first_table(options, tokenizer::REGEX_FILES)?.string(file::NAME)?,
        })));
    }
    for (kind, name) in [(unit::WORDPIECE, "wordpiece"), (unit::SENTENCEPIECE, "sentencepiece")] {
        if let Some(options) = find_unit(units, kind)? {
            let vocabulary = first_table(options, tokenizer::FILES)?.string(file::NAME)?;
            return Ok(Some(
                json!({"type": "text", "tokenizer": name, "vocabulary": vocabulary, "lowercase": "ascii"}),
            ));
        }
    }
    Ok(None)
}
