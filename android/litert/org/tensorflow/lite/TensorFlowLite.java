package org.tensorflow.lite;

import dev.serin.Serin;
import org.tensorflow.lite.InterpreterApi.Options.TfLiteRuntime;

/** The library as a whole. {@link Serin#version} gives Serin's own version. */
public final class TensorFlowLite {
  /** The release whose API this follows, as the drop-in for the C API also says. */
  private static final String RUNTIME_VERSION = "2.19.0";

  private static final String SCHEMA_VERSION = "3";

  private TensorFlowLite() {}

  /** Loads the native library, which every other call does if it must. */
  public static void init() {
    Serin.version();
  }

  /** The release of TensorFlow Lite whose API this follows. */
  public static String runtimeVersion() {
    return RUNTIME_VERSION;
  }

  public static String runtimeVersion(TfLiteRuntime runtime) {
    requireOwnRuntime(runtime, "TensorFlowLite#runtimeVersion");
    return runtimeVersion();
  }

  /** The version of the {@code .tflite} format. */
  public static String schemaVersion() {
    return SCHEMA_VERSION;
  }

  public static String schemaVersion(TfLiteRuntime runtime) {
    requireOwnRuntime(runtime, "TensorFlowLite#schemaVersion");
    return schemaVersion();
  }

  /** @deprecated Call {@link #schemaVersion()}, which gives the same. */
  @Deprecated
  public static String version() {
    return schemaVersion();
  }

  static void requireOwnRuntime(TfLiteRuntime runtime, String method) {
    if (runtime == TfLiteRuntime.FROM_SYSTEM_ONLY) {
      throw new IllegalStateException(
          "FROM_SYSTEM_ONLY asks for com.google.android.gms:play-services-tflite-java, which Serin does not use: "
              + "give org.tensorflow.lite." + method + " another TfLiteRuntime");
    }
  }
}
