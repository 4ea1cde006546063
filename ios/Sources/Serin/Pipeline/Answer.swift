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
      let findings = try (0..<serin_answer_finding_count(answer)).map { index in
        try Finding(fetch(SerinFinding()) { serin_answer_finding(answer, index, $0) })
      }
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
  /// The window of sound.
  public let seconds: ClosedRange<Float>?

  init(_ native: SerinFinding) {
    let (left, top, right, bottom) = native.bounds
    output = native.output.bytes.text
    label = native.label.bytes.text
    index = native.index
    score = native.score
    bounds = native.has_bounds ? Bounds(left: left, top: top, right: right, bottom: bottom) : nil
    keypoints = (0..<native.keypoint_count).map { SIMD2(native.keypoints[2 * $0], native.keypoints[2 * $0 + 1]) }
    seconds = native.has_seconds ? native.seconds.0...native.seconds.1 : nil
  }
}
