package org.tensorflow.lite;

import dev.serin.LiteRtBridge;
import dev.serin.LiteRtBridge.CancelFlag;
import dev.serin.LiteRtBridge.EntryDescription;
import dev.serin.Model;
import dev.serin.Runner;
import dev.serin.SerinException;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * One of Serin's interpreters under LiteRT's rules. Whatever enters the engine holds this object's lock, but for a
 * cancel and a close.
 */
final class Session {
  private final dev.serin.Interpreter engine;
  private final EntryPoint primary;
  private final Map<String, Signature> signatures = new LinkedHashMap<>();
  private final Delegates delegates = new Delegates();
  /** Null unless the options were cancellable. */
  private final CancelFlag cancelFlag;

  private volatile boolean isClosed;
  private volatile Long lastDuration;

  Session(Model model, Interpreter.Options options) {
    List<EntryDescription> entries = LiteRtBridge.describe(model);
    primary = new EntryPoint(this, entries.get(0));
    for (EntryDescription signature : entries.subList(1, entries.size())) {
      EntryPoint entry = signature.isOnPrimary ? primary : new EntryPoint(this, signature);
      signatures.put(signature.key, new Signature(signature, entry));
    }
    try {
      engine = new dev.serin.Interpreter(model, options.toSerin());
    } catch (SerinException error) {
      throw cannotAllocate(error);
    }
    cancelFlag = options.isCancellable() ? new CancelFlag() : null;
    try {
      delegates.accept(options);
      allocateAtFirst();
    } catch (RuntimeException error) {
      close();
      throw error;
    }
  }

  EntryPoint primary() {
    checkOpen();
    return primary;
  }

  String[] signatureKeys() {
    checkOpen();
    return signatures.keySet().toArray(new String[0]);
  }

  /** A null key means the only signature. */
  Signature signature(String key) {
    checkOpen();
    if (key == null && signatures.size() != 1) {
      throw new IllegalArgumentException(
          "Input error: SignatureDef signatureKey should not be null. null is only allowed if the model has a single "
              + "Signature, and this one has " + signatures.keySet());
    }
    Signature signature = key == null ? signatures.values().iterator().next() : signatures.get(key);
    if (signature == null) {
      throw new IllegalArgumentException(
          "Input error: Signature " + key + " not found. The model has " + signatures.keySet());
    }
    return signature;
  }

  /** A null key means the primary graph. */
  Runner openRunner(String key) {
    return key == null ? engine : engine.signature(key);
  }

  synchronized void resize(PortTensor input, int[] shape, boolean isStrict) {
    if (Arrays.equals(shape, input.shape())) {
      return;
    }
    if (isStrict) {
      input.checkOnlyFreeDimensionsChange(shape);
    }
    input.resize(shape);
  }

  synchronized void allocate() {
    checkOpen();
    allocate(primary);
  }

  synchronized void run(EntryPoint entry, Map<PortTensor, Object> inputs, Map<PortTensor, Object> outputs) {
    checkOpen();
    for (Map.Entry<PortTensor, Object> input : inputs.entrySet()) {
      resize(input.getKey(), input.getKey().shapeFor(input.getValue()), false);
    }
    allocate(entry);
    for (Map.Entry<PortTensor, Object> input : inputs.entrySet()) {
      input.getKey().copyFrom(input.getValue());
    }
    long start = System.nanoTime();
    invoke(entry);
    long duration = System.nanoTime() - start;
    entry.followRun();
    for (Map.Entry<PortTensor, Object> output : outputs.entrySet()) {
      output.getKey().copyTo(output.getValue());
    }
    lastDuration = duration;
  }

  Long lastDuration() {
    checkOpen();
    return lastDuration;
  }

  void forgetDuration() {
    lastDuration = null;
  }

  synchronized void resetVariableTensors() {
    checkOpen();
    LiteRtBridge.resetVariableTensors(engine);
  }

  void setCancelled(boolean isCancelled) {
    if (cancelFlag == null) {
      throw new IllegalStateException(
          "Cannot cancel the inference. Have you called InterpreterApi.Options.setCancellable?");
    }
    cancelFlag.set(isCancelled);
  }

  boolean isClosed() {
    return isClosed;
  }

  void close() {
    isClosed = true;
    engine.close();
    if (cancelFlag != null) {
      cancelFlag.close();
    }
    delegates.close();
  }

  private void checkOpen() {
    if (isClosed) {
      throw new IllegalStateException("Internal error: The Interpreter has already been closed.");
    }
  }

  /** A free dimension starts at one, which the model need not work with: the app has yet to give the real size. */
  private void allocateAtFirst() {
    try {
      allocate(primary);
    } catch (IllegalStateException error) {
      boolean mayBeTheSizes = !(error.getCause() instanceof SerinException.Unsupported);
      if (!(mayBeTheSizes && primary.inputs.hasFreeDimension())) {
        throw error;
      }
    }
  }

  private void allocate(EntryPoint entry) {
    if (entry.isAllocated) {
      return;
    }
    try {
      entry.runner().prepare();
    } catch (SerinException error) {
      throw cannotAllocate(error);
    }
    // As in LiteRT, a recurrent layer starts afresh on a new shape.
    if (entry == primary) {
      LiteRtBridge.resetVariableTensors(engine);
    }
    entry.followPlan();
  }

  private void invoke(EntryPoint entry) {
    try {
      if (cancelFlag == null) {
        entry.runner().invoke();
      } else {
        cancelFlag.invoke(entry.runner());
      }
    } catch (SerinException error) {
      boolean isCancelled = error instanceof SerinException.Cancelled;
      String reason = isCancelled ? "Client requested cancel during Invoke()" : error.getMessage();
      String message = "Internal error: Failed to run on the given Interpreter: " + reason;
      // LiteRT throws another class for the signatures of other graphs.
      throw entry == primary ? new IllegalArgumentException(message, error) : new IllegalStateException(message, error);
    }
  }

  private static IllegalStateException cannotAllocate(SerinException cause) {
    return new IllegalStateException(
        "Internal error: Unexpected failure when preparing tensor allocations: " + cause.getMessage(), cause);
  }
}
