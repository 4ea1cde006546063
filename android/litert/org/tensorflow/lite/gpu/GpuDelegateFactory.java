package org.tensorflow.lite.gpu;

import org.tensorflow.lite.Delegate;
import org.tensorflow.lite.DelegateFactory;
import org.tensorflow.lite.RuntimeFlavor;

/** Makes a {@link GpuDelegate}, which leaves the model on the CPU. */
public class GpuDelegateFactory implements DelegateFactory {
  /** These are kept for their getters, and have no effect. In particular, none turns half precision on. */
  public static class Options {
    public static final int INFERENCE_PREFERENCE_FAST_SINGLE_ANSWER = 0;
    public static final int INFERENCE_PREFERENCE_SUSTAINED_SPEED = 1;

    /** An API for GPUs. */
    public enum GpuBackend {
      UNSET,
      OPENCL,
      OPENGL;

      public int value() {
        return ordinal();
      }
    }

    private boolean allowsPrecisionLoss = true;
    private boolean allowsQuantizedModels = true;
    private int preference = INFERENCE_PREFERENCE_FAST_SINGLE_ANSWER;
    private GpuBackend backend = GpuBackend.UNSET;
    private String folder;
    private String token;

    public Options() {}

    public Options setPrecisionLossAllowed(boolean allow) {
      allowsPrecisionLoss = allow;
      return this;
    }

    public boolean isPrecisionLossAllowed() {
      return allowsPrecisionLoss;
    }

    public Options setQuantizedModelsAllowed(boolean allow) {
      allowsQuantizedModels = allow;
      return this;
    }

    public boolean areQuantizedModelsAllowed() {
      return allowsQuantizedModels;
    }

    public Options setInferencePreference(int preference) {
      this.preference = preference;
      return this;
    }

    public int getInferencePreference() {
      return preference;
    }

    public Options setForceBackend(GpuBackend backend) {
      this.backend = backend;
      return this;
    }

    public GpuBackend getForceBackend() {
      return backend;
    }

    public Options setSerializationParams(String folder, String token) {
      this.folder = folder;
      this.token = token;
      return this;
    }

    public String getSerializationDir() {
      return folder;
    }

    public String getModelToken() {
      return token;
    }
  }

  public GpuDelegateFactory() {}

  /** The options have no effect. */
  public GpuDelegateFactory(Options options) {}

  @Override
  public Delegate create(RuntimeFlavor runtimeFlavor) {
    return new GpuDelegate();
  }
}
