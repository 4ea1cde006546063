package dev.serin;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Reads a structured value from the native side, in the order that {@code message.rs} wrote it. */
final class MessageReader {
  private final ByteBuffer buffer;

  MessageReader(byte[] bytes) {
    buffer = ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder());
  }

  boolean hasNext() {
    return buffer.hasRemaining();
  }

  int nextInt() {
    return buffer.getInt();
  }

  boolean nextBoolean() {
    return nextInt() != 0;
  }

  float nextFloat() {
    return buffer.getFloat();
  }

  float[] nextFloats() {
    float[] values = new float[nextInt()];
    for (int i = 0; i < values.length; i++) {
      values[i] = nextFloat();
    }
    return values;
  }

  int[] nextInts() {
    int[] values = new int[nextInt()];
    for (int i = 0; i < values.length; i++) {
      values[i] = nextInt();
    }
    return values;
  }

  byte[] nextBytes() {
    byte[] bytes = new byte[nextInt()];
    buffer.get(bytes);
    return bytes;
  }

  String nextString() {
    return Utf8.decode(nextBytes());
  }

  /** Null for a tensor that is not quantised. */
  Quantization nextQuantization() {
    if (!nextBoolean()) {
      return null;
    }
    int[] zeroPoints = nextInts();
    float[] scales = new float[zeroPoints.length];
    for (int i = 0; i < scales.length; i++) {
      scales[i] = nextFloat();
    }
    return new Quantization(scales, zeroPoints, nextInt());
  }

  Tensor nextTensor() {
    return new TensorValue(DataType.of(nextInt()), nextInts(), nextQuantization(), nextBytes());
  }
}
