package dev.serin;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The result for one item: what was found in it, and any tensors, such as a mask or an embedding. It never changes. */
public final class Answer {
  private final List<Finding> findings = new ArrayList<>();
  private final Map<String, Tensor> tensors;

  Answer(MessageReader reader) {
    for (int count = reader.nextInt(); count > 0; count--) {
      findings.add(new Finding(reader));
    }
    tensors = readTensors(reader);
  }

  static Map<String, Tensor> readTensors(MessageReader reader) {
    Map<String, Tensor> tensors = new LinkedHashMap<>();
    for (int count = reader.nextInt(); count > 0; count--) {
      tensors.put(reader.nextString(), reader.nextTensor());
    }
    return Collections.unmodifiableMap(tensors);
  }

  /** The classes, objects or segments: by output, then by window of sound, then from the best down. */
  public List<Finding> getFindings() {
    return Collections.unmodifiableList(findings);
  }

  /** The tensors, by name and in order. */
  public Map<String, Tensor> getTensors() {
    return tensors;
  }

  @Override
  public String toString() {
    return "Answer" + findings + tensors.keySet();
  }
}
