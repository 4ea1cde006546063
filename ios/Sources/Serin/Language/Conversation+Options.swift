import CSerin

extension Conversation {
  /// How to start a conversation.
  ///
  /// Sampling that is nil here follows the model's files, and where they are silent takes the likeliest token.
  public struct Options: Sendable {
    /// A message from the system, which starts the chat.
    public var systemPrompt: String?
    /// Leaves out the chat template: each message is text to continue, in which special tokens count.
    public var isRaw: Bool
    /// Ends each reply after this many tokens.
    public var maxTokens: Int?
    /// Texts before which a reply ends. They are never part of it.
    public var stopSequences: [String]
    /// Divides the logits before sampling. Zero takes the likeliest token.
    public var temperature: Float?
    /// Samples from this many of the likeliest tokens, or with zero from all.
    public var topK: Int?
    /// Samples from the fewest tokens that have this much of the probability: above 0, and at most 1.
    public var topP: Float?
    /// Above 1, makes each token that is in the conversation less likely to come again.
    public var repetitionPenalty: Float?
    /// Makes the random choices repeatable.
    public var seed: UInt64?
    /// The threads, the instruction set and the resolver.
    public var interpreter: Interpreter.Options

    public init(
      systemPrompt: String? = nil, isRaw: Bool = false, maxTokens: Int? = nil, stopSequences: [String] = [],
      temperature: Float? = nil, topK: Int? = nil, topP: Float? = nil, repetitionPenalty: Float? = nil,
      seed: UInt64? = nil, interpreter: Interpreter.Options = Interpreter.Options()
    ) {
      self.systemPrompt = systemPrompt
      self.isRaw = isRaw
      self.maxTokens = maxTokens
      self.stopSequences = stopSequences
      self.temperature = temperature
      self.topK = topK
      self.topP = topP
      self.repetitionPenalty = repetitionPenalty
      self.seed = seed
      self.interpreter = interpreter
    }

    func toNative() throws -> Handle {
      guard maxTokens ?? 0 >= 0, topK ?? 0 >= 0 else {
        throw SerinError(kind: .invalidArgument, message: "maxTokens and topK cannot be negative")
      }
      let options = try Handle(free: serin_conversation_options_free, create: serin_conversation_options_create)
      func set<Value>(_ value: Value?, _ setter: (OpaquePointer?, Value) -> SerinStatus) throws {
        if let value { try options.call { setter($0, value) } }
      }
      try set(systemPrompt) { serin_conversation_options_set_system_prompt($0, $1) }
      try set(isRaw, serin_conversation_options_set_raw)
      try set(maxTokens, serin_conversation_options_set_max_tokens)
      for text in stopSequences { try options.call { serin_conversation_options_add_stop_sequence($0, text) } }
      try set(temperature, serin_conversation_options_set_temperature)
      try set(topK, serin_conversation_options_set_top_k)
      try set(topP, serin_conversation_options_set_top_p)
      try set(repetitionPenalty, serin_conversation_options_set_repetition_penalty)
      try set(seed, serin_conversation_options_set_seed)
      try interpreter.toNative().use { base in
        try options.call { serin_conversation_options_set_interpreter($0, base) }
      }
      return options
    }
  }
}
