//! A `.tflite` file as a tree that can be changed and written again.

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};

use super::values::word;

/// A table's fields, by number. A number of any width is written as eight bytes, of which a reader takes the lowest.
#[derive(Clone, Default)]
pub struct Table(pub Vec<Field>);

#[derive(Clone, Default)]
pub enum Field {
    #[default]
    Absent,
    Number(i64),
    /// The width of an element, and the bytes.
    Vector(usize, Vec<u8>),
    Table(Table),
    Tables(Vec<Table>),
}

/// The fields of a table that are not numbers.
type Schema = &'static [(usize, Kind)];

#[derive(Clone, Copy)]
enum Kind {
    Vector(usize),
    Table(Schema),
    Tables(Schema),
    /// A table whose schema follows from the number in the field before it.
    Union(fn(i64) -> Schema),
    Dropped,
}

use Kind::{Dropped, Tables, Union, Vector};

const TEXT: Kind = Vector(1);
const INTS: Kind = Vector(4);
const LONGS: Kind = Vector(8);

const MODEL: Schema = &[
    (1, Tables(&[(1, TEXT)])),
    (2, Tables(&[(0, Tables(TENSOR)), (1, INTS), (2, INTS), (3, Tables(OPERATOR)), (4, Dropped)])),
    (3, Dropped),
    (4, Tables(&[(0, TEXT)])),
    (5, Dropped),
    (6, Tables(&[(0, TEXT)])),
    (7, Tables(&[(0, Tables(&[(0, TEXT)])), (1, Tables(&[(0, TEXT)])), (2, TEXT), (3, Dropped)])),
];
const TENSOR: Schema =
    &[(0, INTS), (3, TEXT), (4, Kind::Table(QUANTIZATION)), (6, Kind::Table(SPARSITY)), (7, INTS), (9, Dropped)];
const QUANTIZATION: Schema = &[(0, Dropped), (1, Dropped), (2, INTS), (3, LONGS), (5, Kind::Table(&[]))];
const SPARSITY: Schema = &[(0, INTS), (1, INTS), (2, Tables(&[(3, Union(indices)), (5, Union(indices))]))];
const OPERATOR: Schema =
    &[(1, INTS), (2, INTS), (4, Union(options)), (5, TEXT), (7, Dropped), (8, INTS), (12, Union(later_options))];

fn indices(kind: i64) -> Schema {
    match kind {
        1 => &[(0, INTS)],
        2 => &[(0, Vector(2))],
        _ => &[(0, TEXT)],
    }
}

/// Those of `Reshape`, `Squeeze`, `Bucketize` and `VarHandle` have vectors.
fn options(kind: i64) -> Schema {
    match kind {
        17 | 30 | 115 => &[(0, INTS)],
        111 => &[(0, TEXT), (1, TEXT)],
        _ => &[],
    }
}

/// Those of StableHLO's `Scatter`, `Pad`, `ReduceWindow`, `Gather`, `Composite` and `Case`.
fn later_options(kind: i64) -> Schema {
    match kind {
        7 => &[(1, LONGS), (2, LONGS), (3, LONGS)],
        10 => &[(0, LONGS), (1, LONGS), (2, LONGS)],
        13 => &[(0, LONGS), (1, LONGS), (2, LONGS), (3, LONGS), (4, LONGS)],
        16 => &[(0, LONGS), (1, LONGS), (2, LONGS), (4, LONGS)],
        21 => &[(0, TEXT), (2, TEXT)],
        23 => &[(0, INTS)],
        _ => &[],
    }
}

struct Reader<'a> {
    file: &'a [u8],
    /// Bounds what a damaged file unfolds to.
    allowance: usize,
}

impl Reader<'_> {
    fn number(&self, at: usize, width: usize) -> Option<usize> {
        usize::try_from(word(self.file.get(at..at + width)?, width)).ok()
    }

    fn follow(&self, at: usize) -> Option<usize> {
        Some(at + self.number(at, 4)?)
    }

    fn table(&mut self, at: usize, schema: Schema) -> Option<Table> {
        self.allowance = self.allowance.checked_sub(4)?;
        let layout = usize::try_from(at as i64 - word(self.file.get(at..)?, 4)).ok()?;
        let slots = (4..self.number(layout, 2)?.min(64)).step_by(2).map(|slot| self.number(layout + slot, 2));
        let offsets = slots.collect::<Option<Vec<_>>>()?;
        let size = self.number(layout + 2, 2)?;
        let mut table = Table::default();
        for (number, &offset) in offsets.iter().enumerate() {
            let start = || self.follow(at + offset);
            let field = match schema.iter().find(|field| field.0 == number).map(|field| field.1) {
                _ if offset == 0 => Field::Absent,
                Some(Dropped) => Field::Absent,
                Some(Kind::Table(schema)) => Field::Table(self.table(start()?, schema)?),
                Some(Union(schema)) => Field::Table(self.table(start()?, schema(table.number(number - 1) & 0xff))?),
                Some(Tables(schema)) => {
                    let start = start()?;
                    let len = self.number(start, 4)?;
                    let items = (1..=len).map(|index| self.table(self.follow(start + 4 * index)?, schema));
                    Field::Tables(items.collect::<Option<_>>()?)
                }
                Some(Vector(width)) => {
                    let bytes = self.file.get(start()? + 4..)?.get(..self.number(start()?, 4)? * width)?;
                    self.allowance = self.allowance.checked_sub(bytes.len())?;
                    Field::Vector(width, bytes.to_vec())
                }
                // A number reaches as far as the next field.
                None => {
                    let end = offsets.iter().copied().filter(|&next| next > offset).min().unwrap_or(size);
                    Field::Number(word(self.file.get(at + offset..)?, end.saturating_sub(offset).clamp(1, 8)))
                }
            };
            table.0.push(field);
        }
        Some(table)
    }
}

