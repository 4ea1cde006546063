package dev.serin;

/**
 * Names a native object. It is a number in a table and not a pointer, so a stale one is only an error.
 *
 * <p>Native methods take the handle itself and not its number, which keeps it from being finalized during the call.
 */
@UsedByNative
final class Handle implements AutoCloseable {
  @UsedByNative private final long id;

  Handle(long id) {
    this.id = id;
  }

  @Override
  public void close() {
    free(id);
  }

  // API 23 has no Cleaner.
  @Override
  @SuppressWarnings({"deprecation", "removal"})
  protected void finalize() {
    close();
  }

  private static native void free(long id);
}
