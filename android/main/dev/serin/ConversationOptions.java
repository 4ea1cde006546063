package dev.serin;

import java.nio.ByteBuffer;
import java.util.Objects;

/**
 * How to start a {@link Conversation}, which checks the choices.
 *
 * <p>Sampling that is not set here follows the model's files, and where they are silent takes the likeliest token.
 */
public final class ConversationOptions {
  /** Each choice after its name, in the order that they were made. */
  final MessageWriter settings = new MessageWriter();

  InterpreterOptions interpreter = new InterpreterOptions();

  /** The defaults: a chat on one thread, with replies of any length. */
  public ConversationOptions() {}

  /** Sets the threads, the instruction set and the resolver. */
  public ConversationOptions setInterpreter(InterpreterOptions options) {
    interpreter = Objects.requireNonNull(options, "options");
    return this;
  }

  /** Starts the chat with a message from the system. */
  public ConversationOptions setSystemPrompt(String text) {
    return put("system", Utf8.encode(text));
  }

  /** Leaves out the chat template: each message is text to continue, in which special tokens count. */
  public ConversationOptions setRaw(boolean isRaw) {
    return put("raw", isRaw ? 1 : 0);
  }

  /** Ends each reply after this many tokens. */
  public ConversationOptions setMaxTokens(int count) {
    return put("max_tokens", count);
  }

  /** Adds a text before which a reply ends. It is never part of the reply. */
  public ConversationOptions addStopSequence(String text) {
    return put("stop", Utf8.encode(text));
  }

  /** Divides the logits before sampling. Zero takes the likeliest token. */
  public ConversationOptions setTemperature(float temperature) {
    return put("temperature", Float.floatToRawIntBits(temperature));
  }

  /** Samples from this many of the likeliest tokens, or with zero from all. */
  public ConversationOptions setTopK(int count) {
    return put("top_k", count);
  }

  /** Samples from the fewest tokens that have this much of the probability: above 0, and at most 1. */
  public ConversationOptions setTopP(float share) {
    return put("top_p", Float.floatToRawIntBits(share));
  }

  /** Above 1, makes each token that is in the conversation less likely to come again. */
  public ConversationOptions setRepetitionPenalty(float penalty) {
    return put("repetition_penalty", Float.floatToRawIntBits(penalty));
  }

  /** Makes the random choices repeatable. */
  public ConversationOptions setSeed(long seed) {
    return put("seed", ByteBuffer.allocate(8).putLong(seed).array());
  }

  private ConversationOptions put(String name, int value) {
    settings.putString(name).putInt(value);
    return this;
  }

  private ConversationOptions put(String name, byte[] value) {
    settings.putString(name).putBytes(value);
    return this;
  }
}
