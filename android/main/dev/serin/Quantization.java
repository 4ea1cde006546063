package dev.serin;

/** How stored integers stand for real numbers: {@code real = scale * (stored - zeroPoint)}. */
public final class Quantization {
  private final float[] scales;
  private final int[] zeroPoints;
  private final int axis;

  Quantization(float[] scales, int[] zeroPoints, int axis) {
    this.scales = scales;
    this.zeroPoints = zeroPoints;
    this.axis = axis;
  }

  /** One scale for the whole tensor, or one for each index along {@link #getAxis}. */
  public float[] getScales() {
    return scales.clone();
  }

  /** One zero point for each scale. */
  public int[] getZeroPoints() {
    return zeroPoints.clone();
  }

  /** The axis that the scales run along, when there are several. */
  public int getAxis() {
    return axis;
  }
}
