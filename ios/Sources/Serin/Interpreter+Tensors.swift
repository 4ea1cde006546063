import CSerin

/// The C calls for the inputs or for the outputs.
private struct Side {
  let role: String
  let count: (OpaquePointer?) -> Int
  let index: (OpaquePointer?, UnsafePointer<CChar>?, UnsafeMutablePointer<Int>?) -> SerinStatus
  let info: (OpaquePointer?, Int, UnsafeMutablePointer<SerinTensorInfo>?) -> SerinStatus

  static var input: Side {
    Side(
      role: "input", count: serin_interpreter_input_count, index: serin_interpreter_input_index,
      info: serin_interpreter_input_info)
  }

  static var output: Side {
    Side(
      role: "output", count: serin_interpreter_output_count, index: serin_interpreter_output_index,
      info: serin_interpreter_output_info)
  }

  func find(_ interpreter: OpaquePointer?, _ key: TensorKey) throws -> Int {
    switch key {
    case .index(let position): return position
    case .name(let name): return try fetch(0) { index(interpreter, name, $0) }
    }
  }

  func describe(_ interpreter: OpaquePointer?, _ position: Int) throws -> TensorInfo {
    try TensorInfo(fetch(SerinTensorInfo()) { info(interpreter, position, $0) })
  }

  func describeAll(_ interpreter: OpaquePointer?) throws -> [TensorInfo] {
    try (0..<count(interpreter)).map { try describe(interpreter, $0) }
  }

  func label(_ interpreter: OpaquePointer?, _ position: Int) -> String {
    "\(role) '\((try? describe(interpreter, position).name) ?? String(position))'"
  }
}

extension Interpreter {
  /// The inputs of the selected entry point, in the order of their indices.
  public var inputs: [TensorInfo] {
    get throws { try enter(.shared, Side.input.describeAll) }
  }

  /// The outputs of the selected entry point, in the order of their indices.
  public var outputs: [TensorInfo] {
    get throws { try enter(.shared, Side.output.describeAll) }
  }

  /// Copies a tensor into an input, which keeps the value until it is set again.
  ///
  /// The first dimension and free ones may have new sizes. Others need `resizeInput` first.
  public func setInput<Element>(_ key: TensorKey, _ tensor: Tensor<Element>) throws {
    try with(.input, key) { interpreter, index in
      try tensor.withView { serin_interpreter_set_input(interpreter, index, $0) }
    }
  }

  /// Copies numbers or strings into an input, which keeps its shape unless that is one free dimension.
  public func setInput<Element: TensorElement>(_ key: TensorKey, _ values: [Element]) throws {
    try with(.input, key) { interpreter, index in
      try Tensor(values, shape: []).withView { view in
        let (data, size, type) = (view.pointee.data, view.pointee.byte_size, view.pointee.dtype)
        return type == SERIN_STRING
          ? serin_interpreter_set_input_strings(interpreter, index, data?.assumingMemoryBound(to: SerinString.self), values.count)
          : serin_interpreter_set_input_values(interpreter, index, type, data, size)
      }
    }
  }

  /// Converts a number to the type of an input that has one element. A value that does not fit is an error.
  public func setInput(_ key: TensorKey, scalar value: some BinaryInteger) throws {
    guard let whole = Int64(exactly: value) else {
      if let large = UInt64(exactly: value) { return try setInput(key, [large]) }
      throw SerinError(kind: .invalidValue, message: "\(value) does not fit in 64 bits")
    }
    try with(.input, key) { try check(serin_interpreter_set_input_scalar_int($0, $1, whole)) }
  }

  /// As for an integer. A fraction does not fit an integer type.
  public func setInput(_ key: TensorKey, scalar value: some BinaryFloatingPoint) throws {
    try with(.input, key) { try check(serin_interpreter_set_input_scalar_float($0, $1, Double(value))) }
  }

  /// As for an integer, with 1 for true and 0 for false.
  public func setInput(_ key: TensorKey, scalar value: Bool) throws {
    try setInput(key, scalar: value ? 1 : 0)
  }

  /// Converts real numbers into a quantised input, or one of any float type.
  public func setInput(_ key: TensorKey, quantizing values: [Float]) throws {
    try with(.input, key) { try check(serin_interpreter_set_input_floats($0, $1, values, values.count)) }
  }

