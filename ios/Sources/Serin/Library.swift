import CSerin
import Foundation

/// The library as a whole.
public enum SerinLibrary {
  /// How much a message matters.
  public enum LogLevel: Int32, Sendable {
    case error = 1, warning, info, debug, trace
  }

  /// Receives a message on any thread. It must not call Serin.
  public typealias LogHandler = @Sendable (LogLevel, String) -> Void

  public static var version: String { String(cString: serin_version()) }

  /// Sends messages up to `level` to `handler`, or with nil to nowhere, as at the start.
  public static func setLogHandler(level: LogLevel = .warning, _ handler: LogHandler?) throws {
    try log.lock.withLock {
      let box = handler.map(Box<LogHandler>.retain)
      let forward: SerinLogCallback = forwardMessage
      try check(serin_set_log_callback(box == nil ? nil : forward, box, level.rawValue))
      if let previous = log.box { releaseBox(previous) }
      log.box = box
    }
  }

  private final class Log: @unchecked Sendable {
    let lock = NSLock()
    var box: UnsafeMutableRawPointer?
  }

  private static let log = Log()
}

private func forwardMessage(box: UnsafeMutableRawPointer?, level: SerinLogLevel, message: UnsafePointer<CChar>?) {
  Box<SerinLibrary.LogHandler>.value(box)(.init(rawValue: level) ?? .trace, String(cString: message!))
}
