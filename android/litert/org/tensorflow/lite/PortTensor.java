package org.tensorflow.lite;

import dev.serin.Input;
import dev.serin.LiteRtBridge;
import dev.serin.LiteRtBridge.TensorDescription;
import dev.serin.Port;
import dev.serin.Quantization;
import dev.serin.Runner;
import dev.serin.SerinException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** One of Serin's inputs or outputs as a {@link Tensor}, and the checks on the values that the app gives for it. */
final class PortTensor implements Tensor {
  private static final int FREE = -1;
  private static final int NO_INDEX = -1;

  final TensorDescription description;
  private final EntryPoint entry;
  private final boolean isOutput;
  private final int position;
  /** Null for a type that LiteRT's Java API lacks. */
  private final DataType type;

  private final Copier copier = new Copier();
  /** Kept here, so that any thread can read it during a run. */
  private volatile int[] shape;
  /** What {@link #asReadOnlyBuffer} lends, since Java is never given native memory. Null until it is asked for. */
  private ByteBuffer mirror;

  PortTensor(EntryPoint entry, boolean isOutput, int position, TensorDescription description) {
    this.entry = entry;
    this.isOutput = isOutput;
    this.position = position;
    this.description = description;
    type = typeNamed(description.type.name());
    shape = description.initialShape;
  }

  @Override
  public String name() {
    return description.tensorName;
  }

  @Override
  public int index() {
    return entry.key == null ? description.tensorIndex : NO_INDEX;
  }

  @Override
  public DataType dataType() {
    return type;
  }

  @Override
  public int[] shape() {
    return shape.clone();
  }

  @Override
  public int[] shapeSignature() {
    return hasFreeDimension() ? description.declaredShape.clone() : shape();
  }

  @Override
  public int numDimensions() {
    return shape.length;
  }

  @Override
  public int numElements() {
    return toInt(elementCount());
  }

  @Override
  public int numBytes() {
    checkOpen();
    if (type != DataType.STRING) {
      return toInt(elementCount() * description.type.bits() / Byte.SIZE);
    }
    synchronized (entry.session) {
      try {
        return port().toByteBuffer().capacity();
      } catch (SerinException.NotReady beforeARun) {
        return 0;
      }
    }
  }

  @Override
  public QuantizationParams quantizationParams() {
    Quantization quantization = description.quantization;
    if (quantization == null || quantization.getScales().length != 1) {
      return new QuantizationParams(0, 0);
    }
    return new QuantizationParams(quantization.getScales()[0], quantization.getZeroPoints()[0]);
  }

  @Override
  public ByteBuffer asReadOnlyBuffer() {
    synchronized (entry.session) {
      try {
        updateMirror();
      } catch (SerinException error) {
        throw new IllegalArgumentException("Internal error: " + error.getMessage(), error);
      }
      return mirror.asReadOnlyBuffer().order(ByteOrder.nativeOrder());
    }
  }

  PortTensor checkType() {
    if (type == null) {
      throw new IllegalArgumentException(
          "DataType error: " + name() + " is " + description.type + ", which is not recognized in Java. "
              + "dev.serin.Interpreter takes every type");
    }
    return this;
  }

  boolean hasFreeDimension() {
    for (int size : description.declaredShape) {
      if (size == FREE) {
        return true;
      }
    }
    return false;
  }

  void checkOnlyFreeDimensionsChange(int[] wanted) {
    int[] signature = shapeSignature();
    boolean fits = wanted.length == signature.length;
    for (int axis = 0; fits && axis < wanted.length; axis++) {
      fits = signature[axis] == FREE || signature[axis] == wanted[axis];
    }
    if (!fits) {
      String sizes = Arrays.toString(signature) + " cannot become " + Arrays.toString(wanted);
      throw cannotResize(
          sizes + ". ResizeInputTensorStrict only allows mutating unknown dimensions identified by -1", null);
    }
  }

  void resize(int[] wanted) {
    try {
      ((Input) port()).resize(wanted);
    } catch (SerinException error) {
      throw cannotResize(error.getMessage(), error);
    }
    shape = wanted;
    entry.isAllocated = false;
  }

