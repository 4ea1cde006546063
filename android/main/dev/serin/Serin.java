package dev.serin;

/** The library as a whole. */
public final class Serin {
  private Serin() {}

  /** How much to log, from nothing to everything. */
  public enum LogLevel {
    OFF,
    ERROR,
    WARN,
    INFO,
    DEBUG
  }

  /** The version of the native library. */
  public static String version() {
    load();
    return Utf8.decode(nativeVersion());
  }

  /** Sets how much goes to logcat, under the tag {@code serin}. The default is {@link LogLevel#WARN}. */
  public static void setLogLevel(LogLevel level) {
    load();
    nativeSetLogLevel(level.ordinal());
  }

  /** Not in a static initialiser, so that each attempt reports why the library is missing. */
  static void load() {
    System.loadLibrary("serin");
  }

  private static native byte[] nativeVersion();

  private static native void nativeSetLogLevel(int level);
}
