package dev.serin;

import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import org.junit.function.ThrowingRunnable;

/** The models of tests/support/models.rs, and checks that the tests share. */
public final class Fixtures {
  private Fixtures() {}

  public static File file(String name) {
    return new File(System.getenv("SERIN_TEST_MODELS"), name + ".tflite");
  }

  /** A handwritten seven, for the digits model. */
  public static float[] seven() {
    String picture = "..#####." + "..#####." + ".....##." + "....##.." + "....##.." + "...##..." + "...##..." + "...#....";
    float[] pixels = new float[picture.length()];
    for (int i = 0; i < pixels.length; i++) {
      pixels[i] = picture.charAt(i) == '#' ? 1 : 0;
    }
    return pixels;
  }

  public static byte[] bytes(String name) throws IOException {
    return Files.readAllBytes(file(name).toPath());
  }

  static Interpreter interpreter(String name) {
    return interpreter(name, new InterpreterOptions());
  }

  static Interpreter interpreter(String name, InterpreterOptions options) {
    try (Model model = Model.fromFile(file(name))) {
      return new Interpreter(model, options);
    }
  }

  public static ByteBuffer direct(int size) {
    return ByteBuffer.allocateDirect(size).order(ByteOrder.nativeOrder());
  }

  static void assertReadsSeven(Interpreter digits) {
    digits.input("image").set(seven());
    digits.invoke();
    assertTrue(digits.output("probabilities").toFloatArray()[7] > 0.9);
  }

  public static <T extends Throwable> T assertFails(Class<T> type, String message, ThrowingRunnable call) {
    T thrown = assertThrows(type, call);
    assertTrue(thrown.getMessage(), thrown.getMessage().contains(message));
    return thrown;
  }
}
