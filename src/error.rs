//! The one error type, and the macros that build it.

use std::fmt;

/// The result of anything in Serin that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong. Each kind has its own status in the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument makes no sense, such as a thread count below zero.
    InvalidArgument,
    /// A file could not be read or written.
    Io,
    /// The bytes are in no model format that Serin reads.
    UnknownFormat,
    /// The model is truncated, corrupt or inconsistent.
    InvalidModel,
    /// The model needs an operator, type or option that this build lacks.
    Unsupported,
    /// A tensor has the wrong element type.
    TypeMismatch,
    /// A tensor has the wrong shape.
    ShapeMismatch,
    /// A buffer has the wrong number of bytes or elements.
    SizeMismatch,
    /// An index names no input, output or signature.
    IndexOutOfRange,
    /// A name matches nothing in the model.
    NotFound,
    /// A value cannot be used: an index out of range, a division by zero, a number that does not fit.
    InvalidValue,
    /// The call needs an earlier one, such as an invoke before an output is read.
    NotReady,
    /// The input is past a documented limit.
    LimitExceeded,
    /// Memory could not be allocated.
    OutOfMemory,
    /// The call was cancelled.
    Cancelled,
    /// Code that the app registered reported a failure.
    Callback,
    /// A fault in Serin itself.
    Internal,
    /// Another call is using the [`Guarded`](crate::Guarded) value.
    Busy,
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// Makes an error, for example to report from a custom operator.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The cause, for a person to read.
    pub fn message(&self) -> &str {
        &self.0.1
    }

    // Out of line, so that each of the many checks costs few bytes.
    #[cold]
    #[inline(never)]
    pub(crate) fn format(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        let mut text = Bounded(String::new());
        if fmt::write(&mut text, message).is_err() {
            text.0.push_str("...");
        }
        Self::new(kind, text.0)
    }

    /// Puts the place where the error arose before its message.
    #[cold]
    #[inline(never)]
    pub(crate) fn within(self, place: &dyn fmt::Display) -> Self {
        Self::format(self.kind(), format_args!("{place}: {}", self.message()))
    }
}

/// A message that stops growing, since it may quote a name or a tensor of any length.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const MOST_BYTES: usize = 12 << 10;
        let room = text.len().min(MOST_BYTES - self.0.len());
        let kept = (0..=room).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        self.0.push_str(&text[..kept]);
        if kept < text.len() { Err(fmt::Error) } else { Ok(()) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// `err!(Kind, "format", args)` makes an [`Error`].
macro_rules! err {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::format($crate::error::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// `bail!(Kind, "format", args)` returns an [`Error`].
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::err!($($error)+))
    };
}

/// `ensure!(condition, Kind, "format", args)` returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($error)+);
        }
    };
}

pub(crate) use {bail, ensure, err};

#[cfg(test)]
#[test]
fn a_long_message_is_cut_between_characters() {
    let error = err!(InvalidModel, "a{}", "é".repeat(1 << 20)).within(&"node");
    assert!(error.message().starts_with("node: aé") && error.message().ends_with("é..."));
    assert!(error.message().len() <= (12 << 10) + 3);
}
