package org.tensorflow.lite.gpu;

import org.tensorflow.lite.AbsentDelegate;
import org.tensorflow.lite.annotations.UsedByReflection;

/** Not supported: an interpreter that is given one logs a warning, and runs on the CPU. */
@UsedByReflection("the Support library")
public class GpuDelegate extends AbsentDelegate {
  /** The same as {@link GpuDelegateFactory.Options}. */
  public static class Options extends GpuDelegateFactory.Options {
    public Options() {}
  }

  @UsedByReflection("the Support library")
  public GpuDelegate() {}

  /** The options have no effect. */
  public GpuDelegate(GpuDelegateFactory.Options options) {}
}
