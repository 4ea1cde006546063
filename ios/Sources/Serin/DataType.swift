import CSerin
import Foundation

/// The type of a tensor's elements.
public struct DataType: Hashable, Sendable, CustomStringConvertible {
  let code: SerinDType

  public static let float16 = DataType(code: SERIN_FLOAT16)
  public static let bfloat16 = DataType(code: SERIN_BFLOAT16)
  public static let float32 = DataType(code: SERIN_FLOAT32)
  public static let float64 = DataType(code: SERIN_FLOAT64)
  public static let int2 = DataType(code: SERIN_INT2)
  public static let int4 = DataType(code: SERIN_INT4)
  public static let int8 = DataType(code: SERIN_INT8)
  public static let int16 = DataType(code: SERIN_INT16)
  public static let int32 = DataType(code: SERIN_INT32)
  public static let int64 = DataType(code: SERIN_INT64)
  public static let uint4 = DataType(code: SERIN_UINT4)
  public static let uint8 = DataType(code: SERIN_UINT8)
  public static let uint16 = DataType(code: SERIN_UINT16)
  public static let uint32 = DataType(code: SERIN_UINT32)
  public static let uint64 = DataType(code: SERIN_UINT64)
  public static let complex64 = DataType(code: SERIN_COMPLEX64)
  public static let complex128 = DataType(code: SERIN_COMPLEX128)
  public static let bool = DataType(code: SERIN_BOOL)
  public static let string = DataType(code: SERIN_STRING)

  public var description: String { String(cString: serin_dtype_name(code)) }
}

/// What a tensor can hold: a `TensorScalar`, a `String`, or `Data` for strings that need not be text.
public protocol TensorElement: Sendable {
  static var dataType: DataType { get }
}

/// An element that has the same bytes in Swift as in a tensor, and so can be viewed with no copy.
public protocol TensorScalar: TensorElement {}

extension Float: TensorScalar { public static var dataType: DataType { .float32 } }
extension Double: TensorScalar { public static var dataType: DataType { .float64 } }
extension Int8: TensorScalar { public static var dataType: DataType { .int8 } }
extension Int16: TensorScalar { public static var dataType: DataType { .int16 } }
extension Int32: TensorScalar { public static var dataType: DataType { .int32 } }
extension Int64: TensorScalar { public static var dataType: DataType { .int64 } }
extension UInt8: TensorScalar { public static var dataType: DataType { .uint8 } }
extension UInt16: TensorScalar { public static var dataType: DataType { .uint16 } }
extension UInt32: TensorScalar { public static var dataType: DataType { .uint32 } }
extension UInt64: TensorScalar { public static var dataType: DataType { .uint64 } }
extension Bool: TensorScalar { public static var dataType: DataType { .bool } }
extension String: TensorElement { public static var dataType: DataType { .string } }
extension Data: TensorElement { public static var dataType: DataType { .string } }

#if !(os(macOS) && arch(x86_64))
  @available(iOS 14, macOS 11, *)
  extension Float16: TensorScalar { public static var dataType: DataType { .float16 } }
#endif
