import CSerin

extension Pipeline {
  /// Adds a chunk of any size to a stream of sound, and answers for the windows that it fills, which may be none.
  ///
  /// The samples go from -1 to 1, with their channels interleaved. The first chunk starts the stream, and seconds count
  /// from there. The answers of all the pushes and of `finishSound` together have the findings that the whole sound
  /// would give. While a stream is open, runs are refused. A cancelled push drops the stream, and so does `resetState`.
  public func pushSound(_ samples: [Float], sampleRate: Int, channels: Int = 1) throws -> Answer {
    try push(samples, SERIN_FLOAT32, sampleRate, channels, token: nil)
  }

  /// The same, for samples of 16 bits.
  public func pushSound(pcm samples: [Int16], sampleRate: Int, channels: Int = 1) throws -> Answer {
    try push(samples, SERIN_INT16, sampleRate, channels, token: nil)
  }

  /// Pushes on a background thread. If the task is cancelled, this stops and throws `CancellationError`.
  public func pushSound(_ samples: [Float], sampleRate: Int, channels: Int = 1) async throws -> Answer {
    try await runCancellably { try self.push(samples, SERIN_FLOAT32, sampleRate, channels, token: $0) }
  }

  /// Pushes on a background thread. If the task is cancelled, this stops and throws `CancellationError`.
  public func pushSound(pcm samples: [Int16], sampleRate: Int, channels: Int = 1) async throws -> Answer {
    try await runCancellably { try self.push(samples, SERIN_INT16, sampleRate, channels, token: $0) }
  }

  /// Ends the stream of sound, and answers for what is left: its last window, and the outputs that average all the
  /// windows. If no stream is open, the answer is empty.
  public func finishSound() throws -> Answer {
    try answer { serin_pipeline_finish_sound($0, nil, $1) }
  }

  /// Finishes on a background thread. If the task is cancelled, this stops and throws `CancellationError`.
  public func finishSound() async throws -> Answer {
    try await runCancellably { token in try self.answer { serin_pipeline_finish_sound($0, token, $1) } }
  }

  private func push<Sample>(
    _ samples: [Sample], _ dtype: SerinDType, _ rate: Int, _ channels: Int, token: OpaquePointer?
  ) throws -> Answer {
    try samples.withUnsafeBytes { bytes in
      var chunk = SerinAudio(
        dtype: dtype, samples: bytes.baseAddress, count: samples.count, sample_rate: UInt32(clamping: rate),
        channels: UInt32(clamping: channels))
      return try answer { serin_pipeline_push_sound($0, &chunk, token, $1) }
    }
  }

  /// What `fill` makes of the pipeline and an empty answer.
  private func answer(_ fill: (OpaquePointer?, OpaquePointer?) -> SerinStatus) throws -> Answer {
    let answer = try Handle(free: serin_answer_free, create: serin_answer_create)
    try answer.use { answer in try handle.call { fill($0, answer) } }
    return try Answer(answer)
  }
}
