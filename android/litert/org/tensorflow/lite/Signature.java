package org.tensorflow.lite;

import dev.serin.LiteRtBridge.EntryDescription;
import dev.serin.LiteRtBridge.TensorDescription;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** The names that a signature gives to the tensors of an entry point. */
final class Signature {
  final EntryPoint entry;
  private final Map<String, Integer> inputs;
  private final Map<String, Integer> outputs;

  Signature(EntryDescription description, EntryPoint entry) {
    this.entry = entry;
    inputs = positions(description.inputs, entry.inputs);
    outputs = positions(description.outputs, entry.outputs);
  }

  String[] inputNames() {
    return inputs.keySet().toArray(new String[0]);
  }

  String[] outputNames() {
    return outputs.keySet().toArray(new String[0]);
  }

  PortTensor input(String name) {
    return entry.inputs.at(find("input", name, inputs));
  }

  PortTensor output(String name) {
    return entry.outputs.at(find("output", name, outputs));
  }

  private static Map<String, Integer> positions(List<TensorDescription> named, EntryPoint.Ports ports) {
    Map<String, Integer> positions = new TreeMap<>();
    for (TensorDescription tensor : named) {
      positions.put(tensor.name, ports.positionOf(tensor));
    }
    return positions;
  }

  private static int find(String role, String name, Map<String, Integer> positions) {
    if (name == null) {
      throw new IllegalArgumentException("Invalid " + role + " tensor name provided (null)");
    }
    if (!positions.containsKey(name)) {
      throw new IllegalArgumentException(
          "Input error: " + role + " " + name + " not found. The signature has " + positions.keySet());
    }
    return positions.get(name);
  }
}
