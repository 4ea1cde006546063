//! Writes small ONNX models. A message is its fields end to end, so the parts of a graph are joined with `concat`.

pub const FLOAT: u64 = 1;
pub const UINT8: u64 = 2;
pub const INT8: u64 = 3;
pub const INT64: u64 = 7;
pub const BOOL: u64 = 9;
pub const FLOAT16: u64 = 10;
pub const BFLOAT16: u64 = 16;

/// The size of a dimension that has only a name.
pub const FREE: i64 = -1;

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}

pub fn number(tag: u64, value: u64) -> Vec<u8> {
    [varint(tag << 3), varint(value)].concat()
}

pub fn field(tag: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(tag << 3 | 2), &varint(bytes.as_ref().len() as u64), bytes.as_ref()].concat()
}

fn numbers(tag: u64, values: &[i64]) -> Vec<u8> {
    values.iter().flat_map(|&value| number(tag, value as u64)).collect()
}

/// Names with spaces between, of which `_` is left out.
fn names(tag: u64, list: &str) -> Vec<u8> {
    list.split_whitespace().flat_map(|name| field(tag, if name == "_" { "" } else { name })).collect()
}

fn entry(key: &str, value: &str) -> Vec<u8> {
    [field(1, key), field(2, value)].concat()
}

fn value(name: &str, dtype: u64, shape: &[i64]) -> Vec<u8> {
    let dimension = |&size: &i64| field(1, if size == FREE { field(2, "size") } else { number(1, size as u64) });
    let tensor = [number(1, dtype), field(2, Vec::from_iter(shape.iter().flat_map(dimension)))].concat();
    [field(1, name), field(2, field(1, tensor))].concat()
}

pub fn input(name: &str, dtype: u64, shape: &[i64]) -> Vec<u8> {
    field(11, value(name, dtype, shape))
}

pub fn output(name: &str, dtype: u64, shape: &[i64]) -> Vec<u8> {
    field(12, value(name, dtype, shape))
}

/// Outputs whose types the file leaves out.
pub fn outputs(list: &str) -> Vec<u8> {
    list.split(' ').flat_map(|name| field(12, field(1, name))).collect()
}

fn initializer(name: &str, dtype: u64, shape: &[i64], data: Vec<u8>) -> Vec<u8> {
    field(5, [numbers(1, shape), number(2, dtype), field(8, name), data].concat())
}

pub fn constant<T: bytemuck::Pod>(name: &str, dtype: u64, shape: &[i64], values: &[T]) -> Vec<u8> {
    initializer(name, dtype, shape, field(9, bytemuck::cast_slice::<T, u8>(values)))
}

pub fn floats(name: &str, shape: &[i64], values: &[f32]) -> Vec<u8> {
    constant(name, FLOAT, shape, values)
}

/// Floats that start at byte `offset` of another file.
pub fn external(name: &str, shape: &[i64], path: &str, offset: usize) -> Vec<u8> {
    let place = [field(13, entry("location", path)), field(13, entry("offset", &offset.to_string())), number(14, 1)];
    initializer(name, FLOAT, shape, place.concat())
}

/// Numbers between -1 and 1 that follow no simple pattern.
pub fn noise(count: usize) -> Vec<f32> {
    (0..count).map(|index| ((index * index + 1) as f32).sin()).collect()
}

/// A node's fields, from text such as `y z = domain.Operator a b`.
fn node_fields(text: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    let (outputs, call) = text.split_once(" = ").unwrap();
    let (operator, inputs) = call.split_once(' ').unwrap_or((call, ""));
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
    [names(1, inputs), names(2, outputs), field(4, operator), field(7, domain), attributes.concat()].concat()
}

pub fn node(text: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    field(1, node_fields(text, attributes))
}

/// Nodes with no attributes, with semicolons between.
pub fn nodes(texts: &str) -> Vec<u8> {
    texts.split("; ").flat_map(|text| node(text, &[])).collect()
}

fn attribute(name: &str, value: Vec<u8>) -> Vec<u8> {
    field(5, [field(1, name), value].concat())
}

pub fn int(name: &str, value: i64) -> Vec<u8> {
    attribute(name, number(3, value as u64))
}

pub fn ints(name: &str, values: &[i64]) -> Vec<u8> {
    attribute(name, numbers(8, values))
}

pub fn text(name: &str, value: &str) -> Vec<u8> {
    attribute(name, field(4, value))
}

pub fn body(name: &str, graph: &[Vec<u8>]) -> Vec<u8> {
    attribute(name, field(6, graph.concat()))
}

/// Within a function: an attribute that takes the value of the call's attribute `of_call`.
pub fn reference(name: &str, of_call: &str) -> Vec<u8> {
    attribute(name, field(21, of_call))
}

/// A function of the domain `local` from `x` to `y`, to append to a model.
pub fn function(name: &str, nodes: &[(&str, &[Vec<u8>])]) -> Vec<u8> {
    let nodes = nodes.iter().flat_map(|(text, attributes)| field(7, node_fields(text, attributes)));
    field(25, [field(1, name), names(4, "x"), names(5, "y"), nodes.collect(), field(10, "local")].concat())
}

/// A property, to append to a model.
pub fn property(key: &str, value: &str) -> Vec<u8> {
    field(14, entry(key, value))
}

