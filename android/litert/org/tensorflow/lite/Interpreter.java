package org.tensorflow.lite;

import dev.serin.InterpreterOptions;
import dev.serin.Model;
import dev.serin.SerinException;
import java.io.File;
import java.nio.ByteBuffer;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * An {@link InterpreterApi} that can also be cancelled and reset.
 *
 * <p>Runs from several threads take turns. Names, types and shapes can be read during a run.
 */
public final class Interpreter implements InterpreterApi {
  /** The options of {@link InterpreterApi}, and a few more. */
  public static class Options extends InterpreterApi.Options {
    private boolean allowsHalfPrecision;
    private boolean compressesZeroPoints;

    /** The defaults. */
    public Options() {}

    /** A copy. */
    public Options(InterpreterApi.Options options) {
      super(options);
      if (options instanceof Options) {
        allowsHalfPrecision = ((Options) options).allowsHalfPrecision;
        compressesZeroPoints = ((Options) options).compressesZeroPoints;
      }
    }

    /** Does what {@link InterpreterOptions#setHalfPrecision} does. */
    public Options setAllowFp16PrecisionForFp32(boolean allow) {
      allowsHalfPrecision = allow;
      return this;
    }

    /** Has no effect, since outputs are always in the CPU's memory. */
    public Options setAllowBufferHandleOutput(boolean allow) {
      return this;
    }

    /** Has no effect. */
    public Options setCompressQuantizationZeroPoints(boolean value) {
      compressesZeroPoints = value;
      return this;
    }

    public boolean getCompressQuantizationZeroPoints() {
      return compressesZeroPoints;
    }

    @Override
    public Options setNumThreads(int numThreads) {
      return (Options) super.setNumThreads(numThreads);
    }

    @Override
    public Options setCancellable(boolean allow) {
      return (Options) super.setCancellable(allow);
    }

    @Override
    public Options setUseNNAPI(boolean useNNAPI) {
      return (Options) super.setUseNNAPI(useNNAPI);
    }

    @Override
    public Options setUseXNNPACK(boolean useXNNPACK) {
      return (Options) super.setUseXNNPACK(useXNNPACK);
    }

    @Override
    public Options setRuntime(InterpreterApi.Options.TfLiteRuntime runtime) {
      return (Options) super.setRuntime(runtime);
    }

    @Override
    public Options addDelegate(Delegate delegate) {
      return (Options) super.addDelegate(delegate);
    }

    @Override
    public Options addDelegateFactory(DelegateFactory delegateFactory) {
      return (Options) super.addDelegateFactory(delegateFactory);
    }

    /** What {@code InterpreterApi.create} passes on. Only it looks at the choice of runtime. */
    static Options forCreate(InterpreterApi.Options options) {
      if (options == null) {
        return null;
      }
      TensorFlowLite.requireOwnRuntime(options.getRuntime(), "InterpreterApi.Options#setRuntime");
      return new Options(options);
    }

    InterpreterOptions toSerin() {
      int cores = Runtime.getRuntime().availableProcessors();
      int threads = Math.max(1, Math.min(getNumThreads(), cores));
      return new InterpreterOptions().setThreads(threads).setHalfPrecision(allowsHalfPrecision);
    }
  }

  private final Session session;

  /** Maps the file into memory. */
  public Interpreter(File modelFile) {
    this(modelFile, null);
  }

  /** The same, with options that may be null. */
  public Interpreter(File modelFile, Options options) {
    try (Model model = load(modelFile)) {
      session = new Session(model, settle(options));
    }
  }

  /** Uses the whole of a direct or mapped buffer with no copy, so leave its contents as they are. */
  public Interpreter(ByteBuffer byteBuffer) {
    this(byteBuffer, null);
  }

  /** The same, with options that may be null. */
  public Interpreter(ByteBuffer byteBuffer, Options options) {
    try (Model model = load(byteBuffer)) {
      session = new Session(model, settle(options));
    }
  }

  @Override
  public void run(Object input, Object output) {
    Map<Integer, Object> outputs = new LinkedHashMap<>();
    outputs.put(0, output);
    runForMultipleInputsOutputs(new Object[] {input}, outputs);
  }

  @Override
  public void runForMultipleInputsOutputs(Object[] inputs, Map<Integer, Object> outputs) {
    session.forgetDuration();
    EntryPoint entry = session.primary();
    checkGiven(inputs != null && (inputs.length > 0 || entry.inputs.size() == 0), outputs);
    Map<PortTensor, Object> sources = new LinkedHashMap<>();
    for (int i = 0; i < inputs.length; i++) {
      sources.put(entry.inputs.at(i), inputs[i]);
    }
    Map<PortTensor, Object> destinations = new LinkedHashMap<>();
    for (Map.Entry<Integer, Object> output : outputs.entrySet()) {
      if (output.getValue() != null) {
        destinations.put(entry.outputs.at(output.getKey()), output.getValue());
      }
    }
    session.run(entry, sources, destinations);
  }

