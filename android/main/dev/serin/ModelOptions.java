package dev.serin;

import java.io.File;
import java.util.EnumMap;
import java.util.Map;
import java.util.Objects;

/** How to load a {@link Model}. */
public final class ModelOptions {
  private File weights;
  private Resolver customObjects;
  private final Map<Limit, Long> limits = new EnumMap<>(Limit.class);

  /** The defaults. */
  public ModelOptions() {}

  /** Names the file that holds the weights, for formats that keep them apart from the graph. */
  public ModelOptions setWeights(File weights) {
    this.weights = Objects.requireNonNull(weights, "weights");
    return this;
  }

  /**
   * Supplies a Keras model's custom layers, activations and stand-ins for Lambda layers, each as an operator of that
   * name. An operator's options are its layer's config, as JSON. Its inputs are the layer's, then its weights.
   */
  public ModelOptions setCustomObjects(Resolver customObjects) {
    this.customObjects = Objects.requireNonNull(customObjects, "customObjects");
    return this;
  }

  /** Holds the model and its interpreters to a limit, past which they throw {@link SerinException.LimitExceeded}. */
  public ModelOptions setLimit(Limit limit, long value) {
    limits.put(limit, value);
    return this;
  }

  /** The native options, which the caller closes. */
  Handle toNative() {
    Serin.load();
    Handle options = new Handle(nativeCreate());
    if (weights != null) {
      nativeSetWeights(options, Utf8.encode(weights.getPath()));
    }
    if (customObjects != null) {
      try (Handle objects = customObjects.toNative()) {
        nativeSetCustomObjects(options, objects);
      }
    }
    for (Map.Entry<Limit, Long> limit : limits.entrySet()) {
      nativeSetLimit(options, limit.getKey().ordinal(), limit.getValue());
    }
    return options;
  }

  private static native long nativeCreate();

  private static native void nativeSetWeights(Handle options, byte[] path);

  private static native void nativeSetCustomObjects(Handle options, Handle objects);

  private static native void nativeSetLimit(Handle options, int limit, long value);
}
