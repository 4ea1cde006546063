package dev.serin;

import java.util.Map;

/**
 * One call of a {@link Stage}, valid on its thread until the stage returns.
 *
 * <p>It holds the named tensors that have reached this point. Those that it holds when the stage returns go on.
 */
public final class StageCall {
  private final String arguments;
  private final String parameters;
  private final String feature;
  private volatile Thread owner = Thread.currentThread();

  private StageCall(MessageReader reader) {
    arguments = reader.nextString();
    parameters = reader.nextString();
    feature = reader.nextString();
  }

  /** The {@code arguments} that the pipeline file gives this stage, as JSON. */
  public String getArguments() {
    return arguments;
  }

  /** The {@code parameters} of the whole pipeline, as a JSON object. */
  public String getParameters() {
    return parameters;
  }

  /** For a decoder, its feature as a JSON object, with its {@code serialized} and {@code decoded} forms; else null. */
  public String getFeature() {
    return feature.isEmpty() ? null : feature;
  }

  /** Copies of the tensors, by name and in order. */
  public Map<String, Tensor> getTensors() {
    checkLive();
    return Answer.readTensors(new MessageReader(nativeTensors()));
  }

  /** Puts a tensor in place of the one with this name. A new name adds one. */
  public void setTensor(String name, Tensor tensor) {
    checkLive();
    nativeSetTensor(new MessageWriter().putString(name).putTensor(tensor).toBytes());
  }

  /** Removes all the tensors. */
  public void clear() {
    checkLive();
    nativeClear();
  }

  /** Does to the tensors what Serin would do here: decodes them, runs the model, or runs the {@code outputs}. */
  public void runDefault() {
    checkLive();
    nativeRunDefault();
  }

  private void checkLive() {
    if (owner != Thread.currentThread()) {
      throw new IllegalStateException("a stage's call is valid on its own thread, until the stage returns");
    }
  }

  /** What the native side calls to reach the app's stage. */
  @UsedByNative
  static final class Bridge {
    private final Stage stage;

    Bridge(Stage stage) {
      this.stage = stage;
    }

    @UsedByNative
    private byte[] call(byte[] message) {
      StageCall call = new StageCall(new MessageReader(message));
      try {
        stage.apply(call);
        return Callbacks.success().toBytes();
      } catch (Throwable thrown) {
        return Callbacks.failure(thrown);
      } finally {
        call.owner = null;
      }
    }
  }

  private static native byte[] nativeTensors();

  private static native void nativeSetTensor(byte[] message);

  private static native void nativeClear();

  private static native void nativeRunDefault();
}
