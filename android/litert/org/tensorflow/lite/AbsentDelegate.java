package org.tensorflow.lite;

/** What the delegates of this library share: they hold nothing, and leave the model on the CPU. It is not for apps. */
public abstract class AbsentDelegate implements Delegate {
  /** No object has this address. It tells these delegates from others even inside the Support library's wrapper. */
  static final long MARKER = 1;

  static final long CLOSED = 0;

  private volatile long handle = MARKER;

  protected AbsentDelegate() {}

  @Override
  public long getNativeHandle() {
    return handle;
  }

  @Override
  public void close() {
    handle = CLOSED;
  }
}
