package dev.serin;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.ReadOnlyBufferException;
import java.util.Arrays;

/**
 * A dense, row-major tensor to read: an {@link Input}, an {@link Output}, or a value that never changes.
 *
 * <p>The {@code of} methods copy their values. Given no shape, they make a scalar.
 */
public abstract class Tensor {
  Tensor() {}

  /** A tensor of float32. */
  public static Tensor of(float[] values, int... shape) {
    return TensorValue.of(Region.of(values), shape);
  }

  /** A tensor of float64. */
  public static Tensor of(double[] values, int... shape) {
    return TensorValue.of(Region.of(values), shape);
  }

  /** A tensor of int32. */
  public static Tensor of(int[] values, int... shape) {
    return TensorValue.of(Region.of(values), shape);
  }

  /** A tensor of int64. */
  public static Tensor of(long[] values, int... shape) {
    return TensorValue.of(Region.of(values), shape);
  }

  /** A tensor of int16. */
  public static Tensor of(short[] values, int... shape) {
    return TensorValue.of(Region.of(values), shape);
  }

  /** A tensor of int8. */
  public static Tensor of(byte[] values, int... shape) {
    return TensorValue.of(Region.of(values), shape);
  }

  /** A tensor of bool. */
  public static Tensor of(boolean[] values, int... shape) {
    return TensorValue.of(Region.of(values), shape);
  }

  /** A tensor of strings. */
  public static Tensor of(String[] values, int... shape) {
    Tensor tensor = new TensorValue(DataType.STRING, shape.clone(), null, StringLayout.encode(values));
    tensor.checkCount(values.length);
    return tensor;
  }

  /** A tensor of any type of fixed size, from the buffer's remaining bytes. */
  public static Tensor of(DataType type, ByteBuffer bytes, int... shape) {
    Region region = Region.reading(bytes);
    Tensor tensor = new TensorValue(type, shape.clone(), null, region.toBytes());
    tensor.checkOrder(bytes);
    tensor.checkByteSize(region.size);
    return tensor;
  }

  /** The type of the elements. */
  public abstract DataType getType();

  /** The present size of each dimension, outermost first. */
  public abstract int[] getShape();

  /** How the integers stand for real numbers; null if the tensor is not quantised. */
  public abstract Quantization getQuantization();

  /** The number of elements. */
  public final int getSize() {
    int[] shape = getShape();
    long count = 1;
    for (int size : shape) {
      if (size < 0) {
        throw new SerinException.InvalidArgument("the shape " + Arrays.toString(shape) + " has a size below zero");
      }
      count = Math.min(count * size, Integer.MAX_VALUE + 1L);
    }
    if (count > Integer.MAX_VALUE) {
      throw new SerinException.LimitExceeded("the shape " + Arrays.toString(shape) + " has too many elements");
    }
    return (int) count;
  }

  /** The tensor as it is now, which later calls leave alone. */
  public final Tensor copy() {
    return new TensorValue(getType(), getShape(), getQuantization(), bytes());
  }

  /** The elements of a tensor of float32. */
  public final float[] toFloatArray() {
    return copyTo(new float[getSize()]);
  }

  /** The elements of a tensor of float64. */
  public final double[] toDoubleArray() {
    return copyTo(new double[getSize()]);
  }

  /** The elements of a tensor of int32 or uint32. */
  public final int[] toIntArray() {
    return copyTo(new int[getSize()]);
  }

  /** The elements of a tensor of int64 or uint64. */
  public final long[] toLongArray() {
    return copyTo(new long[getSize()]);
  }

  /** The elements of a tensor of int16 or uint16. */
  public final short[] toShortArray() {
    return copyTo(new short[getSize()]);
  }

  /** The elements of a tensor of int8 or uint8. */
  public final byte[] toByteArray() {
    return copyTo(new byte[getSize()]);
  }

  /** The elements of a tensor of bool. */
  public final boolean[] toBooleanArray() {
    checkType(DataType.BOOL);
    byte[] bytes = bytes();
    boolean[] values = new boolean[bytes.length];
    for (int i = 0; i < values.length; i++) {
      values[i] = bytes[i] != 0;
    }
    return values;
  }

