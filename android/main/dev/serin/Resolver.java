package dev.serin;

import java.util.HashMap;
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
    Handle resolver = new Handle(nativeCreate());
    for (Map.Entry<String, CustomOperator.Factory> entry : factories.entrySet()) {
      nativeAdd(resolver, Utf8.encode(entry.getKey()), new OperatorBridge(entry.getValue()));
    }
    return resolver;
  }

  private static native long nativeCreate();

  private static native void nativeAdd(Handle resolver, byte[] name, OperatorBridge bridge);
}
