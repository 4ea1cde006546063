"""A class for each kind of failure. Each is also the nearest of Python's own."""


class Error(Exception):
    """Any failure of Serin's. The message names the cause, and the object that raised it stays usable."""


class InvalidArgumentError(Error, ValueError):
    """An argument makes no sense."""


class IoError(Error, OSError):
    """A file could not be read, fetched or written."""


class UnknownFormatError(Error, ValueError):
    """The bytes are in no model format that Serin reads."""


class InvalidModelError(Error, ValueError):
    """The model is truncated, corrupt or inconsistent."""


class UnsupportedError(Error, RuntimeError):
    """The model needs an operator, type or option that Serin lacks."""


class TypeMismatchError(Error, TypeError):
    """A tensor has the wrong element type."""


class ShapeMismatchError(Error, ValueError):
    """A tensor has the wrong shape."""


class SizeMismatchError(Error, ValueError):
    """A buffer has the wrong number of bytes or elements."""


class IndexOutOfRangeError(Error, IndexError):
    """An index names no input or output."""


class NotFoundError(Error, LookupError):
    """A name matches nothing in the model."""


class InvalidValueError(Error, ValueError):
    """A value cannot be used: an index out of range, a division by zero, a number that does not fit."""


class NotReadyError(Error, RuntimeError):
    """The call needs an earlier one, such as an invoke before an output is read."""


class LimitExceededError(Error, ValueError):
    """The input is past a documented limit."""


class OutOfMemoryError(Error, MemoryError):
    """Memory could not be allocated."""


class CancelledError(Error, RuntimeError):
    """The call was cancelled."""


class CallbackError(Error, RuntimeError):
    """The app's operator, stage or handler failed. If it ran on the caller's thread, its exception is the cause."""


class InternalError(Error, RuntimeError):
    """A fault in Serin itself."""


class BusyError(Error, RuntimeError):
    """Another call is using the interpreter, pipeline or conversation."""
