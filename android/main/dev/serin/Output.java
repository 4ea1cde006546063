package dev.serin;

/** An output of an interpreter, which holds the result of the last invoke. */
public final class Output extends Port {
  Output(Runner runner, int index, MessageReader description) {
    super(runner, true, index, description);
  }

  /** The real numbers that a quantised output, or one of any float type, stands for. */
  public float[] dequantize() {
    float[] values = new float[getSize()];
    nativeDequantize(runner.handle, runner.signature, index, values, Region.of(values).size);
    return values;
  }

  /**
   * Makes this and an input of the same interpreter, in any of its signatures, one buffer. Each invoke then reads what
   * the last one wrote, with no copy.
   *
   * <p>The buffer starts with the input's value, or keeps its own if this output is carried already. Setting the input
   * changes the output too, and {@link Interpreter#resetState} zeroes both. If the output comes in another shape, the
   * input takes it. The other outputs have no values until the next invoke.
   */
  public void carryTo(Input input) {
    if (input.runner.handle != runner.handle) {
      throw new SerinException.InvalidArgument(input.label() + " belongs to another interpreter");
    }
    nativeCarry(runner.handle, runner.signature, index, input.runner.signature, input.index);
  }

  private static native void nativeCarry(Handle interpreter, int signature, int index, int toSignature, int toIndex);

  private static native void nativeDequantize(Handle interpreter, int signature, int index, float[] values, long size);
}
