import CSerin

/// An input or an output as the model declares it.
public struct TensorInfo: Equatable, Sendable {
  /// How stored integers stand for real numbers: `real = scale * (stored - zeroPoint)`.
  public struct Quantization: Equatable, Sendable {
    /// One for the whole tensor, or one for each index along `axis`.
    public let scales: [Float]
    public let zeroPoints: [Int32]
    public let axis: Int
  }

  /// The name in the signature, or else the tensor's own.
  public let name: String
  public let dataType: DataType
  /// With -1 for a free dimension; nil if the rank is unknown.
  public let shape: [Int]?
  public let quantization: Quantization?

  init(_ info: SerinTensorInfo) {
    name = String(cString: info.name)
    dataType = DataType(code: info.dtype)
    shape = info.has_shape ? UnsafeBufferPointer(start: info.shape, count: info.rank).map { Int($0) } : nil
    let native = info.quantization
    quantization =
      native.count == 0
      ? nil
      : Quantization(
        scales: Array(UnsafeBufferPointer(start: native.scales, count: native.count)),
        zeroPoints: Array(UnsafeBufferPointer(start: native.zero_points, count: native.count)), axis: native.axis)
  }
}

/// Which input or output is meant. Both `0` and `"image"` are keys.
public enum TensorKey: Sendable, ExpressibleByIntegerLiteral, ExpressibleByStringLiteral {
  case index(Int)
  /// The name in a signature, or the tensor's own.
  case name(String)

  public init(integerLiteral index: Int) { self = .index(index) }
  public init(stringLiteral name: String) { self = .name(name) }
}
