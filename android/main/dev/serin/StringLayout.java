package dev.serin;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** The bytes of a string tensor: a count, {@code count + 1} offsets from the start, then the text. */
final class StringLayout {
  private StringLayout() {}

  static byte[] encode(String[] strings) {
    byte[][] encoded = new byte[strings.length][];
    for (int i = 0; i < encoded.length; i++) {
      encoded[i] = Utf8.encode(strings[i]);
    }
    return encode(encoded);
  }

  static byte[] encode(byte[][] strings) {
    long header = 4 * (strings.length + 2L);
    long size = header;
    for (byte[] string : strings) {
      size += string.length;
    }
    if (size > Integer.MAX_VALUE) {
      throw new SerinException.LimitExceeded("a string tensor is past the limit of " + Integer.MAX_VALUE + " bytes");
    }
    ByteBuffer bytes = ByteBuffer.allocate((int) size).order(ByteOrder.nativeOrder());
    int end = (int) header;
    bytes.putInt(strings.length).putInt(end);
    for (byte[] string : strings) {
      end += string.length;
      bytes.putInt(end);
    }
    for (byte[] string : strings) {
      bytes.put(string);
    }
    return bytes.array();
  }

  static byte[][] decode(byte[] bytes) {
    ByteBuffer words = ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder());
    byte[][] strings = new byte[words.getInt(0)][];
    for (int i = 0; i < strings.length; i++) {
      strings[i] = Arrays.copyOfRange(bytes, words.getInt(4 * i + 4), words.getInt(4 * i + 8));
    }
    return strings;
  }
}
