package fiberprof.agent;

import java.io.IOException;
import java.util.List;
import java.util.NoSuchElementException;

/** A scheduler that the agent can hook: a table, and static handlers that the table names. */
abstract class Scheduler {
  private static final long RECOMPILE_NANOS_MAX = 300_000_000_000L;

  private Guard guard;
  private Weaver weaver;
  private Refusal refusal;
  private boolean isOn;
  private boolean isEnding;
  private boolean wasIdle;
  private String recompileLimit;
  private long placedAt;

  abstract List<Hook> hooks();

  /** Null for that of the JVM. */
  abstract String version();

  /** What its hooks show beyond slices and waits: "steals", "workers" or both. */
  abstract String shows();

  /** Whether any thread's record holds one of its fibers. */
  abstract boolean hasOpenSlice();

  /** Drops what it knows of objects that have been collected. */
  abstract void purge();

  /** Refuses if the classes that it was made for are no longer those in use. */
  void checkIsCurrent() throws Refusal {}

  /** Sends a line for each worker and fiber. */
  void list(Channel channel) throws IOException, Refusal {
    throw new Refusal("it cannot list this runtime's fibers");
  }

  static Refusal mismatch(NoSuchElementException lack) {
    return new Refusal("the methods of this version do not match: " + lack.getMessage());
  }

  final boolean hasHook(String handler) {
    return weaver.hasPlaced(handler);
  }

  void switchOn() throws Refusal {
    if (guard == null) {
      List<Hook> hooks = hooks();
      guard = new Guard(getClass(), hooks);
      weaver = new Weaver(hooks, guard);
      refusal = new Refusal("it failed while it was placing its hooks");
      try {
        weaver.install();
        refusal = null;
      } catch (Refusal why) {
        refusal = why;
      }
    }
    if (refusal != null) {
      throw refusal;
    }
    set(true, true);
  }

  /** What the fiberprof that placed the hooks said of their cost, while that may still be due. */
  final String shareRecompileLimit(String offered) {
    if (recompileLimit == null) {
      recompileLimit = offered;
      placedAt = System.nanoTime();
    }
    return System.nanoTime() - placedAt < RECOMPILE_NANOS_MAX ? recompileLimit : null;
  }

  /** A slice whose end went unseen would stay in its thread's record, for the next fiberprof. */
  final void switchOff() {
    set(false, true);
    purge();
  }

  private void set(boolean on, boolean ending) {
    isOn = on;
    isEnding = ending;
    wasIdle = false;
    guard.set(on, ending);
  }

  final void tidy() {
    purge();
    if (isEnding && !isOn) {
      // Twice, since a thread may have been between the gate and its handler.
      boolean isIdle = !hasOpenSlice();
      if (isIdle && wasIdle) {
        set(false, false);
      }
      wasIdle = isIdle;
    }
  }
}
