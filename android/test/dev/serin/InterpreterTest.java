package dev.serin;

import static dev.serin.Fixtures.*;
import static org.junit.Assert.*;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Map;
import org.junit.Test;

public class InterpreterTest {
  private static Interpreter withScale(CustomOperator.Factory factory) {
    return interpreter("custom", new InterpreterOptions().setResolver(new Resolver().add("Scale", factory)));
  }

  @Test
  public void predictWantsExactlyTheInputs() {
    try (Model model = Model.fromFile(file("arithmetic")); Interpreter it = new Interpreter(model)) {
      Tensor x = Tensor.of(new float[] {1, 1}, 1, 2);
      assertArrayEquals(new float[] {20, 30}, it.predict(x).get(0).toFloatArray(), 0);
      assertArrayEquals(new float[] {20, 30}, it.predict(Map.of("x", x)).get(0).toFloatArray(), 0);
      assertFails(SerinException.InvalidArgument.class, "'x'", () -> it.predict());
      assertFails(SerinException.class, "'x'", () -> it.predict(x, x));
      assertFails(SerinException.NotFound.class, "'x'", () -> it.predict(Map.of("y", x)));
      assertArrayEquals(new float[] {1, 2}, model.constant("bias").toFloatArray(), 0);
      assertFails(SerinException.NotFound.class, "not a constant", () -> model.constant("sum"));
    }
  }

  @Test
  public void signaturesShareState() {
    try (Interpreter counter = interpreter("counter")) {
      Runner add = counter.signature("add");
      Runner read = counter.signature("read");
      add.input("amount").setScalar(2);
      add.invoke();
      read.invoke();
      add.invoke();
      assertEquals(2, read.output("total").toFloatArray()[0], 0);
      assertEquals(4, add.output("total").toFloatArray()[0], 0);
      assertFails(SerinException.NotFound.class, "'add', 'read'", () -> counter.signature("other"));
      counter.resetState();
      read.invoke();
      assertEquals(0, read.output(0).toFloatArray()[0], 0);
    }
  }

  @Test
  public void anOutputIsCarriedIntoInputs() {
    try (Interpreter it = interpreter("running_sum");
        Interpreter other = interpreter("running_sum")) {
      Runner twice = it.signature("double");
      it.output("total").carryTo(it.input("sum"));
      it.output("total").carryTo(twice.input("sum"));
      it.input("amount").set(new float[] {1, 2});
      it.invoke();
      it.invoke();
      twice.invoke();
      assertArrayEquals(new float[] {4, 8}, twice.output(0).toFloatArray(), 0);
      assertFails(SerinException.InvalidArgument.class, "another", () -> it.output(0).carryTo(other.input(0)));
    }
  }

  @Test
  public void optionsChooseWhatRuns() {
    InterpreterOptions options = new InterpreterOptions().setThreads(2).setIsa("scalar").setHalfPrecision(true);
    try (Interpreter it = interpreter("arithmetic", options.setSignature("serving_default").addFetch("sum"))) {
      it.prepare();
      assertArrayEquals(new int[] {1, 2}, it.output("sum").getShape());
      it.invoke();
      assertArrayEquals(new float[] {1, 2}, it.output(0).toFloatArray(), 0);
    }
    try (Interpreter it = interpreter("arithmetic", new InterpreterOptions().addFeed("sum"))) {
      it.input("sum").set(new float[] {3, 4}, 1, 2);
      it.invoke();
      assertArrayEquals(new float[] {30, 40}, it.output(0).toFloatArray(), 0);
    }
    InterpreterOptions negative = new InterpreterOptions().setThreads(-1);
    assertFails(SerinException.InvalidArgument.class, "threads", () -> interpreter("digits", negative));
  }

  @Test
  public void runsTheAppsOperator() {
    CustomOperator.Factory scale =
        options -> {
          float factor = ByteBuffer.wrap(options).order(ByteOrder.LITTLE_ENDIAN).getFloat();
          return inputs -> {
            float[] values = inputs[0].toFloatArray();
            for (int i = 0; i < values.length; i++) {
              values[i] *= factor;
            }
            return new Tensor[] {Tensor.of(values, inputs[0].getShape())};
          };
        };
    try (Interpreter it = withScale(scale)) {
      it.input(0).set(new float[] {1, 2, 3});
      System.gc();
      it.invoke();
      assertArrayEquals(new float[] {3, 6, 9}, it.output(0).toFloatArray(), 0);
    }
  }

  @Test
  public void keepsWhatTheAppsOperatorThrows() {
    IOException cause = new IOException("no luck");
    CustomOperator.Factory refusing = options -> { throw cause; };
    assertSame(cause, assertFails(SerinException.Callback.class, "no luck", () -> withScale(refusing)).getCause());
    assertFails(SerinException.Callback.class, "null", () -> withScale(options -> null));
    try (Interpreter it = withScale(options -> inputs -> { throw cause; })) {
      assertSame(cause, assertFails(SerinException.Callback.class, "Scale", it::invoke).getCause());
    }
  }

  @Test
  public void checksWhatTheAppsOperatorReturns() {
    Tensor[][] wrong = {null, {}, {null}, {Tensor.of(new int[1], 1)}};
    for (Tensor[] outputs : wrong) {
      try (Interpreter it = withScale(options -> inputs -> outputs)) {
        assertFails(SerinException.class, "Scale", it::invoke);
      }
    }
  }

  @Test
  public void anOperatorMayCallAndCloseItsOwnInterpreter() {
    Interpreter[] own = new Interpreter[1];
    CustomOperator meddler =
        inputs -> {
          assertThrows(SerinException.Busy.class, own[0]::invoke);
          own[0].close();
          return inputs;
        };
    own[0] = withScale(options -> meddler);
    assertThrows(SerinException.Cancelled.class, own[0]::invoke);
    assertThrows(IllegalStateException.class, own[0]::invoke);
  }
}
