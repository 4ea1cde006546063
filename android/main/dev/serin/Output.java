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

  private static native void nativeDequantize(Handle interpreter, int signature, int index, float[] values, long size);
}
