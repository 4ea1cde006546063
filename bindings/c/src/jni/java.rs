//! Every call into the virtual machine.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use engine::{Error, ErrorKind, Result};
use jni::ids::JFieldID;
use jni::objects::{JByteArray, JByteBuffer, JIntArray, JObject, JValue, ReleaseMode};
use jni::refs::Global;
use jni::signature::{JavaType, Primitive};
use jni::strings::JNIStr;
use jni::sys::{jbyteArray, jlong};
use jni::{Env, EnvUnowned, JavaVM, jni_sig, jni_str};
use once_cell::sync::OnceCell;

use super::{Failure, unsigned};

/// A Java object that native code keeps alive.
pub type Kept = Global<JObject<'static>>;

/// The virtual machine, as one native call on one thread sees it.
pub struct Java<'env, 'local>(&'env mut Env<'local>);

/// The whole of a primitive array or a direct buffer, as `Region.java` describes it.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub base: &'a JObject<'a>,
    pub is_direct: bool,
    /// In bytes.
    pub size: jlong,
}

/// The bytes of a direct buffer, and the buffer, which keeps them alive.
pub struct KeptBuffer {
    bytes: *const [u8],
    _buffer: Kept,
}

// SAFETY: a direct buffer's memory does not move, and any thread may read it.
unsafe impl Send for KeptBuffer {}
// SAFETY: as above.
unsafe impl Sync for KeptBuffer {}

impl AsRef<[u8]> for KeptBuffer {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the memory lives as long as the buffer.
        unsafe { &*self.bytes }
    }
}

/// If Java threw, its exception is still pending and the app sees that one.
fn refused(error: jni::errors::Error) -> Error {
    match error {
        jni::errors::Error::JniCall(jni::errors::JniError::NoMemory) => out_of_memory(),
        _ => Error::new(ErrorKind::Internal, "a call into the Java virtual machine failed"),
    }
}

fn out_of_memory() -> Error {
    Error::new(ErrorKind::OutOfMemory, "there is no memory left to copy between Java and native code")
}

impl Java<'_, '_> {
    /// Runs the body of a native method, and throws if it fails or panics.
    pub fn enter(mut env: EnvUnowned<'_>, body: &mut dyn FnMut(&mut Java<'_, '_>) -> super::Result<()>) {
        let _ = env.with_env_no_catch(|env| {
            let mut java = Java(env);
            let result = catch_unwind(AssertUnwindSafe(|| body(&mut java)));
            if let Err(failure) = result.unwrap_or_else(|panic| Err(Failure::from(panic))) {
                java.throw(failure);
            }
            jni::errors::Result::Ok(())
        });
    }

    /// Runs `body` from inside the engine, on the thread of a native method. Its local references go with it.
    pub fn reenter<T>(body: impl FnOnce(&mut Java<'_, '_>) -> Result<T>) -> Result<T> {
        let machine = JavaVM::singleton().map_err(refused)?;
        machine.with_local_frame(8, |env| Ok(body(&mut Java(env)))).map_err(refused)?
    }

    /// As [`Self::reenter`], on any thread. One of Serin's stays attached to the virtual machine until it ends.
    pub fn attach<T>(body: impl FnOnce(&mut Java<'_, '_>) -> Result<T>) -> Result<T> {
        let machine = JavaVM::singleton().map_err(refused)?;
        machine.attach_current_thread(|env| Ok(body(&mut Java(env)))).map_err(refused)?
    }

    /// As [`Self::attach`], for the workers of a pool, which must not keep the virtual machine alive between calls.
    #[cfg(feature = "pipeline")]
    pub fn attach_briefly<T>(body: impl FnOnce(&mut Java<'_, '_>) -> Result<T>) -> Result<T> {
        let machine = JavaVM::singleton().map_err(refused)?;
        machine.attach_current_thread_for_scope(|env| Ok(body(&mut Java(env)))).map_err(refused)?
    }

    /// Keeps an element of an array.
    #[cfg(feature = "pipeline")]
    pub fn element(&mut self, array: &jni::objects::JObjectArray<'_>, index: usize) -> Result<Kept> {
        let local = array.get_element(self.0, index).map_err(refused)?;
        let kept = self.keep(&local);
        self.0.delete_local_ref(local);
        kept
    }

    fn throw(&mut self, failure: Failure) {
        let (kind, message) = match failure {
            Failure::Engine(error) => (format!("{:?}", error.kind()), error.message().to_owned()),
            Failure::Closed(what) => ("Closed".to_owned(), format!("the {what} is closed")),
            Failure::Busy(what) => ("Busy".to_owned(), format!("the {what} is in use by another call")),
        };
        let (class, name) = (jni_str!("dev/serin/SerinException"), jni_str!("raise"));
        let env = &mut *self.0;
        if let (Ok(kind), Ok(message)) =
            (env.byte_array_from_slice(kind.as_bytes()), env.byte_array_from_slice(message.as_bytes()))
        {
            let _ = env.call_static_method(class, name, jni_sig!("([B[B)V"), &[(&kind).into(), (&message).into()]);
        }
        if !env.exception_check() {
            let _ = env.throw_new_void(jni_str!("java/lang/OutOfMemoryError"));
        }
    }

