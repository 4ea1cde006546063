package org.tensorflow.lite;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.tensorflow.lite.acceleration.ValidatedAccelerationConfig;

/**
 * Runs a {@code .tflite} model.
 *
 * <p>A value for an input or an output is one of these:
 *
 * <ul>
 *   <li>Arrays of the tensor's type, nested as deep as its rank. They resize an input to their own shape, and must have
 *       an output's. A string is a {@code String} or a {@code byte[]}.
 *   <li>A {@code ByteBuffer}, or a buffer of the tensor's type. An input's capacity is the tensor's size, and all of it
 *       is read. An output is written at the buffer's position, which moves past it.
 *   <li>For an input, a boxed number, a {@code Boolean} or a string, which makes it a scalar.
 * </ul>
 *
 * <p>A value that does not fit, or a run that fails, throws {@link IllegalArgumentException}. A model that cannot be
 * planned, or a closed interpreter, throws {@link IllegalStateException}.
 */
public interface InterpreterApi extends AutoCloseable {
  /** How to create an interpreter. */
  class Options {
    /** Which runtime to use. Serin is the app's own, and never turns to that of Google Play services. */
    public enum TfLiteRuntime {
      FROM_APPLICATION_ONLY,
      FROM_SYSTEM_ONLY,
      PREFER_SYSTEM_OVER_APPLICATION
    }

    private static final int DEFAULT_THREADS = -1;

    private int threads = DEFAULT_THREADS;
    private boolean isCancellable;
    private boolean wantsNnapi;
    private boolean wantsXnnpack = true;
    private TfLiteRuntime runtime = TfLiteRuntime.FROM_APPLICATION_ONLY;
    private ValidatedAccelerationConfig acceleration;
    private final List<Delegate> delegates = new ArrayList<>();
    private final List<DelegateFactory> factories = new ArrayList<>();

    /** The defaults. */
    public Options() {}

    /** A copy. */
    public Options(Options other) {
      threads = other.threads;
      isCancellable = other.isCancellable;
      wantsNnapi = other.wantsNnapi;
      wantsXnnpack = other.wantsXnnpack;
      runtime = other.runtime;
      acceleration = other.acceleration;
      delegates.addAll(other.delegates);
      factories.addAll(other.factories);
    }

    /** How many threads a run uses, up to one for each core. Zero and the default of -1 mean one. */
    public Options setNumThreads(int numThreads) {
      threads = numThreads;
      return this;
    }

    public int getNumThreads() {
      return threads;
    }

    /** Allows {@link Interpreter#setCancelled}. */
    public Options setCancellable(boolean allow) {
      isCancellable = allow;
      return this;
    }

    public boolean isCancellable() {
      return isCancellable;
    }

    /** NNAPI is not supported: asking for it logs a warning, and the model runs on the CPU. */
    public Options setUseNNAPI(boolean useNNAPI) {
      wantsNnapi = useNNAPI;
      return this;
    }

    public boolean getUseNNAPI() {
      return wantsNnapi;
    }

    /** Has no effect, since Serin always uses its own kernels. */
    public Options setUseXNNPACK(boolean useXNNPACK) {
      wantsXnnpack = useXNNPACK;
      return this;
    }

    public boolean getUseXNNPACK() {
      return wantsXnnpack;
    }

    /** With {@link TfLiteRuntime#FROM_SYSTEM_ONLY}, {@code create} throws. */
    public Options setRuntime(TfLiteRuntime runtime) {
      this.runtime = runtime;
      return this;
    }

    public TfLiteRuntime getRuntime() {
      return runtime;
    }

    /** Lets the configuration change a copy of these options as each interpreter is created. */
    public Options setAccelerationConfig(ValidatedAccelerationConfig config) {
      acceleration = config;
      return this;
    }

    public ValidatedAccelerationConfig getAccelerationConfig() {
      return acceleration;
    }

    /** The model still runs on the CPU: see {@link Delegate}. */
    public Options addDelegate(Delegate delegate) {
      delegates.add(delegate);
      return this;
    }

    public List<Delegate> getDelegates() {
      return Collections.unmodifiableList(delegates);
    }

    /** As {@link #addDelegate}, with a delegate that the interpreter makes and closes. */
    public Options addDelegateFactory(DelegateFactory delegateFactory) {
      factories.add(delegateFactory);
      return this;
    }

    public List<DelegateFactory> getDelegateFactories() {
      return Collections.unmodifiableList(factories);
    }
  }

  /** As {@link Interpreter#Interpreter(File)}. The options may be null. */
  static InterpreterApi create(File modelFile, Options options) {
    return new Interpreter(modelFile, Interpreter.Options.forCreate(options));
  }

  /** As {@link Interpreter#Interpreter(ByteBuffer)}. The options may be null. */
  static InterpreterApi create(ByteBuffer byteBuffer, Options options) {
    return new Interpreter(byteBuffer, Interpreter.Options.forCreate(options));
  }

  /** Sets the first input, runs the model, and copies the first output unless {@code output} is null. */
  void run(Object input, Object output);

  /** Sets the inputs in order, runs the model, and copies each output for whose position the map has a value. */
  void runForMultipleInputsOutputs(Object[] inputs, Map<Integer, Object> outputs);

  /** The same for a signature, by the names in it. Here and below, a null key means the model's only signature. */
  void runSignature(Map<String, Object> inputs, Map<String, Object> outputs, String signatureKey);

  /** Runs the model's only signature. */
  void runSignature(Map<String, Object> inputs, Map<String, Object> outputs);

  /** Gives an input any shape. */
  void resizeInput(int idx, int[] dims);

  /** If {@code strict}, only the dimensions that the model leaves free may change. */
  void resizeInput(int idx, int[] dims, boolean strict);

  /** Plans for the present input shapes, which the next run otherwise does, and updates the outputs' shapes. */
  void allocateTensors();

  int getInputTensorCount();

  int getOutputTensorCount();

  /** The position of the input with this tensor name. */
  int getInputIndex(String opName);

  /** The position of the output with this tensor name. */
  int getOutputIndex(String opName);

  Tensor getInputTensor(int inputIndex);

  Tensor getOutputTensor(int outputIndex);

  /** The names of the model's signatures. */
  String[] getSignatureKeys();

  /** The names of a signature's inputs, sorted. */
  String[] getSignatureInputs(String signatureKey);

  /** The names of a signature's outputs, sorted. */
  String[] getSignatureOutputs(String signatureKey);

  Tensor getInputTensorFromSignature(String inputName, String signatureKey);

  Tensor getOutputTensorFromSignature(String outputName, String signatureKey);

  /** How long the last run computed, without its copies; null if there was none, or it failed. */
  Long getLastNativeInferenceDurationNanoseconds();

  /** Frees the interpreter, and cancels a run in progress. Any thread may call this, any number of times. */
  @Override
  void close();
}
