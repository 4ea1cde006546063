//! `LiteRtBridge`: what LiteRT's Java API needs and Serin's own does not offer.

use engine::{CancelToken, Guarded, Interpreter, Model, TensorInfo};
use jni::objects::JObject;
use jni::sys::{jboolean, jbyteArray};

use super::message::Writer;
use super::{handles, natives};

fn write_tensors(description: &mut Writer, tensors: &[TensorInfo]) {
    description.int(tensors.len() as i32);
    for tensor in tensors {
        description.info(tensor);
        description.bytes(tensor.tensor_name().as_bytes());
        description.int(tensor.index() as i32);
        description.shape(tensor.shape().unwrap_or_default());
    }
}

natives! { "LiteRtBridge":
    fn nativeDescribe(java, model: JObject<'_>) -> jbyteArray {
        let model = handles::get::<Model>(java, &model)?;
        let mut description = Writer::default();
        write_tensors(&mut description, model.inputs());
        write_tensors(&mut description, model.outputs());
        for signature in model.signatures() {
            let is_on_primary = model.positions_in_primary(signature).is_some();
            description.bytes(signature.name().as_bytes()).int(is_on_primary.into());
            write_tensors(&mut description, signature.inputs());
            write_tensors(&mut description, signature.outputs());
        }
        Ok(java.new_bytes(&description.0)?)
    }

    fn nativeResetVariableTensors(java, interpreter: JObject<'_>) {
        handles::get::<Guarded<Interpreter>>(java, &interpreter)?.enter()?.reset_variable_tensors();
        Ok(())
    }

    fn nativeSetCancelled(java, token: JObject<'_>, is_cancelled: jboolean) {
        // This often races with a close, after which there is nothing left to stop.
        let Ok(token) = handles::get::<CancelToken>(java, &token) else { return Ok(()) };
        if is_cancelled { token.cancel() } else { token.reset() }
        Ok(())
    }
}