    /// The number in a `Handle`.
    pub fn handle_id(&mut self, handle: &JObject<'_>) -> Result<jlong> {
        static FIELD: OnceCell<JFieldID> = OnceCell::new();
        let find = || self.0.get_field_id(jni_str!("dev/serin/Handle"), jni_str!("id"), jni_sig!("J"));
        let field = *FIELD.get_or_try_init(find).map_err(refused)?;
        // SAFETY: the native methods declare `handle` as a `Handle`, whose field this is.
        let id = unsafe { self.0.get_field_unchecked(handle, field, JavaType::Primitive(Primitive::Long)) };
        id.and_then(|id| id.j()).map_err(refused)
    }

    pub fn new_bytes(&mut self, bytes: &[u8]) -> Result<jbyteArray> {
        if i32::try_from(bytes.len()).is_err() {
            return Err(Error::new(ErrorKind::LimitExceeded, format!("{} bytes do not fit in an array", bytes.len())));
        }
        Ok(self.0.byte_array_from_slice(bytes).map_err(refused)?.into_raw())
    }

    pub fn bytes(&mut self, array: &JByteArray<'_>) -> Result<Vec<u8>> {
        let size = array.len(self.0).map_err(refused)? as jlong;
        self.copy(Region { base: array, is_direct: false, size })
    }

    pub fn text(&mut self, array: &JByteArray<'_>) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(array)?).into_owned())
    }

    pub fn shape(&mut self, array: &JIntArray<'_>) -> Result<Vec<usize>> {
        let mut sizes = vec![0; array.len(self.0).map_err(refused)?];
        array.get_region(self.0, 0, &mut sizes).map_err(refused)?;
        sizes.into_iter().map(|size| unsigned(size, "the size of a dimension")).collect()
    }

    pub fn copy(&mut self, region: Region<'_>) -> Result<Vec<u8>> {
        let mut copy = Vec::new();
        self.read(region, &mut |bytes| {
            copy.try_reserve_exact(bytes.len()).map_err(|_| out_of_memory())?;
            copy.extend_from_slice(bytes);
            Ok(())
        })?;
        Ok(copy)
    }

    /// Lends the region's bytes to `visit`, which must be brief, because garbage collection may wait for it.
    pub fn read(&mut self, region: Region<'_>, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.pin(region, ReleaseMode::NoCopyBack, &mut |start, size| {
            // SAFETY: the bytes are pinned and stay so during the call.
            visit(unsafe { slice::from_raw_parts(start, size) })
        })
    }

    /// As [`Self::read`], to fill the region.
    pub fn write(&mut self, region: Region<'_>, visit: &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<()> {
        self.pin(region, ReleaseMode::CopyBack, &mut |start, size| {
            // SAFETY: as above, and Java never passes a read-only buffer to be written.
            visit(unsafe { slice::from_raw_parts_mut(start, size) })
        })
    }

    fn pin(
        &mut self,
        region: Region<'_>,
        mode: ReleaseMode,
        visit: &mut dyn FnMut(*mut u8, usize) -> Result<()>,
    ) -> Result<()> {
        let size = unsigned(region.size, "the number of bytes")?;
        if size == 0 {
            return visit(ptr::dangling_mut::<u64>().cast(), 0);
        }
        if region.is_direct {
            return visit(self.address(region.base)?, size);
        }
        // SAFETY: the base is a primitive array. Pinning does not depend on the type of its elements, and `visit` has
        // no way to call into Java meanwhile.
        let array = unsafe { JByteArray::from_raw(self.0, region.base.as_raw()) };
        // SAFETY: as above.
        let pinned = unsafe { array.get_elements_critical(self.0, mode) }.map_err(refused)?;
        visit(pinned.as_ptr().cast(), size)
    }

    fn address(&mut self, buffer: &JObject<'_>) -> Result<*mut u8> {
        // SAFETY: the object is a direct buffer, and its address does not depend on the type of its elements.
        let buffer = unsafe { JByteBuffer::from_raw(self.0, buffer.as_raw()) };
        self.0.get_direct_buffer_address(&buffer).map_err(refused)
    }

    pub fn keep(&mut self, object: &JObject<'_>) -> Result<Kept> {
        self.0.new_global_ref(object).map_err(refused)
    }

    /// Keeps a direct region.
    pub fn keep_buffer(&mut self, region: Region<'_>) -> Result<KeptBuffer> {
        let bytes = ptr::slice_from_raw_parts(self.address(region.base)?, unsigned(region.size, "the size")?);
        Ok(KeptBuffer { bytes, _buffer: self.keep(region.base)? })
    }

    /// Calls `Object method()`, and keeps the result.
    pub fn call_for_object(&mut self, object: &Kept, method: &JNIStr) -> Result<Kept> {
        let result = self.0.call_method(object, method, jni_sig!("()Ljava/lang/Object;"), &[]);
        self.keep(&result.and_then(|value| value.l()).map_err(refused)?)
    }

    /// Calls `byte[] method(byte[])`, which answers as `Callbacks.java` does, and returns the rest of its answer.
    pub fn call_back(&mut self, object: &Kept, method: &JNIStr, message: &[u8]) -> Result<Vec<u8>> {
        let message = self.new_bytes(message)?;
        // SAFETY: a local reference of this frame, just made.
        let message = unsafe { JObject::from_raw(self.0, message) };
        let answer = self.0.call_method(object, method, jni_sig!("([B)[B"), &[JValue::Object(&message)]);
        let answer = answer.and_then(|value| value.l()).map_err(refused)?;
        // SAFETY: the method returns an array of bytes.
        let answer = unsafe { JByteArray::from_raw(self.0, answer.into_raw()) };
        super::message::unwrap_answer(self.bytes(&answer)?)
    }
}
