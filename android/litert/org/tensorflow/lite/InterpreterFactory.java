package org.tensorflow.lite;

import java.io.File;
import java.nio.ByteBuffer;

/** @deprecated Call {@code InterpreterApi.create}, which does the same. */
@Deprecated
public class InterpreterFactory {
  public InterpreterFactory() {}

  public InterpreterApi create(File modelFile, InterpreterApi.Options options) {
    return InterpreterApi.create(modelFile, options);
  }

  public InterpreterApi create(ByteBuffer byteBuffer, InterpreterApi.Options options) {
    return InterpreterApi.create(byteBuffer, options);
  }
}
