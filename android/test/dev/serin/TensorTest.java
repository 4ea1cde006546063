package dev.serin;

import static dev.serin.Fixtures.*;
import static org.junit.Assert.*;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.ReadOnlyBufferException;
import java.util.List;
import org.junit.Test;

public class TensorTest {
  @Test
  public void describesInputsAndResizesThem() {
    try (Interpreter interpreter = interpreter("arithmetic")) {
      Input x = interpreter.getInputs().get(0);
      assertSame(x, interpreter.input("a"));
      assertEquals("x", x.getName());
      assertEquals(DataType.FLOAT32, x.getType());
      assertArrayEquals(new int[] {-1, 2}, x.getDeclaredShape());
      assertNull(x.getQuantization());

      x.set(new float[] {1, 2, 3, 4}, 2, 2);
      interpreter.invoke();
      assertArrayEquals(new int[] {2, 2}, interpreter.output(0).getShape());
      assertArrayEquals(new float[] {20, 40, 40, 60}, interpreter.output(0).copyTo(new float[4]), 0);

      x.resize(0, 2);
      interpreter.invoke();
      assertEquals(0, interpreter.output(0).toFloatArray().length);
    }
  }

  @Test
  public void copiesThroughEveryKindOfBuffer() {
    try (Interpreter interpreter = interpreter("arithmetic")) {
      Input x = interpreter.input(0);
      for (ByteBuffer buffer : List.of(direct(11), ByteBuffer.allocate(11).order(ByteOrder.nativeOrder()))) {
        buffer.putFloat(3, 5).putFloat(7, 6).position(3);
        x.set(buffer);
        interpreter.invoke();
        interpreter.output(0).copyTo(buffer);
        assertEquals(3, buffer.position());
        assertEquals(60, buffer.getFloat(), 0);
        assertEquals(80, buffer.getFloat(), 0);
      }
      FloatBuffer bigEndian = ByteBuffer.allocateDirect(12).asFloatBuffer();
      for (FloatBuffer floats : List.of(direct(12).asFloatBuffer(), bigEndian, FloatBuffer.allocate(3))) {
        x.set(new float[2]);
        x.set(floats.put(new float[] {7, 8, 9}).position(1));
        assertArrayEquals(new float[] {8, 9}, x.toFloatArray(), 0);
      }
    }
  }

  @Test
  public void whatItHandsOutOutlivesTheInterpreter() {
    ByteBuffer bytes;
    Tensor copy;
    try (Interpreter interpreter = interpreter("arithmetic")) {
      interpreter.invoke();
      bytes = interpreter.output(0).toByteBuffer();
      copy = interpreter.output(0).copy();
      interpreter.input(0).set(copy);
      interpreter.invoke();
      assertArrayEquals(new float[] {110, 220}, interpreter.output(0).toFloatArray(), 0);
    }
    assertEquals(20, bytes.getFloat(4), 0);
    assertArrayEquals(new float[] {10, 20}, copy.toFloatArray(), 0);
  }

  @Test
  public void passesArraysOfEveryType() {
    try (Interpreter it = interpreter("scalars")) {
      it.input("int32").set(new int[] {-5});
      it.input("uint8").set(new byte[] {(byte) 200});
      it.input("int64").set(new long[] {Long.MIN_VALUE});
      it.input("bool").set(new boolean[] {true});
      it.input("int16").set(Tensor.of(new short[] {-300}));
      it.invoke();
      assertArrayEquals(new int[] {-5}, it.output("int32").toIntArray());
      assertArrayEquals(new byte[] {(byte) 200}, it.output("uint8").toByteArray());
      assertArrayEquals(new long[] {Long.MIN_VALUE}, it.output("int64").toLongArray());
      assertArrayEquals(new boolean[] {true}, it.output("bool").toBooleanArray());
      assertArrayEquals(new short[] {-300}, it.output("int16").toShortArray());
    }
  }

  @Test
  public void convertsScalarsThatFit() {
    try (Interpreter it = interpreter("scalars")) {
      for (Input input : it.getInputs()) {
        input.setScalar(true);
      }
      it.input("float32").setScalar(2.5);
      it.input("int64").setScalar(Long.MAX_VALUE);
      assertFails(SerinException.InvalidValue.class, "256", () -> it.input("uint8").setScalar(256));
      assertThrows(SerinException.InvalidValue.class, () -> it.input("int32").setScalar(0.5f));
      it.invoke();
      assertEquals(2.5, it.output("float32").toFloatArray()[0], 0);
      assertEquals(Long.MAX_VALUE, it.output("int64").toLongArray()[0]);
      assertEquals(1, it.output("uint8").toByteArray()[0]);
    }
  }

