//! The native methods of the Java API in `android/`, as a thin layer over the Rust API.
//!
//! Objects cross as numbers in a table (`handles`), text as UTF-8 bytes, and anything with structure as a `message`.
//! Java never sees native memory.

mod handles;
mod interpreter;
mod java;
#[cfg(feature = "keras")]
mod keras;
#[cfg(feature = "language")]
mod language;
mod litert;
mod load;
mod logcat;
mod message;
mod model;
#[cfg(feature = "pipeline")]
mod pipeline;
mod resolver;
#[cfg(feature = "pipeline")]
mod sound;
mod tensors;

use std::any::Any;

use engine::{Error, ErrorKind};
use java::Java;
use jni::sys::{jbyteArray, jint};

/// Why a native method throws.
enum Failure {
    Engine(Error),
    /// Names the object.
    Closed(&'static str),
}

type Result<T, E = Failure> = std::result::Result<T, E>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

impl From<Box<dyn Any + Send>> for Failure {
    fn from(panic: Box<dyn Any + Send>) -> Self {
        Self::Engine(Error::new(ErrorKind::Internal, crate::status::describe_panic(&*panic)))
    }
}

/// Defines the static native methods of a class in `dev.serin`. An error or a panic in one becomes an exception.
macro_rules! natives {
    ($class:literal: $(fn $name:ident($java:pat_param $(, $argument:ident: $type:ty)* $(,)?) $(-> $output:ty)? $body:block)*) => {
        $(const _: () = {
            #[unsafe(export_name = concat!("Java_dev_serin_", $class, "_", stringify!($name)))]
            #[allow(non_snake_case, clippy::too_many_arguments)]
            extern "system" fn $name(
                env: ::jni::EnvUnowned<'_>,
                _: ::jni::objects::JClass<'_>,
                $($argument: $type),*
            ) $(-> $output)? {
                let mut output = Default::default();
                $crate::jni::Java::enter(env, &mut |$java| $body.map(|value| output = value));
                output
            }
        };)*
    };
}

use natives;

natives! { "Serin":
    fn nativeVersion(java) -> jbyteArray {
        Ok(java.new_bytes(engine::VERSION.as_bytes())?)
    }

    fn nativeSetLogLevel(_, level: jint) {
        log::set_max_level(log::LevelFilter::iter().nth(level as usize).unwrap_or(log::LevelFilter::Trace));
        Ok(())
    }
}

/// A size, offset or count from Java, which has no unsigned numbers.
fn unsigned<T: TryFrom<i64>>(value: impl Into<i64>, what: &str) -> engine::Result<T> {
    let value = value.into();
    T::try_from(value).map_err(|_| Error::new(ErrorKind::InvalidArgument, format!("{what} cannot be {value}")))
}
