//! Serialised `tf.Example` records.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

use crate::error::{Result, err};
use crate::tensor::Tensor;

#[derive(Message)]
pub(in crate::pipeline) struct Example {
    #[prost(message, required, tag = "1")]
    features: Features,
}

#[derive(Message)]
struct Features {
    #[prost(btree_map = "string, message", tag = "1")]
    by_key: BTreeMap<String, Feature>,
}

#[derive(PartialEq, Message)]
struct Feature {
    #[prost(oneof = "List", tags = "1, 2, 3")]
    list: Option<List>,
}

#[derive(PartialEq, Oneof)]
enum List {
    #[prost(message, tag = "1")]
    Bytes(BytesList),
    #[prost(message, tag = "2")]
    Floats(FloatList),
    #[prost(message, tag = "3")]
    Integers(IntegerList),
}

#[derive(PartialEq, Message)]
struct BytesList {
    #[prost(bytes = "vec", repeated, tag = "1")]
    values: Vec<Vec<u8>>,
}

#[derive(PartialEq, Message)]
struct FloatList {
    #[prost(float, repeated, tag = "1")]
    values: Vec<f32>,
}

#[derive(PartialEq, Message)]
struct IntegerList {
    #[prost(int64, repeated, tag = "1")]
    values: Vec<i64>,
}

impl Example {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes).map_err(|error| err!(InvalidValue, "this is not a serialised tf.Example: {error}"))
    }

    /// A feature's list, as a tensor of one axis.
    pub fn pick(&self, key: &str) -> Result<Option<Tensor>> {
        let list = self.features.by_key.get(key).and_then(|feature| feature.list.as_ref());
        let tensor = list.map(|list| match list {
            List::Bytes(BytesList { values }) => Tensor::from_strings([values.len()], values),
            List::Floats(FloatList { values }) => Tensor::from_slice([values.len()], values),
            List::Integers(IntegerList { values }) => Tensor::from_slice([values.len()], values),
        });
        tensor.transpose()
    }
}
