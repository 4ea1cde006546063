package org.tensorflow.lite;

import java.nio.ByteBuffer;

/** An input or an output of an interpreter. It follows each resize and each run. */
public interface Tensor {
  /** How stored integers stand for real numbers: {@code real = scale * (stored - zeroPoint)}. */
  class QuantizationParams {
    private final float scale;
    private final int zeroPoint;

    public QuantizationParams(float scale, int zeroPoint) {
      this.scale = scale;
      this.zeroPoint = zeroPoint;
    }

    public float getScale() {
      return scale;
    }

    public int getZeroPoint() {
      return zeroPoint;
    }
  }

  /** The tensor's own name, which may differ from its name in a signature. */
  String name();

  /** The position among all the tensors of the primary graph; -1 for a tensor of another graph. */
  int index();

  DataType dataType();

  /** The present size of each dimension. An output's follows a resize once tensors are allocated. */
  int[] shape();

  /** The shape, with -1 for each dimension that the model leaves free. */
  int[] shapeSignature();

  int numDimensions();

  int numElements();

  int numBytes();

  /** Both numbers are zero unless the tensor is quantised with one scale. */
  QuantizationParams quantizationParams();

  /** The bytes, in the machine's order. Later runs show in the buffer for as long as the size stays the same. */
  ByteBuffer asReadOnlyBuffer();
}
