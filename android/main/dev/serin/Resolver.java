package dev.serin;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Serin's operators, and those that the app adds or puts in their place. */
public final class Resolver {
  private final Map<String, CustomOperator.Factory> factories = new HashMap<>();

  /** Serin's own operators alone. */
  public Resolver() {}

  /** Supplies the operator that models call {@code name}: a custom one, or a builtin such as {@code TANH}. */
  public Resolver add(String name, CustomOperator.Factory factory) {
    factories.put(Objects.requireNonNull(name, "name"), Objects.requireNonNull(factory, "factory"));
    return this;
  }

  /** The native resolver, which the caller closes. */
  Handle toNative() {
    List<OperatorBridge> bridges = new ArrayList<>();
    Handle resolver = new Handle(nativeCreate(), bridges);
    for (Map.Entry<String, CustomOperator.Factory> entry : factories.entrySet()) {
      OperatorBridge bridge = new OperatorBridge(entry.getValue());
      bridges.add(bridge);
      nativeAdd(resolver, Utf8.encode(entry.getKey()), bridge);
    }
    return resolver;
  }

  private static native long nativeCreate();

  private static native void nativeAdd(Handle resolver, byte[] name, OperatorBridge bridge);
}
