package dev.serin;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.Objects;

/** One value for one of a {@link Pipeline}'s inputs. Its arrays and buffers are read during each run that gets it. */
public abstract class PipelineInput {
  // The kinds, as serin.h numbers them.
  static final int BYTES = 0;
  static final int FRAME = 1;
  static final int AUDIO = 2;
  static final int TENSOR = 3;

  PipelineInput() {}

  /** The contents of a file or a message: JPEG, PNG, WAV, UTF-8 text or a {@code tf.Example}. */
  public static PipelineInput of(byte[] bytes) {
    return inRegion(Region.untyped(bytes), BYTES);
  }

  /** The same, from the buffer's remaining bytes. */
  public static PipelineInput of(ByteBuffer bytes) {
    return inRegion(Region.reading(bytes), BYTES);
  }

  /** A text. */
  public static PipelineInput of(String text) {
    return of(Utf8.encode(text));
  }

  /** A tensor. */
  public static PipelineInput of(Tensor tensor) {
    Objects.requireNonNull(tensor, "tensor");
    return new PipelineInput() {
      @Override
      void write(MessageWriter message, List<Region> regions) {
        message.putInt(TENSOR).putTensor(tensor);
      }
    };
  }

  /** Sound, with samples from -1 to 1 and its channels interleaved. */
  public static PipelineInput ofAudio(float[] samples, int sampleRate, int channels) {
    return inRegion(Region.of(samples), AUDIO, DataType.FLOAT32.code(), sampleRate, channels);
  }

  /** Sound, as {@code AudioRecord} gives it. */
  public static PipelineInput ofAudio(short[] samples, int sampleRate, int channels) {
    return inRegion(Region.of(samples), AUDIO, DataType.INT16.code(), sampleRate, channels);
  }

  /** This value, for the input with this name. Without one, it is for the pipeline's only input. */
  public final PipelineInput named(String name) {
    Objects.requireNonNull(name, "name");
    PipelineInput value = this;
    return new PipelineInput() {
      @Override
      String name() {
        return name;
      }

      @Override
      void write(MessageWriter message, List<Region> regions) {
        value.write(message, regions);
      }
    };
  }

  String name() {
    return "";
  }

  /** Writes the value as {@code pipeline.rs} reads it, and lists the memory that it takes. */
  abstract void write(MessageWriter message, List<Region> regions);

  private static PipelineInput inRegion(Region region, int... header) {
    return new PipelineInput() {
      @Override
      void write(MessageWriter message, List<Region> regions) {
        for (int number : header) {
          message.putInt(number);
        }
        regions.add(region);
      }
    };
  }
}
