package org.tensorflow.lite;

import java.io.Closeable;

/** An accelerator. Serin has none: those of this library leave the model on the CPU, and any other is refused. */
public interface Delegate extends Closeable {
  /** Zero once the delegate is closed. For those of this library it is a marker, and not an address. */
  long getNativeHandle();

  @Override
  default void close() {}
}
