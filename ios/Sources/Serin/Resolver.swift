import CSerin
import Foundation

/// Serin's operators, and those that the app adds or puts in their place.
public struct Resolver: Sendable {
  /// The code for one node of one interpreter. It sets every output, on the thread that invokes.
  public typealias Operator = (Evaluation) throws -> Void
  /// Makes the operator for a node from its custom options, which in `.tflite` files are usually a FlexBuffers map.
  public typealias Factory = @Sendable (_ options: Data) throws -> Operator

  private var factories: [String: Factory] = [:]

  /// Serin's own operators alone.
  public init() {}

  /// Supplies the operator that models call `name`: a custom one, or a builtin such as `TANH`.
  public mutating func add(_ name: String, _ create: @escaping Factory) {
    factories[name] = create
  }

  func toNative() throws -> Handle {
    let resolver = try Handle(free: serin_resolver_free, create: serin_resolver_create)
    for (name, factory) in factories {
      var functions = SerinOperator(
        user_data: Box<Factory>.retain(factory), create: createOperator, output_shapes: nil, evaluate: evaluateOperator,
        destroy: { releaseBox($1) }, release: releaseBox)
      try resolver.call { serin_resolver_add($0, name, &functions) }
    }
    return resolver
  }
}

private func createOperator(
  factory: UnsafeMutableRawPointer?, node: OpaquePointer?, state: UnsafeMutablePointer<UnsafeMutableRawPointer?>?
) -> SerinStatus {
  callBack {
    let options = try Data(fetch(SerinString()) { serin_node_options(node, $0) }.bytes)
    state?.pointee = try Box<Resolver.Operator>.retain(Box<Resolver.Factory>.value(factory)(options))
  }
}

private func evaluateOperator(_: UnsafeMutableRawPointer?, state: UnsafeMutableRawPointer?, native: OpaquePointer?)
  -> SerinStatus
{
  let evaluation = Evaluation(native)
  defer { evaluation.native = nil }
  return callBack { try Box<Resolver.Operator>.value(state)(evaluation) }
}

/// The inputs and outputs of one run of an operator. Once that run is over, its calls throw.
public final class Evaluation {
  fileprivate var native: OpaquePointer?

  fileprivate init(_ native: OpaquePointer?) {
    self.native = native
  }

  /// A copy of an input. An optional one that is absent gives an error of kind `notFound`.
  public func input<Element>(_ index: Int, as type: Element.Type = Element.self) throws -> Tensor<Element> {
    let view = try fetch(SerinTensorView()) { serin_evaluation_input_view(native, index, $0) }
    return try Tensor(copying: view, label: "input \(index)")
  }

  public func setOutput<Element>(_ index: Int, _ tensor: Tensor<Element>) throws {
    try tensor.withView { serin_evaluation_set_output(native, index, $0) }
  }

  /// Throws if the invoke has been cancelled. An operator that may run for long asks now and then.
  public func checkCancellation() throws {
    try check(serin_evaluation_check_cancelled(native))
  }
}
