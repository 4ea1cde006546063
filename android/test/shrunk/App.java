import dev.serin.CustomOperator;
import dev.serin.Interpreter;
import dev.serin.InterpreterOptions;
import dev.serin.Limit;
import dev.serin.Model;
import dev.serin.ModelOptions;
import dev.serin.Resolver;
import dev.serin.SerinException;
import dev.serin.Tensor;
import java.io.File;
import org.tensorflow.lite.DataType;
import org.tensorflow.lite.Delegate;
import org.tensorflow.lite.InterpreterApi;

/** Uses all that is found by name, from native code or by reflection. android/test.sh shrinks it and runs it. */
public final class App implements CustomOperator, CustomOperator.Factory {
  @Override
  public CustomOperator create(byte[] options) {
    return this;
  }

  @Override
  public Tensor[] evaluate(Tensor[] inputs) {
    return inputs;
  }

  public static void main(String[] arguments) throws Exception {
    runSerin(new File(arguments[0], "custom.tflite"));
    runLiteRt(new File(arguments[0], "arithmetic.tflite"));
    System.out.println("The shrunk app works");
  }

  private static void runSerin(File file) {
    InterpreterOptions options = new InterpreterOptions().setResolver(new Resolver().add("Scale", new App()));
    try (Model model = Model.fromFile(file, new ModelOptions().setLimit(Limit.RANK, 4));
        Interpreter interpreter = new Interpreter(model, options)) {
      interpreter.input(0).set(new float[] {5});
      System.gc();
      interpreter.invoke();
      check(interpreter.output(0).toFloatArray()[0] == 5);
      try {
        interpreter.input("absent");
        check(false);
      } catch (SerinException.NotFound expected) {
        check(expected.getMessage().contains("absent"));
      }
    }
  }

  private static void runLiteRt(File file) throws ReflectiveOperationException {
    // A name that the shrinker cannot follow.
    String name = System.getProperty("delegate", "org.tensorflow.lite.gpu.GpuDelegate");
    Delegate gpu = (Delegate) Class.forName(name).getDeclaredConstructor().newInstance();
    check(gpu.getNativeHandle() != 0);
    try (InterpreterApi interpreter = InterpreterApi.create(file, null)) {
      float[][] product = new float[1][2];
      interpreter.run(new float[][] {{1, 2}}, product);
      check(product[0][1] == 40);
      check(interpreter.getInputTensor(0).dataType() == DataType.FLOAT32);
    }
  }

  private static void check(boolean holds) {
    if (!holds) {
      throw new AssertionError();
    }
  }
}
