//! What is fuzzed. The input of each target but `pipeline`, `tokenizer` and `c-api` is a file that `serin` takes.

mod c_api;
mod language;
pub mod samples;
mod speech;
mod tokenizers;

use serin::Resolver;
use serin::keras::{Layer, Version};
use serin::pipeline::PipelineOptions;

use crate::exercise::Trial;
use crate::mutate::{Mutator, zip};

pub struct Target {
    pub name: &'static str,
    /// Its share of the time.
    pub weight: u64,
    /// Where `seeds.py` puts more seeds.
    pub seed_folder: &'static str,
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub mutate: fn(&mut Mutator<'_>, &[u8]) -> Vec<u8>,
    pub run: fn(&[u8], &mut Trial),
}

const fn target(name: &'static str, seeds: fn() -> Vec<Vec<u8>>) -> Target {
    Target {
        name,
        weight: 1,
        seed_folder: name,
        seeds,
        mutate: |mutator, file| mutator.any(file),
        run: |file, trial| drop(trial.interpret(file)),
    }
}

pub const ALL: &[Target] = &[
    Target {
        weight: 6,
        mutate: |mutator, file| mutator.operators(file).unwrap_or_else(|| mutator.bytes(file)),
        ..target("operators", samples::tflite)
    },
    Target {
        seed_folder: "operators",
        mutate: |mutator, file| mutator.bytes(file),
        ..target("tflite", samples::tflite)
    },
    Target {
        mutate: |mutator, file| {
            let weight = |name: &str| if name == zip::PREFIX { 12 } else { 1 };
            let changed = mutator.archive_with(file, weight, |within, _, file| {
                if within.random.u8(..6) > 0 { within.metadata(file) } else { None }
            });
            changed.unwrap_or_else(|| mutator.any(file))
        },
        run: described,
        ..target("metadata", samples::with_metadata)
    },
    target("graphdef", samples::graphs),
    Target { weight: 3, ..target("onnx", crate::support::onnx::all) },
    Target {
        mutate: |mutator, file| {
            let weight = |name: &str| if matches!(name, "serin/model" | "serin/weights") { 8 } else { 1 };
            let changed = mutator.archive_with(file, weight, |within, _, file| {
                if within.random.u8(..4) > 0 { within.json(file, "/weightsManifest") } else { None }
            });
            changed.unwrap_or_else(|| mutator.any(file))
        },
        ..target("manifest", samples::with_manifests)
    },
    Target {
        mutate: |mutator, file| {
            let weight = |name: &str| if name == "config.json" { 12 } else { 1 };
            mutator.archive(file, weight).filter(|_| mutator.random.u8(..32) > 0).unwrap_or_else(|| mutator.any(file))
        },
        run: keras,
        ..target("keras", samples::keras)
    },
    Target {
        mutate: |mutator, file| {
            let weight = |name: &str| if name == "serin/bundle.json" { 12 } else { 1 };
            mutator.archive(file, weight).filter(|_| mutator.random.u8(..4) > 0).unwrap_or_else(|| mutator.bytes(file))
        },
        run: described,
        ..target("bundle", samples::bundles)
    },
    Target {
        mutate: |mutator, file| {
            let weight = |name: &str| if name == "model" { 1 } else { 3 };
            mutator.archive(file, weight).unwrap_or_else(|| file.to_vec())
        },
        run: |file, trial| _ = pipeline_file(file, trial),
        ..target("pipeline", samples::pipelines)
    },
    Target {
        mutate: language::mutate,
        run: |file, trial| _ = language::run(file, trial),
        ..target("language", language::seeds)
    },
    Target {
        mutate: language::mutate_task,
        run: |file, trial| _ = language::run(file, trial),
        ..target("task", language::task_seeds)
    },
    Target {
        mutate: |mutator, file| mutator.operators(file).unwrap_or_else(|| mutator.bytes(file)),
        run: |file, trial| _ = speech::run(file, trial),
        ..target("speech", speech::seeds)
    },
    Target { run: tokenizers::run, ..target("tokenizer", tokenizers::seeds) },
    Target { mutate: |mutator, file| mutator.bytes(file), run: c_api::run, ..target("c-api", c_api::seeds) },
];

fn described(file: &[u8], trial: &mut Trial) {
    trial.load(file).and_then(|model| trial.pipeline(&model, PipelineOptions::new(), None));
}

/// Also writes the config in both forms.
fn keras(file: &[u8], trial: &mut Trial) {
    trial.interpret(file);
    let files = zip::unpack(file).unwrap_or_default();
    if let Ok(config) = str::from_utf8(zip::find(&files, "config.json").unwrap_or(file))
        && trial.random.u8(..4) == 0
        && let Some(layer) = trial.accept(Layer::from_json(config, &Resolver::new()))
    {
        [Version::Keras2, Version::Keras3].into_iter().for_each(|form| drop(trial.accept(layer.to_json(form))));
    }
}

/// The input is an archive of a `model`, a `pipeline.json`, and perhaps an `input` to decode.
fn pipeline_file(file: &[u8], trial: &mut Trial) -> Option<()> {
    let files = zip::unpack(file)?;
    // No name may lead out of the working directory, which is empty. JSON can also spell a character as `\u`.
    let text = String::from_utf8_lossy(zip::find(&files, "pipeline.json")?).replace("\\u", "_").replace('/', "_");
    let model = trial.load(zip::find(&files, "model")?)?;
    trial.pipeline(&model, PipelineOptions::new().json(&text.replace("..", "_")).clone(), zip::find(&files, "input"))
}