  @Override
  public void runSignature(Map<String, Object> inputs, Map<String, Object> outputs) {
    runSignature(inputs, outputs, null);
  }

  @Override
  public void runSignature(Map<String, Object> inputs, Map<String, Object> outputs, String signatureKey) {
    session.forgetDuration();
    Signature signature = session.signature(signatureKey);
    checkGiven(inputs != null && (!inputs.isEmpty() || signature.inputNames().length == 0), outputs);
    Map<PortTensor, Object> sources = new LinkedHashMap<>();
    for (Map.Entry<String, Object> input : inputs.entrySet()) {
      sources.put(signature.input(input.getKey()), input.getValue());
    }
    Map<PortTensor, Object> destinations = new LinkedHashMap<>();
    for (Map.Entry<String, Object> output : outputs.entrySet()) {
      if (output.getValue() != null) {
        destinations.put(signature.output(output.getKey()), output.getValue());
      }
    }
    session.run(signature.entry, sources, destinations);
  }

  @Override
  public void resizeInput(int idx, int[] dims) {
    resizeInput(idx, dims, false);
  }

  @Override
  public void resizeInput(int idx, int[] dims, boolean strict) {
    session.resize(session.primary().inputs.at(idx), dims.clone(), strict);
  }

  @Override
  public void allocateTensors() {
    session.allocate();
  }

  @Override
  public int getInputTensorCount() {
    return session.primary().inputs.size();
  }

  @Override
  public int getOutputTensorCount() {
    return session.primary().outputs.size();
  }

  @Override
  public int getInputIndex(String opName) {
    return session.primary().inputs.positionOf(opName);
  }

  @Override
  public int getOutputIndex(String opName) {
    return session.primary().outputs.positionOf(opName);
  }

  @Override
  public Tensor getInputTensor(int inputIndex) {
    return session.primary().inputs.at(inputIndex);
  }

  @Override
  public Tensor getOutputTensor(int outputIndex) {
    return session.primary().outputs.at(outputIndex);
  }

  @Override
  public String[] getSignatureKeys() {
    return session.signatureKeys();
  }

  @Override
  public String[] getSignatureInputs(String signatureKey) {
    return session.signature(signatureKey).inputNames();
  }

  @Override
  public String[] getSignatureOutputs(String signatureKey) {
    return session.signature(signatureKey).outputNames();
  }

  @Override
  public Tensor getInputTensorFromSignature(String inputName, String signatureKey) {
    return session.signature(signatureKey).input(inputName);
  }

  @Override
  public Tensor getOutputTensorFromSignature(String outputName, String signatureKey) {
    return session.signature(signatureKey).output(outputName);
  }

  @Override
  public Long getLastNativeInferenceDurationNanoseconds() {
    return session.lastDuration();
  }

  /** Resets the state of recurrent layers. Resource variables and hash tables stay as they are. */
  public void resetVariableTensors() {
    session.resetVariableTensors();
  }

  /**
   * While this is true, the run in progress and every later one throws. Any thread may call it, if the options were
   * {@linkplain Options#setCancellable cancellable}.
   */
  public void setCancelled(boolean cancelled) {
    session.setCancelled(cancelled);
  }

  @Override
  public void close() {
    session.close();
  }

  private static Model load(File file) {
    try {
      return Model.fromFile(file);
    } catch (SerinException.Io error) {
      throw new IllegalArgumentException("Could not open the model: " + error.getMessage(), error);
    } catch (SerinException error) {
      throw new IllegalArgumentException(
          file + " does not encode a valid TensorFlow Lite model: " + error.getMessage(), error);
    }
  }

  private static Model load(ByteBuffer buffer) {
    if (buffer == null || !buffer.isDirect()) {
      throw new IllegalArgumentException(
          "Model ByteBuffer should be either a MappedByteBuffer of the model file, or a direct ByteBuffer using "
              + "ByteOrder.nativeOrder()");
    }
    ByteBuffer whole = buffer.duplicate();
    whole.clear();
    try {
      return Model.fromBuffer(whole);
    } catch (SerinException error) {
      throw new IllegalArgumentException(
          "ByteBuffer is not a valid TensorFlow Lite model flatbuffer: " + error.getMessage(), error);
    }
  }

  /** A copy of the options, as their acceleration configuration leaves it. */
  private static Options settle(Options given) {
    Options options = given == null ? new Options() : new Options(given);
    if (options.getAccelerationConfig() != null) {
      options.getAccelerationConfig().apply(options);
    }
    return options;
  }

  private static void checkGiven(boolean hasInputs, Map<?, ?> outputs) {
    if (!hasInputs) {
      throw new IllegalArgumentException("Input error: Inputs should not be null or empty.");
    }
    if (outputs == null) {
      throw new IllegalArgumentException("Input error: Outputs should not be null.");
    }
  }
}
