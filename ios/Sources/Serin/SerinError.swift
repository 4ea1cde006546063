import CSerin
import Foundation

/// A failure, with a message that names its cause. The object that threw it stays usable.
public struct SerinError: Error, Equatable, CustomStringConvertible, LocalizedError {
  /// What kind of thing went wrong. Later releases may add kinds.
  public struct Kind: Hashable, Sendable {
    let status: SerinStatus

    /// An argument makes no sense, such as a thread count below zero.
    public static let invalidArgument = Kind(status: SERIN_INVALID_ARGUMENT)
    /// A file could not be read or written.
    public static let io = Kind(status: SERIN_IO)
    /// The bytes are in no model format that this build reads.
    public static let unknownFormat = Kind(status: SERIN_UNKNOWN_FORMAT)
    /// The model is truncated, corrupt or inconsistent.
    public static let invalidModel = Kind(status: SERIN_INVALID_MODEL)
    /// The model needs an operator, type or option that this build lacks.
    public static let unsupported = Kind(status: SERIN_UNSUPPORTED)
    /// A tensor has the wrong element type.
    public static let typeMismatch = Kind(status: SERIN_TYPE_MISMATCH)
    /// A tensor has the wrong shape.
    public static let shapeMismatch = Kind(status: SERIN_SHAPE_MISMATCH)
    /// An array has the wrong number of elements.
    public static let sizeMismatch = Kind(status: SERIN_SIZE_MISMATCH)
    /// An index names no input or output.
    public static let indexOutOfRange = Kind(status: SERIN_INDEX_OUT_OF_RANGE)
    /// A name matches nothing in the model.
    public static let notFound = Kind(status: SERIN_NOT_FOUND)
    /// A value cannot be used: an index out of range, a division by zero, a number that does not fit.
    public static let invalidValue = Kind(status: SERIN_INVALID_VALUE)
    /// The call needs an earlier one, such as an invoke before an output is read.
    public static let notReady = Kind(status: SERIN_NOT_READY)
    /// The input is past a documented limit.
    public static let limitExceeded = Kind(status: SERIN_LIMIT_EXCEEDED)
    /// Memory could not be allocated.
    public static let outOfMemory = Kind(status: SERIN_OUT_OF_MEMORY)
    /// The call was cancelled.
    public static let cancelled = Kind(status: SERIN_CANCELLED)
    /// The app's own code threw.
    public static let callback = Kind(status: SERIN_CALLBACK)
    /// A fault in Serin itself.
    public static let fault = Kind(status: SERIN_INTERNAL)
    /// Another call is using the interpreter.
    public static let busy = Kind(status: SERIN_BUSY)
  }

  public let kind: Kind
  public let message: String

  public var description: String { message }
  public var errorDescription: String? { message }
}
