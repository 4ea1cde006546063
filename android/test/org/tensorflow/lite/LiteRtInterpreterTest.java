package org.tensorflow.lite;

import static dev.serin.Fixtures.assertFails;
import static dev.serin.Fixtures.direct;
import static org.junit.Assert.*;
import static org.tensorflow.lite.Models.*;

import dev.serin.Fixtures;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.Timeout;

/** Loading, shapes, signatures, state and threads. */
public class LiteRtInterpreterTest {
  @Rule public final Timeout againstHangs = Timeout.seconds(300);

  private static CompletableFuture<Void> start(Runnable work) {
    return CompletableFuture.runAsync(work, task -> new Thread(task).start());
  }

  private static Throwable failureOf(CompletableFuture<?> call) {
    return assertThrows(ExecutionException.class, call::get).getCause();
  }

  @Test
  public void aModelsBufferIsReadWhole() throws IOException {
    byte[] file = Fixtures.bytes("digits");
    ByteBuffer neverRewound = direct(file.length).put(file);
    try (InterpreterApi it = InterpreterApi.create(neverRewound, null)) {
      ByteBuffer image = direct(4 * 64);
      image.asFloatBuffer().put(Fixtures.seven());
      float[][] probabilities = new float[1][10];
      it.run(image, probabilities);
      assertTrue(probabilities[0][7] > 0.9);
    }
    assertRefused("direct ByteBuffer", () -> new Interpreter(ByteBuffer.wrap(file)));
  }

  @Test
  public void aModelThatCannotRunIsRefused() {
    assertRefused("not a valid TensorFlow Lite model", () -> new Interpreter(direct(64)));
    assertRefused("absent.tflite", () -> open("absent"));
    assertFails(IllegalStateException.class, "Unheard", () -> open("missing"));
  }

  @Test
  public void describesItsTensors() {
    try (Interpreter it = open("arithmetic")) {
      Tensor product = it.getOutputTensor(it.getOutputIndex("product"));
      assertEquals("product", product.name());
      assertEquals(4, product.index());
      assertEquals(DataType.FLOAT32, product.dataType());
      assertArrayEquals(new int[] {1, 2}, product.shape());
      assertArrayEquals(new int[] {-1, 2}, product.shapeSignature());
      assertEquals(List.of(2, 2, 8), List.of(product.numDimensions(), product.numElements(), product.numBytes()));
      assertEquals(0, product.quantizationParams().getScale(), 0);
      assertRefused("indexes are {x=0}", () -> it.getInputIndex("a"));
    }
    try (Interpreter it = open("quantized")) {
      assertEquals(DataType.INT8, it.getInputTensor(0).dataType());
      assertEquals(0.5, it.getInputTensor(0).quantizationParams().getScale(), 0);
      assertEquals(1, it.getInputTensor(0).quantizationParams().getZeroPoint());
    }
  }

  @Test
  public void outputsFollowAResizeOnceTensorsAreAllocated() {
    try (Interpreter it = open("arithmetic")) {
      Tensor product = it.getOutputTensor(0);
      assertRefused("[-1, 2] cannot become [3, 1]", () -> it.resizeInput(0, new int[] {3, 1}, true));
      assertRefused("cannot become [2]", () -> it.resizeInput(0, new int[] {2}, true));
      assertRefused("cannot be -1", () -> it.resizeInput(0, new int[] {-1, 2}));
      it.resizeInput(0, new int[] {3, 2}, true);
      assertArrayEquals(new int[] {3, 2}, it.getInputTensor(0).shape());
      assertArrayEquals(new int[] {1, 2}, product.shape());
      it.allocateTensors();
      assertArrayEquals(new int[] {3, 2}, product.shape());

      it.resizeInput(0, new int[] {5});
      assertFails(IllegalStateException.class, "tensor allocations", it::allocateTensors);
      assertFails(IllegalStateException.class, "tensor allocations", () -> it.run(direct(20), null));
      it.run(new float[2][2], new float[2][2]);
    }
  }

  @Test
  public void anOutputsSizeMayDependOnTheData() {
    try (Interpreter it = open("positions")) {
      Tensor found = it.getOutputTensor(0);
      assertArrayEquals(new int[] {1, 1}, found.shape());
      long[][] two = new long[2][1];
      it.run(new boolean[] {false, true, false, true}, two);
      assertArrayEquals(new long[][] {{1}, {3}}, two);
      it.run(new boolean[4], direct(32));
      assertArrayEquals(new int[] {0, 1}, found.shape());
      assertEquals(0, found.asReadOnlyBuffer().capacity());
      assertRefused("precise is float64", () -> it.getInputTensor(1));
    }
  }

