package dev.serin;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** A load or an invoke that is running in the background. A failure is the cause of what {@link #get} throws. */
public final class Task<T> implements Future<T> {
  private final FutureTask<T> future;
  private final Runnable stop;
  /** Null once the work has ended. */
  private List<Runnable> listeners = new ArrayList<>();

  private Task(Callable<T> work, Runnable stop) {
    this.stop = stop;
    future =
        new FutureTask<T>(work) {
          @Override
          protected void set(T result) {
            super.set(result);
            if (isCancelled() && result instanceof Model) {
              ((Model) result).close();
            }
          }
        };
  }

  static <T> Task<T> start(Callable<T> work, Runnable stop) {
    Task<T> task = new Task<>(work, stop);
    new Thread(
            new Runnable() {
              @Override
              public void run() {
                task.future.run();
                task.end();
              }
            },
            "serin-task")
        .start();
    return task;
  }

  /**
   * Runs {@code listener} on {@code executor} once the work has ended, however it did. After a cancel, that is when the
   * interpreter can be used again.
   */
  public void addListener(Runnable listener, Executor executor) {
    Runnable notify =
        new Runnable() {
          @Override
          public void run() {
            executor.execute(listener);
          }
        };
    synchronized (this) {
      if (listeners != null) {
        listeners.add(notify);
        return;
      }
    }
    notify.run();
  }

  /** Stops the work, whether or not it has begun. */
  @Override
  public boolean cancel(boolean mayInterruptIfRunning) {
    boolean wasRunning = future.cancel(false);
    stop.run();
    return wasRunning;
  }

  @Override
  public boolean isCancelled() {
    return future.isCancelled();
  }

  @Override
  public boolean isDone() {
    return future.isDone();
  }

  @Override
  public T get() throws InterruptedException, ExecutionException {
    return future.get();
  }

  @Override
  public T get(long timeout, TimeUnit unit) throws InterruptedException, ExecutionException, TimeoutException {
    return future.get(timeout, unit);
  }

  private void end() {
    stop.run();
    List<Runnable> waiting;
    synchronized (this) {
      waiting = listeners;
      listeners = null;
    }
    for (Runnable listener : waiting) {
      listener.run();
    }
  }

  /** A native token, which closing cancels. */
  static final class Token implements Runnable {
    final Handle handle;

    Token() {
      Serin.load();
      handle = new Handle(nativeCreateToken());
    }

    @Override
    public void run() {
      handle.close();
    }
  }

  private static native long nativeCreateToken();
}
