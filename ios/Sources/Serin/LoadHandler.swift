import CSerin
import Foundation

/// Fetches the files of models from one kind of place. Serin calls it on threads of its own, several at once.
public protocol LoadHandler: Sendable {
  /// Whether this is the handler for `url`.
  func matches(_ url: String) -> Bool

  /// Writes the whole of one file to `request`, or redirects it, before it returns.
  func fetch(_ request: LoadRequest) throws
}

/// One file that Serin wants. Any thread may use it, and once the handler has returned its calls throw.
public final class LoadRequest: @unchecked Sendable {
  public let url: String
  public let headers: [String: String]
  /// How long to wait for a connection or for the next bytes.
  public let timeout: TimeInterval

  private var native: OpaquePointer?
  private let lock = NSLock()

  fileprivate init(_ native: OpaquePointer?) throws {
    var headers: [String: String] = [:]
    for index in 0..<serin_request_header_count(native) {
      var name: UnsafePointer<CChar>?
      var value: UnsafePointer<CChar>?
      try check(serin_request_header(native, index, &name, &value))
      headers[String(cString: name!)] = String(cString: value!)
    }
    self.native = native
    self.headers = headers
    url = String(cString: serin_request_url(native))
    timeout = TimeInterval(serin_request_timeout(native)) / 1000
  }

  /// Whether the load has ended, and the file is no longer wanted.
  public var isCancelled: Bool { lock.withLock { serin_request_is_cancelled(native) } }

  /// Tells the file's size, which gives the progress its scale and lets Serin notice a file that is cut short.
  public func setSize(_ size: UInt64) throws {
    try lock.withLock { try check(serin_request_set_size(native, size)) }
  }

  /// Appends the next bytes of the file.
  public func write(_ data: Data) throws {
    try lock.withLock { try data.withUnsafeBytes { try check(serin_request_write(native, $0.baseAddress, $0.count)) } }
  }

  /// Has Serin ask for `location`, which may be relative; without the headers if it has another origin.
  public func redirect(to location: String) throws {
    try lock.withLock { try check(serin_request_redirect(native, location)) }
  }

  fileprivate func end() {
    lock.withLock { native = nil }
  }
}

/// The C form of a handler, which keeps it alive until Serin releases it.
func nativeHandler(_ handler: any LoadHandler) -> SerinLoadHandler {
  SerinLoadHandler(
    user_data: Box<any LoadHandler>.retain(handler),
    matches: { Box<any LoadHandler>.value($0).matches(String(cString: $1!)) },
    fetch: { handler, native in
      callBack {
        let request = try LoadRequest(native)
        defer { request.end() }
        try Box<any LoadHandler>.value(handler).fetch(request)
      }
    }, release: releaseBox)
}