impl Table {
    pub fn read_model(file: &[u8]) -> Option<Self> {
        let mut reader = Reader { file, allowance: 4 * file.len() };
        reader.table(reader.follow(0).filter(|_| file.get(4..8) == Some(b"TFL3"))?, MODEL)
    }

    pub fn write_model(&self) -> Vec<u8> {
        let mut builder = FlatBufferBuilder::with_capacity(8192);
        let root = self.write(&mut builder);
        builder.finish(root, Some("TFL3"));
        builder.finished_data().to_vec()
    }

    fn write(&self, builder: &mut FlatBufferBuilder<'_>) -> WIPOffset<UnionWIPOffset> {
        let offsets: Vec<_> = self.0.iter().map(|field| field.write_out_of_line(builder)).collect();
        let start = builder.start_table();
        for (slot, (field, offset)) in (4..).step_by(2).zip(self.0.iter().zip(offsets)) {
            match (field, offset) {
                (Field::Number(number), _) => builder.push_slot_always(slot, *number),
                (_, Some(offset)) => builder.push_slot_always(slot, offset),
                _ => {}
            }
        }
        builder.end_table(start).as_union_value()
    }

    pub fn field(&mut self, number: usize) -> &mut Field {
        self.0.resize_with(self.0.len().max(number + 1), Field::default);
        &mut self.0[number]
    }

    pub fn number(&self, number: usize) -> i64 {
        if let Some(Field::Number(value)) = self.0.get(number) { *value } else { 0 }
    }

    pub fn ints(&self, number: usize) -> Vec<i64> {
        let Some(Field::Vector(width, bytes)) = self.0.get(number) else { return Vec::new() };
        bytes.chunks(*width).map(|element| word(element, *width)).collect()
    }

    pub fn set_ints(&mut self, number: usize, width: usize, values: &[i64]) {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width));
        *self.field(number) = Field::Vector(width, bytes.collect());
    }

    /// This and the next two add the field if it is absent.
    pub fn bytes(&mut self, number: usize) -> &mut Vec<u8> {
        let field = self.field(number);
        if !matches!(field, Field::Vector(..)) {
            *field = Field::Vector(1, Vec::new());
        }
        if let Field::Vector(_, bytes) = field { bytes } else { unreachable!() }
    }

    pub fn table(&mut self, number: usize) -> &mut Self {
        let field = self.field(number);
        if !matches!(field, Field::Table(_)) {
            *field = Field::Table(Self::default());
        }
        if let Field::Table(table) = field { table } else { unreachable!() }
    }

    pub fn tables(&mut self, number: usize) -> &mut Vec<Self> {
        let field = self.field(number);
        if !matches!(field, Field::Tables(_)) {
            *field = Field::Tables(Vec::new());
        }
        if let Field::Tables(tables) = field { tables } else { unreachable!() }
    }
}

impl Field {
    fn write_out_of_line(&self, builder: &mut FlatBufferBuilder<'_>) -> Option<WIPOffset<UnionWIPOffset>> {
        Some(match self {
            Self::Absent | Self::Number(_) => return None,
            Self::Vector(1, bytes) => builder.create_byte_string(bytes).as_union_value(),
            Self::Vector(2, bytes) => {
                builder.create_vector(&bytemuck::pod_collect_to_vec::<u8, u16>(bytes)).as_union_value()
            }
            Self::Vector(4, bytes) => {
                builder.create_vector(&bytemuck::pod_collect_to_vec::<u8, u32>(bytes)).as_union_value()
            }
            Self::Vector(_, bytes) => {
                builder.create_vector(&bytemuck::pod_collect_to_vec::<u8, u64>(bytes)).as_union_value()
            }
            Self::Table(table) => table.write(builder),
            Self::Tables(tables) => {
                let offsets: Vec<_> = tables.iter().map(|table| table.write(builder)).collect();
                builder.create_vector(&offsets).as_union_value()
            }
        })
    }
}
