//! Every call into the virtual machine.
//!
//! These go straight through the `jni` crate's function table. Its `Env` wrapper, which turns each kind of exception
//! into a Rust error, would add over 100 KB to the library. Here an exception stays pending, and the app sees it.

use std::cell::Cell;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr, slice};

use engine::{Error, ErrorKind, Result};
use jni::EnvUnowned;
use jni::objects::{JByteArray, JIntArray, JObject};
use jni::strings::JNIStr;
use jni::sys::{JNI_ABORT, JNI_OK, JNI_VERSION_1_6, JNIEnv, JavaVM, jbyteArray, jint, jlong, jobject, jvalue};

use super::{Failure, unsigned};

/// Set when Java loads the library, which is before any native method can run.
pub static MACHINE: AtomicPtr<JavaVM> = AtomicPtr::new(ptr::null_mut());

/// The mode of release that keeps what was written to an array.
const COPY_BACK: jint = 0;

/// Calls a function of the table, which is grouped by the version of JNI that added it.
macro_rules! call {
    ($env:expr, $version:ident.$function:ident($($argument:expr),*)) => {
        ((**$env).$version.$function)($env $(, $argument)*)
    };
}

/// The virtual machine, as one native call on one thread sees it.
///
/// A method that fails may leave an exception pending. Its caller passes the failure on, and calls no other.
pub struct Java<'env, 'local>(*mut JNIEnv, PhantomData<&'env JObject<'local>>);

/// A Java object that native code keeps alive.
pub struct Kept(JObject<'static>);

impl Deref for Kept {
    type Target = JObject<'static>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        // SAFETY: `promote` made this global reference for this value alone. JNI lets it be deleted while an exception
        // is pending.
        with_env(&mut |env| unsafe { call!(env, v1_1.DeleteGlobalRef(self.0.as_raw())) });
    }
}

