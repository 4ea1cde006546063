import CSerin
import Foundation

/// A chat with a `LanguageModel`, which it keeps alive. Each turn computes only what is new.
///
/// It serves one call at a time, from any thread. A second caller gets an error of kind `busy`.
public final class Conversation: @unchecked Sendable {
  /// Why a reply ended. The numbers are those of `SerinStopReason` in the C API.
  public enum StopReason: Int32, Sendable {
    /// The model had no more to say.
    case endOfTurn = 1
    /// One of the app's stop sequences came.
    case stopSequence
    /// It had as many tokens as the options allow.
    case maxTokens
    /// The conversation fills the model's context. Only a reset lets it go on.
    case contextFull
    /// It was cancelled, or a call failed.
    case cancelled
  }

  /// The pieces of a reply, each of whole characters. They are computed on a background thread as they are read.
  /// If the task is cancelled, the reply ends and this throws `CancellationError`.
  public struct Reply: AsyncSequence, AsyncIteratorProtocol, Sendable {
    public typealias Element = String

    fileprivate let conversation: Conversation
    fileprivate let turn: Int

    public func makeAsyncIterator() -> Reply { self }

    public func next() async throws -> String? {
      let text = try await runInBackground {
        try conversation.nextText(of: turn)
      } onCancel: {
        conversation.cancel()
      }
      if text == nil { try Task.checkCancellation() }
      return text
    }
  }

  private let handle: Handle
  /// Held from a C call until what it lent has been copied.
  private let lock = NSLock()
  private var latestTurn = 0

  public init(model: LanguageModel, options: Options = Options()) throws {
    handle = try options.toNative().use { options in
      try model.handle.use { model in
        try Handle(free: serin_conversation_free) { serin_conversation_create(model, options, $0) }
      }
    }
  }

  /// Sends the user's message, and gives the reply.
  ///
  /// An earlier reply ends, and stays in the conversation as far as it was read. A message that fails, as one past the
  /// context does, is not added.
  public func send(_ message: String) throws -> Reply {
    try enter { conversation in
      latestTurn += 1
      try check(serin_conversation_send(conversation, message, message.utf8.count))
      return Reply(conversation: self, turn: latestTurn)
    }
  }

  /// Why the latest reply ended, once it has.
  public func stopReason() throws -> StopReason? {
    try enter { conversation in StopReason(rawValue: try fetch(0) { serin_conversation_stop_reason(conversation, $0) }) }
  }

  /// The tokens that the latest reply follows: the whole conversation up to it.
  public func promptTokens() throws -> [UInt32] {
    try tokens(serin_conversation_prompt_tokens)
  }

  /// The tokens of the latest reply so far, without the one that ends a turn.
  public func replyTokens() throws -> [UInt32] {
    try tokens(serin_conversation_reply_tokens)
  }

  /// Ends the latest reply promptly, even while its prompt is read. Any thread may call it.
  public func cancel() {
    _ = handle.use(serin_conversation_cancel)
  }

  /// Forgets every turn. The system prompt stays, and a seed starts again.
  public func reset() throws {
    try enter { try check(serin_conversation_reset($0)) }
  }

  private func nextText(of turn: Int) throws -> String? {
    try enter { conversation in
      guard turn == latestTurn else { return nil }
      let text = try fetch(SerinString()) { serin_conversation_next_text(conversation, $0) }
      let bytes = UnsafeRawBufferPointer(start: text.data, count: text.size)
      return bytes.isEmpty ? nil : String(decoding: bytes, as: UTF8.self)
    }
  }

  private func tokens(_ call: (OpaquePointer?, UnsafeMutablePointer<SerinTokens>?) -> SerinStatus) throws -> [UInt32] {
    try enter { conversation in
      let tokens = try fetch(SerinTokens()) { call(conversation, $0) }
      return Array(UnsafeBufferPointer(start: tokens.ids, count: tokens.count))
    }
  }

  private func enter<Result>(_ body: (OpaquePointer?) throws -> Result) throws -> Result {
    guard lock.try() else { throw SerinError(kind: .busy, message: "the conversation is in use by another call") }
    defer { lock.unlock() }
    return try handle.use(body)
  }
}
