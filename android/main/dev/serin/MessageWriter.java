package dev.serin;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Writes a structured value for the native side, in the order that {@code message.rs} reads it. */
final class MessageWriter {
  private final ByteArrayOutputStream stream = new ByteArrayOutputStream();
  private final ByteBuffer word = ByteBuffer.allocate(4).order(ByteOrder.nativeOrder());

  MessageWriter putInt(int value) {
    stream.write(word.putInt(0, value).array(), 0, 4);
    return this;
  }

  MessageWriter putBytes(byte[] bytes) {
    putInt(bytes.length);
    stream.write(bytes, 0, bytes.length);
    return this;
  }

  MessageWriter putString(String text) {
    return putBytes(Utf8.encode(text));
  }

  MessageWriter putTensor(Tensor tensor) {
    int[] shape = tensor.getShape();
    putInt(tensor.getType().code()).putInt(shape.length);
    for (int size : shape) {
      putInt(size);
    }
    return putBytes(tensor.bytes());
  }

  byte[] toBytes() {
    return stream.toByteArray();
  }
}
