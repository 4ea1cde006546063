import CSerin
import Foundation

/// One call of the app's own decoder, preprocessor, inference step or postprocessor. Once it is over, its calls throw.
///
/// It holds the named tensors that have reached this point. Those that it holds when the function returns go on.
public final class Stage {
  public typealias Function = @Sendable (Stage) throws -> Void

  /// The `arguments` that the pipeline file gives this stage, as JSON.
  public let arguments: String
  /// The `parameters` of the whole pipeline, as a JSON object.
  public let parameters: String
  /// For a decoder, its feature as a JSON object, with its `serialized` and `decoded` forms.
  public let feature: String?
  fileprivate var native: OpaquePointer?

  fileprivate init(_ native: OpaquePointer?) throws {
    let feature = try fetch(SerinString()) { serin_stage_feature(native, $0) }.bytes.text
    arguments = try fetch(SerinString()) { serin_stage_arguments(native, $0) }.bytes.text
    parameters = try fetch(SerinString()) { serin_stage_parameters(native, $0) }.bytes.text
    self.feature = feature.isEmpty ? nil : feature
    self.native = native
  }

  public var tensorNames: [String] {
    (0..<serin_stage_tensor_count(native)).compactMap { index in
      try? fetch(SerinString()) { serin_stage_tensor_name(native, index, $0) }.bytes.text
    }
  }

  /// A copy of the tensor with this name, or of the first.
  public func tensor<Element>(_ name: String? = nil, as type: Element.Type = Element.self) throws -> Tensor<Element> {
    try Tensor(copying: fetch(SerinTensorView()) { serin_stage_tensor(native, name, $0) }, label: name ?? "the tensor")
  }

  /// Puts a tensor in place of the one with this name, or of the first. A new name adds one.
  public func setTensor<Element>(_ tensor: Tensor<Element>, named name: String? = nil) throws {
    try tensor.withView { serin_stage_set_tensor(native, name, $0) }
  }

  /// Removes all the tensors.
  public func clear() throws {
    try check(serin_stage_clear(native))
  }

  /// Does to the tensors what Serin would do here: decodes them, runs the model, or runs the `outputs`.
  public func runDefault() throws {
    try check(serin_stage_run_default(native))
  }
}

func callStage(function: UnsafeMutableRawPointer?, native: OpaquePointer?) -> SerinStatus {
  callBack {
    let stage = try Stage(native)
    defer { stage.native = nil }
    try Box<Stage.Function>.value(function)(stage)
  }
}
