//! Lets an operator move elements of any type as runs of whole bytes.
//!
//! Most types are carried as they are. A packed integer travels in a byte of its own, and a string as its 32-bit
//! position in a list, where zero is the empty string.

use crate::error::{Result, ensure};
use crate::graph::{Io, Operands, Prepare, Prepared};
use crate::kernels::Isa;
use crate::kernels::packed::{pack, unpack};
use crate::tensor::{Block, DType, Shape, Strings, TensorType, cast};

/// The element type that an operator moves: that of its outputs, and of every input that it takes elements from.
#[derive(Clone, Copy)]
pub(super) struct Carrier {
    pub dtype: DType,
    /// The bytes that carry one element.
    pub size: usize,
}

/// The inputs of a run, with those of the carried type in their carried form.
pub(super) struct Inputs<'a, 'io> {
    pub io: &'a Io<'io>,
    converted: &'a [Option<Block>],
}

impl Inputs<'_, '_> {
    pub fn get(&self, index: usize) -> &[u8] {
        self.converted.get(index).and_then(Option::as_deref).unwrap_or_else(|| self.io.input(index))
    }
}

/// Writes every byte of the numbered output.
pub(super) type Writer = Box<dyn FnMut(&Inputs<'_, '_>, usize, &mut [u8]) -> Result<()> + Send>;

impl Carrier {
    /// For the type of input `index`.
    pub fn of(cx: &Operands<'_>, index: usize) -> Result<Self> {
        let dtype = cx.input(index)?.dtype;
        ensure!(dtype != DType::Variant, Unsupported, "cannot move the elements of a variant");
        cx.expect_outputs(dtype)?;
        Ok(Self { dtype, size: if dtype == DType::String { size_of::<u32>() } else { dtype.size().max(1) } })
    }

    /// Another input that elements come from.
    pub fn input<'a>(self, cx: &'a Operands<'_>, index: usize) -> Result<&'a TensorType> {
        let input = cx.input(index)?;
        ensure!(input.dtype == self.dtype, TypeMismatch, "input {index} wants {}, got {input}", self.dtype);
        Ok(input)
    }

    /// As [`Self::input`], for a single element.
    pub fn scalar(self, cx: &Operands<'_>, index: usize) -> Result<()> {
        let input = self.input(cx, index)?;
        ensure!(input.shape.elements() == 1, ShapeMismatch, "input {index} wants one value, got {input}");
        Ok(())
    }

    /// Whether elements are carried as they are stored.
    pub fn is_direct(self) -> bool {
        self.dtype.size() > 0
    }

    /// Holds a shape to the limits, so that its strides and offsets in carried bytes cannot overflow.
    pub fn check(self, shape: &Shape) -> Result<usize> {
        DType::U8.byte_size(shape.checked_elements()?.saturating_mul(self.size))
    }

    /// The kernel that writes each of the node's outputs with `writer`.
    pub fn prepare(self, cx: &Prepare<'_>, mut writer: Writer) -> Result<Prepared> {
        cx.output_shapes().iter().try_for_each(|shape| self.check(shape).map(drop))?;
        if self.is_direct() {
            let outputs = cx.output_count();
            return Ok(Prepared::new(move |io| {
                (0..outputs).try_for_each(|index| writer(&Inputs { io, converted: &[] }, index, io.output(index)))
            }));
        }
        let carried =
            |index| Some(cx.optional_input(index).filter(|input| input.dtype == self.dtype)?.shape.elements());
        let counts = (0..cx.input_count()).map(carried).collect();
        Ok(match self.dtype {
            DType::String => carry_strings(counts, cx.output_shapes().to_vec(), writer),
            _ => {
                let fixed = (0..cx.input_count()).map(|index| cx.is_constant(index)).collect();
                carry_packed(cx.isa(), self.dtype, counts, fixed, cx.output_shapes(), writer)
            }
        })
    }
}

/// The strings of one input, and the position that carries the first of them.
struct NumberedStrings<'a> {
    first: usize,
    strings: Strings<'a>,
}

/// `counts` has the number of elements in each input of the carried type. The buffers are made by the first run and kept.
fn carry_strings(counts: Vec<Option<usize>>, shapes: Vec<Shape>, mut writer: Writer) -> Prepared {
    let mut converted: Vec<Option<Block>> = counts.iter().map(|_| None).collect();
    let mut result = None;
    let most_results = shapes.iter().map(Shape::elements).max().unwrap_or(0);
    Prepared::dynamic(move |io| {
        let mut lists: Vec<NumberedStrings<'_>> = Vec::new();
        for (index, slot) in converted.iter_mut().enumerate() {
            let Some(count) = counts[index] else { continue };
            let first = lists.last().map_or(1, |list| list.first + list.strings.len());
            if slot.is_none() {
                let positions = slot.insert(Block::zeroed_for::<u32>(count)?).values_mut();
                positions.iter_mut().zip(first..).for_each(|(to, position)| *to = position as u32);
            }
            lists.push(NumberedStrings { first, strings: io.strings(index)? });
        }
        let string = |position: u32| {
            let position = position as usize;
            let list = match &lists[..] {
                _ if position == 0 => return &[][..],
                [only] => only,
                several => &several[several.partition_point(|list| list.first <= position) - 1],
            };
            list.strings.get(position - list.first)
        };
        for (index, shape) in shapes.iter().enumerate() {
            let positions =
                &mut kept(&mut result, most_results * size_of::<u32>())?[..shape.elements() * size_of::<u32>()];
            writer(&Inputs { io, converted: &converted }, index, positions)?;
            let positions = cast::<u32>(positions);
            io.set_strings(index, shape, &|at| string(positions[at]))?;
        }
        Ok(())
    })
}

/// The buffers are made by the first run and kept, and `fixed` inputs are unpacked only then.
fn carry_packed(
    isa: Isa,
    dtype: DType,
    counts: Vec<Option<usize>>,
    fixed: Vec<bool>,
    shapes: &[Shape],
    mut writer: Writer,
) -> Prepared {
    let lens: Vec<usize> = shapes.iter().map(Shape::elements).collect();
    let mut converted: Vec<Option<Block>> = counts.iter().map(|_| None).collect();
    let mut result = None;
    Prepared::new(move |io| {
        for (index, slot) in converted.iter_mut().enumerate() {
            let Some(count) = counts[index].filter(|_| slot.is_none() || !fixed[index]) else { continue };
            unpack(isa, dtype, io.input(index), 0, bytemuck::cast_slice_mut(kept(slot, count)?));
        }
        for (index, &len) in lens.iter().enumerate() {
            let result = &mut kept(&mut result, lens.iter().copied().max().unwrap_or(0))?[..len];
            writer(&Inputs { io, converted: &converted }, index, result)?;
            pack(isa, dtype, bytemuck::cast_slice(result), io.output(index));
        }
        Ok(())
    })
}

fn kept(slot: &mut Option<Block>, len: usize) -> Result<&mut [u8]> {
    let block = slot.take().map_or_else(|| Block::zeroed(len), Ok)?;
    Ok(slot.insert(block))
}
