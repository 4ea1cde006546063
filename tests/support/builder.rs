//! Builds `.tflite` files.

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};
use serin::{DType, Element};

#[path = "../../src/import/tflite/names.rs"]
mod names;

/// The fields of a FlatBuffers table, each with its number.
pub type Table = Vec<(u16, Field)>;

#[derive(Clone)]
pub enum Field {
    I8(i8),
    I32(i32),
    I64(i64),
    F32(f32),
    Bytes(Vec<u8>),
    I32s(Vec<i32>),
    I64s(Vec<i64>),
    F32s(Vec<f32>),
    Table(Table),
    Tables(Vec<Table>),
    /// A vector that refers to one table many times.
    Repeated(Table, usize),
}

use Field::*;

pub fn text(text: &str) -> Field {
    Bytes(text.into())
}

fn write_table(builder: &mut FlatBufferBuilder<'_>, table: &Table) -> WIPOffset<UnionWIPOffset> {
    let offsets: Vec<_> = table.iter().map(|(_, field)| write_out_of_line(builder, field)).collect();
    let start = builder.start_table();
    for ((number, field), offset) in table.iter().zip(offsets) {
        let slot = flatbuffers::field_index_to_field_offset(*number);
        match *field {
            I8(value) => builder.push_slot_always(slot, value),
            I32(value) => builder.push_slot_always(slot, value),
            I64(value) => builder.push_slot_always(slot, value),
            F32(value) => builder.push_slot_always(slot, value),
            _ => builder.push_slot_always(slot, offset.unwrap()),
        }
    }
    builder.end_table(start).as_union_value()
}

fn write_out_of_line(builder: &mut FlatBufferBuilder<'_>, field: &Field) -> Option<WIPOffset<UnionWIPOffset>> {
    let tables = match field {
        I8(_) | I32(_) | I64(_) | F32(_) => return None,
        Bytes(bytes) => return Some(builder.create_byte_string(bytes).as_union_value()),
        I32s(values) => return Some(builder.create_vector(values).as_union_value()),
        I64s(values) => return Some(builder.create_vector(values).as_union_value()),
        F32s(values) => return Some(builder.create_vector(values).as_union_value()),
        Field::Table(table) => return Some(write_table(builder, table)),
        Tables(tables) => tables.iter().map(|table| write_table(builder, table)).collect(),
        Repeated(table, count) => vec![write_table(builder, table); *count],
    };
    Some(builder.create_vector(&tables).as_union_value())
}

/// The file whose root is this table.
pub fn serialize(root: &Table) -> Vec<u8> {
    let mut builder = FlatBufferBuilder::new();
    let root = write_table(&mut builder, root);
    builder.finish(root, Some("TFL3"));
    builder.finished_data().to_vec()
}

/// One subgraph. Tensors are known by their numbers, and a size of -1 is a free dimension.
#[derive(Clone, Default)]
pub struct Graph {
    tensors: Vec<(Table, Option<Vec<u8>>)>,
    operators: Vec<(String, Table)>,
    inputs: Vec<i32>,
    outputs: Vec<i32>,
}

impl Graph {
    pub fn tensor(&mut self, name: &str, dtype: DType, shape: &[i32]) -> i32 {
        const TYPES: &str = "float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 \
            uint64 resource variant uint32 uint16 int4 bfloat16 int2 uint4";
        let code = TYPES.split(' ').position(|name| name == dtype.name()).unwrap() as i8;
        let sizes = I32s(shape.iter().map(|&size| if size < 0 { 1 } else { size }).collect());
        let table = vec![(0, sizes), (1, I8(code)), (3, text(name)), (7, I32s(shape.to_vec())), (8, I8(1))];
        self.tensors.push((table, None));
        self.tensors.len() as i32 - 1
    }

    pub fn input(&mut self, name: &str, dtype: DType, shape: &[i32]) -> i32 {
        let tensor = self.tensor(name, dtype, shape);
        self.inputs.push(tensor);
        tensor
    }

    pub fn output(&mut self, name: &str, dtype: DType, shape: &[i32]) -> i32 {
        let tensor = self.tensor(name, dtype, shape);
        self.add_output(tensor);
        tensor
    }

    pub fn add_output(&mut self, tensor: i32) {
        self.outputs.push(tensor);
    }

    pub fn add_input(&mut self, tensor: i32) {
        self.inputs.push(tensor);
    }

    pub fn constant<T: Element>(&mut self, name: &str, shape: &[i32], values: &[T]) -> i32 {
        let tensor = self.tensor(name, T::DTYPE, shape);
        self.tensors[tensor as usize].1 = Some(bytemuck::cast_slice(values).to_vec());
        tensor
    }

