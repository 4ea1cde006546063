import Foundation
import Serin
import XCTest

final class KerasTests: XCTestCase {
  private func predict(_ model: Model) throws -> [Float] {
    let interpreter = try Interpreter(model: model)
    try interpreter.setInput(0, [Float(1), 10])
    try interpreter.invoke()
    return try interpreter.output(0, as: Float.self).values
  }

  func testLooksUpLayers() {
    XCTAssertEqual(KerasLayer.builtin(named: "MaxPool2D"), "MaxPooling2D")
    XCTAssertNil(KerasLayer.builtin(named: "Unheard"))
    XCTAssert(KerasLayer.builtins.contains("Dense"))
  }

  func testBuildsAndSerialisesALayer() throws {
    let first = try KerasLayer(json: #"{"class_name": "Dense", "config": {"units": 1, "use_bias": false}}"#)
    let layer = try KerasLayer(json: first.json(for: .keras3))
    XCTAssertEqual(layer.className, "Dense")
    XCTAssertEqual(layer.version, .keras3)
    let kernel = Tensor<Float>([3, 4], shape: [2, 1])
    try layer.setWeights([kernel])
    XCTAssertEqual(try layer.weights(), [kernel])
    XCTAssertEqual(try predict(layer.build(inputs: [.init(.float32, shape: [nil, 2])])), [43])
    assertFails(try layer.build(inputs: [.init(.float32, shape: [nil, 3])]), .shapeMismatch, "kernel")
  }

  func testLoadsAModelWithCustomObjects() throws {
    let json = Data(#"{"class_name": "Twice", "config": {"batch_input_shape": [null, 2]}}"#.utf8)
    assertFails(try Model(data: json), .unsupported, "Twice")
    var objects = Resolver()
    objects.add("Twice") { _ in
      { evaluation in
        let input = try evaluation.input(0, as: Float.self)
        try evaluation.setOutput(0, Tensor(input.values.map { 2 * $0 }, shape: input.shape))
      }
    }
    XCTAssertEqual(try predict(Model(data: json, options: .init(customObjects: objects))), [2, 20])
  }
}
