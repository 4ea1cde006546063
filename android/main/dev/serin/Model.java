package dev.serin;

import android.content.res.AssetFileDescriptor;
import android.content.res.AssetManager;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;

/**
 * A checked graph and its weights. Any number of interpreters, on any threads, share one model.
 *
 * <p>An interpreter keeps what it needs, so a model may be closed as soon as its interpreters exist.
 */
public final class Model implements AutoCloseable {
  final Handle handle;

  /** The source is the options or the layer that the model was made from. */
  Model(long id, Handle source) {
    handle = new Handle(id, source);
  }

  /** Maps a file into memory. Deleting or replacing it is safe; writing to it makes later calls fail. */
  public static Model fromFile(File file) {
    return fromFile(file, new ModelOptions());
  }

  /** As {@link #fromFile(File)}, with options. */
  public static Model fromFile(File file, ModelOptions options) {
    try (Handle settings = options.toNative()) {
      return new Model(nativeFromFile(settings, Utf8.encode(file.getPath())), settings);
    }
  }

  /**
   * Loads the bytes from the buffer's position to its limit. A direct buffer is kept and not copied, so leave its
   * contents as they are.
   */
  public static Model fromBuffer(ByteBuffer buffer) {
    return fromBuffer(buffer, new ModelOptions());
  }

  /** As {@link #fromBuffer(ByteBuffer)}, with options. */
  public static Model fromBuffer(ByteBuffer buffer, ModelOptions options) {
    Region bytes = Region.reading(buffer);
    try (Handle settings = options.toNative()) {
      return new Model(nativeFromMemory(settings, bytes.base, bytes.isDirect, bytes.size), settings);
    }
  }

  /** Maps {@code length} bytes at {@code offset} of an open file descriptor, which may then be closed. */
  public static Model fromDescriptor(int descriptor, long offset, long length) {
    return fromDescriptor(descriptor, offset, length, new ModelOptions());
  }

  /** As {@link #fromDescriptor(int, long, long)}, with options. */
  public static Model fromDescriptor(int descriptor, long offset, long length, ModelOptions options) {
    try (Handle settings = options.toNative()) {
      return new Model(nativeFromDescriptor(settings, descriptor, offset, length), settings);
    }
  }

  /** Maps an asset straight from the APK. One that the build has compressed is copied into memory. */
  public static Model fromAsset(AssetManager assets, String name) {
    return fromAsset(assets, name, new ModelOptions());
  }

  /** As {@link #fromAsset(AssetManager, String)}, with options. */
  public static Model fromAsset(AssetManager assets, String name, ModelOptions options) {
    try {
      try (AssetFileDescriptor asset = assets.openFd(name)) {
        int descriptor = asset.getParcelFileDescriptor().getFd();
        return fromDescriptor(descriptor, asset.getStartOffset(), asset.getLength(), options);
      } catch (FileNotFoundException compressedOrMissing) {
        try (InputStream stream = assets.open(name)) {
          return fromBuffer(ByteBuffer.wrap(readAll(stream)), options);
        }
      }
    } catch (IOException error) {
      throw new SerinException.Io("cannot read the asset '" + name + "': " + error);
    }
  }

  /** Loads from a URL or a path, on this thread. HTTP needs the {@code INTERNET} permission. */
  public static Model fromUrl(String url, ModelOptions options) {
    try (Handle token = new Task.Token().handle) {
      return fromUrl(Utf8.encode(url), options.toNative(), token);
    }
  }

  /** Starts to load from a URL or a path in the background. */
  public static Task<Model> loadAsync(String url, ModelOptions options) {
    byte[] encoded = Utf8.encode(url);
    Handle settings = options.toNative();
    Task.Token token = new Task.Token();
    Callable<Model> load =
        new Callable<Model>() {
          @Override
          public Model call() {
            return fromUrl(encoded, settings, token.handle);
          }
        };
    return Task.start(load, token);
  }

  /** For a TensorFlow graph, the format's versions as {@code producer.minConsumer}; null for other models. */
  public String getVersion() {
    byte[] version = nativeVersion(handle);
    return version == null ? null : Utf8.decode(version);
  }

  /** The names of the model's entry points. Many models have none. */
  public List<String> getSignatures() {
    List<String> names = new ArrayList<>();
    for (MessageReader message = new MessageReader(nativeSignatures(handle)); message.hasNext(); ) {
      names.add(message.nextString());
    }
    return Collections.unmodifiableList(names);
  }

  /** A copy of a blob that the file carries beside the graph, such as {@code TFLITE_METADATA}; null if it has none. */
  public byte[] metadata(String name) {
    return nativeMetadata(handle, Utf8.encode(name));
  }

  /** A copy of the weights, or another constant, with this name. */
  public Tensor constant(String name) {
    return new MessageReader(nativeConstant(handle, Utf8.encode(name))).nextTensor();
  }

  /** Lets go of the model. Closing it again does nothing. */
  @Override
  public void close() {
    handle.close();
  }

  private static Model fromUrl(byte[] url, Handle options, Handle token) {
    try (Handle settings = options) {
      return new Model(nativeFromUrl(settings, url, token), settings);
    }
  }

  private static byte[] readAll(InputStream stream) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream(stream.available());
    byte[] chunk = new byte[1 << 16];
    for (int count; (count = stream.read(chunk)) >= 0; ) {
      bytes.write(chunk, 0, count);
    }
    return bytes.toByteArray();
  }

  private static native long nativeFromFile(Handle options, byte[] path);

  private static native long nativeFromMemory(Handle options, Object base, boolean isDirect, long size);

  private static native long nativeFromDescriptor(Handle options, int descriptor, long offset, long length);

  private static native long nativeFromUrl(Handle options, byte[] url, Handle token);

  private static native byte[] nativeVersion(Handle model);

  private static native byte[] nativeSignatures(Handle model);

  private static native byte[] nativeConstant(Handle model, byte[] name);

  private static native byte[] nativeMetadata(Handle model, byte[] name);
}
