package dev.serin;

/**
 * Names a native object. It is a number in a table and not a pointer, so a stale one is only an error.
 *
 * <p>Native methods take the handle itself and not its number, which keeps it from being finalized during the call.
 */
@UsedByNative
final class Handle implements AutoCloseable {
  @UsedByNative private final long id;

  /**
   * The bridges to the app's code that the native object calls, and the handles that it was made from, which hold
   * theirs. Native code refers to a bridge only weakly: a strong reference is a root for the collector, so an operator
   * that refers back to its interpreter would keep both for ever.
   */
  @UsedByNative private final Object[] needs;

  Handle(long id, Object... needs) {
    this.id = id;
    this.needs = needs;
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
