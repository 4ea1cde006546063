package dev.serin;

import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URL;
import java.util.Map;

/** HTTP through the platform's client, which brings its TLS, its proxies and the app's network security settings. */
final class HttpClient implements LoadHandler {
  @Override
  public boolean matches(String url) {
    return true;
  }

  @Override
  public Response open(String url, Map<String, String> headers, int timeoutMillis) throws IOException {
    HttpURLConnection connection = (HttpURLConnection) new URL(url).openConnection();
    // The native side follows redirects, and decides which of them the headers may follow.
    connection.setInstanceFollowRedirects(false);
    connection.setConnectTimeout(timeoutMillis);
    connection.setReadTimeout(timeoutMillis);
    for (Map.Entry<String, String> header : headers.entrySet()) {
      connection.setRequestProperty(header.getKey(), header.getValue());
    }
    int status = connection.getResponseCode();
    if (status / 100 == 2) {
      return Response.of(connection.getInputStream(), connection.getContentLength());
    }
    String location = connection.getHeaderField("Location");
    String reason = connection.getResponseMessage();
    connection.disconnect();
    if (status / 100 == 3 && location != null) {
      return Response.redirect(location);
    }
    throw new IOException("HTTP " + status + (reason == null ? "" : " " + reason));
  }
}
