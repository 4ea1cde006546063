//! What the app's operator is told about its node.

use std::ffi::{CString, c_char, c_void};

use engine::{NodeInfo, TensorInfo};

use crate::arguments::{array_mut, at, c_string, give, required};
use crate::info::{Infos, SerinTensorInfo};
use crate::status::*;
use crate::tensor::{SerinString, SerinTensor, SerinTensorView};

/// One use of an operator, as the model's file has it. It, and all that it gives, is valid during `create` only.
pub struct SerinNode<'a> {
    node: NodeInfo<'a>,
    name: CString,
    /// The description of each input that is present, and its values if they are constant.
    inputs: Vec<Option<(Infos, Option<SerinTensor>)>>,
    outputs: Infos,
}

impl<'a> SerinNode<'a> {
    pub(crate) fn new(node: &NodeInfo<'a>) -> Result<Self> {
        let describe = |input: TensorInfo| {
            let constant = input.constant().map(SerinTensor::new).transpose()?;
            Ok((Infos::new(&[input]), constant))
        };
        let inputs = node.inputs().into_iter().map(|input| input.map(describe).transpose()).collect::<Result<_>>()?;
        Ok(Self { node: *node, name: c_string(node.name()), inputs, outputs: Infos::new(&node.outputs()) })
    }

    fn input(&self, index: usize) -> Result<&(Infos, Option<SerinTensor>)> {
        at(&self.inputs, index, "input")?.as_ref().ok_or_else(|| absent(index))
    }
}

pub(crate) fn absent(index: usize) -> Failure {
    Failure(SERIN_NOT_FOUND, format!("input {index} is absent"))
}

/// The node's name, or its number in a format that has no names.
#[unsafe(no_mangle)]
pub extern "C" fn serin_node_name(node: Option<&SerinNode<'_>>) -> *const c_char {
    node.map_or(c"", |node| &node.name).as_ptr()
}

/// The options of a custom operator, which in `.tflite` files are usually a FlexBuffers map.
#[unsafe(no_mangle)]
pub extern "C" fn serin_node_options(node: Option<&SerinNode<'_>>, out: Option<&mut SerinString>) -> SerinStatus {
    guard(|| give(out, || Ok(SerinString::of(required(node, "node")?.node.options()))))
}

/// Reads a number from the options of a `.tflite` builtin. Fields count from zero in the schema's order, and `size`
/// is that of the field's type. Where the file leaves the field at its default, `value` is left as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn serin_node_builtin_option(
    node: Option<&SerinNode<'_>>,
    field: u16,
    value: *mut c_void,
    size: usize,
) -> SerinStatus {
    guard(|| {
        let node = required(node, "node")?.node;
        let number = match size {
            1 => node.builtin_option::<u8>(field).map(u64::from),
            2 => node.builtin_option::<u16>(field).map(u64::from),
            4 => node.builtin_option::<u32>(field).map(u64::from),
            8 => node.builtin_option::<u64>(field),
            _ => return Err(Failure(SERIN_INVALID_ARGUMENT, format!("no option has {size} bytes"))),
        };
        // SAFETY: `serin.h` has the app pass room for `size` bytes at `value`.
        let value = unsafe { array_mut(value.cast(), size, "value") }?;
        if let Some(number) = number {
            value.copy_from_slice(&number.to_le_bytes()[..size]);
        }
        Ok(())
    })
}

/// The number of inputs, absent ones included.
#[unsafe(no_mangle)]
pub extern "C" fn serin_node_input_count(node: Option<&SerinNode<'_>>) -> usize {
    node.map_or(0, |node| node.inputs.len())
}

/// The number of outputs.
#[unsafe(no_mangle)]
pub extern "C" fn serin_node_output_count(node: Option<&SerinNode<'_>>) -> usize {
    node.map_or(0, |node| node.outputs.list.len())
}

/// An input as the model declares it. An optional one that is absent gives `SERIN_NOT_FOUND`.
#[unsafe(no_mangle)]
pub extern "C" fn serin_node_input_info(
    node: Option<&SerinNode<'_>>,
    index: usize,
    out: Option<&mut SerinTensorInfo>,
) -> SerinStatus {
    guard(|| give(out, || Ok(required(node, "node")?.input(index)?.0.list[0])))
}

/// An output as the model declares it.
#[unsafe(no_mangle)]
pub extern "C" fn serin_node_output_info(
    node: Option<&SerinNode<'_>>,
    index: usize,
    out: Option<&mut SerinTensorInfo>,
) -> SerinStatus {
    guard(|| give(out, || at(&required(node, "node")?.outputs.list, index, "output").copied()))
}

/// The values of an input that the file holds, such as weights. Any other input gives `SERIN_NOT_FOUND`.
#[unsafe(no_mangle)]
pub extern "C" fn serin_node_constant_view(
    node: Option<&SerinNode<'_>>,
    index: usize,
    out: Option<&mut SerinTensorView>,
) -> SerinStatus {
    let computed = || Failure(SERIN_NOT_FOUND, format!("input {index} is not a constant"));
    guard(|| give(out, || required(node, "node")?.input(index)?.1.as_ref().map(SerinTensor::view).ok_or_else(computed)))
}
