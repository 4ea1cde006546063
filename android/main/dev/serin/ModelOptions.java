package dev.serin;

import java.io.File;
import java.util.Objects;

/** How to load a {@link Model}. */
public final class ModelOptions {
  private File weights;

  /** The defaults. */
  public ModelOptions() {}

  /** Names the file that holds the weights, for formats that keep them apart from the graph. */
  public ModelOptions setWeights(File weights) {
    this.weights = Objects.requireNonNull(weights, "weights");
    return this;
  }

  /** The native options, which the caller closes. */
  Handle toNative() {
    Serin.load();
    Handle options = new Handle(nativeCreate());
    if (weights != null) {
      nativeSetWeights(options, Utf8.encode(weights.getPath()));
    }
    return options;
  }

  private static native long nativeCreate();

  private static native void nativeSetWeights(Handle options, byte[] path);
}
