package org.tensorflow.lite;

/** Where a runtime comes from. */
public enum RuntimeFlavor {
  /** The app, as Serin does. */
  APPLICATION,
  /** Google Play services. */
  SYSTEM
}
