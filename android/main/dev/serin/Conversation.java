package dev.serin;

import java.util.Iterator;
import java.util.NoSuchElementException;

/**
 * A chat with a {@link LanguageModel}. Each turn computes only what is new.
 *
 * <p>It serves one call at a time, but any thread may cancel or close it.
 */
public final class Conversation implements AutoCloseable {
  private final Handle handle;
  private volatile Reply latest;

  /** A chat with the default {@link ConversationOptions}. */
  public Conversation(LanguageModel model) {
    this(model, new ConversationOptions());
  }

  /** A conversation as the options describe it. */
  public Conversation(LanguageModel model, ConversationOptions options) {
    try (Handle interpreter = options.interpreter.toNative()) {
      long id = nativeCreate(model.handle, options.settings.toBytes(), interpreter);
      handle = new Handle(id, model.handle, interpreter);
    }
  }

  /**
   * Sends the user's message, and gives the pieces of the reply, each of whole characters. They are computed as they
   * are read, so read them off the main thread.
   *
   * <p>An earlier reply ends, and stays in the conversation as far as it was read. A message that fails, as one past
   * the context does, is not added.
   */
  public Iterable<String> send(String message) {
    nativeSend(handle, Utf8.encode(message));
    Reply reply = new Reply();
    latest = reply;
    return reply;
  }

  /** Why the latest reply ended. */
  public StopReason getStopReason() {
    return StopReason.values()[nativeStopReason(handle)];
  }

  /** The tokens that the latest reply follows: the whole conversation up to it. */
  public int[] getPromptTokens() {
    return new MessageReader(nativeTokens(handle, false)).nextInts();
  }

  /** The tokens of the latest reply so far, without the one that ends a turn. */
  public int[] getReplyTokens() {
    return new MessageReader(nativeTokens(handle, true)).nextInts();
  }

  /** Ends the latest reply promptly, even while its prompt is read. */
  public void cancel() {
    nativeCancel(handle);
  }

  /** Forgets every turn. The system prompt stays, and a seed starts again. */
  public void reset() {
    nativeReset(handle);
  }

  /** Frees the conversation, and cancels a reply in progress. Any thread may call this, any number of times. */
  @Override
  public void close() {
    handle.close();
  }

  private final class Reply implements Iterable<String>, Iterator<String> {
    /** What has been computed and not yet given. */
    private String pending = "";

    @Override
    public Iterator<String> iterator() {
      return this;
    }

    @Override
    public boolean hasNext() {
      if (pending.isEmpty() && latest == this) {
        pending = Utf8.decode(nativeNextText(handle));
      }
      return !pending.isEmpty();
    }

    @Override
    public String next() {
      if (!hasNext()) {
        throw new NoSuchElementException("the reply has ended");
      }
      String text = pending;
      pending = "";
      return text;
    }

    // API 23 has no default for this.
    @Override
    public void remove() {
      throw new UnsupportedOperationException("a reply cannot be changed");
    }
  }

  private static native long nativeCreate(Handle model, byte[] settings, Handle interpreter);

  private static native void nativeSend(Handle conversation, byte[] message);

  private static native byte[] nativeNextText(Handle conversation);

  private static native int nativeStopReason(Handle conversation);

  private static native byte[] nativeTokens(Handle conversation, boolean ofReply);

  private static native void nativeCancel(Handle conversation);

  private static native void nativeReset(Handle conversation);
}
