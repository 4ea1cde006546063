package org.tensorflow.lite;

import static dev.serin.Fixtures.direct;
import static org.junit.Assert.*;
import static org.tensorflow.lite.Models.*;

import java.nio.BufferOverflowException;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ReadOnlyBufferException;
import java.nio.ShortBuffer;
import java.util.HashMap;
import java.util.Map;
import org.junit.Test;

/** The arrays, buffers and scalars that go in and come out. */
public class ValuesTest {
  private static final float[][] ONE_ROW = {{1, 2}};

  /** Runs the model that gives back float32, int32, uint8, int64, bool, int16 and int8. */
  private static void echo(Object[] inputs, Object[] outputs) {
    Map<Integer, Object> byPosition = new HashMap<>();
    for (Object output : outputs) {
      byPosition.put(byPosition.size(), output);
    }
    try (Interpreter it = open("scalars")) {
      it.runForMultipleInputsOutputs(inputs, byPosition);
    }
  }

  @Test
  public void nestedArraysOfEveryTypeResizeTheirInputs() {
    Object[] inputs = {
      new float[][][] {{{1, 2}, {3, 4}, {5, 6}}, {{7, 8}, {9, 10}, {11, 12}}},
      new int[][] {{1}, {-2}},
      new byte[] {(byte) 200, 1},
      new long[][] {{1L << 40, -1}},
      new boolean[][] {{true, false}, {false, true}},
      new short[] {-300},
      new byte[][] {{-128, 127}}
    };
    Object[] outputs = {
      new float[2][3][2], new int[2][1], new byte[2], new long[1][2], new boolean[2][2], new short[1], new byte[1][2]
    };
    echo(inputs, outputs);
    assertArrayEquals(inputs, outputs);
  }

  @Test
  public void scalarsGoInBoxedAndComeOutInBuffers() {
    FloatBuffer real = FloatBuffer.allocate(1);
    IntBuffer whole = direct(4).asIntBuffer();
    ByteBuffer level = ByteBuffer.allocate(1);
    LongBuffer large = LongBuffer.allocate(1);
    ByteBuffer flag = direct(1);
    ShortBuffer small = ShortBuffer.allocate(1);
    Object[] inputs = {1.5f, 2, (byte) 3, 4L, true, (short) 6, (byte) 7};
    echo(inputs, new Object[] {real, whole, level, large, flag, small, null});
    Object[] got = {real.get(0), whole.get(0), level.get(0), large.get(0), flag.get(0) == 1, small.get(0), (byte) 7};
    assertArrayEquals(inputs, got);
    assertRefused("to a scalar", () -> echo(inputs, new Object[] {0f}));
  }

  @Test
  public void everyKindOfBufferIsReadWhole() {
    Object[][] sets = {
      {direct(4).asFloatBuffer().put(1), direct(4).asIntBuffer().put(2), direct(1).put((byte) 3),
        direct(8).asLongBuffer().put(4), direct(1), direct(2).asShortBuffer().put((short) 6)},
      {FloatBuffer.allocate(1).put(1), IntBuffer.wrap(new int[] {2}),
        ByteBuffer.wrap(new byte[] {3}).asReadOnlyBuffer(), ByteBuffer.allocateDirect(8).asLongBuffer().put(4),
        ByteBuffer.allocateDirect(1), ShortBuffer.wrap(new short[] {6})}
    };
    for (Object[] inputs : sets) {
      ByteBuffer[] outputs = {direct(4), direct(4), direct(1), direct(8), null, direct(2)};
      echo(inputs, outputs);
      assertEquals(1, outputs[0].getFloat(0), 0);
      assertEquals(2, outputs[1].getInt(0));
      assertEquals(3, outputs[2].get(0));
      assertEquals(4, outputs[3].getLong(0));
      assertEquals(6, outputs[5].getShort(0));
    }
  }

  @Test
  public void positionsMoveAsInLiteRt() {
    try (Interpreter it = open("arithmetic")) {
      ByteBuffer inPlace = direct(8);
      FloatBuffer copied = FloatBuffer.wrap(new float[] {1, 2});
      ByteBuffer output = direct(20);
      it.run(inPlace, output);
      it.run(copied, output);
      assertEquals(0, inPlace.position());
      assertEquals(2, copied.position());
      assertEquals(16, output.position());
      assertEquals(10, output.getFloat(0), 0);
      assertEquals(40, output.getFloat(12), 0);
      assertThrows(BufferOverflowException.class, () -> it.run(inPlace, output));
      assertThrows(ReadOnlyBufferException.class, () -> it.run(inPlace, direct(8).asReadOnlyBuffer()));
    }
  }

