package dev.serin;

import java.io.File;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/**
 * From a photo, a sound or a sentence to an {@link Answer}: decoders, a model and postprocessors behind one call.
 *
 * <p>It serves one call at a time. It is in {@code serin.aar}, and not in {@code serin-lite.aar}.
 */
public final class Pipeline implements AutoCloseable {
  private final Handle handle;
  private final String description;
  private final List<String> signatures = new ArrayList<>();

  /** The pipeline that the bundle or the model's metadata describes. Where neither does, it passes tensors. */
  public Pipeline(Model model) {
    this(model, new PipelineOptions());
  }

  /** The same, as the options change it. */
  public Pipeline(Model model, PipelineOptions options) {
    try (Handle settings = options.toNative()) {
      handle = new Handle(nativeCreate(model.handle, settings), model.handle, settings);
    }
    MessageReader reader = new MessageReader(nativeDescribe(handle));
    description = reader.nextString();
    while (reader.hasNext()) {
      signatures.add(reader.nextString());
    }
  }

  /**
   * Checks every signature, and writes them with the model and all their files as one bundle, which loads as a model
   * does. The app's own stages are stored by name, and need not be registered. On failure, the file stays as it was.
   */
  public static void export(Model model, PipelineOptions options, File bundle) {
    try (Handle settings = options.toNative()) {
      nativeExport(model.handle, settings, Utf8.encode(bundle.getPath()));
    }
  }

  /** The chosen signature in full, as a JSON object with the keys of a pipeline file. */
  public String getDescription() {
    return description;
  }

  /** The names that {@link PipelineOptions#setSignature} could choose from, sorted. */
  public List<String> getSignatures() {
    return Collections.unmodifiableList(signatures);
  }

  /** Answers for the contents of a file: JPEG, PNG, WAV or a {@code tf.Example}. */
  public Answer run(byte[] file) {
    return run(PipelineInput.of(file));
  }

  /** Answers for a text. */
  public Answer run(String text) {
    return run(PipelineInput.of(text));
  }

  /** Answers for one item. Several values need names, and a repeated name makes a sequence. */
  public Answer run(PipelineInput... inputs) {
    return run(Collections.singletonList(Arrays.asList(inputs)), false).get(0);
  }

  /** Answers for each item, in order, decoding several at once. The exception for a bad item gives its index. */
  public List<Answer> runBatch(List<? extends List<? extends PipelineInput>> items) {
    return run(items, true);
  }

  /**
   * Adds a chunk of any size to a stream of sound, and answers for the windows that it fills, which may be none.
   *
   * <p>The chunk is the first {@code count} samples, with their channels interleaved, as {@code AudioRecord.read}
   * leaves them. The first chunk starts the stream, and seconds count from there. The answers of all the pushes and of
   * {@link #finishSound} together have the findings that the whole sound would give. While a stream is open, runs are
   * refused. A cancelled push drops the stream, and so does {@link #resetState}.
   */
  public Answer pushSound(short[] samples, int count, int sampleRate, int channels) {
    long size = sizeOf(count, samples.length, Short.SIZE);
    byte[] answer = nativePushSound(handle, samples, size, DataType.INT16.code(), sampleRate, channels);
    return new Answer(new MessageReader(answer));
  }

  /** The same, for samples from -1 to 1. */
  public Answer pushSound(float[] samples, int count, int sampleRate, int channels) {
    long size = sizeOf(count, samples.length, Float.SIZE);
    byte[] answer = nativePushSound(handle, samples, size, DataType.FLOAT32.code(), sampleRate, channels);
    return new Answer(new MessageReader(answer));
  }

  /**
   * Ends the stream of sound, and answers for what is left: its last window, and the outputs that average all the
   * windows. If no stream is open, the answer is empty.
   */
  public Answer finishSound() {
    return new Answer(new MessageReader(nativeFinishSound(handle)));
  }

  /** Stops the run in progress, if there is one, which then throws {@link SerinException.Cancelled}. */
  public void cancel() {
    nativeCancel(handle);
  }

  /** Puts the model's variables and recurrent state back as they were at the start, and drops a stream of sound. */
  public void resetState() {
    nativeResetState(handle);
  }

  /** Frees the pipeline, and cancels a run in progress. Any thread may call this, any number of times. */
  @Override
  public void close() {
    handle.close();
  }

  private List<Answer> run(List<? extends List<? extends PipelineInput>> items, boolean isBatch) {
    MessageWriter message = new MessageWriter();
    List<Region> regions = new ArrayList<>();
    for (List<? extends PipelineInput> item : items) {
      PipelineInput[] inputs = item.toArray(new PipelineInput[0]);
      message.putInt(inputs.length);
      for (PipelineInput input : inputs) {
        input.write(message.putString(input.name()), regions);
      }
    }
    MessageWriter sizes = new MessageWriter();
    Object[] bases = new Object[regions.size()];
    for (int i = 0; i < bases.length; i++) {
      Region region = regions.get(i);
      // A size past the range of an int becomes one that is refused.
      sizes.putInt(region.isDirect ? 1 : 0).putInt(region.size > Integer.MAX_VALUE ? -1 : (int) region.size);
      bases[i] = region.base;
    }
    List<Answer> answers = new ArrayList<>();
    MessageReader reader = new MessageReader(nativeRun(handle, isBatch, message.toBytes(), sizes.toBytes(), bases));
    while (reader.hasNext()) {
      answers.add(new Answer(reader));
    }
    return answers;
  }

  private static long sizeOf(int count, int length, int sampleBits) {
    if (count < 0 || count > length) {
      throw new IndexOutOfBoundsException("count is " + count + ", and the array has " + length + " samples");
    }
    return (long) count * sampleBits / Byte.SIZE;
  }

  private static native long nativeCreate(Handle model, Handle options);

  private static native void nativeExport(Handle model, Handle options, byte[] path);

  private static native byte[] nativeDescribe(Handle pipeline);

  private static native byte[] nativeRun(Handle pipeline, boolean isBatch, byte[] items, byte[] sizes, Object[] bases);

  private static native byte[] nativePushSound(
      Handle pipeline, Object samples, long size, int dataType, int sampleRate, int channels);

  private static native byte[] nativeFinishSound(Handle pipeline);

  private static native void nativeCancel(Handle pipeline);

  private static native void nativeResetState(Handle pipeline);
}
