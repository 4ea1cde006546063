package org.tensorflow.lite.nnapi;

import org.tensorflow.lite.AbsentDelegate;

/** Not supported: an interpreter that is given one logs a warning, and runs on the CPU. */
public class NnApiDelegate extends AbsentDelegate {
  /** These are kept for their getters, and have no effect. In particular, none turns half precision on. */
  public static final class Options {
    public static final int EXECUTION_PREFERENCE_UNDEFINED = -1;
    public static final int EXECUTION_PREFERENCE_LOW_POWER = 0;
    public static final int EXECUTION_PREFERENCE_FAST_SINGLE_ANSWER = 1;
    public static final int EXECUTION_PREFERENCE_SUSTAINED_SPEED = 2;

    private static final int NO_LIMIT = -1;

    private int preference = EXECUTION_PREFERENCE_UNDEFINED;
    private int mostPartitions = NO_LIMIT;
    private String accelerator;
    private String folder;
    private String token;
    private Boolean usesCpu;
    private boolean allowsHalfPrecision;
    private long supportLibrary;

    public Options() {}

    public Options setExecutionPreference(int preference) {
      this.preference = preference;
      return this;
    }

    public int getExecutionPreference() {
      return preference;
    }

    public Options setMaxNumberOfDelegatedPartitions(int limit) {
      mostPartitions = limit;
      return this;
    }

    public int getMaxNumberOfDelegatedPartitions() {
      return mostPartitions;
    }

    public Options setAcceleratorName(String name) {
      accelerator = name;
      return this;
    }

    public String getAcceleratorName() {
      return accelerator;
    }

    public Options setCacheDir(String folder) {
      this.folder = folder;
      return this;
    }

    public String getCacheDir() {
      return folder;
    }

    public Options setModelToken(String token) {
      this.token = token;
      return this;
    }

    public String getModelToken() {
      return token;
    }

    public Options setUseNnapiCpu(boolean enable) {
      usesCpu = enable;
      return this;
    }

    /** Null if it was never set. */
    public Boolean getUseNnapiCpu() {
      return usesCpu;
    }

    public Options setAllowFp16(boolean enable) {
      allowsHalfPrecision = enable;
      return this;
    }

    public boolean getAllowFp16() {
      return allowsHalfPrecision;
    }

    public Options setNnApiSupportLibraryHandle(long handle) {
      supportLibrary = handle;
      return this;
    }

    public long getNnApiSupportLibraryHandle() {
      return supportLibrary;
    }
  }

  public NnApiDelegate() {}

  /** The options have no effect. */
  public NnApiDelegate(Options options) {}

  /** Zero, since NNAPI is never called. Throws once the delegate is closed. */
  public int getNnapiErrno() {
    if (getNativeHandle() == 0) {
      throw new IllegalStateException("Should not access delegate after delegate has been closed.");
    }
    return 0;
  }

  public boolean hasErrors() {
    return getNnapiErrno() != 0;
  }
}
