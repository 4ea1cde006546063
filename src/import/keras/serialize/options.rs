//! A layer's class and options, as the other Keras spells them.

use serde_json::{Map, Value as Json, json};

use super::writer::Writer;
use crate::error::Result;
use crate::import::keras::config::{dtype_name, is_among, is_inert, is_off, items, quantization_mode, untagged};
use crate::import::keras::dialect::Version;
use crate::import::keras::spec::{Class, Spec, snake_case};

const ONLY_IN_KERAS2: &str = "LinearModel WideDeepModel DenseFeatures SequenceFeatures AddLoss AddMetric TFOpLambda \
    SlicingOpLambda TensorFlowOpLayer ClassMethod InstanceMethod InstanceProperty LocallyConnected1D LocallyConnected2D \
    CuDNNGRU CuDNNLSTM ResidualWrapper DropoutWrapper DeviceWrapper RandomHeight RandomWidth Lambda gelu_new \
    QuantizeLayer QuantizeAnnotate QuantizeWrapper QuantizeWrapperV2";

const ONLY_IN_KERAS3: &str = "Pipeline ReversibleEmbedding GroupedQueryAttention RMSNormalization AutoContrast \
    AdaptiveAveragePooling1D AdaptiveAveragePooling2D AdaptiveAveragePooling3D AdaptiveMaxPooling1D AdaptiveMaxPooling2D \
    AdaptiveMaxPooling3D RandomColorDegeneration RandomColorJitter RandomElasticTransform RandomErasing \
    RandomGaussianBlur RandomGrayscale RandomHue RandomInvert RandomPerspective RandomPosterization RandomSaturation \
    RandomSharpness RandomShear AugMix CutMix MixUp Mosaic RandAugment Equalization Solarization MelSpectrogram \
    STFTSpectrogram SpectralNormalization Lambda celu glu log_sigmoid sparse_sigmoid hard_silu hard_swish sparse_plus \
    squareplus hard_tanh tanh_shrink hard_shrink soft_shrink sparsemax";

/// Options that one Keras lacks. They are left out if they are off or do not affect inference, and refused otherwise.
const UNSHARED: &str = "time_major causal softmax_robust_masking robust_masking implementation input_length rng_type \
    query_shape key_shape value_shape batch_input_shape input_shape build_input_shape renorm renorm_clipping \
    renorm_momentum fused virtual_batch_size adjustment has_input_vocabulary seed optional autocast dynamic use_cudnn \
    pad_to_aspect_ratio antialias rms_scaling use_gate sliding_window flash_attention bounding_box_format lora_rank \
    lora_alpha ragged";

/// Options for which a null is not the default.
const NULLABLE: &str = "merge_mode standardize split axis";

