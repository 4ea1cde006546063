//! The methods of `Pipeline` for a stream of sound.

use engine::pipeline::{Answer, Audio, Pipeline};
use engine::{DType, Guarded, Result};
use jni::objects::JObject;
use jni::sys::{jbyteArray, jint, jlong};

use super::java::Region;
use super::message::{Writer, dtype};
use super::pipeline::write_answer;
use super::{Failure, Java, handles, natives, unsigned};

/// Makes a call that `cancel` can stop, and gives its answer as a message.
fn answer(
    java: &mut Java<'_, '_>,
    pipeline: &JObject<'_>,
    call: &dyn Fn(&mut Pipeline) -> Result<Answer>,
) -> Result<jbyteArray, Failure> {
    let answer = handles::get::<Guarded<Pipeline>>(java, pipeline)?.run(None, |pipeline, token| {
        pipeline.set_cancel_token(Some(token));
        call(pipeline)
    })??;
    let mut writer = Writer::default();
    write_answer(&mut writer, &answer)?;
    Ok(java.new_bytes(&writer.0)?)
}

natives! { "Pipeline":
    fn nativePushSound(
        java, pipeline: JObject<'_>, array: JObject<'_>, size: jlong, code: jint, rate: jint, channels: jint,
    ) -> jbyteArray {
        let rate = unsigned(rate, "the sample rate")?;
        let channels = unsigned(channels, "the number of channels")?;
        let bytes = java.copy(Region { base: &array, is_direct: false, size })?;
        if dtype(code)? == DType::F32 {
            let samples = bytemuck::pod_collect_to_vec(&bytes);
            answer(java, &pipeline, &|pipeline| pipeline.push_sound(Audio::from_f32(&samples, rate, channels)))
        } else {
            let samples = bytemuck::pod_collect_to_vec(&bytes);
            answer(java, &pipeline, &|pipeline| pipeline.push_sound(Audio::from_i16(&samples, rate, channels)))
        }
    }

    fn nativeFinishSound(java, pipeline: JObject<'_>) -> jbyteArray {
        answer(java, &pipeline, &Pipeline::finish_sound)
    }
}
