import Serin

/// Reads a handwritten digit from 8 by 8 pixels, where 0 is paper and 1 is ink.
struct DigitReader {
  let model: Model

  /// Interpreters share the model's weights, so each reading can afford its own and may overlap with others.
  func read(_ pixels: [Float]) async throws -> (digit: Int, probability: Float) {
    let interpreter = try Interpreter(model: model)
    try interpreter.setInput("image", pixels)
    try await interpreter.invoke()
    return try interpreter.withOutput("probabilities", as: Float.self) { probabilities, _ in
      let best = probabilities.indices.max { probabilities[$0] < probabilities[$1] } ?? 0
      return (best, probabilities[best])
    }
  }
}
