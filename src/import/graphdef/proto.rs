//! The fields of TensorFlow's protocol buffers that inference needs.

use std::collections::BTreeMap;

use prost::bytes::Bytes;
use prost::{Message, Oneof};

#[derive(Message)]
pub(super) struct GraphDef {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<NodeDef>,
    #[prost(message, optional, tag = "2")]
    pub library: Option<Library>,
    #[prost(message, optional, tag = "4")]
    pub versions: Option<Versions>,
}

#[derive(Message)]
pub(super) struct Versions {
    #[prost(int32, tag = "1")]
    pub producer: i32,
    #[prost(int32, tag = "2")]
    pub min_consumer: i32,
}

#[derive(Message)]
pub(super) struct NodeDef {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub op: String,
    #[prost(string, repeated, tag = "3")]
    pub inputs: Vec<String>,
    #[prost(btree_map = "string, message", tag = "5")]
    pub attrs: BTreeMap<String, AttrValue>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct AttrValue {
    #[prost(oneof = "Attr", tags = "1, 2, 3, 4, 5, 6, 7, 8, 10")]
    pub value: Option<Attr>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(super) enum Attr {
    #[prost(message, boxed, tag = "1")]
    List(Box<AttrList>),
    #[prost(bytes = "vec", tag = "2")]
    Text(Vec<u8>),
    #[prost(int64, tag = "3")]
    Int(i64),
    #[prost(float, tag = "4")]
    Float(f32),
    #[prost(bool, tag = "5")]
    Bool(bool),
    #[prost(int32, tag = "6")]
    Type(i32),
    #[prost(message, tag = "7")]
    Shape(TensorShape),
    #[prost(message, boxed, tag = "8")]
    Tensor(Box<TensorProto>),
    #[prost(message, tag = "10")]
    Function(Named),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct AttrList {
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub texts: Vec<Vec<u8>>,
    #[prost(int64, repeated, tag = "3")]
    pub ints: Vec<i64>,
    #[prost(float, repeated, tag = "4")]
    pub floats: Vec<f32>,
    #[prost(int32, repeated, tag = "6")]
    pub types: Vec<i32>,
    #[prost(message, repeated, tag = "7")]
    pub shapes: Vec<TensorShape>,
    #[prost(message, repeated, tag = "9")]
    pub functions: Vec<Named>,
}

/// A function that an attribute refers to, or one of a function's arguments or results.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Named {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct TensorShape {
    #[prost(message, repeated, tag = "2")]
    pub dims: Vec<Dimension>,
    #[prost(bool, tag = "3")]
    pub unknown_rank: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Dimension {
    #[prost(int64, tag = "1")]
    pub size: i64,
}

/// The values are either in `content` or in the list for their type, where the last one stands for any that are
/// left out.
#[derive(Clone, PartialEq, Message)]
pub(super) struct TensorProto {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<TensorShape>,
    #[prost(bytes = "bytes", tag = "4")]
    pub content: Bytes,
    #[prost(float, repeated, tag = "5")]
    pub floats: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    pub doubles: Vec<f64>,
    #[prost(int64, repeated, tag = "7")]
    pub ints: Vec<i64>,
    #[prost(bytes = "vec", repeated, tag = "8")]
    pub strings: Vec<Vec<u8>>,
    #[prost(float, repeated, tag = "9")]
    pub complex_floats: Vec<f32>,
    #[prost(int64, repeated, tag = "10")]
    pub longs: Vec<i64>,
    #[prost(int64, repeated, tag = "11")]
    pub bools: Vec<i64>,
    #[prost(double, repeated, tag = "12")]
    pub complex_doubles: Vec<f64>,
    #[prost(int64, repeated, tag = "13")]
    pub half_bits: Vec<i64>,
    #[prost(int64, repeated, tag = "16")]
    pub unsigned_ints: Vec<i64>,
    #[prost(int64, repeated, tag = "17")]
    pub unsigned_longs: Vec<i64>,
}

#[derive(Message)]
pub(super) struct Library {
    #[prost(message, repeated, tag = "1")]
    pub functions: Vec<FunctionDef>,
}

#[derive(Message)]
pub(super) struct FunctionDef {
    #[prost(message, optional, tag = "1")]
    pub signature: Option<FunctionSignature>,
    #[prost(message, repeated, tag = "3")]
    pub nodes: Vec<NodeDef>,
    /// The tensor behind each result.
    #[prost(btree_map = "string, string", tag = "4")]
    pub results: BTreeMap<String, String>,
    /// Nodes that run although no result needs them.
    #[prost(btree_map = "string, string", tag = "6")]
    pub control_results: BTreeMap<String, String>,
}

#[derive(Message)]
pub(super) struct FunctionSignature {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub arguments: Vec<Named>,
    #[prost(message, repeated, tag = "3")]
    pub results: Vec<Named>,
}
