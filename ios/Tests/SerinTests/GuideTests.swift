import Serin
import XCTest

@testable import DigitsSample

/// Runs the sample, and the functions of docs/ios.md.
final class GuideTests: XCTestCase {
  func testTheSampleReadsADigit() async throws {
    let reading = try await DigitReader(model: Model(contentsOf: modelFile("digits"))).read(seven)
    XCTAssertEqual(reading.digit, 7)
  }

  func testTheGuideRuns() async throws {
    let digit = try await readDigit(model: Model(contentsOf: modelFile("digits")), pixels: seven)
    XCTAssertEqual(digit, 7)
    XCTAssertEqual(try totalProbability(interpreter("digits")), 1, accuracy: 1e-4)
    XCTAssertEqual(try addTwice(interpreter("counter")), 6)

    let scaling = try withScale(Model(contentsOf: modelFile("custom")))
    try scaling.setInput(0, [Float(1), 2])
    try await scaling.invoke()
    XCTAssertEqual(try scaling.output(0, as: Float.self).values, [3, 6])
  }
}
