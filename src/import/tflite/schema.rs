//! The field numbers of the format's structural tables. Those of operator options stand in the operators' rows.

macro_rules! tables {
    ($($table:ident { $($field:ident = $number:literal),* })*) => {
        $(pub(super) mod $table {
            $(pub const $field: u16 = $number;)*
        })*
    };
}

tables! {
    model { VERSION = 0, OPERATOR_CODES = 1, SUBGRAPHS = 2, BUFFERS = 4, METADATA = 6, SIGNATURE_DEFS = 7 }
    subgraph { TENSORS = 0, INPUTS = 1, OUTPUTS = 2, OPERATORS = 3 }
    tensor {
        SHAPE = 0, TYPE = 1, BUFFER = 2, NAME = 3, QUANTIZATION = 4, IS_VARIABLE = 5, SPARSITY = 6, SHAPE_SIGNATURE = 7,
        HAS_RANK = 8
    }
    quantization { SCALE = 2, ZERO_POINT = 3, DETAILS_KIND = 4, DETAILS = 5, DIMENSION = 6 }
    blockwise { SCALES = 0, BLOCK_SIZE = 2 }
    sparsity { ORDER = 0, BLOCK_MAP = 1, DIMENSIONS = 2 }
    dimension { IS_SPARSE = 0, DENSE_SIZE = 1, SEGMENTS = 2, INDICES = 4 }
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