pub fn model(graph: &[Vec<u8>]) -> Vec<u8> {
    let opset = |(domain, version): (&str, u64)| field(8, [field(1, domain), number(2, version)].concat());
    let opsets = [("", 18), ("com.microsoft", 1), ("local", 1)].map(opset);
    [number(1, 9), field(7, graph.concat()), opsets.concat()].concat()
}

/// Two convolutions with a branch, a pool and a resize between them.
pub fn convolutions() -> Vec<u8> {
    model(&[
        input("x", FLOAT, &[FREE, 2, 4, 4]),
        floats("first", &[4, 2, 3, 3], &noise(72)),
        floats("slopes", &[4, 1, 1], &noise(4)),
        floats("scales", &[4], &[1.0, 1.0, 2.0, 2.0]),
        floats("second", &[3, 8, 1, 1], &noise(24)),
        node("a = Conv x first", &[ints("pads", &[1; 4])]),
        nodes("b = PRelu a slopes"),
        node("c = MaxPool b", &[ints("kernel_shape", &[2, 2]), ints("strides", &[2, 2])]),
        nodes("d = Resize c _ scales"),
        node("e = Concat b d", &[int("axis", 1)]),
        nodes("y = Conv e second"),
        outputs("y"),
    ])
}

/// A convolution between pairs of nodes that quantise and dequantise.
pub fn quantized() -> Vec<u8> {
    model(&[
        input("x", FLOAT, &[1, 2, 3, 3]),
        floats("scale", &[], &[1.0 / 64.0]),
        constant("zero", UINT8, &[], &[128u8]),
        constant("stored", INT8, &[2, 2, 1, 1], &[50i8, -20, 7, 90]),
        floats("scales", &[2], &[0.011, 0.007]),
        node("weights = DequantizeLinear stored scales", &[int("axis", 0)]),
        nodes("a = QuantizeLinear x scale zero; b = DequantizeLinear a scale zero; c = Conv b weights"),
        nodes("d = QuantizeLinear c scale zero; y = DequantizeLinear d scale zero"),
        outputs("y"),
    ])
}

/// A product whose input is quantised in each run, as ONNX Runtime's quantiser writes it.
pub fn dynamic_range() -> Vec<u8> {
    model(&[
        input("x", FLOAT, &[1, FREE, 4]),
        constant("weights", INT8, &[4, 2], &[50i8, -20, 7, 90, -128, 3, 127, 64]),
        floats("scales", &[2], &[0.011, 0.007]),
        nodes("bytes scale zero = DynamicQuantizeLinear x; sums = MatMulInteger bytes weights zero"),
        node("real = Cast sums", &[int("to", FLOAT as i64)]),
        nodes("factors = Mul scale scales; y = Mul real factors"),
        outputs("y"),
    ])
}

/// Adds `x` to itself in each of `rounds`, and gives the last sum and all of them.
pub fn running_sums() -> Vec<u8> {
    let round = [
        input("index", INT64, &[]),
        input("go_on", BOOL, &[]),
        input("sum", FLOAT, &[]),
        nodes("next = Add sum x"),
        outputs("go_on next next"),
    ];
    model(&[
        input("x", FLOAT, &[]),
        input("rounds", INT64, &[]),
        node("last all = Loop rounds _ x", &[body("body", &round)]),
        outputs("last all"),
    ])
}

/// Gives the parts of `x` in reverse if `flag` is set, and else the negative of `x`.
pub fn branches() -> Vec<u8> {
    let reversed = [
        constant("start", INT64, &[], &[0i64]),
        nodes("parts = SplitToSequence x; head = SequenceAt parts start; tail = SequenceErase parts start"),
        nodes("turned = SequenceInsert tail head"),
        node("joined = ConcatFromSequence turned", &[int("axis", 0)]),
        outputs("joined"),
    ];
    let negative = [nodes("negative = Neg x"), outputs("negative")];
    model(&[
        input("x", FLOAT, &[2]),
        input("flag", BOOL, &[]),
        node("y = If flag", &[body("then_branch", &reversed), body("else_branch", &negative)]),
        outputs("y"),
    ])
}

/// A function that calls another, and passes it an attribute.
pub fn functions() -> Vec<u8> {
    let graph = [input("a", FLOAT, &[1, 2]), node("b = local.Outer a", &[int("along", 1)]), outputs("b")];
    let outer = function("Outer", &[("t = Neg x", &[]), ("y = local.Inner t", &[reference("side", "along")])]);
    [model(&graph), outer, function("Inner", &[("y = Concat x x", &[reference("axis", "side")])])].concat()
}

/// The files of `y = relu(x * [[1, -2], [3, 4]])`, whose weights are external. Every language's API is tested on it.
pub fn with_external_data() -> Vec<(&'static str, Vec<u8>)> {
    let graph = [
        input("x", FLOAT, &[FREE, 2]),
        external("w", &[2, 2], "model.onnx_data", 4),
        nodes("product = MatMul x w; y = Relu product"),
        output("y", FLOAT, &[FREE, 2]),
    ];
    let data = [0f32, 1.0, -2.0, 3.0, 4.0].map(f32::to_le_bytes).concat();
    vec![("model.onnx", model(&graph)), ("model.onnx_data", data)]
}

pub fn all() -> Vec<Vec<u8>> {
    vec![convolutions(), quantized(), dynamic_range(), running_sums(), branches(), functions()]
}
