//! The built-in layers, by class name. The table is constant, so any thread may use it.

use super::call::{Call, Outputs};
use super::config::is_among;
use super::layers::{activation, attention, audio, categories, containers, convolution, core, features, image};
use super::layers::{local, merging, normalization, pooling, quantization_aware, ragged, recurrent, reshaping, text};
use super::{lambda, operations};
use crate::error::Result;
use Masks::{Own, PassedOn};

/// What becomes of the mask of a layer's input.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Masks {
    PassedOn,
    /// The layer's function decides; an output that it computes has no mask unless it sets one.
    Own,
}

type Lower = fn(&Call<'_>) -> Result<Outputs>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Builtin {
    pub name: &'static str,
    pub masks: Masks,
    pub lower: Lower,
}

/// Each row has the classes that one function serves, separated by spaces.
#[rustfmt::skip]
const LAYERS: &[(&str, Masks, Lower)] = &[
    ("Functional", Own, containers::functional),
    ("Sequential Pipeline", Own, containers::sequential),
    ("LinearModel", Own, containers::linear_model),
    ("WideDeepModel", Own, containers::wide_deep_model),
    ("TimeDistributed", Own, containers::time_distributed),
    ("SpectralNormalization", Own, containers::spectral_normalization),
    ("QuantizeWrapper QuantizeWrapperV2", Own, quantization_aware::wrapper),
    ("QuantizeAnnotate", Own, quantization_aware::annotation),
    ("QuantizeLayer", Own, quantization_aware::input),
    ("DenseFeatures SequenceFeatures", Own, features::features),

    ("InputLayer Layer Identity ActivityRegularization AddLoss AddMetric", Own, core::identity),
    ("Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D AlphaDropout GaussianDropout GaussianNoise \
      StochasticDepth", PassedOn, core::training_only),
    ("Dense", PassedOn, core::dense),
    ("EinsumDense", Own, core::einsum_dense),
    ("Embedding ReversibleEmbedding", Own, core::embedding),
    ("Masking", Own, core::masking),
    ("Lambda", Own, lambda::layer),
    ("LayerScale", Own, core::layer_scale),
    ("CustomScaleLayer", Own, core::scaled_residual),
    ("TFOpLambda SlicingOpLambda", Own, operations::tf_op_lambda),
    ("TensorFlowOpLayer", Own, operations::tensorflow_op_layer),
    ("ClassMethod InstanceMethod InstanceProperty", Own, ragged::member),

    ("Activation ReLU LeakyReLU ELU ThresholdedReLU", PassedOn, activation::layer),
    ("PReLU", PassedOn, activation::prelu),
    ("Softmax", PassedOn, activation::softmax),

    ("Attention AdditiveAttention", Own, attention::single_head),
    ("MultiHeadAttention GroupedQueryAttention", Own, attention::multi_head),

    ("Conv1D Conv2D Conv3D", Own, convolution::conv),
    ("Conv1DTranspose Conv2DTranspose Conv3DTranspose", Own, convolution::transposed),
    ("DepthwiseConv1D DepthwiseConv2D SeparableConv1D SeparableConv2D", Own, convolution::depthwise),
    ("LocallyConnected1D LocallyConnected2D", Own, local::locally_connected),

    ("Add Subtract Multiply Average Maximum Minimum", Own, merging::elementwise),
    ("Concatenate", Own, merging::concatenate),
    ("Dot", Own, merging::dot),

    ("BatchNormalization SyncBatchNormalization", PassedOn, normalization::batch),
    ("LayerNormalization", PassedOn, normalization::layer),
    ("RMSNormalization", Own, normalization::root_mean_square),
    ("GroupNormalization", PassedOn, normalization::group),
    ("UnitNormalization", PassedOn, normalization::unit),
    ("Normalization", PassedOn, normalization::features),
    ("Rescaling", PassedOn, normalization::rescaling),

    ("AveragePooling1D AveragePooling2D AveragePooling3D MaxPooling1D MaxPooling2D MaxPooling3D", Own, pooling::windowed),
    ("GlobalAveragePooling1D GlobalAveragePooling2D GlobalAveragePooling3D GlobalMaxPooling1D GlobalMaxPooling2D \
      GlobalMaxPooling3D", Own, pooling::global),
    ("AdaptiveAveragePooling1D AdaptiveAveragePooling2D AdaptiveAveragePooling3D AdaptiveMaxPooling1D \
      AdaptiveMaxPooling2D AdaptiveMaxPooling3D", Own, pooling::adaptive),

    ("Flatten", Own, reshaping::flatten),
    ("Reshape", Own, reshaping::reshape),
    ("Permute", Own, reshaping::permute),
    ("RepeatVector", Own, reshaping::repeat_vector),
    ("Cropping1D Cropping2D Cropping3D", Own, reshaping::cropping),
    ("ZeroPadding1D ZeroPadding2D ZeroPadding3D", Own, reshaping::zero_padding),
    ("UpSampling1D UpSampling2D UpSampling3D", Own, reshaping::up_sampling),

    ("RNN SimpleRNN GRU LSTM CuDNNGRU CuDNNLSTM ConvLSTM1D ConvLSTM2D ConvLSTM3D", Own, recurrent::layer),
    ("SimpleRNNCell GRUCell LSTMCell StackedRNNCells ResidualWrapper DropoutWrapper DeviceWrapper", Own, recurrent::cell),
    ("Bidirectional", Own, recurrent::bidirectional),

    ("Resizing", Own, image::resizing),
    ("CenterCrop", Own, image::center_crop),
    ("RandomCrop", Own, image::random_crop),
    ("AutoContrast", Own, image::auto_contrast),
    ("RandomBrightness RandomContrast RandomFlip RandomHeight RandomRotation RandomTranslation RandomWidth RandomZoom \
      RandomColorDegeneration RandomColorJitter RandomElasticTransform RandomErasing RandomGaussianBlur \
      RandomGrayscale RandomHue RandomInvert RandomPerspective RandomPosterization RandomSaturation RandomSharpness \
      RandomShear AugMix CutMix MixUp Mosaic RandAugment Equalization Solarization", Own, image::augmentation),
    ("MelSpectrogram", Own, audio::mel_spectrogram),
    ("STFTSpectrogram", Own, audio::stft_spectrogram),

    ("CategoryEncoding", Own, categories::category_encoding),
    ("Discretization", Own, categories::discretization),
    ("Hashing", Own, categories::hashing),
    ("HashedCrossing", Own, categories::hashed_crossing),
    ("StringLookup IntegerLookup", Own, text::lookup),
    ("TextVectorization", Own, text::vectorization),
];