/// A Java object through which native code calls the app's. The reference is weak: `Handle.java` keeps the object
/// alive, and says why.
pub struct Bridge(JObject<'static>);

impl Bridge {
    /// As [`Java::call_back`], from inside the engine.
    pub fn call(&self, method: &JNIStr, message: &[u8]) -> Result<Vec<u8>> {
        Java::attach(|java| {
            let object = java.keep(&self.0)?;
            java.call_back(&object, method, message)
        })
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        // SAFETY: `Java::bridge` made this weak reference for this value alone. JNI lets it be deleted while an
        // exception is pending.
        with_env(&mut |env| unsafe { call!(env, v1_2.DeleteWeakGlobalRef(self.0.as_raw())) });
    }
}

/// Detaches one of Serin's own threads from the virtual machine when it is dropped.
struct Attachment;

impl Drop for Attachment {
    fn drop(&mut self) {
        let machine = MACHINE.load(Ordering::Acquire);
        // SAFETY: `with_env` made this on the thread that it had attached, and never lets it leave that thread.
        unsafe { call!(machine, v1_1.DetachCurrentThread()) };
    }
}

thread_local! {
    static ATTACHMENT: Cell<Option<Attachment>> = const { Cell::new(None) };
    /// Whether Serin started this thread, so that no Java code lies below to catch an exception.
    static IS_SERINS_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body` with this thread attached to the virtual machine.
///
/// A thread stays attached until it ends. Java would see each new attachment as another thread, which does not own the
/// locks and thread-locals of the last one.
fn with_env(body: &mut dyn FnMut(*mut JNIEnv)) {
    let machine = MACHINE.load(Ordering::Acquire);
    let mut env = ptr::null_mut();
    // SAFETY: `JNI_OnLoad` stored the machine, which outlives the library.
    if unsafe { call!(machine, v1_2.GetEnv(&mut env, JNI_VERSION_1_6)) } == JNI_OK {
        return body(env.cast());
    }
    // SAFETY: the machine is valid as above, and NULL asks for the default name and group.
    if unsafe { call!(machine, v1_4.AttachCurrentThreadAsDaemon(&mut env, ptr::null_mut())) } != JNI_OK {
        return;
    }
    let attachment = Attachment;
    IS_SERINS_THREAD.set(true);
    body(env.cast());
    // On a thread that is ending already, this fails and drops the attachment.
    let _ = ATTACHMENT.try_with(move |kept| kept.set(Some(attachment)));
}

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
// SAFETY: the value never changes, and gives only shared access to the bytes.
unsafe impl Sync for KeptBuffer {}

impl AsRef<[u8]> for KeptBuffer {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `keep_buffer` took the bytes from `_buffer`, whose global reference keeps them alive.
        unsafe { &*self.bytes }
    }
}

fn refused() -> Error {
    Error::new(ErrorKind::Internal, "a call into the Java virtual machine failed")
}

fn out_of_memory() -> Error {
    Error::new(ErrorKind::OutOfMemory, "there is no memory left to copy between Java and native code")
}

fn present<T>(pointer: *mut T) -> Result<*mut T> {
    if pointer.is_null() { Err(refused()) } else { Ok(pointer) }
}

impl Java<'_, '_> {
    /// Runs the body of a native method, and throws if it fails or panics.
    pub fn enter(env: EnvUnowned<'_>, body: &mut dyn FnMut(&mut Java<'_, '_>) -> super::Result<()>) {
        let mut java = Java(env.as_raw(), PhantomData);
        let result = catch_unwind(AssertUnwindSafe(|| body(&mut java)));
        if let Err(failure) = result.unwrap_or_else(|panic| Err(panic.into())) {
            // If this fails, Java's own exception is pending.
            let _ = java.throw(failure);
        }
    }

    /// Runs `body` from inside the engine, on any thread. Its local references go with it.
    pub fn attach<T>(body: impl FnOnce(&mut Java<'_, '_>) -> Result<T>) -> Result<T> {
        let mut body = Some(body);
        let mut result = None;
        // SAFETY: the frame that is pushed is popped, and no local reference outlives `body`.
        with_env(&mut |env| unsafe {
            if !call!(env, v1_2.ExceptionCheck()) && call!(env, v1_2.PushLocalFrame(16)) == JNI_OK {
                result = body.take().map(|body| body(&mut Java(env, PhantomData)));
                call!(env, v1_2.PopLocalFrame(ptr::null_mut()));
            }
            if IS_SERINS_THREAD.get() {
                call!(env, v1_1.ExceptionClear());
            }
        });
        result.unwrap_or_else(|| Err(refused()))
    }

    fn check(&mut self) -> Result<()> {
        // SAFETY: `enter` and `attach` make a `Java` from this thread's environment, and it is not `Send`. Every call
        // below relies on that too.
        if unsafe { call!(self.0, v1_2.ExceptionCheck()) } { Err(refused()) } else { Ok(()) }
    }

    fn throw(&mut self, failure: Failure) -> Result<()> {
        self.check()?;
        let (kind, message) = match failure {
            Failure::Engine(error) => (format!("{:?}", error.kind()), error.message().to_owned()),
            Failure::Closed(what) => ("Closed".to_owned(), format!("the {what} is closed")),
        };
        let arguments = [self.new_bytes(kind.as_bytes())?, self.new_bytes(message.as_bytes())?].map(|l| jvalue { l });
        // SAFETY: the two byte arrays made above match the signature that is looked up here.
        unsafe {
            let class = present(call!(self.0, v1_1.FindClass(c"dev/serin/SerinException".as_ptr())))?;
            let raise = call!(self.0, v1_1.GetStaticMethodID(class, c"raise".as_ptr(), c"([B[B)V".as_ptr()));
            call!(self.0, v1_1.CallStaticVoidMethodA(class, present(raise)?, arguments.as_ptr()));
        }
        Ok(())
    }

    /// The number in a `Handle`.
    pub fn handle_id(&mut self, handle: &JObject<'_>) -> Result<jlong> {
        static FIELD: AtomicPtr<jni::sys::_jfieldID> = AtomicPtr::new(ptr::null_mut());
        let handle = present(handle.as_raw())?;
        let mut field = FIELD.load(Ordering::Acquire);
        // SAFETY: the native methods declare `handle` as a `Handle`, whose field this is.
        unsafe {
            if field.is_null() {
                let class = call!(self.0, v1_1.GetObjectClass(handle));
                field = present(call!(self.0, v1_1.GetFieldID(class, c"id".as_ptr(), c"J".as_ptr())))?;
                FIELD.store(field, Ordering::Release);
            }
            Ok(call!(self.0, v1_1.GetLongField(handle, field)))
        }
    }

    pub fn new_bytes(&mut self, bytes: &[u8]) -> Result<jbyteArray> {
        let too_long =
            |_| Error::new(ErrorKind::LimitExceeded, format!("{} bytes do not fit in an array", bytes.len()));
        let len = bytes.len().try_into().map_err(too_long)?;
        // SAFETY: the array is made here with `len`, which is the length of the bytes.
        unsafe {
            let array = present(call!(self.0, v1_1.NewByteArray(len)))?;
            call!(self.0, v1_1.SetByteArrayRegion(array, 0, len, bytes.as_ptr().cast()));
            self.check().map(|()| array)
        }
    }

    pub fn bytes(&mut self, array: &JByteArray<'_>) -> Result<Vec<u8>> {
        self.elements(array, size_of::<u8>())
    }

    pub fn text(&mut self, array: &JByteArray<'_>) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(array)?).into_owned())
    }

    pub fn shape(&mut self, array: &JIntArray<'_>) -> Result<Vec<usize>> {
        let bytes = self.elements(array, size_of::<jint>())?;
        bytes.as_chunks().0.iter().map(|&size| unsigned(jint::from_ne_bytes(size), "the size of a dimension")).collect()
    }

    /// The bytes of a primitive array whose elements have this size.
    fn elements(&mut self, array: &JObject<'_>, element_size: usize) -> Result<Vec<u8>> {
        // SAFETY: each caller passes what a native method or a callback declares in Java as an array.
        let len = unsafe { call!(self.0, v1_1.GetArrayLength(present(array.as_raw())?)) };
        self.copy(Region { base: array, is_direct: false, size: jlong::from(len) * element_size as jlong })
    }

    /// Keeps an element of an array.
    #[cfg(feature = "pipeline")]
    pub fn element(&mut self, array: &jni::objects::JObjectArray<'_>, index: usize) -> Result<Kept> {
        // SAFETY: the wrapper's type makes it an array of objects, and the virtual machine throws on a bad index.
        let local = unsafe { call!(self.0, v1_1.GetObjectArrayElement(present(array.as_raw())?, index as jint)) };
        self.check()?;
        self.promote(local)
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
        self.pin(region, JNI_ABORT, &mut |start, size| {
            // SAFETY: `pin` holds the region in place during the call, and `Region.java` measured its size.
            visit(unsafe { slice::from_raw_parts(start, size) })
        })
    }

    /// As [`Self::read`], to fill the region.
    pub fn write(&mut self, region: Region<'_>, visit: &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<()> {
        self.pin(region, COPY_BACK, &mut |start, size| {
            // SAFETY: `pin` holds the region in place during the call, and `Region.java` measured its size and passes
            // no read-only buffer to be written.
            visit(unsafe { slice::from_raw_parts_mut(start, size) })
        })
    }

    fn pin(
        &mut self,
        region: Region<'_>,
        mode: jint,
        visit: &mut dyn FnMut(*mut u8, usize) -> Result<()>,
    ) -> Result<()> {
        /// Unpins the array even if `visit` panics.
        struct Pinned(*mut JNIEnv, jobject, *mut u8, jint);

        impl Drop for Pinned {
            fn drop(&mut self) {
                // SAFETY: `pin` made this from the array and the address that it had just pinned, on this thread.
                unsafe { call!(self.0, v1_2.ReleasePrimitiveArrayCritical(self.1, self.2.cast(), self.3)) }
            }
        }

        let size = unsigned(region.size, "the number of bytes")?;
        let base = present(region.base.as_raw())?;
        if size == 0 {
            return visit(ptr::dangling_mut::<u64>().cast(), 0);
        }
        if region.is_direct {
            return visit(self.address(region.base)?, size);
        }
        // SAFETY: the base is a primitive array, and `visit` makes no call into Java while it is pinned.
        let start = unsafe { call!(self.0, v1_2.GetPrimitiveArrayCritical(base, ptr::null_mut())) };
        let pinned = Pinned(self.0, base, present(start).map_err(|_| out_of_memory())?.cast(), mode);
        visit(pinned.2, size)
    }

    fn address(&mut self, buffer: &JObject<'_>) -> Result<*mut u8> {
        // SAFETY: `Region.java` marks only direct buffers as direct, and for any other object JNI gives NULL.
        present(unsafe { call!(self.0, v1_4.GetDirectBufferAddress(buffer.as_raw())) }.cast())
    }

    pub fn keep(&mut self, object: &JObject<'_>) -> Result<Kept> {
        // SAFETY: a `JObject` holds NULL or a valid reference, and JNI copies either. For a weak one whose object has
        // been collected it gives NULL, which `promote` refuses.
        let copy = unsafe { call!(self.0, v1_2.NewLocalRef(object.as_raw())) };
        self.promote(copy)
    }

    pub fn bridge(&mut self, object: &JObject<'_>) -> Result<Bridge> {
        // SAFETY: a `JObject` holds NULL or a valid reference, and the `jni` crate declares it a transparent wrapper of
        // one.
        unsafe {
            let weak = present(call!(self.0, v1_2.NewWeakGlobalRef(object.as_raw())))?;
            Ok(Bridge(mem::transmute::<jobject, JObject<'static>>(weak)))
        }
    }

    /// Turns a local reference into a global one.
    fn promote(&mut self, local: jobject) -> Result<Kept> {
        // SAFETY: each caller has just made the local reference, and gives it up. The `jni` crate declares `JObject` a
        // transparent wrapper of a reference.
        unsafe {
            let global = call!(self.0, v1_1.NewGlobalRef(present(local)?));
            call!(self.0, v1_1.DeleteLocalRef(local));
            Ok(Kept(mem::transmute::<jobject, JObject<'static>>(present(global).map_err(|_| out_of_memory())?)))
        }
    }

    /// Keeps a direct region.
    pub fn keep_buffer(&mut self, region: Region<'_>) -> Result<KeptBuffer> {
        let bytes = ptr::slice_from_raw_parts(self.address(region.base)?, unsigned(region.size, "the size")?);
        Ok(KeptBuffer { bytes, _buffer: self.keep(region.base)? })
    }

    /// Calls a method that returns an object, and takes `argument` if its signature has one.
    fn call(&mut self, object: &Kept, method: &JNIStr, signature: &CStr, argument: jobject) -> Result<Kept> {
        // SAFETY: `call_for_object` and `call_back` each give an argument that matches their signature.
        let result = unsafe {
            let class = call!(self.0, v1_1.GetObjectClass(object.as_raw()));
            let method = present(call!(self.0, v1_1.GetMethodID(class, method.as_ptr(), signature.as_ptr())))?;
            call!(self.0, v1_1.CallObjectMethodA(object.as_raw(), method, &jvalue { l: argument }))
        };
        self.check()?;
        self.promote(result)
    }

    /// Calls `Object method()`, and keeps the result.
    pub fn call_for_object(&mut self, object: &Kept, method: &JNIStr) -> Result<Kept> {
        self.call(object, method, c"()Ljava/lang/Object;", ptr::null_mut())
    }

    /// Calls `byte[] method(byte[])`, which answers as `Callbacks.java` does, and returns the rest of its answer.
    pub fn call_back(&mut self, object: &Kept, method: &JNIStr, message: &[u8]) -> Result<Vec<u8>> {
        let message = self.new_bytes(message)?;
        let answer = self.call(object, method, c"([B)[B", message)?;
        super::message::unwrap_answer(self.elements(&answer, size_of::<u8>())?)
    }
}
