package dev.serin;

import static dev.serin.Fixtures.*;
import static org.junit.Assert.*;

import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.junit.Test;

/** Long use must leave memory flat, and no thread or descriptor behind. .ci/slow/60-soak runs this with a fixed heap. */
public class Soak {
  private static final int THREADS = 4;
  private static final int INVOKES = 1_000_000;
  private static final int ROUNDS = 10_000;
  private static final int MOST_BATCH = 40;

  private record Usage(long residentKib, long threads, int descriptors) {}

  @Test
  public void longUseLeavesNothingBehind() throws Exception {
    try (Model digits = Model.fromFile(file("digits"))) {
      Usage before = soak(digits, 10);
      Usage after = soak(digits, 1);
      System.out.println("Java, warm: " + before + "\nJava, soaked: " + after);
      assertTrue(after.threads <= before.threads && after.descriptors <= before.descriptors);
      assertTrue(after.residentKib <= before.residentKib + 8192);
    }
  }

  private static Usage soak(Model digits, int divisor) throws Exception {
    ExecutorService threads = Executors.newCachedThreadPool();
    Callable<Void> work =
        () -> {
          try (Interpreter interpreter = new Interpreter(digits)) {
            for (int i = 0; i < INVOKES / THREADS / divisor; i++) {
              readDigits(interpreter, 1);
            }
          }
          for (int round = 0; round < ROUNDS / THREADS / divisor; round++) {
            comeAndGo(digits, round, threads);
          }
          return null;
        };
    for (Future<Void> done : threads.invokeAll(Collections.nCopies(THREADS, work))) {
      done.get();
    }
    threads.shutdown();
    assertTrue(threads.awaitTermination(1, TimeUnit.MINUTES));
    // Java counts a thread as ended a moment before the system does.
    Thread.sleep(1000);
    return new Usage(status("VmRSS:"), status("Threads:"), new File("/proc/self/fd").list().length);
  }

  private static void readDigits(Interpreter interpreter, int batch) {
    interpreter.input(0).set(new float[batch * 64], batch, 8, 8, 1);
    interpreter.invoke();
    float total = 0;
    for (float probability : interpreter.output(0).toFloatArray()) {
      total += probability;
    }
    assertEquals(batch, total, 0.01);
  }

  private static void comeAndGo(Model shared, int round, ExecutorService threads) {
    InterpreterOptions options = new InterpreterOptions().setThreads(2);
    try (Model own = Model.fromFile(file("digits"));
        Interpreter interpreter = new Interpreter(round % 2 == 0 ? own : shared, options)) {
      readDigits(interpreter, 1 + round % MOST_BATCH);
      readDigits(interpreter, MOST_BATCH);
    }
    Future<?> running;
    try (Interpreter endless = interpreter("endless")) {
      endless.input(0).setScalar(true);
      running = threads.submit(endless::invoke);
      // Closing cancels too.
      while (round % 2 == 0 && !running.isDone()) {
        endless.cancel();
        Thread.yield();
      }
    }
    Throwable failure = assertThrows(ExecutionException.class, running::get).getCause();
    assertTrue(failure instanceof SerinException.Cancelled || failure instanceof IllegalStateException);
  }

  private static long status(String key) throws Exception {
    String line = Files.readAllLines(Path.of("/proc/self/status")).stream().filter(it -> it.startsWith(key)).findAny().get();
    return Long.parseLong(line.replaceAll("\\D", ""));
  }
}
