package dev.serin;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** How to create an {@link Interpreter}. */
public final class InterpreterOptions {
  private int threads = 1;
  private String isa;
  private boolean halfPrecision;
  private String signature;
  private final List<String> feeds = new ArrayList<>();
  private final List<String> fetches = new ArrayList<>();
  private Resolver resolver = new Resolver();

  /** The defaults: one thread, the best instructions that the CPU has, and the whole of the primary graph. */
  public InterpreterOptions() {}

  /** How many threads an invoke uses, the caller's among them. Zero lets Serin choose. */
  public InterpreterOptions setThreads(int threads) {
    this.threads = threads;
    return this;
  }

  /** Caps the instruction set, with a name such as {@code scalar}, {@code neon} or {@code dotprod}. */
  public InterpreterOptions setIsa(String name) {
    isa = Objects.requireNonNull(name, "name");
    return this;
  }

  /**
   * Lets float layers, and the tensors between them, use half precision on Arm CPUs that have it, which is
   * faster and less exact. Inputs and outputs keep their types. Other CPUs ignore it.
   */
  public InterpreterOptions setHalfPrecision(boolean allow) {
    halfPrecision = allow;
    return this;
  }

  /** Makes the interpreter run this signature, and not the primary graph. Feeds and fetches then apply to it. */
  public InterpreterOptions setSignature(String name) {
    signature = Objects.requireNonNull(name, "name");
    return this;
  }

  /** Makes any tensor an input, in place of what computes it. The feeds come first among the inputs. */
  public InterpreterOptions addFeed(String name) {
    feeds.add(Objects.requireNonNull(name, "name"));
    return this;
  }

  /** Makes any tensor an output. The outputs are then the fetches alone, in the order given. */
  public InterpreterOptions addFetch(String name) {
    fetches.add(Objects.requireNonNull(name, "name"));
    return this;
  }

  /** Supplies the app's own operators. */
  public InterpreterOptions setResolver(Resolver resolver) {
    this.resolver = Objects.requireNonNull(resolver, "resolver");
    return this;
  }

  /** The native options, which the caller closes. */
  Handle toNative() {
    Serin.load();
    try (Handle operators = resolver.toNative()) {
      MessageWriter settings = new MessageWriter().putInt(threads).putInt(halfPrecision ? 1 : 0);
      put(settings, "isa", isa);
      put(settings, "signature", signature);
      for (String name : feeds) {
        put(settings, "feed", name);
      }
      for (String name : fetches) {
        put(settings, "fetch", name);
      }
      return new Handle(nativeCreate(settings.toBytes(), operators), operators);
    }
  }

  private static void put(MessageWriter settings, String key, String value) {
    if (value != null) {
      settings.putString(key).putString(value);
    }
  }

  private static native long nativeCreate(byte[] settings, Handle resolver);
}