  /// Gives an input a shape of any rank. If the shape is new, the input is zeroed.
  public func resizeInput(_ key: TensorKey, to shape: [Int]) throws {
    try with(.input, key) { try check(serin_interpreter_resize_input($0, $1, shape.map(Int64.init), shape.count)) }
  }

  /// Lends an input and its shape, to be filled with no copy. Other calls throw `busy` meanwhile.
  public func withMutableInput<Element: TensorScalar, Result>(
    _ key: TensorKey, as type: Element.Type, _ body: (UnsafeMutableBufferPointer<Element>, [Int]) throws -> Result
  ) throws -> Result {
    try with(.input, key, access: .alone) { interpreter, index in
      let own = try fetch(SerinMutableTensorView()) { serin_interpreter_input_mutable_view(interpreter, index, $0) }
      let view = SerinTensorView(
        data: own.data, byte_size: own.byte_size, shape: own.shape, rank: own.rank, dtype: own.dtype)
      try view.check(is: type, label: Side.input.label(interpreter, index))
      return try body(UnsafeMutableBufferPointer(mutating: view.elements(of: type)), view.sizes)
    }
  }

  /// Makes an output and an input one buffer, so that each invoke reads what the last one wrote, with no copy.
  ///
  /// The buffer starts with the input's value. Setting the input changes the output too, and `resetState` zeroes both.
  /// If the output comes in another shape, the input takes it. The other outputs have no values until the next invoke.
  public func carry(_ output: TensorKey, to input: TensorKey) throws {
    try with(.output, output, access: .alone) { interpreter, from in
      noteCarry()
      try check(serin_interpreter_carry(interpreter, from, Side.input.find(interpreter, input)))
    }
  }

  /// The same into an input of any signature, or with nil of the primary graph.
  ///
  /// All that is carried together is one buffer. If the output is carried already, that buffer keeps its value.
  public func carry(_ output: TensorKey, to input: String, of signature: String?) throws {
    try with(.output, output, access: .alone) { interpreter, from in
      noteCarry()
      try check(serin_interpreter_carry_to(interpreter, from, signature, input))
    }
  }

  /// A copy of an output of the last invoke.
  public func output<Element>(_ key: TensorKey, as type: Element.Type = Element.self) throws -> Tensor<Element> {
    try withOutputView(key) { view, label in try Tensor(copying: view, label: label()) }
  }

  /// Lends an output and its shape, with no copy. An invoke throws `busy` meanwhile, so the values cannot change.
  public func withOutput<Element: TensorScalar, Result>(
    _ key: TensorKey, as type: Element.Type, _ body: (UnsafeBufferPointer<Element>, [Int]) throws -> Result
  ) throws -> Result {
    try withOutputView(key) { view, label in
      try view.check(is: type, label: label())
      return try body(view.elements(of: type), view.sizes)
    }
  }

  /// The real numbers that an output stands for, whether it is quantised or not.
  public func dequantizedOutput(_ key: TensorKey) throws -> Tensor<Float> {
    try with(.output, key) { interpreter, index in
      let shape = try fetch(SerinTensorView()) { serin_interpreter_output_view(interpreter, index, $0) }.sizes
      let count = shape.reduce(1, &*)
      var values = [Float](repeating: 0, count: count)
      try check(serin_interpreter_output_floats(interpreter, index, &values, count))
      return Tensor(values, shape: shape)
    }
  }

  private func withOutputView<Result>(_ key: TensorKey, _ body: (SerinTensorView, () -> String) throws -> Result) throws
    -> Result
  {
    try with(.output, key) { interpreter, index in
      let view = try fetch(SerinTensorView()) { serin_interpreter_output_view(interpreter, index, $0) }
      return try body(view) { Side.output.label(interpreter, index) }
    }
  }

  private func with<Result>(
    _ side: Side, _ key: TensorKey, access: Access? = nil, _ body: (OpaquePointer?, Int) throws -> Result
  ) throws -> Result {
    let usual = side.role == Side.input.role ? inputAccess : .shared
    return try enter(access ?? usual) { try body($0, side.find($0, key)) }
  }
}
