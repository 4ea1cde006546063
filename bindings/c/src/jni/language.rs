//! `LanguageModel` and `Conversation`.

use std::path::Path;
use std::sync::Arc;

use engine::language::{Conversation, ConversationOptions, LanguageModel};
use engine::{Guarded, InterpreterOptions, Result};
use jni::objects::{JByteArray, JObject};
use jni::sys::{jboolean, jbyteArray, jint, jlong};

use super::handles::{self, Object};
use super::message::{Reader, Writer, mismatched};
use super::{model, natives, unsigned};
use crate::language::conversation::{guarded, stop_code};

impl Object for LanguageModel {
    fn name() -> &'static str {
        "language model"
    }
}

impl Object for Guarded<Conversation> {
    fn name() -> &'static str {
        "conversation"
    }

    fn close(&self) {
        Guarded::close(self);
    }
}

/// Reads the choices that `ConversationOptions.java` wrote, each after its name.
fn read_options(mut settings: Reader<'_>) -> Result<ConversationOptions> {
    let mut options = ConversationOptions::new();
    let float = |bits: i32| f32::from_bits(bits as u32);
    while !settings.0.is_empty() {
        match settings.text()? {
            "system" => options.system_prompt(settings.text()?),
            "stop" => options.stop_sequence(settings.text()?),
            "raw" => options.raw(settings.int()? != 0),
            "max_tokens" => options.max_tokens(unsigned(settings.int()?, "the most tokens")?),
            "top_k" => options.top_k(unsigned(settings.int()?, "top-k")?),
            "temperature" => options.temperature(float(settings.int()?)),
            "top_p" => options.top_p(float(settings.int()?)),
            "repetition_penalty" => options.repetition_penalty(float(settings.int()?)),
            "seed" => options.seed(u64::from_be_bytes(settings.bytes()?.try_into().map_err(|_| mismatched())?)),
            _ => return Err(mismatched()),
        };
    }
    Ok(options)
}

natives! { "LanguageModel":
    fn nativeFromFile(
        java, settings: JObject<'_>, path: JByteArray<'_>, has_tokenizer: jboolean, tokenizer: JByteArray<'_>,
    ) -> jlong {
        let path = java.text(&path)?;
        let tokenizer = java.text(&tokenizer)?;
        let tokenizer = has_tokenizer.then_some(Path::new(&tokenizer));
        Ok(handles::insert(Arc::new(model::options(java, &settings)?.load_language_model(path, tokenizer)?)))
    }

    fn nativeContextLength(java, model: JObject<'_>) -> jint {
        Ok(handles::get::<LanguageModel>(java, &model)?.context_length().try_into().unwrap_or(jint::MAX))
    }
}

natives! { "Conversation":
    fn nativeCreate(java, model: JObject<'_>, settings: JByteArray<'_>, interpreter: JObject<'_>) -> jlong {
        let model = handles::get::<LanguageModel>(java, &model)?;
        let mut options = read_options(Reader(&java.bytes(&settings)?))?;
        options.interpreter(&*handles::get::<InterpreterOptions>(java, &interpreter)?);
        Ok(handles::insert(Arc::new(guarded(options.create(&model)?))))
    }

    fn nativeSend(java, conversation: JObject<'_>, message: JByteArray<'_>) {
        let handle = handles::get::<Guarded<Conversation>>(java, &conversation)?;
        Ok(handle.enter()?.send(&java.text(&message)?).map(drop)?)
    }

    fn nativeNextText(java, conversation: JObject<'_>) -> jbyteArray {
        let handle = handles::get::<Guarded<Conversation>>(java, &conversation)?;
        let mut conversation = handle.enter()?;
        Ok(java.new_bytes(conversation.next_text()?.unwrap_or("").as_bytes())?)
    }

    fn nativeStopReason(java, conversation: JObject<'_>) -> jint {
        Ok(stop_code(handles::get::<Guarded<Conversation>>(java, &conversation)?.enter()?.stop_reason()))
    }

    fn nativeTokens(java, conversation: JObject<'_>, of_reply: jboolean) -> jbyteArray {
        let handle = handles::get::<Guarded<Conversation>>(java, &conversation)?;
        let conversation = handle.enter()?;
        let tokens = if of_reply { conversation.reply_tokens() } else { conversation.prompt_tokens() };
        let mut writer = Writer::default();
        writer.ints(&mut tokens.iter().map(|&id| id as i32));
        Ok(java.new_bytes(&writer.0)?)
    }

    fn nativeCancel(java, conversation: JObject<'_>) {
        handles::get::<Guarded<Conversation>>(java, &conversation).map(|conversation| conversation.cancel())
    }

    fn nativeReset(java, conversation: JObject<'_>) {
        handles::get::<Guarded<Conversation>>(java, &conversation)?.enter()?.reset();
        Ok(())
    }
}