/// Each row has a class, then its other names.
const ALIASES: &[(&str, &str)] = &[
    ("InputLayer", "Input InputSpec"),
    ("Functional", "Model"),
    ("BatchNormalization", "BatchNormalizationV1 BatchNormalizationV2"),
    ("GroupedQueryAttention", "GroupQueryAttention"),
    ("GRU", "GRUV1 GRUV2"),
    ("GRUCell", "GRUCellV1 GRUCellV2"),
    ("LSTM", "LSTMV1 LSTMV2"),
    ("LSTMCell", "LSTMCellV1 LSTMCellV2"),
    ("Add", "add"),
    ("Subtract", "subtract"),
    ("Multiply", "multiply"),
    ("Average", "average"),
    ("Maximum", "maximum"),
    ("Minimum", "minimum"),
    ("Concatenate", "concatenate"),
    ("Dot", "dot"),
];

/// The other spellings of convolutions and pools: what a class's name starts with, and what an alias has instead.
const RESPELLINGS: &[(&str, &str)] = &[
    ("Conv1", "Convolution1"),
    ("Conv2", "Convolution2"),
    ("Conv3", "Convolution3"),
    ("SeparableConv", "SeparableConvolution"),
    ("AveragePooling", "AvgPool"),
    ("MaxPooling", "MaxPool"),
    ("GlobalAveragePooling", "GlobalAvgPool"),
    ("GlobalMaxPooling", "GlobalMaxPool"),
];

fn builtins() -> impl Iterator<Item = Builtin> {
    LAYERS.iter().flat_map(|&(names, masks, lower)| {
        names.split_ascii_whitespace().map(move |name| Builtin { name, masks, lower })
    })
}

/// The class with exactly this name.
pub(super) fn builtin(class: &str) -> Option<Builtin> {
    builtins().find(|builtin| builtin.name == class)
}

/// The class that a name or an alias stands for.
pub(crate) fn class_of(name: &str) -> Option<&'static str> {
    let name = ALIASES.iter().find(|(_, aliases)| is_among(name, aliases)).map_or(name, |(class, _)| class);
    let respelled = RESPELLINGS.iter().find_map(|(start, other)| Some(format!("{start}{}", name.strip_prefix(other)?)));
    builtins().map(|builtin| builtin.name).find(|&class| class == name || respelled.as_deref() == Some(class))
}

/// Every name that [`class_of`] knows, sorted.
pub(crate) fn names() -> Vec<String> {
    let respelled = |name: &'static str| {
        RESPELLINGS.iter().filter_map(move |(start, other)| Some(format!("{other}{}", name.strip_prefix(start)?)))
    };
    let classes = builtins().flat_map(|builtin| respelled(builtin.name).chain([builtin.name.to_owned()]));
    let aliases = ALIASES.iter().flat_map(|(_, aliases)| aliases.split(' ')).map(str::to_owned);
    classes.chain(aliases).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
