//! The numbers of the format's schema: those of each table's fields, and of each enumeration's values.

/// A module for each table, with a constant for each field that Serin reads. A union takes two numbers.
macro_rules! tables {
    ($($table:ident { $($field:ident = $number:literal),* })*) => {
        $(pub(super) mod $table {
            $(pub const $field: u16 = $number;)*
        })*
    };
}
#[cfg(feature = "text-classifier")]
pub(super) use tables;

/// A module for each enumeration, with a constant for each value that Serin knows.
macro_rules! enumerations {
    ($($enumeration:ident { $($name:ident = $number:literal),* })*) => {
        $(pub(super) mod $enumeration {
            $(pub const $name: i8 = $number;)*
        })*
    };
}

/// The one version of the schema that files have.
pub(super) const VERSION: u32 = 3;

/// What stands in a list of tensors for an optional one that is left out.
pub(super) const NO_TENSOR: i32 = -1;

// The structure of a file.

tables! {
    model { VERSION = 0, OPERATOR_CODES = 1, SUBGRAPHS = 2, BUFFERS = 4, METADATA = 6, SIGNATURE_DEFS = 7 }
    subgraph { TENSORS = 0, INPUTS = 1, OUTPUTS = 2, OPERATORS = 3 }
    tensor {
        SHAPE = 0, TYPE = 1, BUFFER = 2, NAME = 3, QUANTIZATION = 4, IS_VARIABLE = 5, SPARSITY = 6, SHAPE_SIGNATURE = 7,
        HAS_RANK = 8, EXTERNAL_BUFFER = 10
    }
    quantization { SCALE = 2, ZERO_POINT = 3, DETAILS_KIND = 4, DETAILS = 5, DIMENSION = 6 }
    blockwise { SCALES = 0, ZERO_POINTS = 1, BLOCK_SIZE = 2, BLOCK_SHAPE = 3 }
    sparsity { ORDER = 0, BLOCK_MAP = 1, DIMENSIONS = 2 }
    dimension { IS_SPARSE = 0, DENSE_SIZE = 1, SEGMENTS_KIND = 2, SEGMENTS = 3, INDICES_KIND = 4, INDICES = 5 }
    index_vector { VALUES = 0 }
    operator {
        CODE = 0, INPUTS = 1, OUTPUTS = 2, OPTIONS = 4, CUSTOM_OPTIONS = 5, INTERMEDIATES = 8,
        CUSTOM_OPTIONS_OFFSET = 9, CUSTOM_OPTIONS_SIZE = 10, OPTIONS_2 = 12
    }
    operator_code { OLD_BUILTIN = 0, CUSTOM = 1, BUILTIN = 3 }
    buffer { DATA = 0, OFFSET = 1, SIZE = 2 }
    metadata { NAME = 0, BUFFER = 1 }
    signature { INPUTS = 0, OUTPUTS = 1, KEY = 2, SUBGRAPH = 4 }
    tensor_map { NAME = 0, TENSOR = 1 }
}

#[cfg(feature = "weight-files")]
tables! {
    model_externals { GROUPS = 8, BUFFERS = 9 }
    external_buffer { ID = 0, GROUP = 1, OFFSET = 2, LENGTH = 3, PACKING = 4 }
    external_group { NAME = 0 }
}

