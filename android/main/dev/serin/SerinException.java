package dev.serin;

/** A failure, with a message that names its cause. Each kind has a subclass; a fault in Serin itself has none. */
@UsedByNative
@SuppressWarnings("serial")
public class SerinException extends RuntimeException {
  SerinException(String message) {
    super(message);
  }

  /** An argument makes no sense, such as a thread count below zero. */
  public static final class InvalidArgument extends SerinException {
    InvalidArgument(String message) {
      super(message);
    }
  }

  /** A file could not be read or written. */
  public static final class Io extends SerinException {
    Io(String message) {
      super(message);
    }
  }

  /** The bytes are in no model format that this build reads. */
  public static final class UnknownFormat extends SerinException {
    UnknownFormat(String message) {
      super(message);
    }
  }

  /** The model is truncated, corrupt or inconsistent. */
  public static final class InvalidModel extends SerinException {
    InvalidModel(String message) {
      super(message);
    }
  }

  /** The model needs an operator, type or option that this build lacks. */
  public static final class Unsupported extends SerinException {
    Unsupported(String message) {
      super(message);
    }
  }

  /** A tensor has the wrong element type. */
  public static final class TypeMismatch extends SerinException {
    TypeMismatch(String message) {
      super(message);
    }
  }

  /** A tensor has the wrong shape. */
  public static final class ShapeMismatch extends SerinException {
    ShapeMismatch(String message) {
      super(message);
    }
  }

  /** An array or buffer has the wrong length. */
  public static final class SizeMismatch extends SerinException {
    SizeMismatch(String message) {
      super(message);
    }
  }

  /** An index names no input or output. */
  public static final class IndexOutOfRange extends SerinException {
    IndexOutOfRange(String message) {
      super(message);
    }
  }

  /** A name matches nothing in the model. */
  public static final class NotFound extends SerinException {
    NotFound(String message) {
      super(message);
    }
  }

  /** A value cannot be used: an index out of range, a division by zero, a number that does not fit. */
  public static final class InvalidValue extends SerinException {
    InvalidValue(String message) {
      super(message);
    }
  }

  /** The call needs an earlier one, such as an invoke before an output is read. */
  public static final class NotReady extends SerinException {
    NotReady(String message) {
      super(message);
    }
  }

  /** The input is past a documented limit. */
  public static final class LimitExceeded extends SerinException {
    LimitExceeded(String message) {
      super(message);
    }
  }

  /** Native memory could not be allocated. */
  public static final class OutOfMemory extends SerinException {
    OutOfMemory(String message) {
      super(message);
    }
  }

  /** The invoke was cancelled, or the interpreter was closed during it. */
  public static final class Cancelled extends SerinException {
    Cancelled(String message) {
      super(message);
    }
  }

  /** Another call is using the interpreter. */
  public static final class Busy extends SerinException {
    Busy(String message) {
      super(message);
    }
  }

  /** The app's own code failed. What it threw is the cause. */
  public static final class Callback extends SerinException {
    Callback(String message) {
      super(message);
      initCause(Callbacks.takeFailure());
    }
  }

  @UsedByNative
  private static void raise(byte[] kind, byte[] text) {
    String message = Utf8.decode(text);
    switch (Utf8.decode(kind)) {
      case "Closed": throw new IllegalStateException(message);
      case "InvalidArgument": throw new InvalidArgument(message);
      case "Io": throw new Io(message);
      case "UnknownFormat": throw new UnknownFormat(message);
      case "InvalidModel": throw new InvalidModel(message);
      case "Unsupported": throw new Unsupported(message);
      case "TypeMismatch": throw new TypeMismatch(message);
      case "ShapeMismatch": throw new ShapeMismatch(message);
      case "SizeMismatch": throw new SizeMismatch(message);
      case "IndexOutOfRange": throw new IndexOutOfRange(message);
      case "NotFound": throw new NotFound(message);
      case "InvalidValue": throw new InvalidValue(message);
      case "NotReady": throw new NotReady(message);
      case "LimitExceeded": throw new LimitExceeded(message);
      case "OutOfMemory": throw new OutOfMemory(message);
      case "Cancelled": throw new Cancelled(message);
      case "Busy": throw new Busy(message);
      case "Callback": throw new Callback(message);
      default: throw new SerinException(message);
    }
  }
}
