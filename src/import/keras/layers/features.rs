//! `DenseFeatures` and `SequenceFeatures`, and the feature columns in their configs.
//!
//! A categorical column gives numbers of shape `[batch, values]`, in which -1 marks a missing value.

use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::categories::{as_keys, bucketize, count, cross, key};
use crate::error::{Result, bail, ensure, err};
use crate::import::builder::{Symbol, fixed};
use crate::import::keras::call::{Call, Outputs};
use crate::import::keras::config::{self, Config};
use crate::import::keras::tree::Tree;
use crate::ops::binary::BinaryFunction;
use crate::ops::categories::{Count, Hash, Hasher, Lookup, Vocabulary};
use crate::ops::compare::Comparison::{GreaterEqual, Less};
use crate::ops::reduce::ReduceFunction;
use crate::ops::unary::UnaryFunction;
use crate::tensor::DType;

struct Column<'a> {
    call: &'a Call<'a>,
    class: &'a str,
    config: Config<'a>,
}

struct Categories {
    numbers: Symbol,
    count: usize,
    weights: Option<Symbol>,
}

pub(crate) fn features(call: &Call<'_>) -> Result<Outputs> {
    let columns =
        config::items(call.config.required("feature_columns")?).iter().map(|column| Column::new(call, column));
    let mut columns =
        columns.map(|column| column.and_then(|column| Ok((column.name()?, column)))).collect::<Result<Vec<_>>>()?;
    columns.sort_by(|left, right| left.0.cmp(&right.0));
    let is_sequence = call.class() == "SequenceFeatures";
    let mut parts = Vec::new();
    let mut lengths = None;
    for (name, column) in &columns {
        let part = column
            .dense(name, is_sequence.then_some(&mut lengths))
            .and_then(|part| column.config.expect_all_read().map(|()| part));
        parts.push(part.map_err(|error| error.within(&format_args!("column {name:?}")))?);
    }
    let output = Symbol::concat(&parts, -1)?;
    Ok(Tree::list_of([output].into_iter().chain(lengths).collect()).unpacked())
}

impl<'a> Column<'a> {
    fn new(call: &'a Call<'a>, column: &'a Json) -> Result<Self> {
        let parts: Option<(&str, &Map<String, Json>)> = column["class_name"].as_str().zip(column["config"].as_object());
        let (class, options) = parts.ok_or_else(|| err!(InvalidModel, "a feature column has no class or no config"))?;
        Ok(Self { call, class, config: Config::new(options) })
    }

    fn inner(&self, key: &str) -> Result<Self> {
        Self::new(self.call, self.config.required(key)?)
    }