  @Test
  public void aSignatureOfThePrimaryGraphSharesItsTensors() {
    try (Interpreter it = open("arithmetic")) {
      assertSame(it.getInputTensor(0), it.getInputTensorFromSignature("a", null));
      it.resizeInput(0, new int[] {2, 2});
      float[][] result = new float[2][2];
      it.runSignature(Map.of("a", direct(16)), Map.of("result", result));
      assertArrayEquals(new float[][] {{10, 20}, {10, 20}}, result);
      assertRefused("input x not found", () -> it.getInputTensorFromSignature("x", null));
      assertRefused("(null)", () -> it.getOutputTensorFromSignature(null, null));
    }
  }

  @Test
  public void eachOtherSignatureHasTensorsOfItsOwn() {
    try (Interpreter it = open("running_sum")) {
      assertArrayEquals(new String[] {"add", "double"}, it.getSignatureKeys());
      assertArrayEquals(new String[] {"amount", "sum"}, it.getSignatureInputs("add"));
      assertArrayEquals(new String[] {"doubled"}, it.getSignatureOutputs("double"));
      float[] doubled = new float[3];
      it.runSignature(Map.of("sum", new float[] {1, 2, 3}), Map.of("doubled", doubled), "double");
      assertArrayEquals(new float[] {2, 4, 6}, doubled, 0);
      assertArrayEquals(new int[] {2}, it.getInputTensorFromSignature("sum", "add").shape());
      assertEquals(-1, it.getOutputTensorFromSignature("doubled", "double").index());
      assertRefused("Signature half not found", () -> it.getSignatureInputs("half"));
      assertRefused("[add, double]", () -> it.runSignature(Map.of("sum", doubled), Map.of()));
    }
  }

  @Test
  public void aResetClearsRecurrentStateAndKeepsVariables() {
    try (Interpreter it = open("leaky_sum")) {
      float[][] one = {{1}};
      float[][] state = new float[1][1];
      it.run(one, state);
      it.run(one, state);
      assertEquals(1.75, state[0][0], 0);
      it.resetVariableTensors();
      it.run(one, state);
      assertEquals(1, state[0][0], 0);
    }
    try (Interpreter it = open("counter")) {
      float[] total = new float[1];
      it.run(new float[] {3}, null);
      it.resetVariableTensors();
      it.runSignature(Map.of(), Map.of("total", total), "read");
      assertEquals(3, total[0], 0);
    }
  }

  @Test
  public void aRunThatFailsNamesTheCause() {
    try (Interpreter it = open("strings")) {
      Object[] pastTheEnd = {new String[] {"a"}, new int[] {5}};
      assertRefused("GATHER", () -> it.runForMultipleInputsOutputs(pastTheEnd, Map.of()));
    }
  }

  @Test
  public void aCancelLastsUntilItIsLifted() throws Exception {
    try (Interpreter it = open("endless", new Interpreter.Options().setCancellable(true))) {
      CompletableFuture<Void> running = start(() -> it.run(true, null));
      for (int i = 0; i < 20; i++) {
        assertEquals(1, it.getOutputTensor(0).numBytes());
        Thread.sleep(1);
      }
      it.setCancelled(true);
      assertTrue(failureOf(running) instanceof IllegalArgumentException);
      assertRefused("cancel", () -> it.run(false, null));
      it.setCancelled(false);
      it.run(false, null);
    }
    try (Interpreter it = open("endless")) {
      assertFails(IllegalStateException.class, "setCancellable", () -> it.setCancelled(true));
    }
  }

  @Test
  public void aCloseStopsARunAtAnyMoment() throws Exception {
    for (int i = 0; i < 20; i++) {
      Interpreter it = open("endless", new Interpreter.Options().setCancellable(i % 2 == 0));
      CompletableFuture<Void> running = start(() -> it.run(true, null));
      Thread.sleep(i % 3);
      it.close();
      it.close();
      Throwable failure = failureOf(running);
      assertTrue(failure instanceof IllegalArgumentException || failure instanceof IllegalStateException);
      assertFails(IllegalStateException.class, "closed", it::getInputTensorCount);
    }
  }

  @Test
  public void threadsThatShareAnInterpreterEachGetTheirOwnResult() throws Exception {
    try (Interpreter it = open("arithmetic")) {
      CompletableFuture.allOf(start(() -> runRows(it, 1)), start(() -> runRows(it, 2))).get();
    }
  }

  private static void runRows(Interpreter it, int rows) {
    float[][] x = new float[rows][2];
    float[][] product = new float[rows][2];
    for (int i = 0; i < 200; i++) {
      x[0][0] = 1000 * rows + i;
      it.run(x, product);
      assertEquals(10 * (x[0][0] + 1), product[0][0], 0);
    }
  }
}
