import CSerin
import Foundation

/// The result for one item: what was found in it, and any tensors, such as a mask or an embedding.
public struct Answer: Sendable {
  /// The classes, objects or segments: by output, then by window of sound, then from the best down.
  public let findings: [Finding]
  public let tensorNames: [String]
  private let handle: Handle

  init(_ handle: Handle) throws {
    self.handle = handle
    (findings, tensorNames) = try handle.use { answer in
      let findings = try (0..<serin_answer_finding_count(answer)).map { try Finding(answer, at: $0) }
      let names = try (0..<serin_answer_tensor_count(answer)).map { index in
        try fetch(SerinString()) { serin_answer_tensor_name(answer, index, $0) }.bytes.text
      }
      return (findings, names)
    }
  }

  /// A copy of the tensor with this name.
  public func tensor<Element>(_ name: String, as type: Element.Type = Element.self) throws -> Tensor<Element> {
    try handle.use { answer in
      try Tensor(copying: fetch(SerinTensorView()) { serin_answer_tensor(answer, name, $0) }, label: "tensor '\(name)'")
    }
  }
}

/// A class with a score and, where it has one, a place in the picture or the sound.
///
/// Coordinates are pixels of the whole source picture, upright: as a viewer shows a photo, or after a frame's rotation.
public struct Finding: Equatable, Sendable {
  public struct Bounds: Equatable, Sendable {
    public let left, top, right, bottom: Float

    init(_ edges: (Float, Float, Float, Float)) {
      (left, top, right, bottom) = edges
    }
  }

  /// A rectangle that is turned about its centre.
  public struct TurnedBox: Equatable, Sendable {
    public let center: SIMD2<Float>
    /// The width and the height before it is turned.
    public let size: SIMD2<Float>
    /// The clockwise turn, in radians.
    public let angle: Float

    init?(_ native: SerinTurnedBox) {
      guard native.is_present else { return nil }
      center = SIMD2(native.center.0, native.center.1)
      size = SIMD2(native.size.0, native.size.1)
      angle = native.angle
    }
  }

  /// Which pixels belong to one object: a grid of cells over a rectangle of the source picture.
  public struct Mask: Equatable, Sendable {
    /// Row by row: 1 for a cell of the object, and 0 for any other.
    public let values: [UInt8]
    public let width, height: Int
    public let region: Bounds

    init?(_ native: SerinInstanceMask) {
      guard native.values != nil else { return nil }
      values = array(native.values, count: native.width * native.height)
      width = native.width
      height = native.height
      region = Bounds(native.region)
    }
  }

  /// The name of the pipeline's output that found it.
  public let output: String
  /// The name of the class; empty if there are no labels.
  public let label: String
  /// The number of the class.
  public let index: Int
  /// The confidence or, for a segment, its share of the picture.
  public let score: Float
  /// The edges of an object or a segment.
  public let bounds: Bounds?
  /// An object's points, such as the eyes of a face.
  public let keypoints: [SIMD2<Float>]
  /// How far each point lies behind the object's middle, on the scale of x. Empty if the model does not say.
  public let keypointDepths: [Float]
  /// The confidence that each point is in view. Empty if the model does not say.
  public let keypointScores: [Float]
  /// The name of each point. Empty if they have none.
  public let keypointNames: [String]
  /// The points in the model's own measure, such as metres from the hips. Empty for most models.
  public let worldKeypoints: [SIMD3<Float>]
  /// The pairs of points that a drawing joins.
  public let skeleton: [SIMD2<Int>]
  /// The box of an object that has an angle. `bounds` is then the upright box around it.
  public let turnedBox: TurnedBox?
  /// The object's own pixels, if the model gives them.
  public let mask: Mask?
  /// In a chain, the position among the findings of the object that this one says something of.
  public let parent: Int?
  /// The window of sound.
  public let seconds: ClosedRange<Float>?

  init(_ answer: OpaquePointer?, at position: Int) throws {
    let native = try fetch(SerinFinding()) { serin_answer_finding(answer, position, $0) }
    output = native.output.bytes.text
    label = native.label.bytes.text
    index = native.index
    score = native.score
    bounds = native.has_bounds ? Bounds(native.bounds) : nil
    seconds = native.has_seconds ? native.seconds.0...native.seconds.1 : nil

    let points = try fetch(SerinKeypoints()) { serin_answer_keypoints(answer, position, $0) }
    let positions: [Float] = array(points.positions, count: 2 * points.count)
    let world: [Float] = array(points.world, count: 3 * points.count)
    let lines: [Int] = array(points.lines, count: 2 * points.line_count)
    let names: [String] = try (0..<points.count).map { point in
      try fetch(SerinString()) { serin_answer_keypoint_name(answer, position, point, $0) }.bytes.text
    }
    keypoints = stride(from: 0, to: positions.count, by: 2).map { SIMD2<Float>(positions[$0], positions[$0 + 1]) }
    keypointDepths = array(points.depths, count: points.count)
    keypointScores = array(points.scores, count: points.count)
    keypointNames = names.allSatisfy(\.isEmpty) ? [] : names
    worldKeypoints = stride(from: 0, to: world.count, by: 3).map { SIMD3<Float>(world[$0..<$0 + 3]) }
    skeleton = stride(from: 0, to: lines.count, by: 2).map { SIMD2<Int>(lines[$0], lines[$0 + 1]) }

    turnedBox = try TurnedBox(fetch(SerinTurnedBox()) { serin_answer_turned_box(answer, position, $0) })
    mask = try Mask(fetch(SerinInstanceMask()) { serin_answer_mask(answer, position, $0) })
    let parentOrNone = try fetch(Int64(0)) { serin_answer_parent(answer, position, $0) }
    parent = parentOrNone < 0 ? nil : Int(parentOrNone)
  }
}

/// A copy of the values; empty for a null pointer.
private func array<Element>(_ start: UnsafePointer<Element>?, count: Int) -> [Element] {
  Array(UnsafeBufferPointer(start: start, count: start == nil ? 0 : count))
}
