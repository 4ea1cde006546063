package org.tensorflow.lite;

import dev.serin.Fixtures;
import org.junit.function.ThrowingRunnable;

/** What the tests of LiteRT's API share. */
final class Models {
  private Models() {}

  static Interpreter open(String name) {
    return new Interpreter(Fixtures.file(name));
  }

  static Interpreter open(String name, Interpreter.Options options) {
    return new Interpreter(Fixtures.file(name), options);
  }

  static void assertRefused(String message, ThrowingRunnable call) {
    Fixtures.assertFails(IllegalArgumentException.class, message, call);
  }
}
