package dev.serin;

import java.io.File;

/**
 * A language model with its tokeniser and its chat template. Any number of {@link Conversation}s share one, and it may
 * be closed as soon as they exist.
 *
 * <p>It is in {@code serin.aar}, and not in {@code serin-lite.aar}.
 */
public final class LanguageModel implements AutoCloseable {
  final Handle handle;

  private LanguageModel(long id, Handle options) {
    handle = new Handle(id, options);
  }

  /** Maps a {@code .litertlm} file, or a MediaPipe {@code .task} file. */
  public static LanguageModel fromFile(File file) {
    return fromFile(file, null, new ModelOptions());
  }

  /** Maps a bare {@code .tflite} file, with its {@code tokenizer.json} or SentencePiece model. */
  public static LanguageModel fromFile(File file, File tokenizer) {
    return fromFile(file, tokenizer, new ModelOptions());
  }

  /** Either of those, within the limits of the options. The tokeniser is null for a file that has its own. */
  public static LanguageModel fromFile(File file, File tokenizer, ModelOptions options) {
    byte[] tokenizerPath = Utf8.encode(tokenizer == null ? "" : tokenizer.getPath());
    try (Handle settings = options.toNative()) {
      long id = nativeFromFile(settings, Utf8.encode(file.getPath()), tokenizer != null, tokenizerPath);
      return new LanguageModel(id, settings);
    }
  }

  /** The most tokens in a conversation. */
  public int getContextLength() {
    return nativeContextLength(handle);
  }

  /** Frees the handle. Any thread may call this, any number of times. */
  @Override
  public void close() {
    handle.close();
  }

  private static native long nativeFromFile(Handle options, byte[] path, boolean hasTokenizer, byte[] tokenizer);

  private static native int nativeContextLength(Handle model);
}