    /// The name by which TensorFlow sorts the columns.
    fn name(&self) -> Result<String> {
        let inner = |key, suffix: &str| Ok(self.inner(key)?.name()? + suffix);
        match self.class {
            "BucketizedColumn" => inner("source_column", "_bucketized"),
            "EmbeddingColumn" => inner("categorical_column", "_embedding"),
            "IndicatorColumn" => inner("categorical_column", "_indicator"),
            "SequenceCategoricalColumn" => inner("categorical_column", ""),
            "WeightedCategoricalColumn" => {
                inner("categorical_column", &format!("_weighted_by_{}", self.config.text("weight_feature_key", "")?))
            }
            "CrossedColumn" => {
                let name = |key: &'a Json| {
                    key.as_str().map_or_else(|| Self::new(self.call, key)?.name(), |key| Ok(key.to_owned()))
                };
                let mut names =
                    config::items(self.config.required("keys")?).iter().map(name).collect::<Result<Vec<_>>>()?;
                names.sort();
                Ok(names.join("_X_"))
            }
            _ => Ok(self.config.text("key", "")?.to_owned()),
        }
    }

    /// An input, as `[batch, values]`.
    fn feature(&self, key: &str) -> Result<Symbol> {
        match self.call.argument(0, "features").and_then(|features| features.get(key)) {
            Some(Tree::Leaf(input)) => input.merge(1..input.axis(-1)? + 1),
            _ => bail!(InvalidModel, "the layer is given no feature {key:?}"),
        }
    }

    fn own_feature(&self) -> Result<Symbol> {
        self.feature(self.config.text("key", "")?)
    }

    fn numeric(&self) -> Result<Symbol> {
        self.config.ignore("shape default_value");
        ensure!(self.config.get("normalizer_fn").is_none(), Unsupported, "its normalizer_fn is Python code");
        self.own_feature()?.cast(DType::F32)
    }

    /// `[batch, size]`, or `[batch, steps, size]` if there are `lengths` to set.
    fn dense(&self, name: &str, lengths: Option<&mut Option<Symbol>>) -> Result<Symbol> {
        let tally = |numbers: &Symbol, depth, weights| {
            count(numbers, Count { depth, is_binary: false, is_strict: false }, weights)
        };
        match (self.class, &lengths) {
            ("NumericColumn", None) => return self.numeric(),
            ("BucketizedColumn", None) => {
                let (buckets, depth) = bucketize(&self.inner("source_column")?.numeric()?, &self.config, "boundaries")?;
                return tally(&buckets.expand(2)?, depth, None)?.merge(1..3);
            }
            ("IndicatorColumn" | "EmbeddingColumn", _) => {}
            (class, _) => bail!(Unsupported, "the class {class:?} is not supported here"),
        }
        let Categories { mut numbers, count, mut weights } = self.inner("categorical_column")?.categories()?;
        if let Some(lengths) = lengths {
            // A sequence ends after its last value that is not missing.
            let ends = numbers
                .size(1)?
                .range()?
                .add(1)?
                .cast(DType::I64)?
                .where_else(&numbers.compare(GreaterEqual, 0)?, 0)?;
            lengths.get_or_insert(ends.reduce(ReduceFunction::Max, &[1], false)?);
            numbers = numbers.expand(2)?;
            weights = weights.map(|weights| weights.expand(2)).transpose()?;
        }
        if self.class == "IndicatorColumn" {
            return tally(&numbers, count, weights.as_ref());
        }
        self.config.ignore("ckpt_to_load_from tensor_name_in_ckpt use_safe_embedding_lookup");
        let table =
            self.call.weight(&format!("{name}/embedding_weights"), &fixed(&[count, self.config.size("dimension")?]))?;
        let last = numbers.rank() - 1;
        let mut vectors = table.gather(&numbers.max(0)?, 0)?;
        if let Some(most) = self.config.optional_float("max_norm")? {
            let norms = vectors
                .unary(UnaryFunction::Square)?
                .reduce(ReduceFunction::Sum, &[last + 1], true)?
                .unary(UnaryFunction::Sqrt)?;
            vectors = vectors.mul(most)?.div(&norms.max(most)?)?;
        }
        let present = numbers.compare(GreaterEqual, 0)?.cast(DType::F32)?;
        let weights = weights.map_or(Ok(present.clone()), |weights| weights.mul(&present))?.expand(last + 1)?;
        let sum = |x: &Symbol| x.reduce(ReduceFunction::Sum, &[last], false);
        let total = sum(&vectors.mul(&weights)?)?;
        match self.config.text("combiner", "mean")? {
            "sum" => Ok(total),
            "mean" => total.binary(BinaryFunction::DivNoNan, &sum(&weights)?),
            "sqrtn" => {
                total.binary(BinaryFunction::DivNoNan, &sum(&weights.mul(&weights)?)?.unary(UnaryFunction::Sqrt)?)
            }
            _ => Err(self.config.unsupported("combiner")),
        }
    }

    fn categories(&self) -> Result<Categories> {
        let config = &self.config;
        let missing = |input: &Symbol| if input.dtype == DType::String { Vec::new() } else { b"-1".to_vec() };
        let (numbers, count) = match self.class {
            "SequenceCategoricalColumn" => return self.inner("categorical_column")?.categories(),
            "WeightedCategoricalColumn" => {
                let weights = Some(self.feature(config.text("weight_feature_key", "")?)?.cast(DType::F32)?);
                return Ok(Categories { weights, ..self.inner("categorical_column")?.categories()? });
            }
            "IdentityCategoricalColumn" => {
                let input = self.own_feature()?.cast(DType::I64)?;
                let count = config.size("number_buckets")?;
                let Some(default) = config.optional_sizes("default_value", 1, 0)? else {
                    return Ok(Categories { numbers: input, count, weights: None });
                };
                let is_known = input.compare(GreaterEqual, -1.0)?.and(&input.compare(Less, count)?)?;
                (input.where_else(&is_known, default[0])?, count)
            }
            "HashedCategoricalColumn" => {
                // One more bin, the first, takes the missing values, and is then moved to -1.
                let input = as_keys(&self.own_feature()?)?;
                let count = config.size("hash_bucket_size")?;
                let op = Hash { hasher: Hasher::Farm, bins: count + 1, mask: Some(missing(&input)) };
                (input.apply_as(DType::I64, op, &[])?.sub(1)?, count)
            }
            "VocabularyListCategoricalColumn" => {
                let input = as_keys(&self.own_feature()?)?;
                let listed = config::items(config.required("vocabulary_list")?);
                let buckets = config.optional_sizes("num_oov_buckets", 1, 0)?.map_or(0, |sizes| sizes[0]);
                let numbers = listed.iter().filter_map(key).zip(0..).chain([(missing(&input), -1)]).collect();
                let unknown = listed.len()..listed.len() + buckets.max(1);
                let op = Lookup(Arc::new(Vocabulary { numbers, unknown, spread: Hasher::Farm }));
                let numbers = input.apply_as(DType::I64, op, &[])?;
                let count = listed.len() + buckets;
                (numbers.where_else(&numbers.compare(Less, count)?, config.int("default_value", -1)? as f32)?, count)
            }
            "BucketizedColumn" => {
                let (buckets, count) = bucketize(&self.inner("source_column")?.numeric()?, config, "boundaries")?;
                let width = buckets.shape[1].ok_or_else(|| err!(ShapeMismatch, "wants a fixed size, got {buckets}"))?;
                (buckets.add(&buckets.size(1)?.range()?.mul(count)?.cast(DType::I64)?)?, count.saturating_mul(width))
            }
            "CrossedColumn" => {
                let part = |key: &'a Json| match key.as_str() {
                    Some(key) => self.feature(key)?.squeeze(1)?.expand(1),
                    None => Self::new(self.call, key)?.categories()?.numbers.squeeze(1)?.expand(1),
                };
                let parts = config::items(config.required("keys")?).iter().map(part).collect::<Result<Vec<_>>>()?;
                let count = config.size("hash_bucket_size")?;
                let seed = Some(config.int("hash_key", 0)?).filter(|&seed| seed != 0);
                (cross(&parts, count, seed)?, count)
            }
            class => bail!(Unsupported, "the class {class:?} is not supported here"),
        };
        Ok(Categories { numbers, count, weights: None })
    }
}
