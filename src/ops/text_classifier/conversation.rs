//! Lays the messages of a conversation end to end, as one sequence of a fixed length.

use std::sync::Arc;

use super::PieceModel;
use crate::error::{Result, ensure, err};
use crate::graph::{Inferred, Io, Operands, Operator, Prepare, Prepared, Shapes};
use crate::tensor::{DType, Shape, try_collect, try_extend, try_push, with_room};

// The positions of the inputs.
const MESSAGES: usize = 0;
const MESSAGE_COUNT: usize = 1;
const LENGTH: usize = 2;
const FIRST_ATTRIBUTE: usize = 3;

/// How a message becomes tokens.
#[derive(Clone)]
pub(crate) enum Coding {
    /// SentencePiece codes, between a start and an end code.
    Pieces(Arc<PieceModel>),
    Bytes,
    /// The app has tokenised the messages and gives only their lengths, to which the two marks are added.
    Counted,
}

/// Inputs: messages `[1, n]`, how many of them to use, the sequence's length, and attributes `[1, n]` of the messages.
///
/// Outputs: the codes (unless [`Coding::Counted`]), each token's position in its message, the number of tokens, and
/// each attribute for each token. If there are too many tokens, the oldest are dropped.
pub(crate) struct EncodeConversation(pub Coding);

/// The start and the end mark of a message.
const MARKS: usize = 2;

/// The positions of the outputs that follow the codes, if there are any.
#[derive(Clone, Copy)]
struct Outputs {
    positions: usize,
    token_count: usize,
    first_attribute: usize,
}

impl Operator for EncodeConversation {
    fn infer(&self, cx: &Operands<'_>) -> Result<Inferred> {
        let has_codes = self.0.has_codes();
        let outputs = self.0.outputs();
        let attributes = cx.input_count().saturating_sub(FIRST_ATTRIBUTE);
        cx.expect_arity(FIRST_ATTRIBUTE..=usize::MAX, outputs.first_attribute + attributes)?;
        cx.input_of(MESSAGES, &[if has_codes { DType::String } else { DType::I32 }])?;
        let count = cx.input_of(MESSAGE_COUNT, &[DType::I32])?;
        ensure!(count.shape.elements() == 1, ShapeMismatch, "wants one number of messages, got {count}");
        (0..outputs.first_attribute).try_for_each(|index| cx.expect_output(index, DType::I32).map(drop))?;
        for index in 0..attributes {
            let attribute = cx.input_of(FIRST_ATTRIBUTE + index, &[DType::I32, DType::I64, DType::F32])?;
            cx.expect_output(outputs.first_attribute + index, attribute.dtype)?;
        }
        let sequence = Shape::from_signed(&[1, cx.int(LENGTH)?])?;
        let mut shapes = Shapes::from_elem(sequence, cx.output_count());
        shapes[outputs.token_count] = [1].into();
        Ok(Inferred::Shapes(shapes))
    }

    fn prepare(&self, cx: &Prepare<'_>) -> Result<Prepared> {
        let coding = self.0.clone();
        let has_codes = coding.has_codes();
        let outputs = coding.outputs();
        let capacity = cx.output_shape(0)[1];
        // How many messages all the inputs describe.
        let mut most = cx.input(MESSAGES)?.shape.elements();
        let mut attribute_sizes = Vec::new();
        for index in FIRST_ATTRIBUTE..cx.input_count() {
            let attribute = cx.input(index)?;
            attribute_sizes.push(attribute.dtype.size());
            most = most.min(attribute.shape.elements());
        }
        Ok(Prepared::new(move |io| {
            let count = io.input::<i32>(MESSAGE_COUNT)[0];
            let exist = usize::try_from(count).is_ok_and(|count| count <= most);
            ensure!(exist, InvalidValue, "cannot take {count} messages from inputs that describe {most}");
            let (codes, lengths) = coding.encode(io, count as usize)?;
            let tokens = newest_tokens(&lengths, capacity)?;
            // Padding looks like the end of a message, but at a position that no token has.
            let (pad_code, pad_position) = match &coding {
                Coding::Pieces(model) => (model.end, capacity),
                Coding::Bytes => (0, 0),
                Coding::Counted => (0, capacity),
            };
            if has_codes {
                let (used, padding) = io.output::<i32>(0).split_at_mut(tokens.len());
                used.copy_from_slice(&codes[codes.len() - tokens.len()..]);
                padding.fill(pad_code);
            }
            for (slot, to) in io.output::<i32>(outputs.positions).iter_mut().enumerate() {
                *to = tokens.get(slot).map_or(pad_position, |token| token.position.min(capacity - 1)) as i32;
            }
            io.output::<i32>(outputs.token_count)[0] = tokens.len() as i32;
            for (index, &size) in attribute_sizes.iter().enumerate() {
                let values = io.input::<u8>(FIRST_ATTRIBUTE + index);
                for (slot, to) in io.output::<u8>(outputs.first_attribute + index).chunks_exact_mut(size).enumerate() {
                    match tokens.get(slot).or(tokens.last()) {
                        Some(token) => to.copy_from_slice(&values[token.message * size..][..size]),
                        None => to.fill(0),
                    }
                }
            }
            Ok(())
        }))
    }
}

impl Coding {
    fn has_codes(&self) -> bool {
        !matches!(self, Self::Counted)
    }

    fn outputs(&self) -> Outputs {
        let positions = usize::from(self.has_codes());
        Outputs { positions, token_count: positions + 1, first_attribute: positions + 2 }
    }

    /// The codes of the first `count` messages, and how many each has.
    fn encode(&self, io: &Io<'_>, count: usize) -> Result<(Vec<i32>, Vec<usize>)> {
        let mut codes = Vec::new();
        let mut lengths = with_room(count)?;
        if let Self::Counted = self {
            for &length in &io.input::<i32>(MESSAGES)[..count] {
                let length =
                    usize::try_from(length).map_err(|_| err!(InvalidValue, "a message has {length} tokens"))?;
                lengths.push(length + MARKS);
            }
            return Ok((codes, lengths));
        }
        for message in io.strings(MESSAGES)?.iter().take(count) {
            io.host().check_cancelled()?;
            let before = codes.len();
            if let Self::Pieces(model) = self {
                try_push(&mut codes, model.start)?;
                model.encode(&model.normalize(message)?, &mut codes)?;
                try_push(&mut codes, model.end)?;
            } else {
                try_extend(&mut codes, message.iter().copied().map(i32::from))?;
            }
            lengths.push(codes.len() - before);
        }
        Ok((codes, lengths))
    }
}

struct Token {
    message: usize,
    position: usize,
}

fn newest_tokens(lengths: &[usize], most: usize) -> Result<Vec<Token>> {
    let of_message = |(message, &length)| (0..length).map(move |position| Token { message, position });
    let mut tokens = try_collect(lengths.iter().enumerate().flat_map(of_message).rev().take(most))?;
    tokens.reverse();
    Ok(tokens)
}
