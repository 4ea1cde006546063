package dev.serin;

import java.io.File;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;

/** How to load a {@link Model}. */
public final class ModelOptions {
  private String weights;
  private String weightPrefix;
  private String[] credentials;
  private long timeoutMillis = 30_000;
  private boolean isHubModule;
  private ProgressListener progress;
  private final Map<String, String> headers = new LinkedHashMap<>();
  private final Map<String, LoadHandler> handlers = new LinkedHashMap<>();
  private Resolver customObjects;
  private final Map<Limit, Long> limits = new EnumMap<>(Limit.class);

  /** The defaults. */
  public ModelOptions() {}

  /** Names the file that holds the weights, for formats that keep them apart from the graph. */
  public ModelOptions setWeights(File weights) {
    return setWeights(weights.getPath());
  }

  /** As {@link #setWeights(File)}, with a URL or a path. */
  public ModelOptions setWeights(String url) {
    weights = Objects.requireNonNull(url, "url");
    return this;
  }

  /** Gives the folder, as a URL or a path, that holds a TF.js model's shards, if they are not beside its manifest. */
  public ModelOptions setWeightPrefix(String folder) {
    weightPrefix = Objects.requireNonNull(folder, "folder");
    return this;
  }

  /** Registers a handler for the URLs that it matches. If several match one URL, the load fails and names them. */
  public ModelOptions addHandler(String name, LoadHandler handler) {
    handlers.put(Objects.requireNonNull(name, "name"), Objects.requireNonNull(handler, "handler"));
    return this;
  }

  /** Sets a header of every request. It does not follow a redirect to another origin. */
  public ModelOptions setHeader(String name, String value) {
    headers.put(Objects.requireNonNull(name, "name"), Objects.requireNonNull(value, "value"));
    return this;
  }

  /** Sets the header for HTTP's basic authentication. */
  public ModelOptions setCredentials(String user, String password) {
    credentials = new String[] {Objects.requireNonNull(user, "user"), Objects.requireNonNull(password, "password")};
    return this;
  }

  /** How long a load waits while nothing arrives: 30 seconds by default, and at most a day. */
  public ModelOptions setTimeout(long timeout, TimeUnit unit) {
    timeoutMillis = unit.toMillis(timeout);
    return this;
  }

  /** Takes the URL to be that of a TensorFlow Hub module, as one at {@code https://tfhub.dev} always is. */
  public ModelOptions setTfHub(boolean isModule) {
    isHubModule = isModule;
    return this;
  }

  /** Reports the progress of each load. */
  public ModelOptions setProgressListener(ProgressListener listener) {
    progress = Objects.requireNonNull(listener, "listener");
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
    List<Handle> resolvers = new ArrayList<>();
    Handle options = new Handle(nativeCreate(), resolvers);
    if (weights != null) {
      nativeSetWeights(options, Utf8.encode(weights));
    }
    nativeSetRemote(options, new LoadBridge(new HttpClient()), timeoutMillis, isHubModule);
    if (weightPrefix != null) {
      nativeSetWeightPrefix(options, Utf8.encode(weightPrefix));
    }
    for (Map.Entry<String, String> header : headers.entrySet()) {
      nativeSetHeader(options, Utf8.encode(header.getKey()), Utf8.encode(header.getValue()));
    }
    if (credentials != null) {
      nativeSetCredentials(options, Utf8.encode(credentials[0]), Utf8.encode(credentials[1]));
    }
    for (Map.Entry<String, LoadHandler> handler : handlers.entrySet()) {
      nativeAddHandler(options, Utf8.encode(handler.getKey()), new LoadBridge(handler.getValue()));
    }
    if (progress != null) {
      nativeSetProgress(options, new LoadBridge.Progress(progress));
    }
    if (customObjects != null) {
      try (Handle objects = customObjects.toNative()) {
        resolvers.add(objects);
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

  private static native void nativeSetRemote(Handle options, LoadBridge client, long timeoutMillis, boolean isHub);

  private static native void nativeSetWeightPrefix(Handle options, byte[] folder);

  private static native void nativeSetHeader(Handle options, byte[] name, byte[] value);

  private static native void nativeSetCredentials(Handle options, byte[] user, byte[] password);

  private static native void nativeAddHandler(Handle options, byte[] name, LoadBridge handler);

  private static native void nativeSetProgress(Handle options, LoadBridge.Progress progress);

  private static native void nativeSetLimit(Handle options, int limit, long value);
}
