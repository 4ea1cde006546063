import CSerin
import Foundation

/// Runs a `Model`, which it keeps alive. It holds the inputs, the outputs, the model's state and the worker threads.
///
/// It serves one call at a time, from any thread. A second caller gets an error of kind `busy`.
public final class Interpreter: @unchecked Sendable {
  /// How to create an interpreter.
  public struct Options: Sendable {
    /// How many threads an invoke uses, the caller's among them. Zero lets Serin choose.
    public var threads: Int
    /// Caps the instruction set, with a name such as `scalar`, `neon` or `dotprod`.
    public var isa: String?
    /// Lets float layers, and the tensors between them, use half precision on Arm CPUs that have it, which is
    /// faster and less exact. Inputs and outputs keep their types. Other CPUs ignore it.
    public var halfPrecision: Bool
    /// The signature that is selected at first. Feeds and fetches apply to it.
    public var signature: String?
    /// Tensors that become the first inputs, in place of what computes them.
    public var feeds: [String]
    /// If there are any, the tensors that become the outputs.
    public var fetches: [String]
    public var resolver: Resolver

    public init(
      threads: Int = 1, isa: String? = nil, halfPrecision: Bool = false, signature: String? = nil, feeds: [String] = [],
      fetches: [String] = [], resolver: Resolver = Resolver()
    ) {
      self.threads = threads
      self.isa = isa
      self.halfPrecision = halfPrecision
      self.signature = signature
      self.feeds = feeds
      self.fetches = fetches
      self.resolver = resolver
    }

    func toNative() throws -> Handle {
      let options = try Handle(free: serin_interpreter_options_free, create: serin_interpreter_options_create)
      try options.call { serin_interpreter_options_set_threads($0, Int32(clamping: threads)) }
      if let isa { try options.call { serin_interpreter_options_set_isa($0, isa) } }
      try options.call { serin_interpreter_options_set_half_precision($0, halfPrecision) }
      if let signature { try options.call { serin_interpreter_options_set_signature($0, signature) } }
      for name in feeds { try options.call { serin_interpreter_options_add_feed($0, name) } }
      for name in fetches { try options.call { serin_interpreter_options_add_fetch($0, name) } }
      try resolver.toNative().use { resolver in
        try options.call { serin_interpreter_options_set_resolver($0, resolver) }
      }
      return options
    }
  }

  /// What a call needs of the others. The library guards each C call, but Swift holds views across several.
  /// A view of an output lasts through any call but those that run alone.
  enum Access {
    case shared, alone
  }

  private let handle: Handle
  private let lock = NSLock()
  private var calls: [Access] = []
  private var hasCarries = false

  /// If the model needs operators that are missing, the error is of kind `unsupported` and names them all.
  public init(model: Model, options: Options = Options()) throws {
    handle = try options.toNative().use { options in
      try model.handle.use { model in
        try Handle(free: serin_interpreter_free) { serin_interpreter_create(model, options, $0) }
      }
    }
  }

  /// Selects the signature that later calls apply to, or with nil the primary graph.
  ///
  /// Each keeps its own inputs and outputs while another is selected, and they all share the model's state.
  public func selectSignature(_ name: String?) throws {
    try enter(.alone) { try check(serin_interpreter_select_signature($0, name)) }
  }

  /// Plans for the present input shapes, which the first invoke otherwise does. Static output shapes are then known.
  public func prepare() throws {
    try enter(.alone) { try check(serin_interpreter_prepare($0)) }
  }

  /// Computes the outputs from the inputs, on this thread.
  public func invoke() throws {
    try enter(.alone) { try check(serin_interpreter_invoke($0)) }
  }

  /// Computes the outputs on a background thread. If the task is cancelled, this stops and throws `CancellationError`.
  public func invoke() async throws {
    try await runCancellably { token in
      try self.enter(.alone) { try check(serin_interpreter_invoke_with($0, token)) }
    }
  }

  /// Sets exactly the inputs that the model wants, in order, and invokes.
  public func predict(_ inputs: [AnyTensor]) throws {
    try inputs.withViews { views in
      try enter(.alone) { try check(serin_interpreter_predict($0, nil, views, views.count)) }
    }
  }

  /// As for a list, by name. Each input that the outputs depend on must be there.
  public func predict(_ inputs: [String: AnyTensor]) throws {
    let copies = inputs.keys.map { strdup($0) }
    defer { copies.forEach { free($0) } }
    let names = copies.map { UnsafePointer<CChar>($0) }
    try Array(inputs.values).withViews { views in
      try enter(.alone) { try check(serin_interpreter_predict($0, names, views, views.count)) }
    }
  }

  /// Makes the invoke in progress, if there is one, throw an error of kind `cancelled`. Any thread may call this.
  public func cancel() {
    _ = handle.use(serin_interpreter_cancel)
  }

  /// Puts variables, hash tables and recurrent state back as they were at the start, and zeroes the carried inputs.
  public func resetState() throws {
    try enter(.alone) { try check(serin_interpreter_reset_state($0)) }
  }

  /// What a change to an input needs. Once an output is carried into one, the change could move that output.
  var inputAccess: Access { lock.withLock { hasCarries ? .alone : .shared } }

  func noteCarry() {
    lock.withLock { hasCarries = true }
  }

  /// Lends the handle, unless that could leave another call with a dangling view.
  func enter<Result>(_ access: Access, _ body: (OpaquePointer?) throws -> Result) throws -> Result {
    try lock.withLock {
      guard calls.isEmpty || (access == .shared && calls[0] == .shared) else {
        throw SerinError(kind: .busy, message: "the interpreter is in use by another call")
      }
      calls.append(access)
    }
    defer { lock.withLock { _ = calls.removeLast() } }
    return try handle.use(body)
  }
}
