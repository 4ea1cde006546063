package dev.serin;

import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;

/** What the native side calls to reach a load handler. Each file has a fork of the handler's bridge. */
@UsedByNative
final class LoadBridge {
  private final LoadHandler handler;
  private InputStream stream;
  private byte[] chunk;

  LoadBridge(LoadHandler handler) {
    this.handler = handler;
  }

  @UsedByNative
  private Object fork() {
    return new LoadBridge(handler);
  }

  @UsedByNative
  private byte[] matches(byte[] url) {
    try {
      return Callbacks.success().putInt(handler.matches(Utf8.decode(url)) ? 1 : 0).toBytes();
    } catch (Throwable thrown) {
      return Callbacks.failure(thrown);
    }
  }

  /** Answers whether the file is here, and then with its size as text or else with its location. */
  @UsedByNative
  private byte[] open(byte[] message) {
    try {
      MessageReader request = new MessageReader(message);
      String url = request.nextString();
      int timeoutMillis = request.nextInt();
      Map<String, String> headers = new LinkedHashMap<>();
      while (request.hasNext()) {
        headers.put(request.nextString(), request.nextString());
      }
      LoadHandler.Response response = handler.open(url, headers, timeoutMillis);
      stream = response.stream;
      chunk = new byte[1 << 16];
      String detail = stream == null ? response.location : Long.toString(response.size);
      return Callbacks.success().putInt(stream == null ? 0 : 1).putString(detail).toBytes();
    } catch (Throwable thrown) {
      return Callbacks.failure(thrown);
    }
  }

  /** Answers whether there was more to read, and with the bytes. */
  @UsedByNative
  private byte[] read(byte[] unused) {
    try {
      int count = stream.read(chunk);
      return Callbacks.success().putInt(count < 0 ? 0 : 1).putBytes(Arrays.copyOf(chunk, Math.max(count, 0))).toBytes();
    } catch (Throwable thrown) {
      return Callbacks.failure(thrown);
    }
  }

  @UsedByNative
  private byte[] close(byte[] unused) {
    try {
      stream.close();
      return Callbacks.success().toBytes();
    } catch (IOException | RuntimeException thrown) {
      return Callbacks.failure(thrown);
    }
  }

  /** What the native side calls to report progress. */
  @UsedByNative
  static final class Progress {
    private final ProgressListener listener;

    Progress(ProgressListener listener) {
      this.listener = listener;
    }

    @UsedByNative
    private byte[] report(byte[] message) {
      try {
        String[] numbers = Utf8.decode(message).split(" ");
        listener.onProgress(Double.parseDouble(numbers[0]), Long.parseLong(numbers[1]));
        return Callbacks.success().toBytes();
      } catch (Throwable thrown) {
        return Callbacks.failure(thrown);
      }
    }
  }
}
