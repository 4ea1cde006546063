package dev.serin;

import java.nio.charset.StandardCharsets;

/** Text crosses to the native side as bytes, because JNI's own strings are not UTF-8: they differ on emoji and NUL. */
final class Utf8 {
  private Utf8() {}

  static byte[] encode(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String decode(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }
}
