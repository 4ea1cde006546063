import dev.serin.*;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;

/** An app written against release 0.1. Later releases must build and run it as it is. */
public final class Client {
  private static void tensors(Model model) throws Exception {
    try (Interpreter interpreter = new Interpreter(model, new InterpreterOptions().setThreads(2))) {
      Input image = interpreter.input("image");
      assert image.getType() == DataType.FLOAT32;
      image.set(new float[2 * 64], 2, 8, 8, 1);
      interpreter.invoke();
      assert Arrays.equals(interpreter.output("probabilities").getShape(), new int[] {2, 10});
      interpreter.invokeAsync().get();
      assert interpreter.output(0).toFloatArray().length == 20;
      try {
        image.set(new int[2 * 64]);
        assert false;
      } catch (SerinException.TypeMismatch expected) {
        assert expected.getMessage().contains("image");
      }
    }
  }

  private static void customOperator(Model model) {
    Resolver resolver = new Resolver().add("SOFTMAX", options -> inputs -> new Tensor[] {Tensor.of(new float[] {3})});
    try (Interpreter interpreter = new Interpreter(model, new InterpreterOptions().setResolver(resolver))) {
      assert interpreter.predict(Tensor.of(new float[64], 1, 8, 8, 1)).get(0).toFloatArray()[0] == 3;
    }
  }

  private static void picture(Model model) throws Exception {
    PipelineOptions options = new PipelineOptions().addFile(new File("examples/digits/pipeline.json"));
    try (Pipeline pipeline = new Pipeline(model, options)) {
      Finding best = pipeline.run(Files.readAllBytes(Paths.get("examples/digits/seven.png"))).getFindings().get(0);
      assert best.getIndex() == 7 && best.getScore() > 0.9 && best.getLabel().equals("seven");
    }
  }

  public static void main(String[] arguments) throws Exception {
    ModelOptions options = new ModelOptions().setLimit(Limit.MEMORY_BYTES, 64 << 20);
    try (Model model = Model.fromFile(new File("examples/digits/digits.tflite"), options)) {
      tensors(model);
      customOperator(model);
      picture(model);
    }
  }
}
