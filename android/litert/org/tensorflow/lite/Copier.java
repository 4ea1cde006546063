package org.tensorflow.lite;

import dev.serin.Input;
import dev.serin.LiteRtBridge;
import dev.serin.Port;
import java.lang.reflect.Array;
import java.nio.Buffer;
import java.nio.BufferOverflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.Arrays;

/**
 * Copies between one tensor and the app's values, whose types and sizes {@link PortTensor} has checked.
 *
 * <p>Each copy is one call into native code, however many rows there are. What that call cannot reach in place goes
 * through a flat array, which is kept so that a stream of frames makes no garbage.
 */
final class Copier {
  private Object flat = new byte[0];

  /** All of the buffer is read. As in LiteRT, the position moves unless it is direct and in the machine's order. */
  void writeBuffer(Input input, Buffer source) {
    boolean isNative = source.isDirect() && orderOf(source) == ByteOrder.nativeOrder();
    if (isNative) {
      LiteRtBridge.write(input, source);
      return;
    }
    Object values = flat(elementOf(source), source.capacity());
    source.clear();
    if (source instanceof ByteBuffer) {
      ((ByteBuffer) source).get((byte[]) values);
    } else if (source instanceof FloatBuffer) {
      ((FloatBuffer) source).get((float[]) values);
    } else if (source instanceof IntBuffer) {
      ((IntBuffer) source).get((int[]) values);
    } else if (source instanceof LongBuffer) {
      ((LongBuffer) source).get((long[]) values);
    } else {
      ((ShortBuffer) source).get((short[]) values);
    }
    LiteRtBridge.write(input, values);
  }

  /** Puts {@code count} of the buffer's elements at its position. */
  void readBuffer(Port port, Buffer destination, int count) {
    if (destination.remaining() < count) {
      throw new BufferOverflowException();
    }
    if (destination instanceof ByteBuffer && destination.isDirect()) {
      ByteBuffer window = ((ByteBuffer) destination).slice();
      window.limit(count);
      LiteRtBridge.read(port, window.slice());
      destination.position(destination.position() + count);
      return;
    }
    Object values = flat(elementOf(destination), count);
    LiteRtBridge.read(port, values);
    if (destination instanceof ByteBuffer) {
      ((ByteBuffer) destination).put((byte[]) values);
    } else if (destination instanceof FloatBuffer) {
      ((FloatBuffer) destination).put((float[]) values);
    } else if (destination instanceof IntBuffer) {
      ((IntBuffer) destination).put((int[]) values);
    } else if (destination instanceof LongBuffer) {
      ((LongBuffer) destination).put((long[]) values);
    } else {
      ((ShortBuffer) destination).put((short[]) values);
    }
  }

  /** Writes a scalar, or arrays of this rank that hold {@code count} elements. */
  void writeArrays(Input input, Object source, int rank, int count) {
    JavaType type = JavaType.of(source);
    boolean isStrings = input.getType() == dev.serin.DataType.STRING;
    Class<?> element = isStrings && type == JavaType.BYTE ? byte[].class : type.element;
    Object values = rank == 1 ? source : flat(element, count);
    if (rank == 0) {
      Array.set(values, 0, source);
    } else if (rank > 1) {
      NestedArrays.flatten(source, rank, values, 0);
    }
    if (isStrings && Arrays.asList((Object[]) values).contains(null)) {
      throw new IllegalArgumentException("A string for the input " + input.getName() + " is null");
    }
    if (values instanceof String[]) {
      input.set((String[]) values);
    } else if (values instanceof byte[][]) {
      input.set((byte[][]) values);
    } else {
      LiteRtBridge.write(input, values);
    }
  }

  /** Fills arrays of this rank that hold {@code count} elements. */
  void readArrays(Port port, Object destination, int rank, int count) {
    JavaType type = JavaType.of(destination);
    Object values;
    if (port.getType() == dev.serin.DataType.STRING) {
      values = type == JavaType.BYTE ? port.toByteArrays() : port.toStringArray();
    } else if (type == JavaType.BOOLEAN) {
      values = port.toBooleanArray();
    } else {
      values = flat(type.element, count);
      LiteRtBridge.read(port, values);
    }
    NestedArrays.fill(destination, rank, values, 0);
  }

  private Object flat(Class<?> element, int count) {
    if (flat.getClass().getComponentType() != element || Array.getLength(flat) != count) {
      flat = Array.newInstance(element, count);
    }
    return flat;
  }

  private static Class<?> elementOf(Buffer buffer) {
    return buffer instanceof ByteBuffer ? byte.class : JavaType.of(buffer).element;
  }

  private static ByteOrder orderOf(Buffer buffer) {
    if (buffer instanceof ByteBuffer) {
      return ((ByteBuffer) buffer).order();
    } else if (buffer instanceof FloatBuffer) {
      return ((FloatBuffer) buffer).order();
    } else if (buffer instanceof IntBuffer) {
      return ((IntBuffer) buffer).order();
    } else if (buffer instanceof LongBuffer) {
      return ((LongBuffer) buffer).order();
    }
    return ((ShortBuffer) buffer).order();
  }
}
