import Foundation
import Serin
import XCTest

/// The model of tests/support/language.rs answers every message with "Olé!".
final class ConversationTests: XCTestCase {
  private func start(_ options: Conversation.Options = .init()) throws -> Conversation {
    let model = try LanguageModel(contentsOf: modelFile("chat").deletingPathExtension().appendingPathExtension("litertlm"))
    XCTAssertEqual(model.contextLength, 320)
    return try Conversation(model: model, options: options)
  }

  private func pieces(_ reply: Conversation.Reply) async throws -> [String] {
    try await reply.reduce(into: []) { $0.append($1) }
  }

  func testStreamsWholeCharactersAndResets() async throws {
    let chat = try start(.init(systemPrompt: "Cheer."))
    XCTAssertNil(try chat.stopReason())
    let reply = try await pieces(chat.send("Hi"))
    XCTAssertEqual(reply, ["O", "l", "é", "!"])
    XCTAssertEqual(try chat.stopReason(), .endOfTurn)
    XCTAssertEqual(try chat.replyTokens(), "Olé!".utf8.map(UInt32.init))
    let first = try chat.promptTokens()
    try chat.reset()
    _ = try chat.send("Hi")
    XCTAssertEqual(try chat.promptTokens(), first)
  }

  func testStopsWhereItIsTold() async throws {
    let cases: [(Conversation.Options, [String], Conversation.StopReason)] = [
      (.init(maxTokens: 1, temperature: 0.5, topK: 5, topP: 0.9, repetitionPenalty: 1.1, seed: 1), ["O"], .maxTokens),
      (.init(stopSequences: ["é!"]), ["O", "l"], .stopSequence),
    ]
    for (options, expected, reason) in cases {
      let chat = try start(options)
      let reply = try await pieces(chat.send("Hi"))
      XCTAssertEqual(reply, expected)
      XCTAssertEqual(try chat.stopReason(), reason)
    }
  }

  func testCancellingTheTaskEndsTheReply() async throws {
    let chat = try start()
    let reply = try chat.send("Hi")
    let task = Task {
      for try await _ in reply { withUnsafeCurrentTask { $0?.cancel() } }
    }
    guard case .failure(let error) = await task.result else { return XCTFail("the reply went on") }
    XCTAssertTrue(error is CancellationError)
    XCTAssertEqual(try chat.stopReason(), .cancelled)
    XCTAssertEqual(try chat.replyTokens().count, 1)
  }

  func testBadInputIsNamed() throws {
    assertFails(try start(.init(topP: 2)), .invalidArgument, "top-p")
    assertFails(try start(.init(isRaw: true, maxTokens: -1)), .invalidArgument, "negative")
    assertFails(try start().send(String(repeating: "x", count: 400)), .limitExceeded, "context holds 320")
  }
}
