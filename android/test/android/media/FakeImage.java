package android.media;

import java.nio.ByteBuffer;

/** A camera's image, as far as a test can make one. It is in this package because the constructors are not public. */
public final class FakeImage extends Image {
  private int format;
  private int side;
  private Plane[] planes;

  /** A square image with these planes. */
  public static Image of(int format, int side, Plane... planes) throws ReflectiveOperationException {
    FakeImage image = allocate(FakeImage.class);
    image.format = format;
    image.side = side;
    image.planes = planes;
    return image;
  }

  public static Plane plane(ByteBuffer buffer, int rowStride, int pixelStride) throws ReflectiveOperationException {
    FakePlane plane = allocate(FakePlane.class);
    plane.buffer = buffer;
    plane.rowStride = rowStride;
    plane.pixelStride = pixelStride;
    return plane;
  }

  // The constructors in android.jar throw.
  private static <T> T allocate(Class<T> type) throws ReflectiveOperationException {
    java.lang.reflect.Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
    field.setAccessible(true);
    return type.cast(field.getType().getMethod("allocateInstance", Class.class).invoke(field.get(null), type));
  }

  @Override public int getFormat() { return format; }
  @Override public int getWidth() { return side; }
  @Override public int getHeight() { return side; }
  @Override public long getTimestamp() { return 0; }
  @Override public Plane[] getPlanes() { return planes; }
  @Override public void close() {}

  private static final class FakePlane extends Plane {
    ByteBuffer buffer;
    int rowStride;
    int pixelStride;

    @Override public ByteBuffer getBuffer() { return buffer; }
    @Override public int getRowStride() { return rowStride; }
    @Override public int getPixelStride() { return pixelStride; }
  }
}
