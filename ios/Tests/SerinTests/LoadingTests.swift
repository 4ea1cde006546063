import Foundation
import Serin
import XCTest

private func stored(_ url: String) throws -> Data {
  let name = String(url.split(separator: "/").last!)
  return try Data(contentsOf: modelFile("any").deletingLastPathComponent().appendingPathComponent(name))
}

private struct Store: LoadHandler {
  func matches(_ url: String) -> Bool { url.hasPrefix("store:") }
  func fetch(_ request: LoadRequest) throws { try request.write(stored(request.url)) }
}

private final class Log<Entry>: @unchecked Sendable {
  private let lock = NSLock()
  private var list: [Entry] = []

  var entries: [Entry] { lock.withLock { list } }
  func add(_ entry: Entry) { lock.withLock { list.append(entry) } }
}

/// Serves on loopback until the tests end, and gives its URL. `answer` gets a request's head, and nil leaves it waiting.
private func serve(_ answer: @escaping @Sendable (String) -> (head: String, body: Data)?) -> String {
  var address = sockaddr_in()
  address.sin_family = sa_family_t(AF_INET)
  address.sin_addr.s_addr = inet_addr("127.0.0.1")
  var size = socklen_t(MemoryLayout<sockaddr_in>.size)
  // SOCK_STREAM, whose type differs between systems.
  let listener = socket(AF_INET, 1, 0)
  withUnsafeMutableBytes(of: &address) {
    let generic = $0.baseAddress!.assumingMemoryBound(to: sockaddr.self)
    precondition(bind(listener, generic, size) == 0 && getsockname(listener, generic, &size) == 0)
  }
  listen(listener, 16)
  Thread.detachNewThread {
    while true {
      let client = FileHandle(fileDescriptor: accept(listener, nil, nil))
      guard let (head, body) = answer(String(decoding: client.availableData, as: UTF8.self)) else { continue }
      client.write(Data("HTTP/1.1 \(head)\r\nContent-Length: \(body.count)\r\nConnection: close\r\n\r\n".utf8) + body)
      client.closeFile()
    }
  }
  return "http://127.0.0.1:\(UInt16(bigEndian: address.sin_port))"
}

private func path(_ request: String) -> String { String(request.split(separator: " ")[1]) }

final class LoadingTests: XCTestCase {
  private func assertComputes(_ model: Model) throws {
    let interpreter = try Interpreter(model: model)
    try interpreter.setInput("x", [Float(1), 2])
    try interpreter.invoke()
    XCTAssertEqual(try interpreter.output("y", as: Float.self).values, [7, 6])
  }

  func testLoadsThroughAHandler() async throws {
    let fractions = Log<Double>()
    var options = Model.Options()
    options.handlers["store"] = Store()
    options.progress = { fraction, _ in fractions.add(fraction) }
    let model = try await Model.load(from: URL(string: "store://a/model.json")!, options: options)
    XCTAssertEqual(model.version, "175.12")
    XCTAssertEqual(fractions.entries.last, 1)
    try assertComputes(model)
  }

  func testKeepsHeadersFromOtherOrigins() async throws {
    let (own, foreign) = (Log<Bool>(), Log<Bool>())
    let mirror = serve { request in
      foreign.add(request.contains("secret"))
      return (try? stored(path(request))).map { ("200 OK", $0) } ?? ("404 Not Found", Data())
    }
    let home = serve { request in
      own.add(request.contains("secret"))
      return ("302 Found\r\nLocation: \(mirror)\(path(request))", Data())
    }
    var options = Model.Options()
    options.headers["Key"] = "secret"
    try assertComputes(await Model.load(from: URL(string: "\(home)/model.json")!, options: options))
    XCTAssertEqual(own.entries, [true, true, true])
    XCTAssertEqual(foreign.entries, [false, false, false])
    do {
      _ = try await Model.load(from: URL(string: "\(mirror)/none.pb")!)
      XCTFail("a missing file loaded")
    } catch let error as SerinError {
      XCTAssertTrue(error.kind == .io && error.message.contains("none.pb: HTTP 404"), error.message)
    }
  }

  func testACancelledTaskStopsItsLoad() async {
    let url = URL(string: serve { _ in nil } + "/model.json")!
    let load = Task { try await Model.load(from: url) }
    try? await Task.sleep(nanoseconds: 200_000_000)
    load.cancel()
    guard case .failure(is CancellationError) = await load.result else { return XCTFail("the load went on") }
  }
}
