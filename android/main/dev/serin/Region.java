package dev.serin;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;

/**
 * Java memory that a native method may read or write: the whole of a primitive array or of a direct buffer.
 *
 * <p>The native side trusts {@link #size}, so it is only ever taken from an array's length or a buffer's capacity,
 * which no other thread can change.
 */
final class Region {
  final Object base;
  final boolean isDirect;
  /** The type of the elements, or null for the bytes of any type. */
  final DataType type;
  final int count;
  /** In bytes. */
  final long size;

  private Region(Object base, DataType type, int count) {
    this.base = base;
    this.isDirect = base instanceof Buffer;
    this.type = type;
    this.count = count;
    this.size = type == null ? count : (long) count * (type.bits() / 8);
  }

  static Region untyped(byte[] bytes) {
    return new Region(bytes, null, bytes.length);
  }

  static Region of(byte[] values) {
    return new Region(values, DataType.INT8, values.length);
  }

  static Region of(short[] values) {
    return new Region(values, DataType.INT16, values.length);
  }

  static Region of(int[] values) {
    return new Region(values, DataType.INT32, values.length);
  }

  static Region of(long[] values) {
    return new Region(values, DataType.INT64, values.length);
  }

  static Region of(float[] values) {
    return new Region(values, DataType.FLOAT32, values.length);
  }

  static Region of(double[] values) {
    return new Region(values, DataType.FLOAT64, values.length);
  }

  static Region of(boolean[] values) {
    byte[] bytes = new byte[values.length];
    for (int i = 0; i < bytes.length; i++) {
      bytes[i] = (byte) (values[i] ? 1 : 0);
    }
    return new Region(bytes, DataType.BOOL, bytes.length);
  }

  /** All of a direct buffer of elements of this type, wherever its position and limit are. */
  static Region whole(Buffer direct, DataType type) {
    return new Region(direct, type, direct.capacity());
  }

  /** The buffer's remaining bytes: in place if it is direct, else a copy. */
  static Region reading(ByteBuffer buffer) {
    ByteBuffer slice = buffer.slice();
    if (slice.isDirect() && slice.capacity() > 0) {
      return new Region(slice, null, slice.capacity());
    }
    byte[] bytes = new byte[slice.capacity()];
    slice.get(bytes);
    return untyped(bytes);
  }

  /** The buffer's remaining floats: in place if it is direct and in the machine's byte order, else a copy. */
  static Region reading(FloatBuffer buffer) {
    FloatBuffer slice = buffer.slice();
    if (slice.isDirect() && slice.capacity() > 0 && slice.order() == ByteOrder.nativeOrder()) {
      return new Region(slice, DataType.FLOAT32, slice.capacity());
    }
    float[] values = new float[slice.capacity()];
    slice.get(values);
    return of(values);
  }

  /** Copies the region into a new array of bytes in the machine's order. */
  byte[] toBytes() {
    if (size > Integer.MAX_VALUE) {
      throw new SerinException.LimitExceeded(size + " bytes do not fit in a Java array");
    }
    ByteBuffer bytes = ByteBuffer.allocate((int) size).order(ByteOrder.nativeOrder());
    if (base instanceof short[]) {
      bytes.asShortBuffer().put((short[]) base);
    } else if (base instanceof int[]) {
      bytes.asIntBuffer().put((int[]) base);
    } else if (base instanceof long[]) {
      bytes.asLongBuffer().put((long[]) base);
    } else if (base instanceof float[]) {
      bytes.asFloatBuffer().put((float[]) base);
    } else if (base instanceof double[]) {
      bytes.asDoubleBuffer().put((double[]) base);
    } else if (base instanceof byte[]) {
      bytes.put((byte[]) base);
    } else {
      bytes.put((ByteBuffer) base);
    }
    return bytes.array();
  }

  /** Fills the region from bytes in the machine's order. */
  void fill(byte[] source) {
    ByteBuffer bytes = ByteBuffer.wrap(source).order(ByteOrder.nativeOrder());
    if (base instanceof short[]) {
      bytes.asShortBuffer().get((short[]) base);
    } else if (base instanceof int[]) {
      bytes.asIntBuffer().get((int[]) base);
    } else if (base instanceof long[]) {
      bytes.asLongBuffer().get((long[]) base);
    } else if (base instanceof float[]) {
      bytes.asFloatBuffer().get((float[]) base);
    } else if (base instanceof double[]) {
      bytes.asDoubleBuffer().get((double[]) base);
    } else if (base instanceof byte[]) {
      bytes.get((byte[]) base);
    } else {
      ((ByteBuffer) base).put(bytes);
    }
  }
}
