package dev.serin;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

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
  private final float[] seconds;
  private final float[] keypoints;
  private final float[] keypointDepths;
  private final float[] keypointScores;
  private final float[] worldKeypoints;
  private final int[] skeleton;
  private final List<String> keypointNames = new ArrayList<>();
  private final float[] turnedBox;
  private final InstanceMask mask;
  private final int parent;

  Finding(MessageReader reader) {
    output = reader.nextString();
    label = reader.nextString();
    index = reader.nextInt();
    score = reader.nextFloat();
    bounds = reader.nextFloats();
    seconds = reader.nextFloats();
    keypoints = reader.nextFloats();
    keypointDepths = reader.nextFloats();
    keypointScores = reader.nextFloats();
    worldKeypoints = reader.nextFloats();
    skeleton = reader.nextInts();
    for (int count = reader.nextInt(); count > 0; count--) {
      keypointNames.add(reader.nextString());
    }
    turnedBox = reader.nextFloats();
    mask = reader.nextBoolean() ? new InstanceMask(reader) : null;
    parent = reader.nextInt();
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

  /** How far each point lies behind the object's middle, on the scale of x. Empty if the model does not say. */
  public float[] getKeypointDepths() {
    return keypointDepths.clone();
  }

  /** The confidence that each point is in view. Empty if the model does not say. */
  public float[] getKeypointScores() {
    return keypointScores.clone();
  }

  /** An x, a y and a z for each point in the model's own measure, such as metres from the hips. Often empty. */
  public float[] getWorldKeypoints() {
    return worldKeypoints.clone();
  }

  /** The name of each point. Empty if they have none. */
  public List<String> getKeypointNames() {
    return Collections.unmodifiableList(keypointNames);
  }

  /** For each line that a drawing has, the numbers of the two points that it joins. */
  public int[] getSkeleton() {
    return skeleton.clone();
  }

  /** For a box with an angle: its centre's x and y, its width, its height and its clockwise turn in radians; else null. */
  public float[] getTurnedBox() {
    return turnedBox.length == 0 ? null : turnedBox.clone();
  }

  /** The object's own pixels, if the model gives them; else null. */
  public InstanceMask getMask() {
    return mask;
  }

  /** In a chain, the position among the answer's findings of the object that this one says something of; else -1. */
  public int getParent() {
    return parent;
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