// The options of builtin operators.
tables! {
    arithmetic { ACTIVATION = 0, POT_SCALE_INT16 = 1 }
    batch_matmul { TRANSPOSE_A = 0, TRANSPOSE_B = 1, ASYMMETRIC_INPUTS = 2 }
    bidirectional_sequence_lstm {
        ACTIVATION = 0, CELL_CLIP = 1, PROJECTION_CLIP = 2, MERGE_OUTPUTS = 3, TIME_MAJOR = 4, ASYMMETRIC_INPUTS = 5
    }
    bidirectional_sequence_rnn { TIME_MAJOR = 0, ACTIVATION = 1, MERGE_OUTPUTS = 2, ASYMMETRIC_INPUTS = 3 }
    bucketize { BOUNDARIES = 0 }
    call_once { SUBGRAPH = 0 }
    concatenation { AXIS = 0, ACTIVATION = 1 }
    conv_2d { PADDING = 0, STRIDE_W = 1, STRIDE_H = 2, ACTIVATION = 3, DILATION_W = 4, DILATION_H = 5 }
    conv_3d {
        PADDING = 0, STRIDE_D = 1, STRIDE_W = 2, STRIDE_H = 3, ACTIVATION = 4, DILATION_D = 5, DILATION_W = 6,
        DILATION_H = 7
    }
    cumsum { EXCLUSIVE = 0, REVERSE = 1 }
    depth_to_space { BLOCK_SIZE = 0 }
    depthwise_conv_2d { PADDING = 0, STRIDE_W = 1, STRIDE_H = 2, ACTIVATION = 4, DILATION_W = 5, DILATION_H = 6 }
    embedding_lookup_sparse { COMBINER = 0 }
    fake_quant { MIN = 0, MAX = 1, BITS = 2, NARROW_RANGE = 3 }
    fully_connected { ACTIVATION = 0, IS_SHUFFLED = 1, KEEP_DIMS = 2, ASYMMETRIC_INPUTS = 3, QUANT_SPEC = 5 }
    gather { AXIS = 0, BATCH_DIMS = 1 }
    gelu { APPROXIMATE = 0 }
    hashtable { ID = 0 }
    if_else { THEN_SUBGRAPH = 0, ELSE_SUBGRAPH = 1 }
    leaky_relu { ALPHA = 0 }
    local_response_normalization { RADIUS = 0, BIAS = 1, ALPHA = 2, BETA = 3 }
    lsh_projection { TYPE = 0 }
    lstm { ACTIVATION = 0, CELL_CLIP = 1, PROJECTION_CLIP = 2, KERNEL_TYPE = 3, ASYMMETRIC_INPUTS = 4 }
    mirror_pad { IS_SYMMETRIC = 0 }
    one_hot { AXIS = 0 }
    pack { AXIS = 1 }
    pool_2d { PADDING = 0, STRIDE_W = 1, STRIDE_H = 2, WINDOW_W = 3, WINDOW_H = 4, ACTIVATION = 5 }
    random { SEED = 0, SEED_2 = 1 }
    reduce_window { FUNCTION = 0 }
    reducer { KEEP_DIMS = 0 }
    reshape { NEW_SHAPE = 0 }
    resize_bilinear { ALIGN_CORNERS = 2, HALF_PIXEL_CENTERS = 3 }
    resize_nearest_neighbor { ALIGN_CORNERS = 0, HALF_PIXEL_CENTERS = 1 }
    reverse_sequence { SEQUENCE_AXIS = 0, BATCH_AXIS = 1 }
    rnn { ACTIVATION = 0, ASYMMETRIC_INPUTS = 1 }
    sequence_lstm { ACTIVATION = 0, CELL_CLIP = 1, PROJECTION_CLIP = 2, TIME_MAJOR = 3, ASYMMETRIC_INPUTS = 4 }
    sequence_rnn { TIME_MAJOR = 0, ACTIVATION = 1, ASYMMETRIC_INPUTS = 2 }
    skip_gram { SIZE = 0, MAX_SKIP = 1, INCLUDE_SHORTER = 2 }
    softmax { BETA = 0 }
    space_to_depth { BLOCK_SIZE = 0 }
    squeeze { AXES = 0 }
    stablehlo_case { SUBGRAPHS = 0 }
    stablehlo_composite { NAME = 0, SUBGRAPH = 1 }
    stablehlo_gather { WINDOW_AXES = 0, COLLAPSED_AXES = 1, CORNER_AXES = 2, VECTOR_AXIS = 3, SLICE_SIZES = 4 }
    stablehlo_pad { BEFORE = 0, AFTER = 1, INTERIOR = 2 }
    stablehlo_reduce_window {
        SIZES = 0, STRIDES = 1, BASE_DILATIONS = 2, WINDOW_DILATIONS = 3, PADDING = 4, SUBGRAPH = 5
    }
    stablehlo_rng_bit_generator { ALGORITHM = 0 }
    stablehlo_scatter { WINDOW_AXES = 1, COLLAPSED_AXES = 2, CORNER_AXES = 3, VECTOR_AXIS = 4, SUBGRAPH = 6 }
    strided_slice {
        BEGIN_MASK = 0, END_MASK = 1, ELLIPSIS_MASK = 2, NEW_AXIS_MASK = 3, SHRINK_AXIS_MASK = 4, OFFSET = 5
    }
    svdf { RANK = 0, ACTIVATION = 1, ASYMMETRIC_INPUTS = 2 }
    transpose_conv { PADDING = 0, STRIDE_W = 1, STRIDE_H = 2, ACTIVATION = 3 }
    unpack { AXIS = 1 }
    var_handle { CONTAINER = 0, SHARED_NAME = 1 }
    while_loop { CONDITION_SUBGRAPH = 0, BODY_SUBGRAPH = 1 }
}

enumerations! {
    activation { NONE = 0, RELU = 1, RELU_N1_TO_1 = 2, RELU6 = 3, TANH = 4, SIGN_BIT = 5 }
    combiner { SUM = 0, MEAN = 1, SQRTN = 2 }
    index_vector_kind { UINT16 = 2, UINT8 = 3 }
    lsh_projection_type { SPARSE = 1, DENSE = 2 }
    lstm_kernel_type { FULL = 0, BASIC = 1 }
    padding { SAME = 0, VALID = 1 }
    quantization_kind { BLOCKWISE = 2, MULTI_AXIS = 3 }
    reduce_window_function { ADD = 1, MUL = 2, MINIMUM = 3, MAXIMUM = 4, ALL = 5, ANY = 6 }
    tensor_type { FLOAT8_E4M3FN = 21, FLOAT8_E5M2 = 22 }
    rng_algorithm { DEFAULT = 0, PHILOX = 1, THREEFRY = 2 }
}