impl Writer {
    pub(super) fn class_and_options<'a>(&self, spec: &'a Spec) -> Result<(&'a str, Map<String, Json>)> {
        let mut class = spec.python_class();
        let mut options = spec.options.clone();
        // Without the option, Keras would take its present default.
        if matches!(spec.class, Class::Builtin(_))
            && is_among(class, "GRU GRUCell")
            && options.get("reset_after").is_none_or(Json::is_null)
        {
            options.insert("reset_after".to_owned(), ((self.form == Version::Keras3) != self.translates).into());
        }
        if matches!(spec.class, Class::Custom(_)) && self.form == Version::Keras2 {
            class = spec.registered_name();
        }
        if !self.translates {
            return Ok((class, options));
        }
        let lacking = if self.form == Version::Keras3 { ONLY_IN_KERAS2 } else { ONLY_IN_KERAS3 };
        if is_among(class, lacking) || matches!(spec.class, Class::Operation) {
            return Err(self.refusal(&"this class"));
        }
        if options.get("dtype").and_then(quantization_mode).is_some() {
            return Err(self.refusal(&"a quantised policy"));
        }
        if spec.is("Discretization") && self.form == Version::Keras3 {
            if gives_numbers(&options) && options.get("dtype").and_then(dtype_name) != Some("int32") {
                return Err(self.refusal(&"bucket numbers in int64"));
            }
            // Unlike other layers of Keras 3, it does not take this option.
            options.remove("trainable");
        }
        self.translate_type(class, &mut options);
        if matches!(spec.class, Class::Custom(_)) {
            return Ok((class, options));
        }
        let renamed = match (class, self.form) {
            ("InputLayer", Version::Keras3) => Some(("batch_input_shape", "batch_shape")),
            ("InputLayer", Version::Keras2) => Some(("batch_shape", "batch_input_shape")),
            ("LeakyReLU", Version::Keras3) => Some(("alpha", "negative_slope")),
            ("LeakyReLU", Version::Keras2) => Some(("negative_slope", "alpha")),
            ("ThresholdedReLU", _) => Some(("theta", "threshold")),
            _ => None,
        };
        let mut translated = Map::new();
        for (key, value) in &options {
            let new_key = renamed.filter(|(old, _)| old == key).map_or(key.as_str(), |(_, new)| new);
            let is_renamed = new_key != key;
            let value = if is_renamed {
                Some(untagged(value).clone())
            } else {
                self.option(class, key, untagged(value), lacking)?
            };
            translated.extend(value.map(|value| (new_key.to_owned(), value)));
        }
        if class == "MultiHeadAttention" && self.form == Version::Keras2 {
            // Keras 2 wants the keys, and then learns the shapes from the first call.
            translated.extend(["query_shape", "key_shape", "value_shape"].map(|key| (key.to_owned(), Json::Null)));
        }
        let class = match class {
            "ThresholdedReLU" => "ReLU",
            "SyncBatchNormalization" => "BatchNormalization",
            "Layer" => "Identity",
            same => same,
        };
        Ok((class, translated))
    }

    /// Keras 3 wraps a layer's type in a policy, which is also what marks a lone layer's config as its own.
    fn translate_type(&self, class: &str, options: &mut Map<String, Json>) {
        let stated = options.get("dtype").and_then(dtype_name);

        let name = match (class, self.form) {
            ("Discretization", _) if gives_numbers(options) && self.dialect.numbers_buckets_in_int32(stated) => {
                "int32".to_owned()
            }
            ("TextVectorization", Version::Keras2) => "string".to_owned(),
            _ => stated.unwrap_or("float32").to_owned(),
        };
        let is_policy = self.form == Version::Keras3 && class != "InputLayer";
        let policy = || json!({"module": "keras", "class_name": "DTypePolicy", "config": {"name": name}, "registered_name": null});
        match is_among(class, "Functional Sequential") {
            true => options.remove("dtype"),
            false => options.insert("dtype".to_owned(), if is_policy { policy() } else { name.as_str().into() }),
        };
    }

    /// An option's value in the other form, or `None` to leave it out.
    fn option(&self, class: &str, key: &str, value: &Json, lacking: &str) -> Result<Option<Json>> {
        let refusal = || self.refusal(&format_args!("the option '{}' with the value {value}", key.escape_debug()));
        let is_image = class.starts_with("Random") || is_among(class, "Resizing CenterCrop");
        let is_depthwise = class.starts_with("Depthwise") || class.starts_with("Separable");
        // What the other Keras lacks, and the one value that it has in effect.
        let fixed = match key {
            "groups" if is_depthwise || class.ends_with("Transpose") => Some(json!(1)),
            "data_format" if is_image => Some(json!("channels_last")),
            "oov_method" => Some(json!("floormod")),
            "salt" if class.ends_with("Lookup") => Some(Json::Null),
            _ => None,
        };
        Ok(match key {
            _ if value.is_null() => is_among(key, NULLABLE).then_some(Json::Null),
            _ if fixed.is_some() => fixed.filter(|fixed| fixed == value).map(|_| None).ok_or_else(refusal)?,
            _ if is_among(key, UNSHARED) => {
                (is_off(value) || is_inert(key) || key.starts_with("softmax")).then_some(None).ok_or_else(refusal)?
            }
            "kernel_initializer" | "kernel_regularizer" | "kernel_constraint" if is_depthwise => None,
            "fill_mode" | "fill_value" if class == "Resizing" => None,
            "interpolation" if value == "gaussian" || value == "mitchellcubic" => return Err(refusal()),
            "ngrams" if value.is_array() && self.form == Version::Keras2 => {
                Some(json!({"class_name": "__tuple__", "items": value}))
            }
            "value_range" if class == "RandomContrast" => None,
            "axis" if class.ends_with("BatchNormalization") => match items(value) {
                [axis] => Some(axis.clone()),
                _ => return Err(refusal()),
            },
            "activation" | "recurrent_activation" => match value.as_str().map(snake_case) {
                Some(name) if name == "hard_sigmoid" || is_among(&name, lacking) => return Err(refusal()),
                _ if value["config"].is_object() => return Err(refusal()),
                _ => Some(value.get("config").unwrap_or(value).clone()),
            },
            // An initialiser or the like, less the options that only some releases have.
            _ if is_inert(key) && key != "dtype" && value.is_object() => {
                let options = value["config"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(key, value)| !value.is_null() && *key != "dtype");
                let options: Map<String, Json> = options.map(|(key, value)| (key.clone(), value.clone())).collect();
                Some(json!({"class_name": value["class_name"], "config": options}))
            }
            _ => Some(without_tags(value)),
        })
    }
}

/// Whether a layer gives the numbers of categories, and not vectors.
fn gives_numbers(options: &Map<String, Json>) -> bool {
    options.get("output_mode").is_none_or(|mode| mode == "int")
}

pub(super) fn without_tags(value: &Json) -> Json {
    match untagged(value) {
        Json::Array(items) => items.iter().map(without_tags).collect(),
        other => other.clone(),
    }
}
