package dev.serin;

import java.io.File;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** How to create a {@link Pipeline}. Files are read, and the choices checked, when it is created or exported. */
public final class PipelineOptions {
  private final MessageWriter settings = new MessageWriter();
  private final Map<String, Stage> stages = new HashMap<>();
  private InterpreterOptions interpreter = new InterpreterOptions();

  /** The defaults: the signature {@code default}, as the bundle or the metadata describes it, on one thread. */
  public PipelineOptions() {}

  /** Adds a pipeline file, which changes what is described so far. The files that it names are found beside it. */
  public PipelineOptions addFile(File file) {
    return put("file", file.getPath());
  }

  /** Adds the text of a pipeline file, such as <code>{"outputs": {"top_k": 3}}</code>. */
  public PipelineOptions addJson(String json) {
    return put("json", Objects.requireNonNull(json, "json"));
  }

  /** Chooses one of the pipeline's named signatures. */
  public PipelineOptions setSignature(String name) {
    return put("signature", Objects.requireNonNull(name, "name"));
  }

  /** Sets the threads, the instruction set and the resolver. Which part of the model runs is the pipeline's choice. */
  public PipelineOptions setInterpreter(InterpreterOptions options) {
    interpreter = Objects.requireNonNull(options, "options");
    return this;
  }

  /** Registers the function that pipeline files call {@code name}. */
  public PipelineOptions addStage(String name, Stage stage) {
    stages.put(Objects.requireNonNull(name, "name"), Objects.requireNonNull(stage, "stage"));
    return this;
  }

  private PipelineOptions put(String key, String value) {
    settings.putString(key).putString(value);
    return this;
  }

  /** The native options, which the caller closes. */
  Handle toNative() {
    List<StageCall.Bridge> bridges = new ArrayList<>();
    Handle options;
    try (Handle base = interpreter.toNative()) {
      options = new Handle(nativeCreate(settings.toBytes(), base), base, bridges);
    }
    for (Map.Entry<String, Stage> entry : stages.entrySet()) {
      StageCall.Bridge bridge = new StageCall.Bridge(entry.getValue());
      bridges.add(bridge);
      nativeAddStage(options, Utf8.encode(entry.getKey()), bridge);
    }
    return options;
  }

  private static native long nativeCreate(byte[] settings, Handle interpreter);

  private static native void nativeAddStage(Handle options, byte[] name, StageCall.Bridge bridge);
}
