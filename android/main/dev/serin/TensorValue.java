package dev.serin;

/** A tensor that Java owns. */
final class TensorValue extends Tensor {
  private final DataType type;
  private final int[] shape;
  private final Quantization quantization;
  private final byte[] bytes;

  TensorValue(DataType type, int[] shape, Quantization quantization, byte[] bytes) {
    this.type = type;
    this.shape = shape;
    this.quantization = quantization;
    this.bytes = bytes;
  }

  static Tensor of(Region values, int[] shape) {
    Tensor tensor = new TensorValue(values.type, shape.clone(), null, values.toBytes());
    tensor.checkCount(values.count);
    return tensor;
  }

  @Override
  public DataType getType() {
    return type;
  }

  @Override
  public int[] getShape() {
    return shape.clone();
  }

  @Override
  public Quantization getQuantization() {
    return quantization;
  }

  @Override
  void read(Region destination) {
    destination.fill(bytes);
  }

  @Override
  byte[] bytes() {
    return bytes.clone();
  }
}
