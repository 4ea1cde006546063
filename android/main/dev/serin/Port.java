package dev.serin;

/** An input or an output. It stays valid for as long as its interpreter is open, and always reads the present value. */
public abstract class Port extends Tensor {
  final Runner runner;
  final int index;
  private final boolean isOutput;
  private final String name;
  private final DataType type;
  private final int[] declaredShape;
  private final Quantization quantization;

  Port(Runner runner, boolean isOutput, int index, MessageReader description) {
    this.runner = runner;
    this.isOutput = isOutput;
    this.index = index;
    name = description.nextString();
    type = DataType.of(description.nextInt());
    declaredShape = description.nextBoolean() ? description.nextInts() : null;
    quantization = description.nextQuantization();
  }

  /** The name in the signature, or else the tensor's own. */
  public final String getName() {
    return name;
  }

  /** The shape that the model declares, with -1 for a free dimension; null if the rank is unknown. */
  public final int[] getDeclaredShape() {
    return declaredShape == null ? null : declaredShape.clone();
  }

  @Override
  public final DataType getType() {
    return type;
  }

  @Override
  public final int[] getShape() {
    return new MessageReader(nativeShape(runner.handle, runner.signature, isOutput, index)).nextInts();
  }

  @Override
  public final Quantization getQuantization() {
    return quantization;
  }

  /** The name and the type. Unlike the shape, these are known even before an invoke. */
  @Override
  public final String toString() {
    return label() + " of " + type;
  }

  final boolean isList() {
    return declaredShape != null && declaredShape.length == 1 && declaredShape[0] < 0;
  }

  @Override
  final String label() {
    return (isOutput ? "output '" : "input '") + name + "'";
  }

  @Override
  final void read(Region to) {
    nativeRead(runner.handle, runner.signature, isOutput, index, to.base, to.isDirect, to.size);
  }

  @Override
  final byte[] bytes() {
    return nativeBytes(runner.handle, runner.signature, isOutput, index);
  }

  private static native byte[] nativeShape(Handle interpreter, int signature, boolean isOutput, int index);

  private static native void nativeRead(
      Handle interpreter, int signature, boolean isOutput, int index, Object base, boolean isDirect, long size);

  private static native byte[] nativeBytes(Handle interpreter, int signature, boolean isOutput, int index);
}
