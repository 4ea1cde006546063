package dev.serin;

import java.io.IOException;
import java.io.InputStream;
import java.util.Map;
import java.util.Objects;

/** Fetches the files of models from one kind of place. Serin calls it on threads of its own, several at once. */
public interface LoadHandler {
  /** Whether this is the handler for {@code url}. */
  boolean matches(String url);

  /** Opens one file. {@code timeoutMillis} is how long to wait for a connection or for the next bytes. */
  Response open(String url, Map<String, String> headers, int timeoutMillis) throws IOException;

  /** A file's contents, or where else it is. */
  final class Response {
    final InputStream stream;
    final long size;
    final String location;

    private Response(InputStream stream, long size, String location) {
      this.stream = stream;
      this.size = size;
      this.location = location;
    }

    /** Contents that Serin reads and closes. A {@code size} that is not negative gives the progress its scale. */
    public static Response of(InputStream stream, long size) {
      return new Response(Objects.requireNonNull(stream, "stream"), size, null);
    }

    /** Has Serin ask for {@code location}, which may be relative; without the headers if it has another origin. */
    public static Response redirect(String location) {
      return new Response(null, -1, Objects.requireNonNull(location, "location"));
    }
  }
}
