package dev.serin;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.*;

import java.nio.ByteBuffer;
import java.util.List;
import org.junit.Test;

public class KerasTest {
  private static float[] predict(Model model) {
    try (model;
        Interpreter interpreter = new Interpreter(model)) {
      interpreter.input(0).set(new float[] {1, 10}, 1, 2);
      interpreter.invoke();
      return interpreter.output(0).toFloatArray();
    }
  }

  @Test
  public void looksUpLayers() {
    assertEquals("MaxPooling2D", KerasLayer.builtin("MaxPool2D"));
    assertNull(KerasLayer.builtin("Unheard"));
    assertTrue(KerasLayer.builtins().contains("Dense"));
  }

  @Test
  public void buildsAndSerialisesALayer() {
    try (KerasLayer first = KerasLayer.fromJson("{'class_name': 'Dense', 'config': {'units': 1, 'use_bias': false}}".replace('\'', '"'));
        KerasLayer layer = KerasLayer.fromJson(first.toJson(3))) {
      assertEquals("Dense", layer.getClassName());
      assertEquals(3, layer.getVersion());
      layer.setWeights(List.of(Tensor.of(new float[] {3, 4}, 2, 1)));
      assertArrayEquals(new int[] {2, 1}, layer.weights().get(0).getShape());
      assertArrayEquals(new float[] {43}, predict(layer.build(new KerasLayer.InputSpec(DataType.FLOAT32, -1, 2))), 0);
      assertThrows(SerinException.class, () -> layer.build(new KerasLayer.InputSpec(DataType.FLOAT32, -1, 3)));
    }
  }

  @Test
  public void loadsAModelWithCustomObjects() {
    String json = "{'class_name': 'Swap', 'config': {'batch_input_shape': [null, 2]}}".replace('\'', '"');
    ByteBuffer bytes = ByteBuffer.wrap(json.getBytes(UTF_8));
    assertTrue(assertThrows(SerinException.class, () -> Model.fromBuffer(bytes)).getMessage().contains("Swap"));
    CustomOperator swap =
        inputs -> {
          float[] pair = inputs[0].toFloatArray();
          return new Tensor[] {Tensor.of(new float[] {pair[1], pair[0]}, 1, 2)};
        };
    ModelOptions options = new ModelOptions().setCustomObjects(new Resolver().add("Swap", config -> swap));
    assertArrayEquals(new float[] {10, 1}, predict(Model.fromBuffer(bytes, options)), 0);
  }
}
