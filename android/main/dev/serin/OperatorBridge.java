package dev.serin;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** What the native side calls to reach the app's operator. Each node has a fork of the resolver's bridge. */
@UsedByNative
final class OperatorBridge {
  private final CustomOperator.Factory factory;
  private CustomOperator operator;

  OperatorBridge(CustomOperator.Factory factory) {
    this.factory = factory;
  }

  @UsedByNative
  private Object fork() {
    return new OperatorBridge(factory);
  }

  @UsedByNative
  private byte[] create(byte[] options) {
    try {
      operator = Objects.requireNonNull(factory.create(options), "the factory returned null");
      return Callbacks.success().toBytes();
    } catch (Throwable thrown) {
      return Callbacks.failure(thrown);
    }
  }

  @UsedByNative
  private byte[] evaluate(byte[] message) {
    try {
      List<Tensor> inputs = new ArrayList<>();
      for (MessageReader reader = new MessageReader(message); reader.hasNext(); ) {
        inputs.add(reader.nextBoolean() ? reader.nextTensor() : null);
      }
      Tensor[] outputs = operator.evaluate(inputs.toArray(new Tensor[0]));
      MessageWriter answer = Callbacks.success().putInt(outputs.length);
      for (Tensor output : outputs) {
        answer.putTensor(output);
      }
      return answer.toBytes();
    } catch (Throwable thrown) {
      return Callbacks.failure(thrown);
    }
  }
}
