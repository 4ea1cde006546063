package dev.serin;

import java.util.Locale;

/** The type of a tensor's elements. */
public enum DataType {
  // In the order of their TfLiteType numbers, from 1.
  FLOAT32(32),
  INT32(32),
  UINT8(8),
  INT64(64),
  STRING(0),
  BOOL(8),
  INT16(16),
  COMPLEX64(64),
  INT8(8),
  FLOAT16(16),
  FLOAT64(64),
  COMPLEX128(128),
  UINT64(64),
  RESOURCE(32),
  VARIANT(0),
  UINT32(32),
  UINT16(16),
  INT4(4),
  BFLOAT16(16),
  INT2(2),
  UINT4(4);

  private static final DataType[] ALL = values();

  private final int bits;

  DataType(int bits) {
    this.bits = bits;
  }

  /** The bits in one element; zero for types of no fixed size. */
  public int bits() {
    return bits;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }

  int code() {
    return ordinal() + 1;
  }

  static DataType of(int code) {
    return ALL[code - 1];
  }

  /** The type whose Java array holds this one: Java has no unsigned numbers. */
  DataType signed() {
    switch (this) {
      case UINT8:
        return INT8;
      case UINT16:
        return INT16;
      case UINT32:
        return INT32;
      case UINT64:
        return INT64;
      default:
        return this;
    }
  }
}
