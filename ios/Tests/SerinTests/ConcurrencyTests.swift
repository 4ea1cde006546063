import Foundation
import Serin
import XCTest

final class ConcurrencyTests: XCTestCase {
  private func endless() throws -> Interpreter {
    let it = try interpreter("endless")
    try it.setInput(0, scalar: true)
    return it
  }

  func testThreadsShareAModel() throws {
    let model = try Model(contentsOf: modelFile("digits"))
    DispatchQueue.concurrentPerform(iterations: 4) { _ in
      do { try assertReadsSeven(Interpreter(model: model, options: .init(threads: 2))) } catch { XCTFail("\(error)") }
    }
  }

  func testCancellingTheTaskStopsTheInvokeAtAnyMoment() async throws {
    let it = try endless()
    for delay in [0, 0, 10_000, 100_000, 20_000_000] as [UInt64] {
      let task = Task { try await it.invoke() }
      if delay > 0 { try await Task.sleep(nanoseconds: delay) }
      task.cancel()
      let result = await task.result
      XCTAssertThrowsError(try result.get()) { XCTAssertTrue($0 is CancellationError, "\($0)") }
    }
    try it.setInput(0, scalar: false)
    try await it.invoke()
  }

  func testASecondCallerIsRefusedAndCancelStopsTheFirst() async throws {
    let it = try endless()
    try await withThrowingTaskGroup(of: Void.self) { group in
      for _ in 0..<2 { group.addTask { try await it.invoke() } }
      let refused = await group.nextResult()
      assertFails(try refused?.get(), .busy)
      let canceller = Task {
        while true {
          it.cancel()
          try await Task.sleep(nanoseconds: 1_000_000)
        }
      }
      let stopped = await group.nextResult()
      canceller.cancel()
      assertFails(try stopped?.get(), .cancelled)
    }
  }
}
