import CSerin
import Foundation

/// From a photo, a sound or a sentence to an `Answer`: decoders, a model and postprocessors behind one call.
///
/// It serves one call at a time, from any thread. A second caller gets an error of kind `busy`.
public final class Pipeline: Sendable {
  /// How to create a pipeline. Files are read, and the choices checked, when it is created or exported.
  public struct Options: Sendable {
    /// Pipeline files, each of which changes what is described so far. The files that one names are found beside it.
    public var files: [URL]
    /// The text of one more, such as `{"outputs": {"top_k": 3}}`.
    public var json: String?
    /// One of the pipeline's named signatures, in place of `default`.
    public var signature: String?
    /// The threads, the instruction set and the resolver. Which part of the model runs is the pipeline file's choice.
    public var interpreter: Interpreter.Options
    /// The functions that pipeline files name. A decoder may be called on several threads at once.
    public var stages: [String: Stage.Function]

    public init(
      files: [URL] = [], json: String? = nil, signature: String? = nil,
      interpreter: Interpreter.Options = Interpreter.Options(), stages: [String: Stage.Function] = [:]
    ) {
      self.files = files
      self.json = json
      self.signature = signature
      self.interpreter = interpreter
      self.stages = stages
    }

    func toNative() throws -> Handle {
      let options = try Handle(free: serin_pipeline_options_free, create: serin_pipeline_options_create)
      for file in files { try options.call { serin_pipeline_options_add_file($0, file.path) } }
      if let json { try options.call { serin_pipeline_options_add_json($0, json) } }
      if let signature { try options.call { serin_pipeline_options_set_signature($0, signature) } }
      try interpreter.toNative().use { base in try options.call { serin_pipeline_options_set_interpreter($0, base) } }
      for (name, function) in stages {
        try options.call {
          serin_pipeline_options_add_stage($0, name, callStage, Box<Stage.Function>.retain(function), releaseBox)
        }
      }
      return options
    }
  }

  let handle: Handle

  /// The chosen signature in full, as a JSON object with the keys of a pipeline file.
  public let description: String
  /// The names that `Options.signature` could choose from, sorted.
  public let signatures: [String]

  /// The pipeline that the bundle or the model's metadata describes, as the options change it.
  public init(model: Model, options: Options = Options()) throws {
    let handle = try options.toNative().use { options in
      try model.handle.use { model in
        try Handle(free: serin_pipeline_free) { serin_pipeline_create(model, options, $0) }
      }
    }
    func text(_ call: (OpaquePointer?, UnsafeMutablePointer<UnsafePointer<CChar>?>) -> SerinStatus) throws -> String {
      try handle.use { pipeline in try fetch(nil) { call(pipeline, $0) }.map { String(cString: $0) } ?? "" }
    }
    description = try text { serin_pipeline_description($0, $1) }
    signatures = try (0..<handle.use(serin_pipeline_signature_count)).map { index in
      try text { serin_pipeline_signature_name($0, index, $1) }
    }
    self.handle = handle
  }

  /// Checks every signature, and writes them with the model and all their files as one bundle, which loads as a model
  /// does. The app's own stages are stored by name, and need not be registered. On failure, the file stays as it was.
  public static func export(model: Model, options: Options = Options(), to file: URL) throws {
    try options.toNative().use { options in try model.handle.call { serin_pipeline_export($0, options, file.path) } }
  }

  /// Answers for one item, on this thread. Several values need names, and a repeated name makes a sequence.
  public func run(_ inputs: Input...) throws -> Answer {
    try run(inputs, token: nil)
  }

  /// Answers on a background thread. If the task is cancelled, this stops and throws `CancellationError`.
  public func run(_ inputs: Input...) async throws -> Answer {
    try await runCancellably { try self.run(inputs, token: $0) }
  }

  /// Answers for each item, in order, decoding several at once. The error for a bad item gives its index.
  public func run(batch items: [[Input]]) throws -> [Answer] {
    try run(batch: items, token: nil)
  }

  /// Answers on a background thread. If the task is cancelled, this stops and throws `CancellationError`.
  public func run(batch items: [[Input]]) async throws -> [Answer] {
    try await runCancellably { try self.run(batch: items, token: $0) }
  }

  /// Puts the model's variables and recurrent state back as they were at the start, and drops a stream of sound.
  public func resetState() throws {
    try handle.call(serin_pipeline_reset_state)
  }

  private func run(_ inputs: [Input], token: OpaquePointer?) throws -> Answer {
    let answer = try Handle(free: serin_answer_free, create: serin_answer_create)
    try Loans.lend(inputs) { inputs in
      try answer.use { answer in try handle.call { serin_pipeline_run($0, inputs, inputs.count, token, answer) } }
    }
    return try Answer(answer)
  }

  private func run(batch items: [[Input]], token: OpaquePointer?) throws -> [Answer] {
    let answers = try items.map { _ in try Handle(free: serin_answer_free, create: serin_answer_create) }
    let pointers = answers.map { $0.use { $0 } }
    try Loans.lend(items.flatMap { $0 }) { inputs in
      try withExtendedLifetime(answers) {
        try handle.call { serin_pipeline_run_batch($0, inputs, items.map(\.count), items.count, token, pointers, nil) }
      }
    }
    return try answers.map(Answer.init)
  }
}
