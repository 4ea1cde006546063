package dev.serin;

/** Why a reply ended. The order is that of {@code SerinStopReason} in the C API. */
public enum StopReason {
  /** There is no reply, or it has not ended. */
  NONE,
  /** The model had no more to say. */
  END_OF_TURN,
  /** One of the app's stop sequences came. */
  STOP_SEQUENCE,
  /** It had as many tokens as the options allow. */
  MAX_TOKENS,
  /** The conversation fills the model's context. Only a reset lets it go on. */
  CONTEXT_FULL,
  /** It was cancelled, or a call failed. */
  CANCELLED
}
