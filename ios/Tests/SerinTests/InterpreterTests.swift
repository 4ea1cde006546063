import Foundation
import Serin
import XCTest

final class InterpreterTests: XCTestCase {
  func testLoadsAFileAndData() throws {
    try assertReadsSeven(interpreter("digits"))
    var data = try Data([0, 0, 0] + Data(contentsOf: modelFile("digits")))
    let model = try Model(data: data[3...])
    data.resetBytes(in: 0..<data.count)
    try assertReadsSeven(Interpreter(model: model))
  }

  func testNamesWhatIsWrongWithAModel() throws {
    assertFails(try Model(contentsOf: modelFile("absent")), .io, "absent")
    assertFails(try Model(resource: "absent.tflite"), .io, "absent")
    assertFails(try Model(data: Data(contentsOf: modelFile("digits")).prefix(100)), .invalidModel)
    assertFails(try Model(data: Data("this is no model at all".utf8)), .unknownFormat)
    XCTAssertThrowsError(try Model(data: Data()))
    assertFails(try Model(contentsOf: modelFile("digits"), options: .init(limits: [.nodes: 2])), .limitExceeded, "nodes")
    assertFails(try interpreter("missing"), .unsupported, "FlexUnheard")
  }

  func testPredictWantsExactlyTheInputs() throws {
    let model = try Model(contentsOf: modelFile("arithmetic"))
    let (it, x) = (try Interpreter(model: model), AnyTensor(Tensor<Float>([1, 1], shape: [1, 2])))
    try it.predict([x])
    XCTAssertEqual(try it.output(0, as: Float.self).values, [20, 30])
    let bias = try model.constant(named: "bias", as: Float.self).values
    try it.predict(["x": AnyTensor(Tensor(bias, shape: [1, 2]))])
    XCTAssertEqual(try it.output(0, as: Float.self).values, [20, 40])
    assertFails(try it.predict([x, x]), .invalidArgument, "'x'")
    assertFails(try it.predict(["y": x]), .notFound, "'x'")
    assertFails(try model.constant(named: "sum", as: Float.self), .notFound, "not a constant")
  }

  func testDescribesTheModel() throws {
    let model = try Model(contentsOf: modelFile("arithmetic"))
    XCTAssertEqual(model.signatures, ["serving_default"])
    XCTAssertEqual(model.metadata(named: "note"), Data("hello".utf8))
    XCTAssertNil(model.metadata(named: "other"))
    let x = try Interpreter(model: model).inputs[0]
    XCTAssertTrue(x.name == "x" && x.dataType == .float32 && x.shape == [-1, 2] && x.quantization == nil)
  }

  func testANewShapeResizesTheInput() throws {
    let it = try interpreter("arithmetic")
    try it.setInput(0, Tensor<Float>([1, 2, 3, 4], shape: [2, 2]))
    try it.invoke()
    XCTAssertEqual(try it.output(0), Tensor<Float>([20, 40, 40, 60], shape: [2, 2]))
    try it.resizeInput("x", to: [0, 2])
    try it.invoke()
    XCTAssertEqual(try it.output(0), Tensor<Float>([], shape: [0, 2]))
  }

  func testNothingCanInvalidateALentBuffer() throws {
    let it = try interpreter("arithmetic")
    try it.withMutableInput(0, as: Float.self) { values, shape in
      XCTAssertEqual(shape, [1, 2])
      values[1] = 1
      assertFails(try it.resizeInput(0, to: [9, 2]), .busy)
    }
    try it.invoke()
    try it.withOutput(0, as: Float.self) { values, _ in
      try it.resizeInput(0, to: [9, 2])
      assertFails(try it.invoke(), .busy)
      assertFails(try it.prepare(), .busy)
      XCTAssertEqual(Array(values), [10, 30])
    }
    try it.invoke()
  }

  func testConvertsScalarsThatFit() throws {
    let it = try interpreter("scalars")
    for index in try it.inputs.indices { try it.setInput(.index(index), scalar: true) }
    try it.setInput("float32", scalar: 2.5)
    try it.setInput("int64", scalar: Int64.max)
    assertFails(try it.setInput("uint8", scalar: 256), .invalidValue, "256")
    try it.invoke()
    XCTAssertEqual(try it.output("float32"), Tensor<Float>([2.5], shape: []))
    XCTAssertEqual(try it.output("int64").values, [Int64.max])
    XCTAssertEqual(try it.output("bool").values, [true])
    XCTAssertEqual(try it.output("uint8").values, [UInt8(1)])
  }

