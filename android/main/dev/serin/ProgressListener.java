package dev.serin;

/** Told how far a load has come, on the thread that loads. */
public interface ProgressListener {
  /** {@code fraction} rises from 0 to 1, and {@code bytes} have been fetched so far. */
  void onProgress(double fraction, long bytes);
}
