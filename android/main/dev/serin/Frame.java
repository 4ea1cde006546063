package dev.serin;

import android.graphics.Bitmap;
import android.graphics.ImageFormat;
import android.graphics.PixelFormat;
import android.media.Image;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Objects;

/** A camera frame or a bitmap. Direct buffers are read in place during a run; arrays are copied for it. */
public final class Frame extends PipelineInput {
  /** How a frame stores its pixels, at eight bits a sample. */
  public enum Format {
    // In the order of serin.h.
    /** Red, green, blue, and a byte that is ignored. */
    RGBA,
    /** Blue, green, red, and a byte that is ignored. */
    BGRA,
    RGB,
    GRAY,
    /** A plane of Y, then one of V and U pairs at half the width and height. */
    NV21,
    /** A plane of Y, then one of U and V pairs at half the width and height. */
    NV12,
    /** Planes of Y, U and V, the last two at half the width and height: I420, and {@code YUV_420_888}. */
    YUV420,
    /** Red, green, blue and alpha. What is transparent shows the pipeline's {@code background}. */
    RGBA_UNPREMULTIPLIED,
    /** The same, with blue first. */
    BGRA_UNPREMULTIPLIED,
    /** Red, green and blue times alpha, and then alpha, as in a {@link Bitmap}. */
    RGBA_PREMULTIPLIED,
    /** The same, with blue first. */
    BGRA_PREMULTIPLIED
  }

  /** The colours that the numbers of a YUV frame stand for. Y runs from 16 to 235 in video, and else from 0 to 255. */
  public enum YuvColor {
    BT601_VIDEO,
    BT601_FULL,
    BT709_VIDEO,
    BT709_FULL
  }

  /** One plane of a frame. */
  public static final class Plane {
    private final Region data;
    private final int rowStride;
    private final int pixelStride;

    /** The buffer's remaining bytes. The strides are in bytes, and zero means no gaps. */
    public Plane(ByteBuffer data, int rowStride, int pixelStride) {
      this(Region.reading(data), rowStride, pixelStride);
    }

    private Plane(Region data, int rowStride, int pixelStride) {
      this.data = data;
      this.rowStride = rowStride;
      this.pixelStride = pixelStride;
    }
  }

  private final Format format;
  private final int width;
  private final int height;
  private final Plane[] planes;
  private int rotation;
  private boolean isMirrored;
  private YuvColor color = YuvColor.BT601_VIDEO;
  private int[] crop = {};

  /** A frame with strides. Give every plane of the format, or one buffer in which the others follow the first. */
  public Frame(Format format, int width, int height, Plane... planes) {
    this.format = Objects.requireNonNull(format, "format");
    this.width = width;
    this.height = height;
    this.planes = planes.clone();
  }

  /** A frame in one array, with no gaps between its rows or planes. */
  public Frame(Format format, int width, int height, byte[] data) {
    this(format, width, height, new Plane(Region.untyped(data), 0, 0));
  }

  /** A copy of a bitmap's pixels. What is transparent shows the pipeline's {@code background}: white by default. */
  public static Frame fromBitmap(Bitmap bitmap) {
    Bitmap.Config wanted = Bitmap.Config.ARGB_8888;
    Bitmap source = bitmap.getConfig() == wanted ? bitmap : bitmap.copy(wanted, false);
    if (source == null) {
      throw new SerinException.Unsupported("a bitmap of " + bitmap.getConfig() + " cannot be copied as ARGB_8888");
    }
    ByteBuffer pixels = ByteBuffer.allocateDirect(source.getByteCount());
    // In memory, ARGB_8888 is red, green, blue, alpha.
    source.copyPixelsToBuffer(pixels.duplicate());
    Format format = formatOfBitmap(source.hasAlpha(), source.isPremultiplied());
    return new Frame(format, source.getWidth(), source.getHeight(), new Plane(pixels, source.getRowBytes(), 0));
  }

  static Format formatOfBitmap(boolean hasAlpha, boolean isPremultiplied) {
    if (!hasAlpha) {
      return Format.RGBA;
    }
    return isPremultiplied ? Format.RGBA_PREMULTIPLIED : Format.RGBA_UNPREMULTIPLIED;
  }

  /** A camera's {@code YUV_420_888} or {@code RGBA_8888} image, with no copy. Keep it open until the run returns. */
  public static Frame fromImage(Image image, int rotationDegrees) {
    boolean isYuv = image.getFormat() == ImageFormat.YUV_420_888;
    if (!isYuv && image.getFormat() != PixelFormat.RGBA_8888) {
      throw new SerinException.Unsupported("image format " + image.getFormat() + " is not YUV_420_888 or RGBA_8888");
    }
    Image.Plane[] given = image.getPlanes();
    Plane[] planes = new Plane[given.length];
    for (int i = 0; i < planes.length; i++) {
      // From the start, wherever other readers have left the position.
      ByteBuffer whole = given[i].getBuffer().duplicate();
      whole.rewind();
      planes[i] = new Plane(whole, given[i].getRowStride(), given[i].getPixelStride());
    }
    Frame frame = new Frame(isYuv ? Format.YUV420 : Format.RGBA, image.getWidth(), image.getHeight(), planes);
    return frame.setRotation(rotationDegrees).setColor(YuvColor.BT601_FULL);
  }

  /** The clockwise turn that makes the picture upright, a multiple of 90 degrees. */
  public Frame setRotation(int degrees) {
    rotation = degrees;
    return this;
  }

  /** Whether left and right change places after the turn, as in a front camera's preview. */
  public Frame setMirrored(boolean mirrored) {
    isMirrored = mirrored;
    return this;
  }

  /** The only part to use, in pixels of the upright picture. */
  public Frame setCrop(int left, int top, int right, int bottom) {
    crop = new int[] {left, top, right, bottom};
    return this;
  }

  /** What the numbers of a YUV frame mean: by default {@code BT601_VIDEO}, or {@code BT601_FULL} for an image. */
  public Frame setColor(YuvColor color) {
    this.color = Objects.requireNonNull(color, "color");
    return this;
  }

  @Override
  void write(MessageWriter message, List<Region> regions) {
    message.putInt(FRAME).putInt(format.ordinal() + 1).putInt(width).putInt(height).putInt(planes.length);
    for (Plane plane : planes) {
      message.putInt(plane.rowStride).putInt(plane.pixelStride);
      regions.add(plane.data);
    }
    int[] edges = crop;
    message.putInt(rotation).putInt(isMirrored ? 1 : 0).putInt(color.ordinal()).putInt(edges.length);
    for (int edge : edges) {
      message.putInt(edge);
    }
  }
}
