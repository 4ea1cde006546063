package dev.serin;

import static dev.serin.Fixtures.*;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.*;

import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.function.Function;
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

  /** What an app's class often is: the owner of an object, and the code that the object calls. */
  private static final class Owner implements CustomOperator, Stage, ProgressListener {
    Object owned;

    Resolver resolver(String name) {
      return new Resolver().add(name, options -> this);
    }

    @Override
    public Tensor[] evaluate(Tensor[] inputs) {
      return inputs;
    }

    @Override
    public void apply(StageCall call) {
      call.runDefault();
    }

    @Override
    public void onProgress(double fraction, long bytes) {}
  }

  private static final String CUSTOM_LAYER =
      "{\"class_name\": \"Own\", \"config\": {\"batch_input_shape\": [1, 2]}}";

  private static Model withCustomLayer(Resolver objects) {
    ByteBuffer config = ByteBuffer.wrap(CUSTOM_LAYER.getBytes(UTF_8));
    return Model.fromBuffer(config, new ModelOptions().setCustomObjects(objects));
  }

  private static void assertCollected(WeakReference<?> reference) throws InterruptedException {
    for (int i = 0; i < 500 && reference.get() != null; i++) {
      System.gc();
      Thread.sleep(10);
    }
    assertNull(reference.get());
  }

  /** The object works after a collection, and goes with its owner, though nothing closes it. */
  private static <T> void assertLivesAsLongAsItsOwner(Function<Owner, T> create, Consumer<T> use) throws Exception {
    Owner owner = new Owner();
    WeakReference<Owner> reference = new WeakReference<>(owner);
    T owned = create.apply(owner);
    owner.owned = owned;
    owner = null;
    System.gc();
    use.accept(owned);
    owned = null;
    assertCollected(reference);
  }

  @Test
  public void anOperatorMayReferBackToItsInterpreter() throws Exception {
    assertLivesAsLongAsItsOwner(
        owner -> interpreter("custom", new InterpreterOptions().setResolver(owner.resolver("Scale"))),
        Interpreter::invoke);
  }

  @Test
  public void aCustomLayerMayReferBackToWhatUsesIt() throws Exception {
    Consumer<Model> run = model -> new Interpreter(model).invoke();
    assertLivesAsLongAsItsOwner(owner -> withCustomLayer(owner.resolver("Own")), run);
    assertLivesAsLongAsItsOwner(owner -> KerasLayer.fromJson(CUSTOM_LAYER, owner.resolver("Own")).build(), run);
    assertLivesAsLongAsItsOwner(owner -> new Interpreter(withCustomLayer(owner.resolver("Own"))), Interpreter::invoke);
  }

  @Test
  public void aStageMayReferBackToItsPipeline() throws Exception {
    Model bundle = Model.fromFile(file("bundle"));
    assertLivesAsLongAsItsOwner(
        owner -> new Pipeline(bundle, new PipelineOptions().setSignature("own").addStage("own", owner)),
        pipeline -> pipeline.run(new Frame(Frame.Format.GRAY, 1, 1, new byte[1])));
  }

  @Test
  public void aListenerMayReferBackToItsModel() throws Exception {
    assertLivesAsLongAsItsOwner(
        owner -> Model.fromUrl(file("digits").getPath(), new ModelOptions().setProgressListener(owner)),
        Model::getSignatures);
  }

  @Test
  public void aModelLetsGoOfAClosedInterpretersOperators() throws Exception {
    List<WeakReference<Owner>> made = new ArrayList<>();
    CustomOperator.Factory factory =
        options -> {
          Owner operator = new Owner();
          made.add(new WeakReference<>(operator));
          return operator;
        };
    try (Model model = withCustomLayer(new Resolver().add("Own", factory))) {
      new Interpreter(model).close();
      assertCollected(made.get(made.size() - 1));
      new Interpreter(model).invoke();
    }
  }
}
