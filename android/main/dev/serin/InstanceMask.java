package dev.serin;

/** Which pixels belong to one object: a grid of cells over a rectangle of the source picture. */
public final class InstanceMask {
  private final int width;
  private final int height;
  private final byte[] values;
  private final float[] region;

  InstanceMask(MessageReader reader) {
    width = reader.nextInt();
    height = reader.nextInt();
    values = reader.nextBytes();
    region = reader.nextFloats();
  }

  /** The cells in a row. */
  public int getWidth() {
    return width;
  }

  /** The number of rows. */
  public int getHeight() {
    return height;
  }

  /** Row by row: 1 for a cell of the object, and 0 for any other. */
  public byte[] getValues() {
    return values.clone();
  }

  /** The left, top, right and bottom edges of the rectangle that the cells cover. */
  public float[] getRegion() {
    return region.clone();
  }
}
