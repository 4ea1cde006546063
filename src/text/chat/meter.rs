//! Adds instructions to a compiled template, so that it pays for all its work before it does it.
//!
//! minijinja charges fuel for each instruction and for what that makes, but not for all that it reads. A list may hold
//! one value many times over, or be *lazy* and make its items on demand, so a cheap value can be vast. Two rules close that:
//!
//! - An instruction whose work depends on its operands first pays their [`cost`].
//! - A lazy result becomes a plain list at once, which is paid for by the item.

use minijinja::Value;
use minijinja::machinery::{Instruction, Instructions};

use super::cost::{self, Reading};

/// Tells minijinja to look a filter or a test up by its name each time.
const UNCACHED: u8 = u8::MAX;

pub(super) fn metered<'a>(plain: &Instructions<'a>) -> Instructions<'a> {
    let mut metered = Instructions::new(plain.name(), plain.source());
    // Where the instructions for each plain one start, and then the end.
    let mut starts = Vec::new();
    let mut own_positions = Vec::new();
    let mut count = 0;
    for (position, instruction) in (0..).map_while(|position| Some((position, plain.get(position)?))) {
        starts.push(count);
        let line = plain.get_line(position).unwrap_or(0) as u16;
        let before = payment(instruction);
        let own_position = count + before.len() as u32;
        let after = if may_give_lazy_list(instruction) { settling(own_position + 1) } else { Vec::new() };
        own_positions.push(own_position);
        for instruction in before.into_iter().chain([instruction.clone()]).chain(after) {
            count = metered.add_with_line(instruction, line) + 1;
        }
    }
    starts.push(count);
    for position in own_positions {
        if let Some(target) = metered.get_mut(position).and_then(jump_target) {
            // The compiler leaves a jump that it could not resolve pointing past the end.
            *target = starts.get(*target as usize).copied().unwrap_or(count);
        }
    }
    metered
}

fn jump_target<'a>(instruction: &'a mut Instruction<'_>) -> Option<&'a mut u32> {
    use Instruction::{BuildMacro, Iterate, Jump, JumpIfFalse, JumpIfFalseOrPop, JumpIfTrueOrPop};
    match instruction {
        Jump(target) | JumpIfFalse(target) | JumpIfFalseOrPop(target) | JumpIfTrueOrPop(target) => Some(target),
        Iterate(target) | BuildMacro(_, target, _) => Some(target),
        _ => None,
    }
}

/// What goes before an instruction.
fn payment<'a>(instruction: &Instruction<'a>) -> Vec<Instruction<'a>> {
    use Instruction::*;
    let call = |count: Option<u16>, reading| paying(count.map(usize::from), reading);
    match *instruction {
        Emit | PushAutoEscape => paying(Some(1), Reading::Whole),
        Eq | Ne | Gt | Gte | Lt | Lte | In | CompareAndPreserve(_) | StringConcat => paying(Some(2), Reading::Whole),
        // Paying for these bounds how deep a value can be, which dropping it needs.
        BuildList(Some(count)) | BuildTuple(Some(count)) | MergeKwargs(count) => paying(Some(count), Reading::Whole),
        BuildMap(pairs) => paying(Some(2 * pairs), Reading::Whole),
        GetItem => paying(Some(2), Reading::LookUp),
        PushLoop(_) | FastRecurse => paying(Some(1), Reading::LookUp),
        Slice => paying(Some(4), Reading::Top),
        ApplyFilter(name, count, _) => call(count, Reading::of_filter(name)),
        PerformTest(name, count, _) => call(count, Reading::of_test(name)),
        CallMethod(name, count) => call(count, Reading::of_method(name)),
        // Macros pay as they run, and the functions are Serin's own or do little.
        CallFunction(_, count) | CallObject(count) => call(count, Reading::Texts),
        // A namespace gets a copy, since it could otherwise come to hold itself.
        SetAttr(_) => {
            let copying = [Swap, ApplyFilter(cost::COPY_FILTER, Some(1), UNCACHED), Swap];
            paying(Some(1), Reading::Texts).into_iter().chain(copying).collect()
        }
        _ => Vec::new(),
    }
}

/// Pays for the operands on the stack, and leaves them there. With no `count`, their number lies on top of them.
fn paying<'a>(count: Option<usize>, reading: Reading) -> Vec<Instruction<'a>> {
    use Instruction::{BuildList, DiscardTop, DupTop, LoadConst, PerformTest, UnpackLists};
    let pay = PerformTest(cost::PAY_TEST, Some(2), UNCACHED);
    let mut instructions =
        vec![BuildList(count), DupTop, LoadConst(Value::from_object(reading)), pay, DiscardTop, UnpackLists(1)];
    // Unpacking puts the number on top.
    instructions.extend(count.map(|_| DiscardTop));
    instructions
}

fn may_give_lazy_list(instruction: &Instruction<'_>) -> bool {
    use Instruction::{Add, ApplyFilter, CallFunction, CallMethod, CallObject, Mul, Slice};
    matches!(instruction, Add | Mul | Slice | ApplyFilter(..) | CallFunction(..) | CallMethod(..) | CallObject(_))
}

/// Makes a plain list of the value on the stack, if it is lazy. These instructions start at `start`.
fn settling<'a>(start: u32) -> Vec<Instruction<'a>> {
    use Instruction::{ApplyFilter, DupTop, JumpIfFalse, PerformTest};
    const LEN: usize = 4;
    let instructions: [_; LEN] = [
        DupTop,
        PerformTest(cost::LAZY_TEST, Some(1), UNCACHED),
        JumpIfFalse(start + LEN as u32),
        ApplyFilter("list", Some(1), UNCACHED),
    ];
    instructions.into()
}
