package org.tensorflow.lite;

import static dev.serin.Fixtures.assertFails;
import static dev.serin.Fixtures.file;
import static org.junit.Assert.*;
import static org.tensorflow.lite.Models.*;

import dev.serin.InterpreterOptions;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.logging.Logger;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;
import org.tensorflow.lite.InterpreterApi.Options.TfLiteRuntime;
import org.tensorflow.lite.acceleration.ValidatedAccelerationConfig;
import org.tensorflow.lite.flex.FlexDelegate;
import org.tensorflow.lite.gpu.CompatibilityList;
import org.tensorflow.lite.gpu.GpuDelegate;
import org.tensorflow.lite.gpu.GpuDelegateFactory;
import org.tensorflow.lite.nnapi.NnApiDelegate;

/** The options, and the delegates among them. */
public class OptionsTest {
  private final Logger log = Logger.getLogger("serin");
  private final List<String> warnings = new ArrayList<>();

  @Before
  public void catchWarnings() {
    log.setFilter(record -> !warnings.add(record.getMessage()));
  }

  @After
  public void releaseWarnings() {
    log.setFilter(null);
  }

  private static void assertRuns(InterpreterApi.Options options) {
    try (InterpreterApi it = InterpreterApi.create(file("arithmetic"), options)) {
      float[][] product = new float[1][2];
      it.run(new float[][] {{1, 2}}, product);
      assertArrayEquals(new float[][] {{20, 40}}, product);
    }
  }

  /** What Serin is asked for. Neither the threads nor, on x86, half precision change a result. */
  private static Object choice(String name, InterpreterApi.Options options) throws ReflectiveOperationException {
    Field field = InterpreterOptions.class.getDeclaredField(name);
    field.setAccessible(true);
    return field.get(Interpreter.Options.forCreate(options).toSerin());
  }

  @Test
  public void onlyItsOwnFlagAllowsHalfPrecision() throws ReflectiveOperationException {
    Interpreter.Options options = new Interpreter.Options().addDelegate(new GpuDelegate());
    assertEquals(false, choice("halfPrecision", options));
    assertEquals(true, choice("halfPrecision", options.setAllowFp16PrecisionForFp32(true)));
    assertRuns(options);
  }

  @Test
  public void threadsRunFromOneToTheCores() throws ReflectiveOperationException {
    assertEquals(1, choice("threads", new InterpreterApi.Options()));
    assertEquals(1, choice("threads", new InterpreterApi.Options().setNumThreads(0)));
    int cores = Runtime.getRuntime().availableProcessors();
    assertEquals(cores, choice("threads", new InterpreterApi.Options().setNumThreads(10_000)));
  }

  @Test
  public void eachAcceleratorWarnsAndLeavesTheModelOnTheCpu() {
    try (CompatibilityList list = new CompatibilityList();
        GpuDelegate gpu = new GpuDelegate(list.getBestOptionsForThisDevice());
        NnApiDelegate nnapi = new NnApiDelegate(new NnApiDelegate.Options().setAllowFp16(true))) {
      assertFalse(list.isDelegateSupportedOnThisDevice());
      Delegate wrappedAsBySupport = gpu::getNativeHandle;
      InterpreterApi.Options options = new InterpreterApi.Options().setUseNNAPI(true);
      options.addDelegate(gpu).addDelegate(nnapi).addDelegate(wrappedAsBySupport).addDelegate(new FlexDelegate());
      assertRuns(options.addDelegateFactory(new GpuDelegateFactory()));
      assertFalse(nnapi.hasErrors());
    }
    assertEquals(5, warnings.size());
    warnings.forEach(warning -> assertTrue(warning, warning.contains("runs on the CPU")));
  }

  @Test
  public void anInterpreterClosesOnlyTheDelegatesThatItMade() {
    GpuDelegate given = new GpuDelegate();
    GpuDelegate made = new GpuDelegate();
    assertRuns(new InterpreterApi.Options().addDelegate(given).addDelegateFactory(flavor -> made));
    assertRuns(new InterpreterApi.Options().addDelegate(given));
    assertRefused("is closed", () -> assertRuns(new InterpreterApi.Options().addDelegate(made)));
  }

  @Test
  public void aDelegateOfTheAppsOwnIsRefused() {
    assertRefused("Failed to apply delegate", () -> assertRuns(new InterpreterApi.Options().addDelegate(() -> 0x1000)));
  }

  @Test
  public void anAccelerationConfigChangesACopyOfTheOptions() {
    InterpreterApi.Options options = new InterpreterApi.Options();
    options.setAccelerationConfig(
        new ValidatedAccelerationConfig() {
          @Override
          public byte[] serialize() {
            return new byte[0];
          }

          @Override
          public void apply(InterpreterApi.Options copy) {
            copy.setUseNNAPI(true);
          }
        });
    assertRuns(options);
    assertEquals(1, warnings.size());
    assertFalse(options.getUseNNAPI());
  }

  @Test
  public void theRuntimeIsAlwaysTheApps() {
    assertRuns(new InterpreterApi.Options().setRuntime(TfLiteRuntime.PREFER_SYSTEM_OVER_APPLICATION));
    InterpreterApi.Options system = new InterpreterApi.Options().setRuntime(TfLiteRuntime.FROM_SYSTEM_ONLY);
    assertFails(IllegalStateException.class, "play-services", () -> assertRuns(system));
    assertEquals("3", TensorFlowLite.schemaVersion());
    assertThrows(IllegalStateException.class, () -> TensorFlowLite.runtimeVersion(TfLiteRuntime.FROM_SYSTEM_ONLY));
  }
}
