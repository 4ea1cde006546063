package org.tensorflow.lite;

/** Makes a delegate for each interpreter, which closes it. */
public interface DelegateFactory {
  /** Serin always passes {@link RuntimeFlavor#APPLICATION}. */
  Delegate create(RuntimeFlavor runtimeFlavor);
}
