//! Changes the options, shapes, types, wiring, quantisation and constants of a `.tflite` model.

use fastrand::Rng;
use serin::DType::{self, *};

use super::Mutator;
use super::flatbuffer::{Field, Table};
use super::values::{self, change_list, pick};

// Field numbers: of the model, a subgraph, a tensor, its quantisation and an operator.
const CODES: usize = 1;
const SUBGRAPHS: usize = 2;
const BUFFERS: usize = 4;
const METADATA: usize = 6;
const TENSORS: usize = 0;
const INPUTS: usize = 1;
const OUTPUTS: usize = 2;
const OPERATORS: usize = 3;
const SHAPE: usize = 0;
const TYPE: usize = 1;
const BUFFER: usize = 2;
const QUANTIZATION: usize = 4;
const SPARSITY: usize = 6;
const SCALES: usize = 2;
const ZERO_POINTS: usize = 3;
const AXIS: usize = 6;
const CODE: usize = 0;
const OPTIONS: usize = 4;
const CUSTOM_OPTIONS: usize = 5;
const LATER_OPTIONS: usize = 12;

/// In the schema's order.
const TYPES: [DType; 21] = [
    F32, F16, I32, U8, I64, String, Bool, I16, Complex64, I8, F64, Complex128, U64, Resource, Variant, U32, U16, I4,
    BF16, I2, U4,
];
const BUILTINS: i64 = 210;
const MOST_CONSTANT_BYTES: usize = 48 << 10;

/// One subgraph, and the lists of the model's that it refers to.
struct Graph<'a> {
    random: &'a mut Rng,
    own: &'a mut Table,
    codes: &'a mut Vec<Table>,
    buffers: &'a mut Vec<Table>,
}

fn one_of<'a, T>(random: &mut Rng, items: &'a mut [T]) -> Option<&'a mut T> {
    items.get_mut(random.usize(..items.len().max(1)))
}

fn dtype(tensor: &Table) -> DType {
    TYPES.get(tensor.number(TYPE) as u8 as usize).copied().unwrap_or(U8)
}

fn index(table: &Table, field: usize) -> usize {
    table.number(field) as u32 as usize
}

impl Mutator<'_> {
    pub fn operators(&mut self, file: &[u8]) -> Option<Vec<u8>> {
        let mut model = Table::read_model(file)?;
        let mut changes = self.count();
        // A change that finds nothing to work on does not count.
        for _ in 0..20 {
            if changes > 0 && self.change_model(&mut model).is_some() {
                changes -= 1;
            }
        }
        Some(model.write_model())
    }

    /// Changes the bytes of one of the blobs beside the graph.
    pub fn metadata(&mut self, file: &[u8]) -> Option<Vec<u8>> {
        let mut model = Table::read_model(file)?;
        let buffer = index(one_of(&mut self.random, model.tables(METADATA))?, 1);
        let blob = model.tables(BUFFERS).get_mut(buffer)?.bytes(0);
        *blob = self.bytes(blob);
        Some(model.write_model())
    }

    fn change_model(&mut self, model: &mut Table) -> Option<()> {
        let kind = self.random.u8(..100);
        if kind < 3 {
            return change_anything(&mut self.random, model);
        }
        let [mut codes, mut buffers] = [CODES, BUFFERS].map(|field| std::mem::take(model.tables(field)));
        let mut random = self.random.fork();
        let changed = one_of(&mut random, model.tables(SUBGRAPHS)).and_then(|own| {
            let mut graph = Graph { random: &mut random, own, codes: &mut codes, buffers: &mut buffers };
            match kind {
                ..24 => graph.change_options(self),
                24..48 => graph.change_shape(),
                48..56 => graph.change_type(),
                56..66 => graph.change_quantization(),
                66..82 => graph.change_values(self),
                82..88 => graph.toggle_input(),
                88..93 => graph.rewire(),
                93..96 => graph.change_code(),
                _ => graph.graft(Table::read_model(self.donor)?),
            }
        });
        *model.tables(CODES) = codes;
        *model.tables(BUFFERS) = buffers;
        changed
    }
}

