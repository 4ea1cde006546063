// The models of tests/support/models.rs, and checks that the tests share.

import Foundation
import Serin
import XCTest

func modelFile(_ name: String) -> URL {
  URL(fileURLWithPath: "\(ProcessInfo.processInfo.environment["SERIN_TEST_MODELS"]!)/\(name).tflite")
}

func interpreter(_ name: String, _ options: Interpreter.Options = .init()) throws -> Interpreter {
  try Interpreter(model: Model(contentsOf: modelFile(name)), options: options)
}

/// A handwritten seven, for the digits model.
let seven: [Float] = "..#####...#####......##.....##......##.....##......##......#....".map { $0 == "#" ? 1 : 0 }

func assertReadsSeven(_ digits: Interpreter, file: StaticString = #filePath, line: UInt = #line) throws {
  try digits.setInput("image", seven)
  try digits.invoke()
  XCTAssertGreaterThan(try digits.output("probabilities", as: Float.self).values[7], 0.9, file: file, line: line)
}

func assertFails<T>(
  _ call: @autoclosure () throws -> T, _ kind: SerinError.Kind, _ text: String = "", file: StaticString = #filePath,
  line: UInt = #line
) {
  XCTAssertThrowsError(try call(), file: file, line: line) { error in
    XCTAssertEqual((error as? SerinError)?.kind, kind, "\(error)", file: file, line: line)
    XCTAssertTrue(text.isEmpty || "\(error)".contains(text), "\(error)", file: file, line: line)
  }
}
