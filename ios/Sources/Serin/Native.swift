// The conventions of the C API, in Swift's terms.

import CSerin
import Dispatch

/// Throws the failure of a C call that this thread has just made.
func check(_ status: SerinStatus) throws {
  guard status != SERIN_OK else { return }
  throw SerinError(kind: .init(status: status), message: String(cString: serin_last_error()))
}

/// The out-parameter of a C call.
func fetch<Value>(_ initial: Value, _ call: (UnsafeMutablePointer<Value>) -> SerinStatus) throws -> Value {
  var value = initial
  try check(call(&value))
  return value
}

/// Owns a handle of the C API.
final class Handle: @unchecked Sendable {
  private let pointer: OpaquePointer?
  private let free: (OpaquePointer?) -> Void

  init(free: @escaping (OpaquePointer?) -> Void, create: (UnsafeMutablePointer<OpaquePointer?>) -> SerinStatus) throws {
    pointer = try fetch(nil, create)
    self.free = free
  }

  deinit { free(pointer) }

  /// Lends the pointer. The optimiser could otherwise free it before a call that has been given it returns.
  func use<Result>(_ body: (OpaquePointer?) throws -> Result) rethrows -> Result {
    try withExtendedLifetime(self) { try body(pointer) }
  }

  /// Makes a C call that returns a status.
  func call(_ body: (OpaquePointer?) -> SerinStatus) throws {
    try use { try check(body($0)) }
  }
}

/// Carries a Swift value through a C `void *`.
final class Box<Value> {
  private let value: Value

  private init(_ value: Value) { self.value = value }

  /// A pointer that keeps the value alive until it is given to `releaseBox`.
  static func retain(_ value: Value) -> UnsafeMutableRawPointer { Unmanaged.passRetained(Box(value)).toOpaque() }

  static func value(_ pointer: UnsafeMutableRawPointer?) -> Value {
    Unmanaged<Box>.fromOpaque(pointer!).takeUnretainedValue().value
  }
}

func releaseBox(_ pointer: UnsafeMutableRawPointer?) {
  Unmanaged<AnyObject>.fromOpaque(pointer!).release()
}

/// Runs the app's code for a C callback, which cannot throw.
func callBack(_ body: () throws -> Void) -> SerinStatus {
  do {
    try body()
    return SERIN_OK
  } catch {
    let status = serin_set_error(String(describing: error))
    return (error as? SerinError)?.kind == .cancelled ? SERIN_CANCELLED : status
  }
}

/// Runs a long call off the cooperative pool. `onCancel` is called if the task is cancelled, or has been.
func runInBackground<Result: Sendable>(
  _ body: @escaping @Sendable () throws -> Result, onCancel: @Sendable () -> Void
) async throws -> Result {
  let quality: DispatchQoS.QoSClass = Task.currentPriority < .medium ? .utility : .userInitiated
  return try await withTaskCancellationHandler {
    try await withCheckedThrowingContinuation { continuation in
      DispatchQueue.global(qos: quality).async { continuation.resume(with: .init(catching: body)) }
    }
  } onCancel: {
    onCancel()
  }
}

/// Runs a long call in the background, and gives it a `SerinCancelToken` that follows the task.
func runCancellably<Result: Sendable>(_ body: @escaping @Sendable (OpaquePointer?) throws -> Result) async throws
  -> Result
{
  let token = try Handle(free: serin_cancel_token_free, create: serin_cancel_token_create)
  do {
    return try await runInBackground {
      try token.use(body)
    } onCancel: {
      _ = token.use(serin_cancel_token_cancel)
    }
  } catch let error as SerinError where error.kind == .cancelled && Task.isCancelled {
    throw CancellationError()
  }
}
