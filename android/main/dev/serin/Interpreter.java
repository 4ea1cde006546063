package dev.serin;

/** Runs a {@link Model}. It holds the inputs, the outputs, the model's state and the worker threads. */
public final class Interpreter extends Runner implements AutoCloseable {
  /** An interpreter with the default options. */
  public Interpreter(Model model) {
    this(model, new InterpreterOptions());
  }

  /** If the model needs operators that are missing, this throws {@link SerinException.Unsupported} and names all. */
  public Interpreter(Model model, InterpreterOptions options) {
    super(create(model, options), null);
  }

  /** An entry point by name. All the signatures of one interpreter share the model's state. */
  public Runner signature(String name) {
    return new Runner(handle, Utf8.encode(name));
  }

  /**
   * Stops the invoke in progress, if there is one, which then throws {@link SerinException.Cancelled}. Any thread may
   * call this, and the interpreter works afterwards.
   */
  public void cancel() {
    nativeCancel(handle);
  }

  /** Puts variables, hash tables and recurrent state back as they were at the start, and zeroes the carried inputs. */
  public void resetState() {
    nativeResetState(handle);
  }

  /**
   * Frees the interpreter. Any thread may call this, any number of times. An invoke in progress is cancelled, and the
   * memory goes as it returns.
   */
  @Override
  public void close() {
    handle.close();
  }

  private static Handle create(Model model, InterpreterOptions options) {
    try (Handle settings = options.toNative()) {
      return new Handle(nativeCreate(model.handle, settings), model.handle, settings);
    }
  }

  private static native long nativeCreate(Handle model, Handle options);

  private static native void nativeCancel(Handle interpreter);

  private static native void nativeResetState(Handle interpreter);
}