  @Test
  public void stringsAreUtf8OrBytes() {
    int[] indices = {1, 0};
    try (Interpreter it = open("strings")) {
      String[] text = new String[2];
      it.runForMultipleInputsOutputs(new Object[] {new String[] {"a\0b", "\uD83D\uDC26"}, indices}, Map.of(0, text));
      assertArrayEquals(new String[] {"\uD83D\uDC26", "a\0b"}, text);
      assertEquals(4 * 4 + 4 + 3, it.getOutputTensor(0).numBytes());

      byte[][] bytes = new byte[2][];
      it.runForMultipleInputsOutputs(new Object[] {new byte[][] {{}, {-1, 0}}, indices}, Map.of(0, bytes));
      assertArrayEquals(new byte[][] {{-1, 0}, {}}, bytes);

      String[][] rows = new String[2][2];
      it.runForMultipleInputsOutputs(new Object[] {new String[][] {{"a", "b"}, {"c", ""}}, indices}, Map.of(0, rows));
      assertArrayEquals(new String[][] {{"c", ""}, {"a", "b"}}, rows);
      assertRefused("is null", () -> it.run(new String[1], null));
    }
  }

  @Test
  public void aValueThatDoesNotFitIsRefusedAndTheInterpreterStillWorks() {
    try (Interpreter it = open("arithmetic")) {
      assertRefused("type FLOAT32 and a Java object of type [[I", () -> it.run(new int[1][2], null));
      assertRefused("type INT64", () -> it.run(ONE_ROW, LongBuffer.allocate(2)));
      assertRefused("cannot resolve DataType of [[D", () -> it.run(new double[1][2], null));
      assertRefused("cannot resolve DataType of [Ljava.lang.Float;", () -> it.run(new Float[] {1f}, null));
      assertRefused("cannot resolve DataType", () -> it.run(DoubleBuffer.allocate(1), null));
      assertRefused("Mismatched lengths (2 and 1) in dimension 1", () -> it.run(new float[][] {{1, 2}, {1}}, null));
      assertRefused("dimension 1 is null", () -> it.run(new float[][] {{1, 2}, null}, null));
      assertRefused("cannot be 0", () -> it.run(new float[0][2], null));
      assertRefused("is null", () -> it.run(null, null));
      assertRefused("(x) with 8 bytes from a Java Buffer with 12 bytes", () -> it.run(direct(12), null));
      assertRefused("(product) with 8 bytes to a Java Buffer with 4", () -> it.run(ONE_ROW, FloatBuffer.allocate(1)));
      assertRefused("shape [1, 2] to a Java object with shape [2]", () -> it.run(ONE_ROW, new float[2]));
      assertRefused("input Tensor index: 1", () -> it.runForMultipleInputsOutputs(new Object[2], Map.of()));
      assertRefused("output Tensor index: 1", () -> it.runForMultipleInputsOutputs(new Object[1], Map.of(1, ONE_ROW)));
      assertRefused("Inputs should not", () -> it.runForMultipleInputsOutputs(new Object[0], Map.of()));
      assertRefused("Outputs should not", () -> it.runForMultipleInputsOutputs(new Object[1], null));
      assertNull(it.getLastNativeInferenceDurationNanoseconds());

      float[][] product = new float[1][2];
      it.run(ONE_ROW, product);
      assertArrayEquals(new float[][] {{20, 40}}, product);
      assertTrue(it.getLastNativeInferenceDurationNanoseconds() > 0);
    }
  }

  @Test
  public void aLentBufferFollowsRunsAndOutlivesItsInterpreter() {
    Interpreter it = open("arithmetic");
    Tensor product = it.getOutputTensor(0);
    it.run(ONE_ROW, null);
    ByteBuffer lent = product.asReadOnlyBuffer();
    assertTrue(lent.isReadOnly());
    assertEquals(40, lent.getFloat(4), 0);
    it.run(new float[][] {{0, 0}}, null);
    assertEquals(20, lent.getFloat(4), 0);
    it.run(new float[3][2], null);
    assertEquals(24, product.asReadOnlyBuffer().capacity());
    it.close();
    assertEquals(20, lent.getFloat(4), 0);
    assertRefused("closed", product::asReadOnlyBuffer);
  }
}
