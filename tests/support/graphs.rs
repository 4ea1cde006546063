//! A small TF.js model that the tests of every language's API share.

const MODEL: &str = r#"{
  "format": "graph-model",
  "modelTopology": {
    "versions": {"producer": 175, "minConsumer": 12},
    "node": [
      {"name": "x", "op": "Placeholder",
       "attr": {"dtype": {"type": "DT_FLOAT"}, "shape": {"shape": {"dim": [{"size": "-1"}, {"size": "2"}]}}}},
      {"name": "w", "op": "Const", "attr": {"value": {"tensor": {"dtype": "DT_FLOAT"}}}},
      {"name": "product", "op": "MatMul", "input": ["x", "w"]},
      {"name": "y", "op": "Relu", "input": ["product"]}
    ]
  },
  "weightsManifest": [
    {"paths": ["shard1.bin", "shard2.bin"], "weights": [{"name": "w", "shape": [2, 2], "dtype": "float32"}]}
  ]
}"#;

/// The files of `y = relu(x * [[1, -2], [3, 4]])`, whose weights straddle two shards.
pub fn sharded() -> Vec<(&'static str, Vec<u8>)> {
    let weights: Vec<u8> = [1f32, -2.0, 3.0, 4.0].into_iter().flat_map(f32::to_le_bytes).collect();
    vec![("model.json", MODEL.into()), ("shard1.bin", weights[..6].to_vec()), ("shard2.bin", weights[6..].to_vec())]
}
