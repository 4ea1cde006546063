//! Small models that the tests of every language's API share.

use serin::DType::*;

use super::builder::{Field, File, Graph, text};

/// Each model's name, and its file.
pub fn all() -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("arithmetic", arithmetic()),
        ("counter", counter()),
        ("custom", custom()),
        ("endless", endless()),
        ("fixed", fixed()),
        ("leaky", leaky()),
        ("leaky_sum", leaky_sum()),
        ("missing", missing()),
        ("positions", positions()),
        ("quantized", quantized()),
        ("scalars", scalars()),
        ("running_sum", running_sum()),
        ("strings", strings()),
    ]
}

/// `sum = x + bias` and the output `product = sum * 10`, where `x` is float32 [?,2] and `bias` is [1, 2].
/// The signature `serving_default` calls them `a` and `result`. The metadata `note` is `hello`.
pub fn arithmetic() -> Vec<u8> {
    let mut graph = Graph::default();
    let x = graph.input("x", F32, &[-1, 2]);
    let bias = graph.constant("bias", &[2], &[1f32, 2.]);
    let sum = graph.tensor("sum", F32, &[-1, 2]);
    let ten = graph.constant("ten", &[], &[10f32]);
    let product = graph.output("product", F32, &[-1, 2]);
    graph.op("ADD", &[x, bias], &[sum]).op("MUL", &[sum, ten], &[product]);
    let file = File::new([graph]).signature("serving_default", 0, &[("a", x)], &[("result", product)]);
    file.metadata("note", b"hello").build()
}

/// A float32 [1] variable that starts at 0. The signature `add`, which is also the primary graph, adds `amount` to it
/// and gives `total`. The signature `read` gives `total` alone.
pub fn counter() -> Vec<u8> {
    let handle = |graph: &mut Graph| {
        let variable = graph.tensor("variable", Resource, &[]);
        graph.op("VAR_HANDLE", &[], &[variable]).options(vec![(1, text("total"))]);
        variable
    };
    let [mut add, mut read, mut start]: [Graph; 3] = Default::default();
    add.op("CALL_ONCE", &[], &[]).options(vec![(0, Field::I32(2))]);
    let variable = handle(&mut add);
    let amount = add.input("amount", F32, &[1]);
    let before = add.tensor("before", F32, &[1]);
    let after = add.output("after", F32, &[1]);
    add.op("READ_VARIABLE", &[variable], &[before]).op("ADD", &[before, amount], &[after]);
    add.op("ASSIGN_VARIABLE", &[variable, after], &[]);

    read.op("CALL_ONCE", &[], &[]).options(vec![(0, Field::I32(2))]);
    let variable = handle(&mut read);
    let now = read.output("now", F32, &[1]);
    read.op("READ_VARIABLE", &[variable], &[now]);

    let variable = handle(&mut start);
    let zero = start.constant("zero", &[1], &[0f32]);
    start.op("ASSIGN_VARIABLE", &[variable, zero], &[]);
    File::new([add, read, start])
        .signature("add", 0, &[("amount", amount)], &[("total", after)])
        .signature("read", 1, &[], &[("total", now)])
        .build()
}

/// `y = Scale(x)` on float32 [?]. The custom operator's options are the four bytes of the float 3.
pub fn custom() -> Vec<u8> {
    let mut graph = Graph::default();
    let x = graph.input("x", F32, &[-1]);
    let y = graph.output("y", F32, &[-1]);
    graph.op("Scale", &[x], &[y]).custom_options(&3f32.to_le_bytes());
    graph.build()
}

/// A loop that never ends if its input, the bool scalar `forever`, is true.
pub fn endless() -> Vec<u8> {
    let mut main = Graph::default();
    let mut identity = Graph::default();
    let forever = main.input("forever", Bool, &[]);
    let done = main.output("done", Bool, &[]);
    main.op("WHILE", &[forever], &[done]).options(vec![(0, Field::I32(1)), (1, Field::I32(2))]);
    let flag = identity.input("flag", Bool, &[]);
    identity.add_output(flag);
    File::new([main, identity.clone(), identity]).build()
}

/// Reshapes `image`, float32 [1,4], to `square`, [2,2], so that no other size works.
pub fn fixed() -> Vec<u8> {
    let mut graph = Graph::default();
    let image = graph.input("image", F32, &[1, 4]);
    let shape = graph.constant("shape", &[2], &[2, 2]);
    let square = graph.output("square", F32, &[2, 2]);
    graph.op("RESHAPE", &[image, shape], &[square]);
    graph.build()
}

/// `y = LEAKY_RELU(x)` on float32 [?], with option 0 set to 0.5: a builtin to override.
pub fn leaky() -> Vec<u8> {
    let mut graph = Graph::default();
    let x = graph.input("x", F32, &[-1]);
    let y = graph.output("y", F32, &[-1]);
    graph.op("LEAKY_RELU", &[x], &[y]).options(vec![(0, Field::F32(0.5))]);
    graph.build()
}

/// `doubled = x + x` on float32 [1], followed by the unknown operators `Unheard`, twice, and `FlexUnheard`.
pub fn missing() -> Vec<u8> {
    let mut graph = Graph::default();
    let x = graph.input("x", F32, &[1]);
    let [doubled, a, b] = ["doubled", "a", "b"].map(|name| graph.tensor(name, F32, &[1]));
    let y = graph.output("y", F32, &[1]);
    graph.op("ADD", &[x, x], &[doubled]).op("Unheard", &[doubled], &[a]).op("Unheard", &[a], &[b]);
    graph.op("FlexUnheard", &[b], &[y]);
    graph.build()
}

