package dev.serin;

/**
 * A class with a score and, where it has one, a place in the picture or the sound.
 *
 * <p>Coordinates are pixels of the whole source picture, upright: as a viewer shows a photo, or after a frame's turn.
 */
public final class Finding {
  private final String output;
  private final String label;
  private final int index;
  private final float score;
  private final float[] bounds;
  private final float[] keypoints;
  private final float[] seconds;

  Finding(MessageReader reader) {
    output = reader.nextString();
    label = reader.nextString();
    index = reader.nextInt();
    score = reader.nextFloat();
    bounds = readFloats(reader);
    keypoints = readFloats(reader);
    seconds = readFloats(reader);
  }

  private static float[] readFloats(MessageReader reader) {
    float[] values = new float[reader.nextInt()];
    for (int i = 0; i < values.length; i++) {
      values[i] = reader.nextFloat();
    }
    return values;
  }

  /** The name of the pipeline's output that found it. */
  public String getOutput() {
    return output;
  }

  /** The name of the class; empty if there are no labels. */
  public String getLabel() {
    return label;
  }

  /** The number of the class. */
  public int getIndex() {
    return index;
  }

  /** The confidence or, for a segment, its share of the picture. */
  public float getScore() {
    return score;
  }

  /** The left, top, right and bottom edges of an object or a segment; else null. */
  public float[] getBounds() {
    return bounds.length == 0 ? null : bounds.clone();
  }

  /** An x and a y for each of an object's points, such as the eyes of a face. */
  public float[] getKeypoints() {
    return keypoints.clone();
  }

  /** The start and the end of the window of sound; else null. */
  public float[] getSeconds() {
    return seconds.length == 0 ? null : seconds.clone();
  }

  @Override
  public String toString() {
    return (label.isEmpty() ? "class " + index : label) + " " + score;
  }
}
