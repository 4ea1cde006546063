package org.tensorflow.lite;

import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;

/** The forms in which Java holds the elements of a tensor. */
enum JavaType {
  FLOAT(DataType.FLOAT32, float.class, Float.class, FloatBuffer.class),
  INT(DataType.INT32, int.class, Integer.class, IntBuffer.class),
  LONG(DataType.INT64, long.class, Long.class, LongBuffer.class),
  SHORT(DataType.INT16, short.class, Short.class, ShortBuffer.class),
  // A ByteBuffer is not listed, since it holds the bytes of any type.
  BYTE(DataType.UINT8, byte.class, Byte.class, null),
  BOOLEAN(DataType.BOOL, boolean.class, Boolean.class, null),
  STRING(DataType.STRING, String.class, String.class, null);

  private static final JavaType[] ALL = values();

  final DataType dataType;
  /** What the innermost arrays hold. */
  final Class<?> element;

  private final Class<?> scalar;
  private final Class<?> buffer;

  JavaType(DataType dataType, Class<?> element, Class<?> scalar, Class<?> buffer) {
    this.dataType = dataType;
    this.element = element;
    this.scalar = scalar;
    this.buffer = buffer;
  }

  /** The type of a scalar, of nested arrays or of a typed buffer. */
  static JavaType of(Object value) {
    Class<?> innermost = value.getClass();
    while (innermost.isArray()) {
      innermost = innermost.getComponentType();
    }
    for (JavaType type : ALL) {
      boolean isItsBuffer = type.buffer != null && type.buffer.isInstance(value);
      if (isItsBuffer || type.element == innermost || type.scalar.isInstance(value)) {
        return type;
      }
    }
    throw new IllegalArgumentException("DataType error: cannot resolve DataType of " + value.getClass().getName());
  }

  boolean holds(DataType type) {
    return type == dataType || (this == BYTE && type == DataType.INT8);
  }
}
