import cats.effect.IO;
import cats.effect.unsafe.IORuntime;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;

/**
 * Known call chains, in a virtual thread or, with -Dcats=true, in a fiber of cats-effect.
 *
 * <p>Each run does the next of the steps that -Dsteps=split,deep lists.
 */
class Stacks extends Load {
  private static final int UNIT = 20_000;
  private static final int DEPTH = 150;
  private static volatile long sink;

  private final String[] steps = System.getProperty("steps").split(",");
  private int runs;

  static long burn(long state, int turns) {
    for (int i = 0; i < turns; i++) {
      state = (state ^ state >>> 29) * 0x5851f42d4c957f2dL + i;
    }
    return state;
  }

  static long middle(long state) {
    return burn(state, 3 * UNIT); // three quarters
  }

  static long heavy(long state) {
    return middle(state);
  }

  static long light(long state) {
    return burn(state, UNIT); // one quarter
  }

  static void split() {
    sink = light(heavy(sink));
  }

  /** What it keeps across the call makes the whole recursion take some tens of kilobytes. */
  static long descend(int depth) {
    if (depth == 0) {
      return burn(sink, 10 * UNIT);
    }
    long a = sink, b = sink, c = sink, d = sink, e = sink, f = sink, g = sink, h = sink;
    long i = sink, j = sink, k = sink, l = sink, m = sink, n = sink, o = sink, p = sink;
    long below = descend(depth - 1);
    below = ((((below ^ a) * b ^ c) * d ^ e) * f ^ g) * h;
    return ((((below ^ i) * j ^ k) * l ^ m) * n ^ o) * p;
  }

  static long repeat(int times, Runnable work) {
    long start = System.nanoTime();
    for (int i = 0; i < times; i++) {
      work.run();
    }
    return System.nanoTime() - start;
  }

  /** A virtual thread cannot leave its carrier within a class's initialiser. */
  private static final class Pinned {
    static final long NAP_NS = doze();
  }

  static long nap() {
    return Pinned.NAP_NS;
  }

  static long doze() {
    return repeat(3, () -> LockSupport.parkNanos(100_000_000));
  }

  static long step(String name) {
    return switch (name) {
      case "split" -> repeat(Integer.getInteger("splits", 6000), Stacks::split);
      case "deep" -> repeat(400, () -> sink = descend(DEPTH));
      case "doze" -> doze();
      case "nap" -> nap();
      default -> throw new IllegalArgumentException(name);
    };
  }

  private static long inFiber(Callable<Long> work) throws Exception {
    FutureTask<Long> task = new FutureTask<>(work);
    if (Boolean.getBoolean("cats")) {
      IO.delay(
              () -> {
                task.run();
                return 0;
              })
          .unsafeRunSync(IORuntime.global());
    } else {
      Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
    }
    return task.get();
  }

  @Override
  void prepare() throws Exception {
    inFiber(() -> 0L);
  }

  @Override
  Map<String, Long> run() throws Exception {
    String name = steps[runs++];
    return Map.of("ns", inFiber(() -> step(name)), "depth", DEPTH + 1L); // the task
  }
}