/// Changes a field at any depth.
fn change_anything(random: &mut Rng, table: &mut Table) -> Option<()> {
    let number = random.usize(..table.0.len() + 2);
    match table.field(number) {
        field @ Field::Absent => *field = Field::Number(values::int(random, 0)),
        field if random.u8(..20) == 0 => *field = Field::Absent,
        Field::Number(value) => {
            let mut bytes = value.to_le_bytes();
            values::change_word(random, &mut bytes, 8);
            *value = i64::from_le_bytes(bytes);
        }
        Field::Table(table) => change_anything(random, table)?,
        Field::Tables(tables) if random.u8(..8) == 0 => change_list(random, tables, Table::default()),
        Field::Tables(tables) => one_of(random, tables).and_then(|table| change_anything(random, table))?,
        &mut Field::Vector(width, _) => {
            let mut items = table.ints(number);
            let spare = values::int(random, 1);
            match one_of(random, &mut items) {
                Some(item) if random.u8(..4) > 0 => *item = values::int(random, *item),
                _ => change_list(random, &mut items, spare),
            }
            table.set_ints(number, width, &items);
        }
    }
    Some(())
}

impl Graph<'_> {
    /// A tensor that an operator reads, since the shapes of the others are not used.
    fn operand(&mut self) -> Option<usize> {
        let mut inputs = one_of(self.random, self.own.tables(OPERATORS))?.ints(INPUTS);
        usize::try_from(*one_of(self.random, &mut inputs)?).ok().filter(|&at| at < self.own.tables(TENSORS).len())
    }

    fn data(&mut self, tensor: usize) -> Option<&mut Vec<u8>> {
        let buffer = index(&self.own.tables(TENSORS)[tensor], BUFFER);
        Some(self.buffers.get_mut(buffer)?.bytes(0)).filter(|data| !data.is_empty())
    }

    /// Gives a tensor values that fit its type and shape. If those would be too many, it becomes an input.
    fn refit(&mut self, at: usize, refill: bool) {
        let old = self.data(at).cloned().unwrap_or_default();
        let tensor = &mut self.own.tables(TENSORS)[at];
        let count = tensor.ints(SHAPE).iter().fold(1usize, |count, &size| count.saturating_mul(size.max(0) as usize));
        let dtype = dtype(tensor);
        let buffer = self.buffers.len().max(1);
        let len = count.saturating_mul(if dtype == String { 64 } else { dtype.bits() }).div_ceil(8);
        if len > MOST_CONSTANT_BYTES {
            *tensor.field(BUFFER) = Field::Absent;
            let inputs = self.own.ints(INPUTS).into_iter().filter(|&input| input != at as i64);
            return self.own.set_ints(INPUTS, 4, &inputs.chain([at as i64]).collect::<Vec<_>>());
        }
        let mut data = old.clone();
        data.resize(len, 0);
        if dtype == String {
            let strings: Vec<_> = (0..count).map(|_| pick(self.random, values::TEXTS)).collect();
            data = serin::TensorBuf::from_strings(&[count], &strings).unwrap().view().bytes().to_vec();
        } else if refill || old.is_empty() {
            values::fill(self.random, dtype, &mut data);
        } else {
            values::repeat(&mut data, old.len());
        }
        *tensor.field(BUFFER) = Field::Number(buffer as i64);
        *tensor.field(SPARSITY) = Field::Absent;
        self.buffers.resize(buffer + 1, Table::default());
        *self.buffers[buffer].bytes(0) = data;
    }

    fn change_options(&mut self, mutator: &mut Mutator<'_>) -> Option<()> {
        let operator = one_of(self.random, self.own.tables(OPERATORS))?;
        if !operator.ints(CUSTOM_OPTIONS).is_empty() {
            let options = operator.bytes(CUSTOM_OPTIONS);
            *options = mutator.bytes(options);
            return Some(());
        }
        let field =
            [LATER_OPTIONS, OPTIONS].into_iter().find(|&field| matches!(operator.field(field), Field::Table(_)));
        change_anything(self.random, operator.table(field?))
    }

    /// Changes one tensor's shape, or all the shapes alike, which keeps them consistent.
    fn change_shape(&mut self) -> Option<()> {
        let chosen = self.operand()?;
        let old = self.own.tables(TENSORS)[chosen].ints(SHAPE);
        let axis = self.random.usize(..old.len().max(1));
        let size = old.get(axis).copied().unwrap_or(1);
        let kind = self.random.u8(..10);
        let new_size = values::size(self.random, size);
        let mut new = old.clone();
        match new.get_mut(axis) {
            Some(size) if self.random.u8(..4) > 0 => *size = new_size,
            _ => change_list(self.random, &mut new, if kind.is_multiple_of(2) { 1 } else { new_size }),
        }
        for at in 0..self.own.tables(TENSORS).len() {
            let tensor = &mut self.own.tables(TENSORS)[at];
            let before = tensor.ints(SHAPE);
            let after = match kind {
                0..4 if size != 1 => before.iter().map(|&own| if own == size { new_size } else { own }).collect(),
                _ if at == chosen || (kind < 7 && before == old) => new.clone(),
                _ => continue,
            };
            if after == before {
                continue;
            }
            tensor.set_ints(SHAPE, 4, &after);
            if let Field::Table(quantization) = tensor.field(QUANTIZATION)
                && quantization.ints(SCALES).len() > 1
                && let Some(&channels @ 0..1000) = after.get(index(quantization, AXIS))
            {
                for (field, width) in [(SCALES, 4), (ZERO_POINTS, 8)] {
                    let repeated: Vec<_> =
                        quantization.ints(field).into_iter().cycle().take(channels as usize).collect();
                    quantization.set_ints(field, width, &repeated);
                }
            }
            if self.data(at).is_some() {
                self.refit(at, false);
            }
        }
        Some(())
    }

    /// Changes the type of one tensor, or of all that have it.
    fn change_type(&mut self) -> Option<()> {
        let count = self.own.tables(TENSORS).len();
        let chosen = self.random.usize(..count.max(1));
        let old = dtype(self.own.tables(TENSORS).get(chosen)?);
        let new =
            if self.random.bool() { pick(self.random, &[0, 2, 3, 4, 7, 9]) } else { self.random.usize(..TYPES.len()) };
        let is_general = self.random.u8(..3) > 0;
        for at in 0..count {
            let tensor = &mut self.own.tables(TENSORS)[at];
            if at == chosen || (is_general && dtype(tensor) == old) {
                *tensor.field(TYPE) = Field::Number(new as i64);
                if matches!(TYPES[new], I8 | U8 | I16 | I4) && tensor.table(QUANTIZATION).ints(SCALES).is_empty() {
                    tensor.table(QUANTIZATION).set_ints(SCALES, 4, &[0.05f32.to_bits().into()]);
                }
                match self.data(at).cloned() {
                    // Sizes and indices keep their values.
                    Some(data) if (old, TYPES[new]) == (I32, I64) => {
                        *self.data(at)? = data.chunks(4).flat_map(|int| values::word(int, 4).to_le_bytes()).collect();
                    }
                    Some(_) => self.refit(at, true),
                    None => {}
                }
            }
        }
        Some(())
    }

    fn change_quantization(&mut self) -> Option<()> {
        let random = &mut *self.random;
        let tensors = self.own.tables(TENSORS);
        let tensor = one_of(random, tensors).filter(|tensor| dtype(tensor) != F32 || random.u8(..8) == 0)?;
        let shape = tensor.ints(SHAPE);
        let old = tensor.table(QUANTIZATION).ints(SCALES);
        let quantization = tensor.table(QUANTIZATION);
        let mut scales = old.clone();
        let mut zeros = quantization.ints(ZERO_POINTS);
        scales.resize(scales.len().max(1), 0.05f32.to_bits().into());
        zeros.resize(scales.len(), 0);
        let at = self::pick(random, &[0, scales.len() - 1]);
        match random.u8(..12) {
            0 => scales.clear(),
            1 | 2 => {
                let axis = random.usize(..=shape.len());
                let count = shape.get(axis).map_or(random.usize(1..5), |&size| size.clamp(1, 999) as usize);
                scales = vec![scales[0]; count];
                zeros = vec![zeros[0]; count];
                *quantization.field(AXIS) = Field::Number(axis as i64);
            }
            3 => zeros[at] = values::int(random, zeros[at]),
            4 | 5 => zeros.fill(values::int(random, 0)),
            _ => scales[at] = values::float(random, f32::from_bits(scales[at] as u32)).to_bits().into(),
        }
        quantization.set_ints(SCALES, 4, &scales);
        quantization.set_ints(ZERO_POINTS, 8, &zeros);
        // Many operators want their tensors quantised alike.
        let changed = quantization.clone();
        let is_general = !old.is_empty() && random.u8(..3) == 0;
        let others = tensors.iter_mut().filter(|_| is_general).map(|tensor| tensor.table(QUANTIZATION));
        others.filter(|other| other.ints(SCALES) == old).for_each(|other| *other = changed.clone());
        Some(())
    }

    fn change_values(&mut self, mutator: &mut Mutator<'_>) -> Option<()> {
        let at = self.operand()?;
        let tensor = &mut self.own.tables(TENSORS)[at];
        if let Field::Table(layout) = tensor.field(SPARSITY) {
            return change_anything(self.random, layout);
        }
        let dtype = dtype(tensor);
        let data = self.data(at)?;
        match mutator.random.u8(..8) {
            0 | 1 if dtype == String => *data = mutator.bytes(data),
            _ if dtype == String => self.refit(at, true),
            0 | 1 => values::fill(&mut mutator.random, dtype, data),
            _ => values::change_element(&mut mutator.random, dtype, data),
        }
        Some(())
    }

    /// Makes a constant an input that gets the same values, or the reverse.
    fn toggle_input(&mut self) -> Option<()> {
        let at = self.operand()?;
        let mut inputs = self.own.ints(INPUTS);
        match inputs.iter().position(|&input| input == at as i64) {
            Some(position) => _ = inputs.remove(position),
            None => self.data(at).map(|_| inputs.push(at as i64))?,
        }
        self.own.set_ints(INPUTS, 4, &inputs);
        if self.data(at).is_none() {
            self.refit(at, true);
        }
        Some(())
    }

    fn rewire(&mut self) -> Option<()> {
        let field = pick(self.random, &[INPUTS, INPUTS, OUTPUTS]);
        let tensors = self.own.tables(TENSORS);
        let mut spare = self.random.i64(-1..tensors.len() as i64);
        if field == OUTPUTS && self.random.bool() {
            let unwritten = Table(vec![Field::Absent, Field::Number(one_of(self.random, tensors)?.number(TYPE))]);
            spare = tensors.len() as i64;
            tensors.push(unwritten);
        }
        let owner =
            if self.random.u8(..4) == 0 { &mut *self.own } else { one_of(self.random, self.own.tables(OPERATORS))? };
        let mut ends = owner.ints(field);
        change_list(self.random, &mut ends, spare);
        owner.set_ints(field, 4, &ends);
        Some(())
    }

    fn change_code(&mut self) -> Option<()> {
        *one_of(self.random, self.own.tables(OPERATORS))?.field(CODE) = Field::Number(self.codes.len() as i64);
        self.codes.push(Table::default());
        *self.codes.last_mut()?.field(3) = Field::Number(self.random.i64(0..BUILTINS));
        Some(())
    }

    /// Appends the first subgraph of another model, with its first input joined to an output of this one.
    fn graft(&mut self, mut donor: Table) -> Option<()> {
        let mut other = donor.tables(SUBGRAPHS).first()?.clone();
        let mut outputs = self.own.ints(OUTPUTS);
        let first = self.own.tables(TENSORS).len() as i64;
        let joint = *one_of(self.random, &mut outputs)?;
        let joined = *other.ints(INPUTS).first()?;
        let fits =
            dtype(self.own.tables(TENSORS).get(joint as usize)?) == dtype(other.tables(TENSORS).get(joined as usize)?);
        if !fits || first > 60 {
            return None;
        }
        let moved = |ids: Vec<i64>| -> Vec<i64> {
            ids.into_iter()
                .map(|id| {
                    if id == joined {
                        joint
                    } else if id < 0 {
                        id
                    } else {
                        first + id
                    }
                })
                .collect()
        };
        for mut tensor in std::mem::take(other.tables(TENSORS)) {
            *tensor.field(BUFFER) = Field::Number((self.buffers.len() + index(&tensor, BUFFER)) as i64);
            self.own.tables(TENSORS).push(tensor);
        }
        for mut operator in std::mem::take(other.tables(OPERATORS)) {
            *operator.field(CODE) = Field::Number((self.codes.len() + index(&operator, CODE)) as i64);
            [INPUTS, OUTPUTS].into_iter().for_each(|field| operator.set_ints(field, 4, &moved(operator.ints(field))));
            self.own.tables(OPERATORS).push(operator);
        }
        self.codes.append(donor.tables(CODES));
        self.buffers.append(donor.tables(BUFFERS));
        // A tensor that is no longer an output can be fused away.
        outputs.retain(|&output| output != joint);
        self.own.set_ints(OUTPUTS, 4, &[outputs, moved(other.ints(OUTPUTS))].concat());
        self.own.set_ints(INPUTS, 4, &[&self.own.ints(INPUTS), &moved(other.ints(INPUTS))[1..]].concat());
        Some(())
    }
}
