package org.tensorflow.lite.acceleration;

import org.tensorflow.lite.InterpreterApi.Options;

/** Choices of threads and delegates that were found to work on this device. */
public interface ValidatedAccelerationConfig {
  /** The choices, in a form to store. */
  byte[] serialize();

  /** Makes the choices in the options of an interpreter that is being created. */
  void apply(Options options);
}