  func testPassesStrings() throws {
    let it = try interpreter("strings")
    try it.setInput("words", ["", "a\0b", "🐦"])
    try it.setInput("indices", [Int32]([2, 0, 1]))
    try it.invoke()
    XCTAssertEqual(try it.output(0).values, ["🐦", "", "a\0b"])
    try it.setInput("words", Tensor([Data([255]), Data(), Data()], shape: [3]))
    try it.invoke()
    XCTAssertEqual(try it.output(0).values, [Data(), Data([255]), Data()])
  }

  func testConvertsFloatsOnlyOnRequest() throws {
    let it = try interpreter("quantized")
    assertFails(try it.setInput(0, [Float](repeating: 0, count: 4)), .typeMismatch, "levels")
    try it.setInput(0, quantizing: [0, 1, -1, 1000])
    try it.invoke()
    XCTAssertEqual(try it.output(0, as: Int8.self).values, [1, 3, -1, 127])
    XCTAssertEqual(try it.dequantizedOutput(0).values, [0, 1, -1, 63])
    XCTAssertEqual(try it.outputs[0].quantization?.scales, [0.5])
  }

  func testNamesAMismatchAndStaysUsable() throws {
    let it = try interpreter("digits")
    assertFails(try it.output(0, as: Float.self), .notReady)
    assertFails(try it.setInput(0, [Float](repeating: 0, count: 3)), .sizeMismatch, "image")
    assertFails(try it.setInput(0, Tensor(seven, shape: [64])), .shapeMismatch, "[64]")
    assertFails(try it.setInput(0, Tensor(seven, shape: [2, 8, 8, 1])), .sizeMismatch)
    assertFails(try it.setInput(-1, seven), .indexOutOfRange)
    assertFails(try it.setInput("picture", seven), .notFound, "picture")
    try assertReadsSeven(it)
    assertFails(try it.output(0, as: String.self), .typeMismatch, "float32 [1, 10], not string")
    assertFails(try it.withOutput(0, as: Int32.self) { _, _ in }, .typeMismatch, "not int32")
  }

  func testSignaturesShareState() throws {
    let counter = try interpreter("counter", .init(signature: "add"))
    try counter.setInput("amount", scalar: 2)
    try counter.invoke()
    try counter.selectSignature("read")
    try counter.invoke()
    XCTAssertEqual(try counter.output("total").values, [Float(2)])
    try counter.resetState()
    try counter.invoke()
    XCTAssertEqual(try counter.output("total").values, [Float(0)])
  }

  func testCarriesAnOutputIntoInputs() throws {
    let sums = try interpreter("running_sum", .init(signature: "add"))
    try sums.carry("total", to: "sum")
    try sums.carry("total", to: "sum", of: "double")
    try sums.setInput("amount", [Float(1), 2])
    try sums.invoke()
    try sums.invoke()
    // The resize would free what is lent.
    try sums.withOutput("total", as: Float.self) { _, _ in XCTAssertThrowsError(try sums.resizeInput("sum", to: [9])) }
    try sums.selectSignature("double")
    try sums.invoke()
    XCTAssertEqual(try sums.output("doubled").values, [Float(4), 8])
  }

  func testFeedsAndFetchesAnyTensor() throws {
    let start = try interpreter("arithmetic", .init(isa: "scalar", halfPrecision: true, fetches: ["sum"]))
    let rest = try interpreter("arithmetic", .init(feeds: ["sum"]))
    try start.invoke()
    try rest.setInput("sum", start.output("sum", as: Float.self))
    try rest.invoke()
    XCTAssertEqual(try rest.output(0, as: Float.self).values, [10, 20])
  }

  func testReportsTheFailureOfTheAppsOperatorAndFreesIt() throws {
    struct NoLuck: Error {}
    final class Escape: @unchecked Sendable { var evaluation: Evaluation? }
    weak var watch: Escape?
    do {
      let escape = Escape()
      watch = escape
      var resolver = Resolver()
      resolver.add("Scale") { _ in
        { evaluation in
          escape.evaluation = evaluation
          throw NoLuck()
        }
      }
      assertFails(try interpreter("custom", .init(resolver: resolver)).invoke(), .callback, "NoLuck")
      XCTAssertThrowsError(try XCTUnwrap(escape.evaluation).input(0, as: Float.self))
    }
    XCTAssertNil(watch)
  }

  func testSendsLogsToTheHandler() throws {
    let logged = expectation(description: "a message")
    logged.assertForOverFulfill = false
    try SerinLibrary.setLogHandler(level: .debug) { level, message in
      if level == .debug && message.contains("interpreter") { logged.fulfill() }
    }
    _ = try interpreter("arithmetic")
    try SerinLibrary.setLogHandler(nil)
    wait(for: [logged], timeout: 0)
  }
}
