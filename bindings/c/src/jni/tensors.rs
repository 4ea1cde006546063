//! `Port`, `Input` and `Output`: copies between Java's memory and an interpreter's.

use engine::{Error, ErrorKind, Interpreter, Scalar, TensorView};
use jni::objects::{JIntArray, JObject};
use jni::sys::{jboolean, jbyteArray, jdouble, jint, jlong};

use super::interpreter::{signature_name, with_interpreter};
use super::java::Region;
use super::message::{Writer, dtype};
use super::natives;

fn view(interpreter: &Interpreter, is_output: bool, index: jint) -> engine::Result<TensorView<'_>> {
    if is_output { interpreter.output(index as usize) } else { interpreter.input(index as usize) }
}

natives! { "Port":
    fn nativeShape(java, handle: JObject<'_>, signature: jint, is_output: jboolean, index: jint) -> jbyteArray {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            java.new_bytes(&Writer::default().shape(view(interpreter, is_output, index)?.shape()).0)
        })
    }

    fn nativeBytes(java, handle: JObject<'_>, signature: jint, is_output: jboolean, index: jint) -> jbyteArray {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            java.new_bytes(view(interpreter, is_output, index)?.bytes())
        })
    }

    fn nativeRead(
        java, handle: JObject<'_>, signature: jint, is_output: jboolean, index: jint,
        base: JObject<'_>, is_direct: jboolean, size: jlong,
    ) {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            let tensor = view(interpreter, is_output, index)?;
            // Java has checked the size, but another thread may have invoked since.
            if tensor.bytes().len() as jlong != size {
                return Err(Error::new(ErrorKind::SizeMismatch, format!("{tensor} does not fill {size} bytes")));
            }
            java.write(Region { base: &base, is_direct, size }, &mut |bytes| {
                bytes.copy_from_slice(tensor.bytes());
                Ok(())
            })
        })
    }
}

natives! { "Input":
    fn nativeWrite(
        java, handle: JObject<'_>, signature: jint, index: jint, code: jint, shape: JIntArray<'_>,
        base: JObject<'_>, is_direct: jboolean, size: jlong,
    ) {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            let shape = (!shape.is_null()).then(|| java.shape(&shape)).transpose()?;
            java.read(Region { base: &base, is_direct, size }, &mut |bytes| match &shape {
                Some(shape) => interpreter.set_input(index as usize, TensorView::from_bytes(dtype(code)?, shape, bytes)),
                None => interpreter.set_input_bytes(index as usize, bytes),
            })
        })
    }

    fn nativeSetScalar(
        java, handle: JObject<'_>, signature: jint, index: jint, is_whole: jboolean, whole: jlong, real: jdouble,
    ) {
        let value = if is_whole { Scalar::from(whole) } else { Scalar::from(real) };
        with_interpreter(java, &handle, signature, |_, interpreter| interpreter.set_input_scalar(index as usize, value))
    }

    fn nativeQuantize(java, handle: JObject<'_>, signature: jint, index: jint, floats: JObject<'_>, size: jlong) {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            let floats = Region { base: &floats, is_direct: false, size };
            java.read(floats, &mut |bytes| interpreter.set_input_floats(index as usize, bytemuck::cast_slice(bytes)))
        })
    }

    fn nativeResize(java, handle: JObject<'_>, signature: jint, index: jint, shape: JIntArray<'_>) {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            interpreter.resize_input(index as usize, &java.shape(&shape)?)
        })
    }
}

natives! { "Output":
    fn nativeCarry(java, handle: JObject<'_>, signature: jint, index: jint, to_signature: jint, to_index: jint) {
        with_interpreter(java, &handle, signature, |_, interpreter| {
            let name = signature_name(interpreter, to_signature).map(str::to_owned);
            interpreter.carry_to(index as usize, name.as_deref(), to_index as usize)
        })
    }

    fn nativeDequantize(java, handle: JObject<'_>, signature: jint, index: jint, floats: JObject<'_>, size: jlong) {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            let output = view(interpreter, true, index)?;
            let floats = Region { base: &floats, is_direct: false, size };
            java.write(floats, &mut |bytes| output.read_floats(bytemuck::cast_slice_mut(bytes)))
        })
    }
}
