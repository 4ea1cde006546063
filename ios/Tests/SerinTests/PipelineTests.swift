import Foundation
import Serin
import XCTest

private func open(_ signature: String, threads: Int = 1, stages: [String: Stage.Function] = [:]) throws -> Pipeline {
  let options = Pipeline.Options(signature: signature, interpreter: .init(threads: threads), stages: stages)
  return try Pipeline(model: Model(contentsOf: modelFile("bundle")), options: options)
}

private func photo() throws -> Pipeline.Input {
  try .data(Data(contentsOf: modelFile("bundle").deletingLastPathComponent().appendingPathComponent("seven.png")))
}

/// Every API holds the bundle to these figures.
private func assertIsTheSeven(_ answer: Answer, line: UInt = #line) {
  XCTAssertEqual(answer.findings.map(\.label), ["seven", "three", "one"], line: line)
  XCTAssertEqual(answer.findings[0].index, 7, line: line)
  XCTAssertEqual(answer.findings[0].score, 0.993989, accuracy: 1e-5, line: line)
  XCTAssertNil(answer.findings[0].bounds, line: line)
}

final class PipelineTests: XCTestCase {
  func testABundleReadsAPhoto() throws {
    let pipeline = try open("default")
    assertFails(try pipeline.run(.text("no picture")), .invalidValue, "input 'image'")
    assertIsTheSeven(try pipeline.run(photo()))
    assertIsTheSeven(try pipeline.run(photo().named("image")))
    XCTAssertTrue(pipeline.signatures.contains("pixels") && pipeline.description.contains("letterbox"))
  }

  func testAChainGivesPointsTurnedBoxesAndMasks() throws {
    let model = try Model(contentsOf: modelFile("chain"))
    let findings = try Pipeline(model: model).run(photo()).findings
    XCTAssertEqual(findings[0].keypointDepths, [8, -8])
    XCTAssertEqual(findings[0].keypointScores, [0.75, 0.5])
    XCTAssertEqual(findings[0].keypointNames, ["tail", "head"])
    XCTAssertEqual(findings[0].skeleton, [SIMD2(0, 1)])
    XCTAssertEqual(findings[0].worldKeypoints[1].z, 3)
    XCTAssertEqual(findings.map(\.parent), [nil, 0])
    XCTAssertNil(findings[0].mask)

    let box = try Pipeline(model: model, options: Pipeline.Options(signature: "boxes")).run(photo()).findings[0]
    XCTAssertEqual(box.turnedBox?.size, SIMD2(32, 16))
    XCTAssertEqual(box.turnedBox?.angle, 0.5)
    XCTAssertEqual(box.mask?.values, [UInt8](repeating: 1, count: 8))
    XCTAssertEqual(box.mask?.region.top, 24)
  }

  func testARunCanBeAwaitedAndCancelled() async throws {
    assertIsTheSeven(try await open("default").run(photo()))
    let endless = try Pipeline(model: Model(contentsOf: modelFile("endless")))
    let task = Task { try await endless.run(.tensor(Tensor([true], shape: []))) }
    task.cancel()
    guard case .failure(is CancellationError) = await task.result else { return XCTFail("it was not cancelled") }
  }

  func testATransparentFrameLiesOnWhite() throws {
    let ink: [UInt8] = seven.flatMap { value -> [UInt8] in [0, 0, 0, value > 0 ? 255 : 0] }
    let formats: [Frame.Format] = [.rgbaUnpremultiplied, .bgraUnpremultiplied, .rgbaPremultiplied, .bgraPremultiplied]
    for format in formats {
      let frame = Frame(format, width: 8, height: 8, planes: [Frame.Plane(Data(ink))])
      XCTAssertEqual(try open("default").run(.frame(frame)).findings[0].label, "seven")
    }
  }

  func testSoundIsPushedInChunks() throws {
    let pipeline = try open("sound")
    XCTAssertTrue(try pipeline.pushSound(Array(seven[..<50]), sampleRate: 8000).findings.isEmpty)
    XCTAssertEqual(try pipeline.pushSound(Array(seven[50...]), sampleRate: 8000).findings[0].label, "seven")
    assertFails(try pipeline.pushSound(seven, sampleRate: 5), .invalidValue)
    let silence = [Int16](repeating: 0, count: 32)
    XCTAssertTrue(try pipeline.pushSound(pcm: silence, sampleRate: 8000, channels: 2).findings.isEmpty)
    XCTAssertEqual(try pipeline.finishSound().findings[0].seconds, 0.002...0.01)
  }

  func testFramesSoundAndTextAreInputs() throws {
    let paper = seven.map { $0 > 0 ? UInt8(0) : 255 }
    let planes = [Frame.Plane(Data(paper.reversed())), Frame.Plane(Data(repeating: 128, count: 32), rowStride: 8)]
    var frame = Frame(.nv12, width: 8, height: 8, planes: planes, rotation: 180)
    XCTAssertEqual(try open("pixels").run(.frame(frame)).findings[0].label, "seven")
    frame.crop = (x: 1..<5, y: 2..<6)
    let bounds = try XCTUnwrap(open("others").run(.frame(frame)).findings[0].bounds)
    XCTAssertEqual([bounds.left, bounds.top, bounds.right, bounds.bottom], [1, 2, 5, 6])
    assertFails(try open("pixels").run(.frame(Frame(.rgb, width: 8, height: 8, planes: [planes[0]]))), .sizeMismatch)

    let heard = try open("sound").run(.audio(seven, sampleRate: 8000)).findings[0]
    XCTAssertEqual(heard.label, "seven")
    XCTAssertEqual(heard.seconds, 0...0.008)
    let words = try open("words").run(.text("two seven"))
    XCTAssertEqual(words.tensorNames, ["text"])
    XCTAssertEqual(try words.tensor("text", as: Int32.self).values, [2, 7, 0])
  }

  func testABatchRunsTheAppsStagesAndNamesABadItem() throws {
    struct Refused: Error {}
    let own: Stage.Function = { stage in
      XCTAssertEqual(stage.parameters, #"{"note":"kept"}"#)
      if stage.feature != nil {
        let (file, name) = (try stage.tensor(as: Data.self), stage.tensorNames[0])
        if file.values[0].isEmpty { throw Refused() }
        try stage.clear()
        try stage.setTensor(file, named: name)
      }
      try stage.runDefault()
    }
    assertFails(try open("own"), .notFound, "'own' is not registered")
    let pipeline = try open("own", threads: 2, stages: ["own": own])
    let answers = try pipeline.run(batch: Array(repeating: [photo()], count: 9))
    XCTAssertEqual(answers.count, 9)
    answers.forEach { assertIsTheSeven($0) }
    assertFails(try pipeline.run(batch: [[photo()], [.text("")]]), .callback, "item 1: input 'image': stage 'own'")
  }

  func testExportWritesABundle() throws {
    let file = FileManager.default.temporaryDirectory.appendingPathComponent(UUID().uuidString)
    defer { try? FileManager.default.removeItem(at: file) }
    let options = Pipeline.Options(json: #"{"signatures": {"default": {"outputs": {"top_k": 1}}}}"#)
    try Pipeline.export(model: Model(contentsOf: modelFile("bundle")), options: options, to: file)
    XCTAssertEqual(try Pipeline(model: Model(contentsOf: file)).run(photo()).findings.count, 1)
  }
}
