import CSerin
import Foundation

/// A Keras layer or a whole model: a config, and the weights that it has been given.
///
/// `Model` loads a Keras file with no help from here. This is for apps that set a config's weights, or write it out
/// again. Weights are in the order of Keras's `get_weights()`.
public final class KerasLayer {
  /// A generation of Keras.
  public enum Version: Int32, Sendable {
    case keras2 = 2
    case keras3 = 3
  }

  /// An input that a layer is built for.
  public struct InputSpec: Sendable {
    public var dataType: DataType
    /// With `nil` for a free dimension.
    public var shape: [Int?]

    public init(_ dataType: DataType, shape: [Int?]) {
      self.dataType = dataType
      self.shape = shape
    }
  }

  /// The class's own name, and not an alias.
  public let className: String
  /// The name that the config gives it.
  public let name: String
  /// The Keras whose form the config had, and whose arithmetic the layer follows.
  public let version: Version
  private let handle: Handle

  /// The class of the built-in layer with this name or alias.
  public static func builtin(named name: String) -> String? {
    serin_keras_builtin_layer(name).map { String(cString: $0) }
  }

  /// The names of all the built-in layers, aliases included, in order.
  public static var builtins: [String] {
    (0..<serin_keras_builtin_layer_count()).compactMap { index in try? text { serin_keras_builtin_layer_name(index, $0) } }
  }

  /// Deserialises a `{class_name, config}` object in the form of either Keras.
  public convenience init(json: String, customObjects: Resolver = Resolver()) throws {
    try self.init(customObjects) { serin_keras_layer_create_from_json(json, $0, $1) }
  }

  /// Reads the config and any weights of a `.keras`, `.h5`, JSON or TF.js file.
  public convenience init(contentsOf file: URL, customObjects: Resolver = Resolver()) throws {
    try self.init(customObjects) { serin_keras_layer_create_from_file(file.path, $0, $1) }
  }

  private init(_ objects: Resolver, create: (OpaquePointer?, UnsafeMutablePointer<OpaquePointer?>) -> SerinStatus) throws {
    let handle = try objects.toNative().use { objects in try Handle(free: serin_keras_layer_free) { create(objects, $0) } }
    let info = try handle.use { layer in try fetch(SerinKerasLayerInfo()) { serin_keras_layer_info(layer, $0) } }
    self.handle = handle
    className = String(cString: info.class_name)
    name = String(cString: info.name)
    version = Version(rawValue: info.version) ?? .keras3
  }

  /// Sets the weights of the inner layer with this name or, with none, all but those of custom layers within.
  public func setWeights(_ weights: [Tensor<Float>], of layer: String? = nil) throws {
    try weights.map { AnyTensor($0) }.withViews { views in
      try handle.call { serin_keras_layer_set_weights($0, layer, views, views.count) }
    }
  }

  /// Sets all the weights from a `.weights.h5`, `.h5` or `.keras` file.
  public func loadWeights(from file: URL) throws {
    try handle.call { serin_keras_layer_load_weights($0, file.path) }
  }

  /// Copies of the weights of the inner layer with this name or, with none, of all. A count becomes a float.
  public func weights(of layer: String? = nil) throws -> [Tensor<Float>] {
    try handle.use { handle in
      var views: UnsafePointer<SerinTensorView>?
      let count = try fetch(0) { serin_keras_layer_weights(handle, layer, &views, $0) }
      return try UnsafeBufferPointer(start: count == 0 ? nil : views, count: count).map { view in
        if view.dtype == SERIN_INT64 { return Tensor(view.elements(of: Int64.self).map { Float($0) }, shape: view.sizes) }
        return try Tensor(copying: view, label: "a weight")
      }
    }
  }

  /// Serialises the config so that this Keras loads it. Throws if that one lacks a class or an option, or would compute
  /// something else.
  public func json(for form: Version) throws -> String {
    try handle.use { layer in try text { serin_keras_layer_to_json(layer, form.rawValue, $0) } }
  }

  /// Makes a model for these inputs or, with none, for those that the config states.
  public func build(inputs: [InputSpec] = []) throws -> Model {
    let sizes: [Int64] = inputs.flatMap { input in input.shape.map { Int64($0 ?? -1) } }
    return try sizes.withUnsafeBufferPointer { sizes in
      var next = sizes.baseAddress
      let types = inputs.map { (input: InputSpec) -> SerinKerasInput in
        defer { next = next?.advanced(by: input.shape.count) }
        return SerinKerasInput(shape: next, rank: input.shape.count, dtype: input.dataType.code)
      }
      let model = try handle.use { layer in
        try Handle(free: serin_model_free) { serin_keras_layer_build(layer, types, types.count, $0) }
      }
      return Model(handle: model)
    }
  }
}

/// The text that a C call gives through its out-parameter.
private func text(_ call: (UnsafeMutablePointer<UnsafePointer<CChar>?>) -> SerinStatus) throws -> String {
  try fetch(nil, call).map { String(cString: $0) } ?? ""
}