  @Test
  public void stringsCrossAsRealUtf8() {
    try (Interpreter it = interpreter("strings")) {
      it.input("words").set(new String[] {"", "a\0b", "🐦"});
      it.input("indices").set(new int[] {2, 0, 1, 2});
      it.invoke();
      assertArrayEquals(new String[] {"🐦", "", "a\0b", "🐦"}, it.output(0).toStringArray());
      assertArrayEquals(new byte[] {-16, -97, -112, -90}, it.output(0).toByteArrays()[0]);

      it.input("words").set(new byte[][] {{-1, 0}});
      it.input("indices").set(new int[] {0});
      it.invoke();
      assertArrayEquals(new byte[][] {{-1, 0}}, it.output(0).toByteArrays());
      assertFails(SerinException.NotFound.class, "'🐦'", () -> it.input("🐦"));
    }
  }

  @Test
  public void convertsFloatsOnlyOnRequest() {
    try (Interpreter it = interpreter("quantized")) {
      float[] values = {0, 1, -1, 1000};
      assertFails(SerinException.TypeMismatch.class, "quantize", () -> it.input(0).set(values));
      it.input(0).quantize(values);
      it.invoke();
      assertArrayEquals(new byte[] {1, 3, -1, 127}, it.output(0).toByteArray());
      assertArrayEquals(new float[] {0, 1, -1, 63}, it.output(0).dequantize(), 0);
      assertArrayEquals(new float[] {0.5f}, it.output(0).getQuantization().getScales(), 0);
      assertArrayEquals(new int[] {1}, it.output(0).getQuantization().getZeroPoints());
    }
  }

  @Test
  public void namesBothSidesOfAMismatchAndStaysUsable() {
    try (Interpreter it = interpreter("digits")) {
      Input image = it.input(0);
      Output output = it.output(0);
      assertThrows(SerinException.NotReady.class, output::toFloatArray);
      assertFails(SerinException.TypeMismatch.class, "float32 [1,8,8,1], not int8", () -> image.set(new byte[64]));
      assertFails(SerinException.TypeMismatch.class, "int32 [1,8,8,1]", () -> image.set(new int[64], 1, 8, 8, 1));
      assertFails(SerinException.TypeMismatch.class, "not string", () -> image.set("seven"));
      assertFails(SerinException.SizeMismatch.class, "64 values, got 3", () -> image.set(new float[3]));
      assertFails(SerinException.SizeMismatch.class, "256 bytes, got 8", () -> image.set(direct(8)));
      assertThrows(SerinException.SizeMismatch.class, () -> image.set(new float[3], 100, 8, 8, 1));
      assertFails(SerinException.ShapeMismatch.class, "[64]", () -> image.set(new float[64], 64));
      assertFails(SerinException.InvalidArgument.class, "nativeOrder", () -> image.set(ByteBuffer.allocate(256)));
      assertFails(SerinException.InvalidArgument.class, "-1", () -> image.resize(-1, 8, 8, 1));
      assertThrows(SerinException.LimitExceeded.class, () -> image.resize(1 << 30, 1 << 30, 1 << 30));
      assertThrows(SerinException.IndexOutOfRange.class, () -> it.input(1));
      assertThrows(SerinException.IndexOutOfRange.class, () -> it.output(-1));
      assertThrows(NullPointerException.class, () -> image.set((float[]) null));
      assertThrows(NullPointerException.class, () -> image.set(new float[64], (int[]) null));

      assertReadsSeven(it);
      assertFails(SerinException.TypeMismatch.class, "not int32", output::toIntArray);
      assertFails(SerinException.SizeMismatch.class, "10 values, got 9", () -> output.copyTo(new float[9]));
      assertFails(SerinException.SizeMismatch.class, "40 bytes, got 4", () -> output.copyTo(direct(4)));
      assertThrows(ReadOnlyBufferException.class, () -> output.copyTo(direct(40).asReadOnlyBuffer()));
      assertThrows(SerinException.SizeMismatch.class, () -> Tensor.of(new double[3], 2, 2));
    }
  }
}
