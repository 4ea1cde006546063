package dev.serin;

import static dev.serin.Fixtures.assertFails;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpHandler;
import com.sun.net.httpserver.HttpServer;
import java.io.ByteArrayInputStream;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import org.junit.After;
import org.junit.Test;

public final class LoadingTest {
  private final List<HttpServer> servers = new ArrayList<>();

  @After
  public void stopServers() {
    servers.forEach(server -> server.stop(0));
  }

  private String serve(HttpHandler handler) throws IOException {
    HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
    server.createContext("/", handler);
    server.start();
    servers.add(server);
    return "http://127.0.0.1:" + server.getAddress().getPort();
  }

  private static byte[] stored(String url) throws IOException {
    return Files.readAllBytes(new File(System.getenv("SERIN_TEST_MODELS"), new File(url).getName()).toPath());
  }

  private static void send(HttpExchange exchange, int status, byte[] body) throws IOException {
    exchange.sendResponseHeaders(status, body.length == 0 ? -1 : body.length);
    exchange.getResponseBody().write(body);
    exchange.close();
  }

  private static void assertComputes(Model model) throws Exception {
    try (Interpreter interpreter = new Interpreter(model)) {
      interpreter.input("x").set(new float[] {1, 2});
      interpreter.invokeAsync().get();
      assertArrayEquals(new float[] {7, 6}, interpreter.output("y").toFloatArray(), 0);
    }
  }

  @Test
  public void loadsOverHttpAndKeepsCredentialsFromOtherOrigins() throws Exception {
    List<String> own = new CopyOnWriteArrayList<>();
    List<String> foreign = new CopyOnWriteArrayList<>();
    String mirror = serve(exchange -> {
      foreign.add(exchange.getRequestHeaders().getFirst("Authorization"));
      send(exchange, 200, stored(exchange.getRequestURI().getPath()));
    });
    String home = serve(exchange -> {
      own.add(exchange.getRequestHeaders().getFirst("Authorization"));
      exchange.getResponseHeaders().set("Location", mirror + exchange.getRequestURI().getPath());
      send(exchange, 302, new byte[0]);
    });
    List<Double> fractions = new ArrayList<>();
    ModelOptions options = new ModelOptions().setCredentials("a", "b").setProgressListener((f, n) -> fractions.add(f));
    try (Model model = Model.loadAsync(home + "/model.json", options).get()) {
      assertEquals("175.12", model.getVersion());
      assertComputes(model);
    }
    assertEquals(List.of("Basic YTpi", "Basic YTpi", "Basic YTpi"), own);
    assertEquals(3, foreign.size());
    foreign.forEach(header -> assertNull(header));
    assertEquals(1, fractions.get(fractions.size() - 1), 0);
  }

  @Test
  public void anOnnxModelBringsItsExternalData() throws Exception {
    String home = serve(exchange -> send(exchange, 200, stored(exchange.getRequestURI().getPath())));
    try (Model remote = Model.fromUrl(home + "/model.onnx", new ModelOptions());
        Model local = Model.fromFile(new File(System.getenv("SERIN_TEST_MODELS"), "model.onnx"))) {
      assertComputes(remote);
      assertComputes(local);
    }
  }

  @Test
  public void anHttpErrorNamesTheFile() throws IOException {
    String home = serve(exchange -> send(exchange, 404, new byte[0]));
    assertFails(SerinException.Io.class, "a.pb", () -> Model.fromUrl(home + "/a.pb", new ModelOptions()));
    assertFails(SerinException.Io.class, "HTTP 404", () -> Model.fromUrl(home + "/a.pb", new ModelOptions()));
  }

  @Test
  public void oneHandlerTakesEachUrl() throws Exception {
    LoadHandler store = new LoadHandler() {
      @Override
      public boolean matches(String url) {
        return url.startsWith("store:");
      }

      @Override
      public Response open(String url, Map<String, String> headers, int timeoutMillis) throws IOException {
        return Response.of(new ByteArrayInputStream(stored(url)), -1);
      }
    };
    ModelOptions options = new ModelOptions().addHandler("store", store);
    try (Model model = Model.fromUrl("store://a/model.json", options)) {
      assertComputes(model);
    }
    options.addHandler("twin", store);
    assertFails(SerinException.InvalidArgument.class, "twin", () -> Model.fromUrl("store://a/model.json", options));
  }

  @Test
  public void aFileIsReadOnOneThreadWhichThenEnds() throws Exception {
    Set<Thread> threads = ConcurrentHashMap.newKeySet();
    ReentrantLock lock = new ReentrantLock();
    LoadHandler locking = new LoadHandler() {
      @Override
      public boolean matches(String url) {
        return url.startsWith("store:");
      }

      @Override
      public Response open(String url, Map<String, String> headers, int timeoutMillis) throws IOException {
        lock.lock();
        ByteArrayInputStream inSmallChunks = new ByteArrayInputStream(stored(url)) {
          @Override
          public int read(byte[] chunk, int offset, int length) {
            threads.add(Thread.currentThread());
            return super.read(chunk, offset, Math.min(length, 100));
          }

          @Override
          public void close() {
            lock.unlock();
          }
        };
        return Response.of(inSmallChunks, -1);
      }
    };
    Model.fromUrl("store://a/digits.tflite", new ModelOptions().addHandler("store", locking)).close();
    assertEquals(1, threads.size());
    assertFalse(lock.isLocked());
    Thread reader = threads.iterator().next();
    reader.join(60_000);
    assertFalse(reader.isAlive());
  }

  @Test
  public void tasksStopWhenCancelled() throws Exception {
    CountDownLatch asked = new CountDownLatch(1);
    Task<Model> load = Model.loadAsync(serve(exchange -> asked.countDown()) + "/model.json", new ModelOptions());
    asked.await();
    assertStops(load);
    try (Interpreter endless = Fixtures.interpreter("endless")) {
      endless.input(0).setScalar(true);
      assertStops(endless.invokeAsync());
      endless.prepare();
    }
  }

  private static void assertStops(Task<?> task) throws InterruptedException {
    CountDownLatch ended = new CountDownLatch(1);
    task.addListener(ended::countDown, Runnable::run);
    assertTrue(task.cancel(true));
    assertTrue(ended.await(20, TimeUnit.SECONDS));
    assertThrows(CancellationException.class, task::get);
  }
}
