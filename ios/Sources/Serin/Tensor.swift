import CSerin
import Foundation

/// A dense, row-major tensor that owns its values. A shape that disagrees with them is an error where it is used.
public struct Tensor<Element: TensorElement>: Sendable {
  public var values: [Element]
  /// The size of each dimension, outermost first; empty for a scalar.
  public var shape: [Int]

  public init(_ values: [Element], shape: [Int]) {
    self.values = values
    self.shape = shape
  }
}

extension Tensor: Equatable where Element: Equatable {}

/// A tensor of any type, for calls that take several.
public struct AnyTensor: Sendable {
  fileprivate let toNative: @Sendable () throws -> Handle

  public init<Element>(_ tensor: Tensor<Element>) {
    toNative = {
      var copy: OpaquePointer?
      try tensor.withView { serin_tensor_create($0, &copy) }
      return try Handle(free: serin_tensor_free) {
        $0.pointee = copy
        return SERIN_OK
      }
    }
  }
}

extension [AnyTensor] {
  /// Lends all the tensors to one C call.
  func withViews(_ call: ([SerinTensorView]) throws -> Void) throws {
    let copies = try map { try $0.toNative() }
    try withExtendedLifetime(copies) {
      try call(copies.map { copy in try copy.use { copy in try fetch(SerinTensorView()) { serin_tensor_view(copy, $0) } } })
    }
  }
}

extension Tensor {
  /// Copies a view. `label` names it if its type is not `Element`.
  init(copying view: SerinTensorView, label: @autoclosure () -> String) throws {
    try view.check(is: Element.self, label: label())
    shape = view.sizes
    guard Element.dataType == .string else {
      values = Array(view.elements(of: Element.self))
      return
    }
    let strings = view.elements(of: SerinString.self).map(\.bytes)
    let converted: Any = Element.self == Data.self ? strings.map { Data($0) } : strings.map { $0.text }
    values = converted as? [Element] ?? []
  }

  /// Lends the tensor to a C call.
  func withView(_ call: (UnsafePointer<SerinTensorView>) -> SerinStatus) throws {
    func lend(_ bytes: UnsafeRawBufferPointer) throws {
      try shape.map(Int64.init).withUnsafeBufferPointer { sizes in
        var view = SerinTensorView(
          data: bytes.baseAddress, byte_size: bytes.count, shape: sizes.baseAddress, rank: sizes.count,
          dtype: Element.dataType.code)
        try check(call(&view))
      }
    }
    guard Element.dataType == .string else { return try values.withUnsafeBytes(lend) }

    var text: [UInt8] = []
    let ranges = values.map { value in
      let start = text.count
      if let string = value as? String { text += string.utf8 } else if let data = value as? Data { text += data }
      return start..<text.count
    }
    try text.withUnsafeBytes { text in
      let start = text.baseAddress?.assumingMemoryBound(to: CChar.self)
      try ranges.map { SerinString(data: start?.advanced(by: $0.lowerBound), size: $0.count) }.withUnsafeBytes(lend)
    }
  }
}

extension SerinTensorView {
  var sizes: [Int] { UnsafeBufferPointer(start: shape, count: rank).map { Int($0) } }

  func elements<Element>(of _: Element.Type) -> UnsafeBufferPointer<Element> {
    let count = byte_size / MemoryLayout<Element>.stride
    return UnsafeBufferPointer(start: count == 0 ? nil : data.assumingMemoryBound(to: Element.self), count: count)
  }

  func check<Element: TensorElement>(is _: Element.Type, label: @autoclosure () -> String) throws {
    guard dtype != Element.dataType.code else { return }
    let message = "\(label()) is \(DataType(code: dtype)) \(sizes), not \(Element.dataType)"
    throw SerinError(kind: .typeMismatch, message: message)
  }
}

extension SerinString {
  var bytes: UnsafeRawBufferPointer { UnsafeRawBufferPointer(start: data, count: size) }
}

extension UnsafeRawBufferPointer {
  var text: String { String(decoding: self, as: UTF8.self) }
}
