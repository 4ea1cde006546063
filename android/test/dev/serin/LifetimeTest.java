package dev.serin;

import static dev.serin.Fixtures.*;
import static org.junit.Assert.*;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.After;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.Timeout;

/** Threads, and closing in any order. */
public class LifetimeTest {
  @Rule public final Timeout againstHangs = Timeout.seconds(300);
  private final ExecutorService threads = Executors.newCachedThreadPool();

  @After
  public void stopThreads() {
    threads.shutdown();
  }

  private static Throwable failureOf(Future<?> call) {
    return assertThrows(ExecutionException.class, call::get).getCause();
  }

  @Test
  public void closesInAnyOrderAndAnyNumberOfTimes() {
    Model model = Model.fromFile(file("digits"));
    Interpreter interpreter = new Interpreter(model);
    Runner signature = interpreter.signature("serving_default");
    Output output = interpreter.output(0);
    model.close();
    model.close();
    assertFails(IllegalStateException.class, "model is closed", () -> new Interpreter(model));
    assertReadsSeven(interpreter);
    interpreter.close();
    interpreter.close();
    interpreter.cancel();
    assertFails(IllegalStateException.class, "interpreter is closed", signature::invoke);
    assertThrows(IllegalStateException.class, output::toFloatArray);
  }

  @Test
  public void threadsShareAModel() throws Exception {
    try (Model model = Model.fromFile(file("digits"))) {
      Runnable work =
          () -> {
            try (Interpreter interpreter = new Interpreter(model, new InterpreterOptions().setThreads(2))) {
              assertReadsSeven(interpreter);
            }
          };
      for (Future<?> call : List.of(threads.submit(work), threads.submit(work), threads.submit(work))) {
        call.get();
      }
    }
  }

  @Test
  public void cancelStopsAnEndlessLoopAndASecondThreadIsRefused() throws Exception {
    try (Interpreter it = interpreter("endless")) {
      it.input(0).setScalar(true);
      // Whichever enters first runs for ever, and the other is refused.
      Future<?> first = threads.submit(it::invoke);
      Future<?> second = threads.submit(it::invoke);
      while (!first.isDone() && !second.isDone()) {
        Thread.sleep(1);
      }
      Future<?> running = first.isDone() ? second : first;
      assertTrue(failureOf(running == first ? second : first) instanceof SerinException.Busy);
      while (!running.isDone()) {
        it.cancel();
        Thread.sleep(1);
      }
      assertTrue(failureOf(running) instanceof SerinException.Cancelled);
      it.input(0).setScalar(false);
      it.invoke();
    }
  }

  @Test
  public void closeStopsARunAtAnyMoment() throws Exception {
    for (int i = 0; i < 50; i++) {
      Interpreter it = interpreter("endless");
      it.input(0).setScalar(true);
      Future<?> running = threads.submit(it::invoke);
      Thread.sleep(i % 3);
      it.close();
      Throwable failure = failureOf(running);
      assertTrue(failure instanceof SerinException.Cancelled || failure instanceof IllegalStateException);
    }
  }

  @Test
  public void racingCallsOnlyEverThrow() throws Exception {
    for (int round = 0; round < 10; round++) {
      Interpreter it = interpreter("arithmetic");
      Input x = it.input(0);
      Output y = it.output(0);
      List<Future<?>> racers = new ArrayList<>();
      for (int racer = 0; racer < 3; racer++) {
        Random random = new Random(3 * round + racer);
        racers.add(threads.submit(() -> race(it, x, y, random)));
      }
      for (Future<?> racer : racers) {
        racer.get();
      }
    }
  }

  private static void race(Interpreter it, Input x, Output y, Random random) {
    for (int step = 0; step < 200; step++) {
      int rows = random.nextInt(50);
      Runnable[] calls = {
        () -> x.set(direct(8 * rows), rows, 2), it::invoke, it::cancel, y::toFloatArray, () -> y.copyTo(direct(8 * rows))
      };
      try {
        calls[random.nextInt(calls.length)].run();
      } catch (SerinException | IllegalStateException expected) {
        assertNotEquals(expected.getMessage(), SerinException.class, expected.getClass());
      }
    }
    it.close();
  }

  @Test
  public void anInterpreterThatIsNeverClosedIsFreed() throws Exception {
    CustomOperator.Factory factory =
        new CustomOperator.Factory() {
          @Override
          public CustomOperator create(byte[] options) {
            return inputs -> inputs;
          }
        };
    WeakReference<Object> heldByNativeCode = new WeakReference<>(factory);
    interpreter("custom", new InterpreterOptions().setResolver(new Resolver().add("Scale", factory))).invoke();
    factory = null;
    for (int i = 0; i < 500 && heldByNativeCode.get() != null; i++) {
      System.gc();
      Thread.sleep(10);
    }
    assertNull(heldByNativeCode.get());
  }
}
