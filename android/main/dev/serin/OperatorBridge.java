package dev.serin;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** What the native side calls to reach the app's factory, and the operators that it made, which it knows by number. */
@UsedByNative
final class OperatorBridge {
  private final CustomOperator.Factory factory;
  private final Map<Integer, CustomOperator> operators = new ConcurrentHashMap<>();
  private final AtomicInteger lastNumber = new AtomicInteger();

  OperatorBridge(CustomOperator.Factory factory) {
    this.factory = factory;
  }

  /** Answers with the new operator's number, which starts each later message about it. */
  @UsedByNative
  private byte[] create(byte[] options) {
    try {
      CustomOperator operator = Objects.requireNonNull(factory.create(options), "the factory returned null");
      int number = lastNumber.incrementAndGet();
      operators.put(number, operator);
      return Callbacks.success().putInt(number).toBytes();
    } catch (Throwable thrown) {
      return Callbacks.failure(thrown);
    }
  }

  @UsedByNative
  private byte[] evaluate(byte[] message) {
    try {
      MessageReader reader = new MessageReader(message);
      CustomOperator operator = operators.get(reader.nextInt());
      List<Tensor> inputs = new ArrayList<>();
      while (reader.hasNext()) {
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

  @UsedByNative
  private byte[] release(byte[] message) {
    operators.remove(new MessageReader(message).nextInt());
    return Callbacks.success().toBytes();
  }
}
