import CSerin
import Foundation

extension Pipeline {
  /// One value for one of a pipeline's inputs.
  public struct Input: @unchecked Sendable {
    fileprivate var name: String?
    fileprivate let lend: (Loans) throws -> SerinInput

    private init(_ kind: SerinInputKind, size: Int = 0, value: @escaping (Loans) throws -> UnsafeRawPointer?) {
      lend = { SerinInput(name: nil, kind: kind, value: try value($0), size: size) }
    }

    /// The contents of a file or a message: JPEG, PNG, WAV, UTF-8 text or a `tf.Example`.
    public static func data(_ data: Data) -> Input {
      Input(SERIN_INPUT_BYTES, size: data.count) { $0.bytes(data) }
    }

    public static func text(_ text: String) -> Input {
      data(Data(text.utf8))
    }

    public static func frame(_ frame: Frame) -> Input {
      Input(SERIN_INPUT_FRAME) { try $0.copy(frame.toNative($0)) }
    }

    /// Sound, with samples from -1 to 1 and its channels interleaved.
    public static func audio(_ samples: [Float], sampleRate: Int, channels: Int = 1) -> Input {
      audio(samples, SERIN_FLOAT32, sampleRate, channels)
    }

    /// Sound, with its channels interleaved.
    public static func audio(pcm samples: [Int16], sampleRate: Int, channels: Int = 1) -> Input {
      audio(samples, SERIN_INT16, sampleRate, channels)
    }

    public static func tensor<Element>(_ tensor: Tensor<Element>) -> Input {
      Input(SERIN_INPUT_TENSOR) { loans in
        var copy: OpaquePointer?
        try tensor.withView { serin_tensor_create($0, &copy) }
        loans.onReturn { [copy] in serin_tensor_free(copy) }
        return try loans.copy(fetch(SerinTensorView()) { serin_tensor_view(copy, $0) })
      }
    }

    /// This value, for the input with this name. Without one, it is for the pipeline's only input.
    public func named(_ name: String) -> Input {
      var input = self
      input.name = name
      return input
    }

    private static func audio<Sample>(_ samples: [Sample], _ dtype: SerinDType, _ rate: Int, _ channels: Int) -> Input {
      Input(SERIN_INPUT_AUDIO) { loans in
        loans.copy(
          SerinAudio(
            dtype: dtype, samples: loans.copy(all: samples), count: samples.count, sample_rate: UInt32(clamping: rate),
            channels: UInt32(clamping: channels)))
      }
    }
  }
}

/// Memory that keeps its address during one C call.
final class Loans {
  private var returns: [() -> Void] = []

  static func lend(_ inputs: [Pipeline.Input], to call: ([SerinInput]) throws -> Void) throws {
    let loans = Loans()
    defer { loans.returns.forEach { $0() } }
    try call(
      inputs.map { input in
        var native = try input.lend(loans)
        native.name = input.name.flatMap { loans.copy(all: Array($0.utf8CString))?.assumingMemoryBound(to: CChar.self) }
        return native
      })
  }

  func onReturn(_ action: @escaping () -> Void) {
    returns.append(action)
  }

  func bytes(_ data: Data) -> UnsafeRawPointer? {
    let object = data as NSData
    onReturn { withExtendedLifetime(object) {} }
    return data.isEmpty ? nil : object.bytes
  }

  func copy<Value>(_ value: Value) -> UnsafeRawPointer? {
    copy(all: [value])
  }

  /// For values that hold no references.
  func copy<Value>(all values: [Value]) -> UnsafeRawPointer? {
    let buffer = UnsafeMutableBufferPointer<Value>.allocate(capacity: values.count)
    _ = buffer.initialize(from: values)
    onReturn { buffer.deallocate() }
    return UnsafeRawPointer(buffer.baseAddress)
  }
}
