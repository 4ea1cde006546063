package org.tensorflow.lite;

import java.util.ArrayList;
import java.util.List;
import java.util.logging.Logger;
import org.tensorflow.lite.flex.FlexDelegate;

/** Answers one interpreter's requests for accelerators, and owns the delegates that its factories made. */
final class Delegates implements AutoCloseable {
  private static final Logger LOG = Logger.getLogger("serin");

  private final List<Delegate> owned = new ArrayList<>();

  /** Warns of each accelerator that is not used, and throws for a delegate that may do anything at all. */
  void accept(InterpreterApi.Options options) {
    for (Delegate delegate : options.getDelegates()) {
      accept(delegate);
    }
    for (DelegateFactory factory : options.getDelegateFactories()) {
      Delegate delegate = factory.create(RuntimeFlavor.APPLICATION);
      owned.add(delegate);
      accept(delegate);
    }
    if (options.getUseNNAPI()) {
      warn("NNAPI");
    }
  }

  @Override
  public synchronized void close() {
    for (Delegate delegate : owned) {
      delegate.close();
    }
    owned.clear();
  }

  private static void accept(Delegate delegate) {
    String name = delegate.getClass().getName();
    long handle = delegate.getNativeHandle();
    if (handle == AbsentDelegate.CLOSED) {
      throw new IllegalArgumentException("Internal error: Found invalid handle: " + name + " is closed");
    }
    if (handle != AbsentDelegate.MARKER) {
      throw new IllegalArgumentException("Internal error: Failed to apply delegate: Serin cannot run " + name);
    }
    if (!(delegate instanceof FlexDelegate)) {
      warn(name);
    }
  }

  private static void warn(String accelerator) {
    LOG.warning(accelerator + " is not supported by Serin, so the model runs on the CPU");
  }
}
