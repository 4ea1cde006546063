package org.tensorflow.lite;

import dev.serin.LiteRtBridge.EntryDescription;
import dev.serin.LiteRtBridge.TensorDescription;
import dev.serin.Runner;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The tensors of the primary graph, or of a signature that has a graph of its own. */
final class EntryPoint {
  /** The inputs or the outputs. */
  final class Ports {
    private final String role;
    private final List<PortTensor> tensors = new ArrayList<>();

    private Ports(boolean isOutput, List<TensorDescription> descriptions) {
      role = isOutput ? "output" : "input";
      for (TensorDescription description : descriptions) {
        tensors.add(new PortTensor(EntryPoint.this, isOutput, tensors.size(), description));
      }
    }

    int size() {
      return tensors.size();
    }

    /** Throws for a tensor of a type that Java has no {@link DataType} for. */
    PortTensor at(int position) {
      if (position < 0 || position >= size()) {
        throw new IllegalArgumentException(
            "Invalid " + role + " Tensor index: " + position + ". The model has " + size());
      }
      return tensors.get(position).checkType();
    }

    int positionOf(String tensorName) {
      Map<String, Integer> positions = new LinkedHashMap<>();
      for (int position = 0; position < size(); position++) {
        positions.put(tensors.get(position).name(), position);
      }
      if (!positions.containsKey(tensorName)) {
        throw new IllegalArgumentException(
            "Input error: '" + tensorName + "' is not a valid name for any " + role + ". Names of " + role
                + "s and their indexes are " + positions);
      }
      return positions.get(tensorName);
    }

    /** The position of a tensor that one of this graph's signatures names. */
    int positionOf(TensorDescription named) {
      int position = 0;
      while (tensors.get(position).description.tensorIndex != named.tensorIndex) {
        position++;
      }
      return position;
    }

    boolean hasFreeDimension() {
      for (PortTensor tensor : tensors) {
        if (tensor.hasFreeDimension()) {
          return true;
        }
      }
      return false;
    }
  }

  final Session session;
  /** Null for the primary graph. */
  final String key;
  final Ports inputs;
  final Ports outputs;
  /** Whether the engine has planned for the inputs' present shapes. */
  boolean isAllocated;

  private Runner runner;

  EntryPoint(Session session, EntryDescription description) {
    this.session = session;
    key = description.key;
    inputs = new Ports(false, description.inputs);
    outputs = new Ports(true, description.outputs);
  }

  /** Opened at its first use, so that a signature that the app never runs costs nothing and cannot fail. */
  Runner runner() {
    if (runner == null) {
      runner = session.openRunner(key);
    }
    return runner;
  }

  void followPlan() {
    isAllocated = true;
    for (PortTensor output : outputs.tensors) {
      output.followShape();
    }
  }

  void followRun() {
    for (PortTensor output : outputs.tensors) {
      output.followShape();
      output.followValue();
    }
    for (PortTensor input : inputs.tensors) {
      input.followValue();
    }
  }
}