  /** The shape that goes with a value of the right type. A buffer has none of its own, and takes the tensor's. */
  int[] shapeFor(Object value) {
    if (value == null) {
      throw new IllegalArgumentException("The value for " + name() + " is null");
    }
    if (value instanceof ByteBuffer) {
      return shape;
    }
    JavaType given = JavaType.of(value);
    int depth = NestedArrays.depth(value);
    boolean isStringsAsBytes = type == DataType.STRING && given == JavaType.BYTE && depth > 0;
    if (!given.holds(type) && !isStringsAsBytes) {
      throw new IllegalArgumentException(
          "Cannot convert between a TensorFlowLite tensor with type " + type + " and a Java object of type "
              + value.getClass().getName() + " (which is compatible with the TensorFlowLite type " + given.dataType
              + ").");
    }
    if (value instanceof Buffer) {
      return shape;
    }
    return NestedArrays.shape(value, isStringsAsBytes ? depth - 1 : depth);
  }

  /** Sets this input, which already has the shape {@linkplain #shapeFor for} the value. */
  void copyFrom(Object source) {
    try {
      if (!(source instanceof Buffer)) {
        copier.writeArrays((Input) port(), source, shape.length, numElements());
        return;
      }
      Buffer buffer = (Buffer) source;
      if (bytesIn(buffer) != numBytes()) {
        throw new IllegalArgumentException(
            "Cannot copy to " + label() + " with " + numBytes() + " bytes from a Java Buffer with " + bytesIn(buffer)
                + " bytes.");
      }
      copier.writeBuffer((Input) port(), buffer);
    } catch (SerinException error) {
      throw new IllegalArgumentException("Cannot copy to " + label() + ": " + error.getMessage(), error);
    }
  }

  void copyTo(Object destination) {
    int[] given = shapeFor(destination);
    if (destination instanceof Buffer) {
      copyTo((Buffer) destination);
      return;
    }
    if (!Arrays.equals(given, shape)) {
      throw new IllegalArgumentException(
          "Cannot copy from " + label() + " with shape " + Arrays.toString(shape) + " to a Java object with shape "
              + Arrays.toString(given) + ".");
    }
    if (shape.length == 0) {
      throw new IllegalArgumentException("Cannot copy from " + label() + " to a scalar: give a buffer");
    }
    copier.readArrays(port(), destination, shape.length, numElements());
  }

  /** Takes an output's shape from the engine. One that depends on the data keeps its last until a run. */
  void followShape() {
    try {
      shape = port().getShape();
    } catch (SerinException.NotReady dependsOnData) {
      // The first is the one that the file declares, by which apps size their arrays.
    }
  }

  /** Shows the present value in the buffers that were lent. */
  void followValue() {
    if (mirror != null) {
      updateMirror();
    }
  }

  private void copyTo(Buffer destination) {
    int size = numBytes();
    if (bytesIn(destination) < size) {
      throw new IllegalArgumentException(
          "Cannot copy from " + label() + " with " + size + " bytes to a Java Buffer with " + bytesIn(destination)
              + " bytes.");
    }
    copier.readBuffer(port(), destination, destination instanceof ByteBuffer ? size : numElements());
  }

  private void updateMirror() {
    int size = numBytes();
    if (mirror == null || mirror.capacity() != size) {
      mirror = ByteBuffer.allocateDirect(size);
    }
    LiteRtBridge.read(port(), mirror);
  }

  private Port port() {
    Runner runner = entry.runner();
    return isOutput ? runner.getOutputs().get(position) : runner.getInputs().get(position);
  }

  private long elementCount() {
    long count = 1;
    for (int size : shape) {
      count = Math.min(count * size, Integer.MAX_VALUE + 1L);
    }
    return count;
  }

  private int toInt(long count) {
    if (count > Integer.MAX_VALUE) {
      throw new IllegalArgumentException(label() + " with shape " + Arrays.toString(shape) + " is too large for Java");
    }
    return (int) count;
  }

  private long bytesIn(Buffer buffer) {
    return buffer instanceof ByteBuffer ? buffer.capacity() : (long) buffer.capacity() * type.byteSize();
  }

  private void checkOpen() {
    if (entry.session.isClosed()) {
      throw new IllegalArgumentException("Internal error: the interpreter of " + label() + " is closed");
    }
  }

  private String label() {
    return "a TensorFlowLite tensor (" + name() + ")";
  }

  private IllegalArgumentException cannotResize(String reason, Throwable cause) {
    return new IllegalArgumentException("Internal error: Failed to resize input " + position + ": " + reason, cause);
  }

  /** Serin's types have the same names. */
  private static DataType typeNamed(String name) {
    for (DataType type : DataType.values()) {
      if (type.name().equals(name)) {
        return type;
      }
    }
    return null;
  }
}
