package dev.serin;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ReadOnlyBufferException;
import java.nio.ShortBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * What {@code org.tensorflow.lite} needs from inside this package. It is public only for that, and is not for apps.
 */
public final class LiteRtBridge {
  private LiteRtBridge() {}

  /** An input or an output, as the model's file has it. */
  public static final class TensorDescription {
    /** The name in the signature, or else the tensor's own. */
    public final String name;
    public final DataType type;
    /** With -1 for a free dimension; empty if the rank is unknown. */
    public final int[] declaredShape;
    /** Null if the tensor is not quantised. */
    public final Quantization quantization;
    public final String tensorName;
    /** The position among all the tensors of its subgraph. */
    public final int tensorIndex;
    public final int[] initialShape;

    TensorDescription(MessageReader reader) {
      name = reader.nextString();
      type = DataType.of(reader.nextInt());
      declaredShape = reader.nextBoolean() ? reader.nextInts() : new int[0];
      quantization = reader.nextQuantization();
      tensorName = reader.nextString();
      tensorIndex = reader.nextInt();
      initialShape = reader.nextInts();
    }
  }

  /** The primary graph or a signature. */
  public static final class EntryDescription {
    /** Null for the primary graph. */
    public final String key;
    /** Whether its tensors are inputs and outputs of the primary graph. */
    public final boolean isOnPrimary;
    public final List<TensorDescription> inputs;
    public final List<TensorDescription> outputs;

    EntryDescription(String key, boolean isOnPrimary, MessageReader reader) {
      this.key = key;
      this.isOnPrimary = isOnPrimary;
      inputs = readTensors(reader);
      outputs = readTensors(reader);
    }
  }

  /** Stops every invoke that obeys it, until it is lowered again. */
  public static final class CancelFlag implements AutoCloseable {
    private final Handle token = new Task.Token().handle;

    public void set(boolean isCancelled) {
      nativeSetCancelled(token, isCancelled);
    }

    public void invoke(Runner runner) {
      Runner.nativeInvokeUntil(runner.handle, runner.signature, token);
    }

    @Override
    public void close() {
      token.close();
    }
  }

  /** The primary graph, and then each signature. */
  public static List<EntryDescription> describe(Model model) {
    MessageReader reader = new MessageReader(nativeDescribe(model.handle));
    List<EntryDescription> entries = new ArrayList<>();
    entries.add(new EntryDescription(null, true, reader));
    while (reader.hasNext()) {
      String key = reader.nextString();
      boolean isOnPrimary = reader.nextBoolean();
      entries.add(new EntryDescription(key, isOnPrimary, reader));
    }
    return entries;
  }

  /** Resets the state of recurrent layers, and leaves resource variables and hash tables alone. */
  public static void resetVariableTensors(Interpreter interpreter) {
    nativeResetVariableTensors(interpreter.handle);
  }

  /** Copies the bytes of a whole primitive array or direct buffer to an input of that size. */
  public static void write(Input input, Object memory) {
    input.write(input.getType(), region(memory), null);
  }

  /** Fills a whole array of numbers, or a whole direct buffer, from a tensor of that size. */
  public static void read(Port port, Object memory) {
    if (memory instanceof Buffer && ((Buffer) memory).isReadOnly()) {
      throw new ReadOnlyBufferException();
    }
    port.read(region(memory));
  }

  private static Region region(Object memory) {
    if (memory instanceof Buffer) {
      return Region.whole((Buffer) memory, elementsOf((Buffer) memory));
    } else if (memory instanceof float[]) {
      return Region.of((float[]) memory);
    } else if (memory instanceof int[]) {
      return Region.of((int[]) memory);
    } else if (memory instanceof long[]) {
      return Region.of((long[]) memory);
    } else if (memory instanceof short[]) {
      return Region.of((short[]) memory);
    } else if (memory instanceof boolean[]) {
      return Region.of((boolean[]) memory);
    }
    return Region.of((byte[]) memory);
  }

  private static DataType elementsOf(Buffer buffer) {
    if (buffer instanceof ByteBuffer) {
      return DataType.INT8;
    } else if (buffer instanceof FloatBuffer) {
      return DataType.FLOAT32;
    } else if (buffer instanceof IntBuffer) {
      return DataType.INT32;
    } else if (buffer instanceof LongBuffer) {
      return DataType.INT64;
    } else if (buffer instanceof ShortBuffer) {
      return DataType.INT16;
    }
    throw new IllegalArgumentException("no tensor takes a " + buffer.getClass().getName());
  }

  private static List<TensorDescription> readTensors(MessageReader reader) {
    List<TensorDescription> tensors = new ArrayList<>();
    for (int count = reader.nextInt(); tensors.size() < count; ) {
      tensors.add(new TensorDescription(reader));
    }
    return tensors;
  }

  private static native byte[] nativeDescribe(Handle model);

  private static native void nativeResetVariableTensors(Handle interpreter);

  private static native void nativeSetCancelled(Handle token, boolean isCancelled);
}
