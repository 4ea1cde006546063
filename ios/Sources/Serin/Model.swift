import CSerin
import Foundation

/// A checked graph and its weights. Any number of interpreters, on any threads, share one model.
public final class Model: Sendable {
  /// How to load a model.
  public struct Options: Sendable {
    /// The file or the URL that holds or lists the weights, for formats that keep them apart from the graph.
    public var weights: URL?
    /// What the model and its interpreters are held to, where that is not the default.
    public var limits: [Limit: UInt64]
    /// A Keras model's custom layers, activations and stand-ins for Lambda layers, each as an operator of that name.
    /// An operator's options are its layer's config, as JSON. Its inputs are the layer's, then its weights.
    public var customObjects: Resolver?
    /// The folder that holds a TF.js model's shards, if they are not beside its manifest.
    public var weightPrefix: URL?
    /// By name, the handlers for the URLs that they match. If several match one URL, the load fails and names them.
    public var handlers: [String: any LoadHandler] = [:]
    /// The headers of every request. They do not follow a redirect to another origin.
    public var headers: [String: String] = [:]
    /// For HTTP's basic authentication.
    public var credentials: (user: String, password: String)?
    /// How long a load waits while nothing arrives; at most a day.
    public var timeout: TimeInterval = 30
    /// Whether the URL is that of a TensorFlow Hub module, as one at `https://tfhub.dev` always is.
    public var isTFHubModule = false
    /// Told how far a load has come, from 0 to 1, and how many bytes it has fetched.
    public var progress: Progress?

    public typealias Progress = @Sendable (_ fraction: Double, _ bytes: UInt64) -> Void

    public init(weights: URL? = nil, limits: [Limit: UInt64] = [:], customObjects: Resolver? = nil) {
      self.weights = weights
      self.limits = limits
      self.customObjects = customObjects
    }

    func toNative() throws -> Handle {
      let options = try Handle(free: serin_model_options_free, create: serin_model_options_create)
      if let weights { try options.call { serin_model_options_set_weights($0, weights.location) } }
      if let weightPrefix { try options.call { serin_model_options_set_weight_prefix($0, weightPrefix.location) } }
      var client = nativeHandler(HTTPClient())
      try options.call { serin_model_options_set_http_client($0, &client) }
      for (name, handler) in handlers {
        var functions = nativeHandler(handler)
        try options.call { serin_model_options_add_handler($0, name, &functions) }
      }
      for (name, value) in headers { try options.call { serin_model_options_set_header($0, name, value) } }
      if let (user, password) = credentials {
        try options.call { serin_model_options_set_credentials($0, user, password) }
      }
      try options.call { serin_model_options_set_timeout($0, timeout > 0 ? UInt64(min(timeout, 1e9) * 1000) : 0) }
      try options.call { serin_model_options_set_tf_hub($0, isTFHubModule) }
      if let progress {
        let report: SerinProgress = { Box<Progress>.value($0)($1, $2) }
        try options.call { serin_model_options_set_progress($0, report, releaseBox, Box<Progress>.retain(progress)) }
      }
      for (limit, value) in limits { try options.call { serin_model_options_set_limit($0, limit.code, value) } }
      try customObjects?.toNative().use { objects in
        try options.call { serin_model_options_set_custom_objects($0, objects) }
      }
      return options
    }
  }

  let handle: Handle

  init(handle: Handle) {
    self.handle = handle
  }

  /// Maps a file into memory. Deleting or replacing it is safe; writing to it makes later calls fail.
  public convenience init(contentsOf file: URL, options: Options = Options()) throws {
    guard file.isFileURL else { throw SerinError(kind: .invalidArgument, message: "\(file) is not a file URL") }
    try self.init(options) { serin_model_create_from_file(file.path, $0, $1) }
  }

  /// Maps a resource of a bundle, such as `digits.tflite`.
  public convenience init(resource name: String, in bundle: Bundle = .main, options: Options = Options()) throws {
    guard let file = bundle.url(forResource: name, withExtension: nil) else {
      throw SerinError(kind: .io, message: "\(bundle.bundlePath) has no resource '\(name)'")
    }
    try self.init(contentsOf: file, options: options)
  }

  /// Loads from `data`, which is kept and not copied.
  public convenience init(data: Data, options: Options = Options()) throws {
    // Unlike those of Data, the bytes of NSData have one address for as long as it lives.
    let bytes = data as NSData
    try self.init(options) {
      serin_model_create_from_buffer(data.isEmpty ? nil : bytes.bytes, data.count, releaseBox, Box.retain(bytes), $0, $1)
    }
  }

  /// Loads from any URL, in the background. If the task is cancelled, this stops and throws `CancellationError`.
  public static func load(from url: URL, options: Options = Options()) async throws -> Model {
    try await runCancellably { token in
      try Model(options) { serin_model_create_from_url(url.location, $0, token, $1) }
    }
  }

  private convenience init(
    _ options: Options, load: (OpaquePointer?, UnsafeMutablePointer<OpaquePointer?>) -> SerinStatus
  ) throws {
    self.init(handle: try options.toNative().use { options in try Handle(free: serin_model_free) { load(options, $0) } })
  }

  /// For a TensorFlow graph, the format's versions as `producer.minConsumer`.
  public var version: String? {
    let version = handle.use { String(cString: serin_model_version($0)) }
    return version.isEmpty ? nil : version
  }

  /// The names of the model's entry points. Many models have none.
  public var signatures: [String] {
    handle.use { model in
      (0..<serin_model_signature_count(model)).compactMap { index in
        try? String(cString: fetch(SerinSignatureInfo()) { serin_model_signature_info(model, index, $0) }.name)
      }
    }
  }

  /// A copy of the weights, or another constant, with this name.
  public func constant<Element>(named name: String, as type: Element.Type = Element.self) throws -> Tensor<Element> {
    try handle.use { model in
      try Tensor(copying: fetch(SerinTensorView()) { serin_model_constant_view(model, name, $0) }, label: "'\(name)'")
    }
  }

  /// A copy of a blob that the file carries beside the graph, such as `TFLITE_METADATA`.
  public func metadata(named name: String) -> Data? {
    handle.use { model in try? Data(fetch(SerinString()) { serin_model_metadata(model, name, $0) }.bytes) }
  }
}

extension URL {
  /// The path or the URL, as the C API takes it.
  fileprivate var location: String { isFileURL ? path : absoluteString }
}
