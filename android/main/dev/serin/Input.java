package dev.serin;

import java.nio.ByteBuffer;
import java.nio.FloatBuffer;

/**
 * An input of an interpreter. It starts as zeros, and keeps its value until it is set again.
 *
 * <p>Each {@code set} copies. Given a shape, it may change the first dimension and free ones; others need
 * {@link #resize} first. Given none, it keeps the present shape, unless that is one free dimension.
 * A {@code set} that fails changes nothing.
 */
public final class Input extends Port {
  Input(Runner runner, int index, MessageReader description) {
    super(runner, false, index, description);
  }

  /** Sets an input of float32. */
  public void set(float[] values, int... shape) {
    set(Region.of(values), shape);
  }

  /** Sets an input of float64. */
  public void set(double[] values, int... shape) {
    set(Region.of(values), shape);
  }

  /** Sets an input of int32 or uint32. */
  public void set(int[] values, int... shape) {
    set(Region.of(values), shape);
  }

  /** Sets an input of int64 or uint64. */
  public void set(long[] values, int... shape) {
    set(Region.of(values), shape);
  }

  /** Sets an input of int16 or uint16. */
  public void set(short[] values, int... shape) {
    set(Region.of(values), shape);
  }

  /** Sets an input of int8 or uint8. */
  public void set(byte[] values, int... shape) {
    set(Region.of(values), shape);
  }

  /** Sets an input of bool. */
  public void set(boolean[] values, int... shape) {
    set(Region.of(values), shape);
  }

  /** Sets an input of float32 from the buffer's position to its limit. Neither moves. */
  public void set(FloatBuffer values, int... shape) {
    set(Region.reading(values), shape);
  }

  /** Sets an input of any type from the bytes between the buffer's position and its limit. Neither moves. */
  public void set(ByteBuffer bytes, int... shape) {
    checkOrder(bytes);
    write(getType(), Region.reading(bytes), orPresent(shape));
  }

  /** Sets an input of one string. */
  public void set(String value) {
    set(new String[] {value});
  }

  /** Sets an input of strings, as UTF-8. */
  public void set(String[] values, int... shape) {
    setStrings(StringLayout.encode(values), shape);
  }

  /** Sets an input of strings that need not be text. */
  public void set(byte[][] values, int... shape) {
    setStrings(StringLayout.encode(values), shape);
  }

  /** Sets the input, and its shape, from another tensor. */
  public void set(Tensor tensor) {
    write(typeFor(tensor.getType()), Region.untyped(tensor.bytes()), tensor.getShape());
  }

  /** Converts a number to the type of an input that has one element. A value that does not fit is an error. */
  public void setScalar(Number value) {
    boolean isWhole =
        value instanceof Long || value instanceof Integer || value instanceof Short || value instanceof Byte;
    nativeSetScalar(runner.handle, runner.signature, index, isWhole, value.longValue(), value.doubleValue());
  }

  /** As {@link #setScalar(Number)}, with 1 for true and 0 for false. */
  public void setScalar(boolean value) {
    setScalar(value ? 1 : 0);
  }

  /** Converts real numbers into a quantised input, or one of any float type. */
  public void quantize(float[] values) {
    nativeQuantize(runner.handle, runner.signature, index, values, Region.of(values).size);
  }

  /** Gives the input a shape of any rank. If the shape is new, the input is zeroed. */
  public void resize(int... shape) {
    nativeResize(runner.handle, runner.signature, index, shape.clone());
  }

  private void set(Region values, int[] shape) {
    if (shape.length == 0) {
      checkType(values.type);
      if (!isList()) {
        checkCount(values.count);
      }
    }
    write(typeFor(values.type), values, orPresent(shape));
  }

  private void setStrings(byte[] bytes, int[] shape) {
    checkType(DataType.STRING);
    write(DataType.STRING, Region.untyped(bytes), orPresent(shape));
  }

  /** Java's signed arrays also hold the unsigned types. */
  private DataType typeFor(DataType given) {
    return getType().signed() == given ? getType() : given;
  }

  private static int[] orPresent(int[] shape) {
    return shape.length == 0 ? null : shape;
  }

  void write(DataType type, Region from, int[] shape) {
    nativeWrite(runner.handle, runner.signature, index, type.code(), shape, from.base, from.isDirect, from.size);
  }

  private static native void nativeWrite(
      Handle interpreter, int signature, int index, int type, int[] shape, Object base, boolean isDirect, long size);

  private static native void nativeSetScalar(
      Handle interpreter, int signature, int index, boolean isWhole, long whole, double real);

  private static native void nativeQuantize(Handle interpreter, int signature, int index, float[] values, long size);

  private static native void nativeResize(Handle interpreter, int signature, int index, int[] shape);
}