    pub fn quantize(&mut self, tensor: i32, scales: &[f32], zero_points: &[i64], axis: i32) {
        let table = vec![(2, F32s(scales.to_vec())), (3, I64s(zero_points.to_vec())), (6, I32(axis))];
        self.tensors[tensor as usize].0.push((4, Field::Table(table)));
    }

    /// Makes a constant sparse: its values are then only those that are present.
    pub fn sparsify(&mut self, tensor: i32, layout: Table) {
        self.tensors[tensor as usize].0.push((6, Field::Table(layout)));
    }

    /// Sets a field of a tensor's table, by its number in the schema.
    pub fn set_field(&mut self, tensor: i32, number: u16, field: Field) {
        let table = &mut self.tensors[tensor as usize].0;
        table.retain(|(other, _)| *other != number);
        table.push((number, field));
    }

    /// A float tensor that keeps its value from one invoke to the next.
    pub fn variable(&mut self, name: &str, shape: &[i32]) -> i32 {
        let tensor = self.tensor(name, DType::F32, shape);
        self.tensors[tensor as usize].0.push((5, I8(1)));
        tensor
    }

    /// Adds a builtin operator, or a custom one if no builtin has the name. An input of -1 is absent.
    pub fn op(&mut self, name: &str, inputs: &[i32], outputs: &[i32]) -> &mut Self {
        self.operators.push((name.to_owned(), vec![(1, I32s(inputs.to_vec())), (2, I32s(outputs.to_vec()))]));
        self
    }

    /// Gives the last operator builtin options.
    pub fn options(&mut self, options: Table) {
        self.operators.last_mut().unwrap().1.push((4, Field::Table(options)));
    }

    /// Gives the last operator custom options.
    pub fn custom_options(&mut self, options: &[u8]) {
        self.operators.last_mut().unwrap().1.push((5, Bytes(options.to_vec())));
    }

    /// The file that holds this graph alone.
    pub fn build(self) -> Vec<u8> {
        File::new([self]).build()
    }
}

/// A whole model.
pub struct File {
    graphs: Vec<Graph>,
    signatures: Vec<Table>,
    metadata: Vec<(String, Vec<u8>)>,
}

impl File {
    pub fn new(graphs: impl Into<Vec<Graph>>) -> Self {
        Self { graphs: graphs.into(), signatures: Vec::new(), metadata: Vec::new() }
    }

    pub fn signature(mut self, name: &str, graph: i32, inputs: &[(&str, i32)], outputs: &[(&str, i32)]) -> Self {
        let map =
            |ends: &[(&str, i32)]| Tables(ends.iter().map(|end| vec![(0, text(end.0)), (1, I32(end.1))]).collect());
        self.signatures.push(vec![(0, map(inputs)), (1, map(outputs)), (2, text(name)), (4, I32(graph))]);
        self
    }

    pub fn metadata(mut self, name: &str, bytes: &[u8]) -> Self {
        self.metadata.push((name.to_owned(), bytes.to_vec()));
        self
    }

    pub fn build(self) -> Vec<u8> {
        serialize(&self.root())
    }

    pub fn root(self) -> Table {
        let mut buffers = vec![Table::new()];
        let mut codes = Vec::new();
        let mut graphs = Vec::new();
        let mut add_buffer = |bytes| {
            buffers.push(vec![(0, Bytes(bytes))]);
            I32(buffers.len() as i32 - 1)
        };
        for Graph { tensors, operators, inputs, outputs } in self.graphs {
            let tensors = tensors.into_iter().map(|(mut table, data)| {
                table.extend(data.map(|bytes| (2, add_buffer(bytes))));
                table
            });
            let operators = operators.into_iter().map(|(name, mut table)| {
                table.push((0, I32(codes.len() as i32)));
                let code = |name: &str| names::BUILTIN_NAMES.iter().position(|&builtin| builtin == name);
                codes.push(vec![(1, text(&name)), (3, I32(code(&name).or(code("CUSTOM")).unwrap() as i32))]);
                table
            });
            let tensors = Tables(tensors.collect());
            let operators = Tables(operators.collect());
            graphs.push(vec![(0, tensors), (1, I32s(inputs)), (2, I32s(outputs)), (3, operators)]);
        }
        let metadata = self.metadata.into_iter().map(|(name, bytes)| vec![(0, text(&name)), (1, add_buffer(bytes))]);
        let metadata = Tables(metadata.collect());
        let signatures = Tables(self.signatures);
        let codes = Tables(codes);
        let graphs = Tables(graphs);
        let buffers = Tables(buffers);
        vec![(0, I32(3)), (1, codes), (2, graphs), (4, buffers), (6, metadata), (7, signatures)]
    }
}
