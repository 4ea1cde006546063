package dev.serin;

import java.io.File;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/**
 * A Keras layer or a whole model: a config, and the weights that it has been given.
 *
 * <p>{@link Model#fromFile} loads a Keras file with no help from here. This class is for apps that set a config's
 * weights, or write it out again. It is in {@code serin.aar}, and not in {@code serin-lite.aar}.
 */
public final class KerasLayer implements AutoCloseable {
  /** An input that a layer is built for. */
  public static final class InputSpec {
    private final DataType type;
    private final int[] shape;

    /** A size of -1 is a free dimension. */
    public InputSpec(DataType type, int... shape) {
      this.type = type;
      this.shape = shape.clone();
    }
  }

  private final Handle handle;
  private final String className;
  private final String name;
  private final int version;

  private KerasLayer(String source, boolean isPath, Resolver customObjects) {
    Serin.load();
    try (Handle objects = customObjects.toNative()) {
      handle = new Handle(nativeCreate(Utf8.encode(source), isPath, objects), objects);
    }
    MessageReader info = new MessageReader(nativeInfo(handle));
    className = info.nextString();
    name = info.nextString();
    version = info.nextInt();
  }

  /** The class of the built-in layer with this name or alias; null if there is none. */
  public static String builtin(String name) {
    Serin.load();
    byte[] found = nativeBuiltin(Utf8.encode(name));
    return found == null ? null : Utf8.decode(found);
  }

  /** The names of all the built-in layers, aliases included, in order. */
  public static List<String> builtins() {
    Serin.load();
    return Collections.unmodifiableList(Arrays.asList(Utf8.decode(nativeBuiltins()).split(" ")));
  }

  /** Deserialises a {@code {class_name, config}} object in the form of either Keras. */
  public static KerasLayer fromJson(String json) {
    return fromJson(json, new Resolver());
  }

  /** As {@link #fromJson(String)}, with what {@link ModelOptions#setCustomObjects} takes. */
  public static KerasLayer fromJson(String json, Resolver customObjects) {
    return new KerasLayer(json, false, customObjects);
  }

  /** Reads the config and any weights of a {@code .keras}, {@code .h5}, JSON or TF.js file. */
  public static KerasLayer fromFile(File file) {
    return fromFile(file, new Resolver());
  }

  /** As {@link #fromFile(File)}, with what {@link ModelOptions#setCustomObjects} takes. */
  public static KerasLayer fromFile(File file, Resolver customObjects) {
    return new KerasLayer(file.getPath(), true, customObjects);
  }

  /** The class's own name, and not an alias. */
  public String getClassName() {
    return className;
  }

  /** The name that the config gives it. */
  public String getName() {
    return name;
  }

  /** The Keras whose form the config had, and whose arithmetic the layer follows: 2 or 3. */
  public int getVersion() {
    return version;
  }

  /** Sets all the weights but those of custom layers within, in the order of Keras's {@code get_weights()}. */
  public void setWeights(List<Tensor> weights) {
    nativeSetWeights(handle, null, write(weights));
  }

  /** Sets the weights of the one layer with this name, at any depth. */
  public void setWeights(String layer, List<Tensor> weights) {
    nativeSetWeights(handle, Utf8.encode(layer), write(weights));
  }

  /** Sets all the weights from a {@code .weights.h5}, {@code .h5} or {@code .keras} file. */
  public void loadWeights(File file) {
    nativeLoadWeights(handle, Utf8.encode(file.getPath()));
  }

  /** Copies of all the weights, in the order of Keras's {@code get_weights()}. */
  public List<Tensor> weights() {
    return read(nativeWeights(handle, null));
  }

  /** Copies of the weights of the one layer with this name, at any depth. */
  public List<Tensor> weights(String layer) {
    return read(nativeWeights(handle, Utf8.encode(layer)));
  }

  /**
   * Serialises the config so that Keras {@code version}, 2 or 3, loads it. Throws if that one lacks a class or an
   * option, or would compute something else.
   */
  public String toJson(int version) {
    return Utf8.decode(nativeToJson(handle, version));
  }

  /** Makes a model for these inputs or, with none, for those that the config states. */
  public Model build(InputSpec... inputs) {
    MessageWriter message = new MessageWriter();
    for (InputSpec input : inputs) {
      message.putInt(input.type.code()).putInt(input.shape.length);
      for (int size : input.shape) {
        message.putInt(size);
      }
    }
    return new Model(nativeBuild(handle, message.toBytes()), handle);
  }

  /** Lets go of the layer. Models that were built from it are not affected. */
  @Override
  public void close() {
    handle.close();
  }

  private static byte[] write(List<Tensor> weights) {
    Tensor[] tensors = weights.toArray(new Tensor[0]);
    MessageWriter message = new MessageWriter().putInt(tensors.length);
    for (Tensor tensor : tensors) {
      message.putTensor(tensor);
    }
    return message.toBytes();
  }

  private static List<Tensor> read(byte[] bytes) {
    List<Tensor> weights = new ArrayList<>();
    for (MessageReader message = new MessageReader(bytes); message.hasNext(); ) {
      weights.add(message.nextTensor());
    }
    return weights;
  }

  private static native byte[] nativeBuiltin(byte[] name);

  private static native byte[] nativeBuiltins();

  private static native long nativeCreate(byte[] source, boolean isPath, Handle customObjects);

  private static native byte[] nativeInfo(Handle layer);

  private static native void nativeSetWeights(Handle layer, byte[] name, byte[] weights);

  private static native void nativeLoadWeights(Handle layer, byte[] path);

  private static native byte[] nativeWeights(Handle layer, byte[] name);

  private static native byte[] nativeToJson(Handle layer, int version);

  private static native long nativeBuild(Handle layer, byte[] inputs);
}