/// `found = WHERE(flags)`, where `flags` is bool [4] and `found` is int64 [?,1]: a size that depends on the data. It
/// also gives back `precise`, a float64 scalar.
pub fn positions() -> Vec<u8> {
    let mut graph = Graph::default();
    let flags = graph.input("flags", Bool, &[4]);
    let found = graph.output("found", I64, &[-1, 1]);
    graph.op("WHERE", &[flags], &[found]);
    let precise = graph.input("precise", F64, &[]);
    graph.add_output(precise);
    graph.build()
}

/// Gives back `levels`, int8 [4] with scale 0.5 and zero point 1.
pub fn quantized() -> Vec<u8> {
    let mut graph = Graph::default();
    let levels = graph.input("levels", I8, &[4]);
    graph.quantize(levels, &[0.5], &[1], 0);
    graph.add_output(levels);
    graph.build()
}

/// Gives back seven scalars, each named for its type: float32, int32, uint8, int64, bool, int16 and int8.
pub fn scalars() -> Vec<u8> {
    let mut graph = Graph::default();
    for dtype in [F32, I32, U8, I64, Bool, I16, I8] {
        let input = graph.input(dtype.name(), dtype, &[]);
        graph.add_output(input);
    }
    graph.build()
}

/// The signature `add`, which is also the primary graph, gives `total = sum + amount` on float32 [2]. The signature
/// `double` gives `doubled = sum + sum`.
pub fn running_sum() -> Vec<u8> {
    let mut add = Graph::default();
    let sum = add.input("sum", F32, &[2]);
    let amount = add.input("amount", F32, &[2]);
    let total = add.output("total", F32, &[2]);
    add.op("ADD", &[sum, amount], &[total]);

    let mut double = Graph::default();
    let other_sum = double.input("sum", F32, &[2]);
    let doubled = double.output("doubled", F32, &[2]);
    double.op("ADD", &[other_sum, other_sum], &[doubled]);
    File::new([add, double])
        .signature("add", 0, &[("sum", sum), ("amount", amount)], &[("total", total)])
        .signature("double", 1, &[("sum", other_sum)], &[("doubled", doubled)])
        .build()
}

/// `picked = words[indices]`, where `words` is string [?] and `indices` is int32 [?].
pub fn strings() -> Vec<u8> {
    let mut graph = Graph::default();
    let words = graph.input("words", String, &[-1]);
    let indices = graph.input("indices", I32, &[-1]);
    let picked = graph.output("picked", String, &[-1]);
    graph.op("GATHER", &[words, indices], &[picked]);
    graph.build()
}

/// Steps a recurrent cell twice in each invoke: `state = x + state / 2`. Outputs both steps' results.
pub fn leaky_sum() -> Vec<u8> {
    let mut graph = Graph::default();
    let x = graph.input("x", F32, &[-1, 1]);
    let state = graph.variable("state", &[1, 1]);
    let one = graph.constant("one", &[1, 1], &[1f32]);
    let half = graph.constant("half", &[1, 1], &[0.5f32]);
    let bias = graph.constant("bias", &[1], &[0f32]);
    for name in ["first", "second"] {
        let result = graph.output(name, F32, &[-1, 1]);
        graph.op("RNN", &[x, one, half, bias, state], &[result]);
    }
    graph.build()
}

/// All in int8. The signature `layers`, which is also the primary graph, has a convolution and then a depthwise one on
/// `x`, of [?,?,?,4]. The signature `double` adds an `x` of that shape to itself.
pub fn byte_layers(depthwise_zero_point: i64) -> Vec<u8> {
    const IMAGE: [i32; 4] = [-1, -1, -1, 4];
    let strides = || vec![(1, Field::I32(1)), (2, Field::I32(1))];
    let weights: Vec<i8> = (0..36).map(|index| index % 7 - 3).collect();
    let [mut layers, mut double]: [Graph; 2] = Default::default();

    let x = layers.input("x", I8, &IMAGE);
    let mixed = layers.tensor("mixed", I8, &IMAGE);
    let y = layers.output("y", I8, &IMAGE);
    let mixing = layers.constant("mixing", &[4, 1, 1, 4], &weights[..16]);
    let window = layers.constant("window", &[1, 3, 3, 4], &weights);
    for tensor in [x, mixed, y, mixing] {
        layers.quantize(tensor, &[0.125], &[0], 0);
    }
    layers.quantize(window, &[0.125], &[depthwise_zero_point], 0);
    layers.op("CONV_2D", &[x, mixing], &[mixed]).options(strides());
    layers.op("DEPTHWISE_CONV_2D", &[mixed, window], &[y]).options(strides());

    let term = double.input("x", I8, &IMAGE);
    let sum = double.output("sum", I8, &IMAGE);
    double.quantize(term, &[0.125], &[0], 0);
    double.quantize(sum, &[0.25], &[1], 0);
    double.op("ADD", &[term, term], &[sum]);
    File::new([layers, double])
        .signature("layers", 0, &[("x", x)], &[("y", y)])
        .signature("double", 1, &[("x", term)], &[("sum", sum)])
        .build()
}
