package org.tensorflow.lite;

/** The type of a tensor's elements. */
public enum DataType {
  FLOAT32(4),
  INT32(4),
  UINT8(1),
  INT64(8),
  STRING(-1),
  BOOL(-1),
  INT16(2),
  INT8(1);

  private final int byteSize;

  DataType(int byteSize) {
    this.byteSize = byteSize;
  }

  /** The bytes in one element; -1 for strings and, as in LiteRT, for booleans. */
  public int byteSize() {
    return byteSize;
  }
}
