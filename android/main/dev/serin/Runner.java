package dev.serin;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;

/**
 * One entry point of a model, with its own inputs and outputs: an {@link Interpreter}, or one of its signatures.
 *
 * <p>An interpreter and its signatures serve one call at a time, from any thread. A second thread that enters during a
 * call gets {@link SerinException.Busy}.
 */
public class Runner {
  final Handle handle;
  /** The signature's position in the model, or -1 for the primary graph. */
  final int signature;

  private final List<Input> inputs = new ArrayList<>();
  private final List<Output> outputs = new ArrayList<>();

  /** A null name means the entry point that the interpreter was created with. */
  Runner(Handle handle, byte[] name) {
    this.handle = handle;
    MessageReader description = new MessageReader(nativeDescribe(handle, name));
    signature = description.nextInt();
    for (int count = description.nextInt(); inputs.size() < count; ) {
      inputs.add(new Input(this, inputs.size(), description));
    }
    for (int count = description.nextInt(); outputs.size() < count; ) {
      outputs.add(new Output(this, outputs.size(), description));
    }
  }

  /** The inputs, in the order of their indices. */
  public final List<Input> getInputs() {
    return Collections.unmodifiableList(inputs);
  }

  /** The outputs, in the order of their indices. */
  public final List<Output> getOutputs() {
    return Collections.unmodifiableList(outputs);
  }

  /** The input at this position. */
  public final Input input(int index) {
    return inputs.get(nativeFind(handle, signature, false, index, null));
  }

  /** The input with this name in a signature, or with this tensor name. */
  public final Input input(String name) {
    return inputs.get(nativeFind(handle, signature, false, 0, Utf8.encode(name)));
  }

  /** The output at this position. */
  public final Output output(int index) {
    return outputs.get(nativeFind(handle, signature, true, index, null));
  }

  /** The output with this name in a signature, or with this tensor name. */
  public final Output output(String name) {
    return outputs.get(nativeFind(handle, signature, true, 0, Utf8.encode(name)));
  }

  /** Plans for the present input shapes, which the first invoke otherwise does. Static output shapes are then known. */
  public final void prepare() {
    nativePrepare(handle, signature);
  }

  /** Computes the outputs from the inputs. */
  public final void invoke() {
    nativeInvoke(handle, signature);
  }

  /** Sets exactly the inputs that the model wants, in order, invokes, and gives {@link #getOutputs}. */
  public final List<Output> predict(Tensor... values) {
    nativeCheckInputs(handle, signature, values.length, null);
    for (int i = 0; i < values.length; i++) {
      inputs.get(i).set(values[i]);
    }
    invoke();
    return getOutputs();
  }

  /** As {@link #predict(Tensor...)}, by name. Each input that the outputs depend on must be there. */
  public final List<Output> predict(Map<String, ? extends Tensor> values) {
    MessageWriter names = new MessageWriter();
    for (String name : values.keySet()) {
      names.putString(name);
    }
    nativeCheckInputs(handle, signature, values.size(), names.toBytes());
    for (Map.Entry<String, ? extends Tensor> value : values.entrySet()) {
      input(value.getKey()).set(value.getValue());
    }
    invoke();
    return getOutputs();
  }

  /** Starts an invoke in the background. Leave the interpreter alone until it ends, but to cancel or close it. */
  public final Task<Void> invokeAsync() {
    Task.Token token = new Task.Token();
    Callable<Void> invoke =
        new Callable<Void>() {
          @Override
          public Void call() {
            nativeInvokeUntil(handle, signature, token.handle);
            return null;
          }
        };
    return Task.start(invoke, token);
  }

  static native void nativeInvokeUntil(Handle interpreter, int signature, Handle token);

  private static native byte[] nativeDescribe(Handle interpreter, byte[] name);

  private static native int nativeFind(Handle interpreter, int signature, boolean isOutput, int index, byte[] name);

  private static native void nativeCheckInputs(Handle interpreter, int signature, int count, byte[] names);

  private static native void nativePrepare(Handle interpreter, int signature);

  private static native void nativeInvoke(Handle interpreter, int signature);
}
