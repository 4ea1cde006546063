package org.tensorflow.lite.gpu;

import java.io.Closeable;

/** Tells an app that it should not ask for the GPU. */
public class CompatibilityList implements Closeable {
  public CompatibilityList() {}

  /** False on every device. */
  public boolean isDelegateSupportedOnThisDevice() {
    return false;
  }

  /** The defaults. */
  public GpuDelegate.Options getBestOptionsForThisDevice() {
    return new GpuDelegate.Options();
  }

  @Override
  public void close() {}
}