  /** The elements of a tensor of strings, read as UTF-8. */
  public final String[] toStringArray() {
    byte[][] encoded = toByteArrays();
    String[] strings = new String[encoded.length];
    for (int i = 0; i < strings.length; i++) {
      strings[i] = Utf8.decode(encoded[i]);
    }
    return strings;
  }

  /** The elements of a tensor of strings that need not be text. */
  public final byte[][] toByteArrays() {
    checkType(DataType.STRING);
    return StringLayout.decode(bytes());
  }

  /** A copy of the bytes of a tensor of any type, in the machine's order. */
  public final ByteBuffer toByteBuffer() {
    return ByteBuffer.wrap(bytes()).order(ByteOrder.nativeOrder());
  }

  /** As {@link #toFloatArray}, into an array of the right length, which it returns. */
  public final float[] copyTo(float[] values) {
    copyTo(Region.of(values));
    return values;
  }

  /** As {@link #toDoubleArray}, into an array of the right length, which it returns. */
  public final double[] copyTo(double[] values) {
    copyTo(Region.of(values));
    return values;
  }

  /** As {@link #toIntArray}, into an array of the right length, which it returns. */
  public final int[] copyTo(int[] values) {
    copyTo(Region.of(values));
    return values;
  }

  /** As {@link #toLongArray}, into an array of the right length, which it returns. */
  public final long[] copyTo(long[] values) {
    copyTo(Region.of(values));
    return values;
  }

  /** As {@link #toShortArray}, into an array of the right length, which it returns. */
  public final short[] copyTo(short[] values) {
    copyTo(Region.of(values));
    return values;
  }

  /** As {@link #toByteArray}, into an array of the right length, which it returns. */
  public final byte[] copyTo(byte[] values) {
    copyTo(Region.of(values));
    return values;
  }

  /** Copies the bytes to the buffer, from its position to its limit. Neither moves. */
  public final ByteBuffer copyTo(ByteBuffer buffer) {
    if (buffer.isReadOnly()) {
      throw new ReadOnlyBufferException();
    }
    checkOrder(buffer);
    checkByteSize(buffer.remaining());
    if (buffer.isDirect()) {
      read(Region.reading(buffer));
    } else {
      buffer.slice().put(bytes());
    }
    return buffer;
  }

  /** The type and the shape, such as {@code float32 [1,10]}. */
  @Override
  public String toString() {
    return describe();
  }

  /** Copies the elements to a region of their size. */
  abstract void read(Region destination);

  /** A copy of the elements' bytes. */
  abstract byte[] bytes();

  /** What messages call the tensor. */
  String label() {
    return "the tensor";
  }

  final String describe() {
    return getType() + " " + Arrays.toString(getShape()).replace(" ", "");
  }

  final void checkType(DataType given) {
    if (getType().signed() != given) {
      boolean converts = given == DataType.FLOAT32 && getQuantization() != null;
      String hint = converts ? ": Input.quantize and Output.dequantize convert floats" : "";
      throw new SerinException.TypeMismatch(label() + " is " + describe() + ", not " + given + hint);
    }
  }

  final void checkCount(int count) {
    int wanted = getSize();
    if (count != wanted) {
      throw new SerinException.SizeMismatch(
          label() + " is " + describe() + ", which takes " + wanted + " values, got " + count);
    }
  }

  /** A new ByteBuffer is big-endian, and a number put in one would otherwise arrive as nonsense. */
  final void checkOrder(ByteBuffer buffer) {
    if (getType().bits() > 8 && buffer.order() != ByteOrder.nativeOrder()) {
      throw new SerinException.InvalidArgument(
          "the buffer for " + label() + " is big-endian: call order(ByteOrder.nativeOrder()) before using it");
    }
  }

  private void checkByteSize(long size) {
    if (getType().bits() == 0) {
      throw new SerinException.TypeMismatch(label() + " is " + describe() + ", which has no fixed size in bytes");
    }
    long wanted = ((long) getSize() * getType().bits() + 7) / 8;
    if (size != wanted) {
      throw new SerinException.SizeMismatch(
          label() + " is " + describe() + ", which takes " + wanted + " bytes, got " + size);
    }
  }

  private void copyTo(Region destination) {
    checkType(destination.type);
    checkCount(destination.count);
    read(destination);
  }
}
