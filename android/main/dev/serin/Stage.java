package dev.serin;

/** The app's own decoder, preprocessor, inference step or postprocessor. Decoders run on several threads at once. */
public interface Stage {
  /** Changes the call's tensors. What it throws fails the run with a {@link SerinException.Callback}. */
  void apply(StageCall call) throws Exception;
}
