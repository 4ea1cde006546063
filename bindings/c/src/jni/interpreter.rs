//! `Interpreter`, `InterpreterOptions` and `Runner`.

use std::sync::{Arc, Mutex};

use engine::{Error, ErrorKind, Interpreter, InterpreterOptions, Key, Model, Resolver};
use jni::objects::{JByteArray, JObject};
use jni::sys::{jboolean, jbyteArray, jint, jlong};

use super::exclusive::Exclusive;
use super::handles::{self, Object, lock};
use super::message::{Reader, Writer};
use super::{Java, Result, natives, unsigned};

/// What Java passes in place of a signature's position for the primary graph.
const PRIMARY: jint = -1;

/// An interpreter, and the position of the signature that it has selected.
pub struct Session {
    interpreter: Interpreter,
    selected: jint,
}

impl Session {
    fn select(&mut self, signature: jint) -> Result<&mut Interpreter> {
        if signature != self.selected {
            let model = self.interpreter.model().clone();
            let name = usize::try_from(signature).ok().map(|index| model.signatures()[index].name());
            self.interpreter.select_signature(name)?;
            self.selected = signature;
        }
        Ok(&mut self.interpreter)
    }

    /// Records what the interpreter has selected by name.
    fn note_selection(&mut self) {
        let (signatures, name) = (self.interpreter.model().signatures(), self.interpreter.signature());
        let index = signatures.iter().position(|signature| Some(signature.name()) == name);
        self.selected = index.map_or(PRIMARY, |index| index as jint);
    }
}

impl Object for Exclusive<Session> {
    fn name() -> &'static str {
        "interpreter"
    }

    fn close(&self) {
        self.cancel_for_good();
    }
}

impl Object for InterpreterOptions {
    fn name() -> &'static str {
        "interpreter's options"
    }
}

/// Runs `call` on the interpreter in `handle`, with one of its signatures selected.
pub fn with_interpreter<T>(
    java: &mut Java<'_, '_>,
    handle: &JObject<'_>,
    signature: jint,
    call: impl FnOnce(&mut Java<'_, '_>, &mut Interpreter) -> engine::Result<T>,
) -> Result<T> {
    let session = handles::get::<Exclusive<Session>>(java, handle)?;
    Ok(call(java, session.enter()?.select(signature)?)?)
}

natives! { "InterpreterOptions":
    fn nativeCreate(java, settings: JByteArray<'_>, resolver: JObject<'_>) -> jlong {
        let settings = java.bytes(&settings)?;
        let (mut settings, mut options) = (Reader(&settings), InterpreterOptions::new());
        options.threads(unsigned(settings.int()?, "the number of threads")?);
        options.half_precision(settings.int()? != 0);
        options.resolver(&lock(&*handles::get::<Mutex<Resolver>>(java, &resolver)?));
        while !settings.0.is_empty() {
            match (settings.text()?, settings.text()?) {
                ("isa", name) => options.isa(name),
                ("signature", name) => options.signature(name),
                ("feed", name) => options.feed(name),
                ("fetch", name) => options.fetch(name),
                (key, _) => return Err(Error::new(ErrorKind::Unsupported, format!("no option '{key}'")).into()),
            };
        }
        Ok(handles::insert(Arc::new(options)))
    }
}

natives! { "Interpreter":
    fn nativeCreate(java, model: JObject<'_>, options: JObject<'_>) -> jlong {
        let model = handles::get::<Model>(java, &model)?;
        let interpreter = handles::get::<InterpreterOptions>(java, &options)?.create(&model)?;
        let mut session = Session { interpreter, selected: PRIMARY };
        session.note_selection();
        Ok(handles::insert(Arc::new(Exclusive::new(session))))
    }

    fn nativeCancel(java, handle: JObject<'_>) {
        // A cancel often races with a close, after which there is nothing left to stop.
        handles::get::<Exclusive<Session>>(java, &handle).iter().for_each(|session| session.cancel());
        Ok(())
    }

    fn nativeResetState(java, handle: JObject<'_>) {
        handles::get::<Exclusive<Session>>(java, &handle)?.enter()?.interpreter.reset_state();
        Ok(())
    }
}

natives! { "Runner":
    fn nativeDescribe(java, handle: JObject<'_>, name: JByteArray<'_>) -> jbyteArray {
        let session = handles::get::<Exclusive<Session>>(java, &handle)?;
        let mut session = session.enter()?;
        if !name.is_null() {
            session.interpreter.select_signature(Some(&java.text(&name)?))?;
            session.note_selection();
        }
        let mut description = Writer::default();
        description.int(session.selected);
        for infos in [session.interpreter.inputs(), session.interpreter.outputs()] {
            description.int(infos.len() as i32);
            infos.iter().for_each(|info| description.info(info));
        }
        Ok(java.new_bytes(&description.0)?)
    }

    fn nativeFind(
        java, handle: JObject<'_>, signature: jint, is_output: jboolean, index: jint, name: JByteArray<'_>,
    ) -> jint {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            let name = (!name.is_null()).then(|| java.text(&name)).transpose()?;
            let negative = |_| Error::new(ErrorKind::IndexOutOfRange, format!("an index cannot be {index}"));
            let key = name.as_ref().map_or(Key::Index(index.try_into().map_err(negative)?), Key::from);
            Ok(if is_output { interpreter.output_index(key) } else { interpreter.input_index(key) }? as jint)
        })
    }

    fn nativeCheckInputs(java, handle: JObject<'_>, signature: jint, count: jint, names: JByteArray<'_>) {
        with_interpreter(java, &handle, signature, |java, interpreter| {
            let names = (!names.is_null()).then(|| java.bytes(&names)).transpose()?;
            let (mut names, mut keys) = (names.as_deref().map(Reader), Vec::new());
            for index in 0..count as usize {
                keys.push(names.as_mut().map_or(Ok(Key::Index(index)), |names| names.text().map(Key::Name))?);
            }
            interpreter.check_inputs(&keys)
        })
    }

    fn nativePrepare(java, handle: JObject<'_>, signature: jint) {
        with_interpreter(java, &handle, signature, |_, interpreter| interpreter.prepare())
    }

    fn nativeInvokeUntil(java, handle: JObject<'_>, signature: jint, token: JObject<'_>) {
        let token = handles::get::<engine::CancelToken>(java, &token)?;
        let session = handles::get::<Exclusive<Session>>(java, &handle)?;
        Ok(session.enter()?.select(signature)?.invoke_with(session.obey(&token))?)
    }

    fn nativeInvoke(java, handle: JObject<'_>, signature: jint) {
        let session = handles::get::<Exclusive<Session>>(java, &handle)?;
        Ok(session.enter()?.select(signature)?.invoke_with(session.fresh_token())?)
    }
}
