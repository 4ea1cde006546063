package dev.serin;

/** Carries what the app's code throws around the native frames that called it. */
final class Callbacks {
  private static final ThreadLocal<Throwable> FAILURE = new ThreadLocal<>();

  private Callbacks() {}

  /** Starts the answer of a callback that worked. */
  static MessageWriter success() {
    return new MessageWriter().putInt(1);
  }

  /** The answer of a callback that threw. */
  static byte[] failure(Throwable thrown) {
    FAILURE.set(thrown);
    return new MessageWriter().putInt(0).putString(thrown.toString()).toBytes();
  }

  static Throwable takeFailure() {
    Throwable thrown = FAILURE.get();
    FAILURE.remove();
    return thrown;
  }
}
