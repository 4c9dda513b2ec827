import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntFunction;

/** Threads that each have a name of their own. The last hundred of a kind stay parked. */
class Connections extends VirtualLoad {
  private static final int LASTING = 100;
  private static final List<IntFunction<String>> NAMES =
      List.of(
          i -> "[0x4d550b42 0x%08x] http2 socket".formatted(ThreadLocalRandom.current().nextInt()),
          i -> "order " + UUID.randomUUID() + " to s3",
          i -> "\u63a5\u7d9a" + i + " \ud83d\ude80 /10.0.0." + i % 256 + ":" + i);

  @Override
  Map<String, Integer> run() throws Exception {
    int count = argument(0, 0);
    for (IntFunction<String> name : NAMES) {
      List<Thread> threads = new ArrayList<>();
      for (int i = LASTING; i < count; i++) {
        threads.add(Thread.ofVirtual().name(name.apply(i)).start(() -> spin(argument(1, 0))));
      }
      join(threads);
      for (int i = 0; i < LASTING; i++) {
        Thread lasting = Thread.ofVirtual().name(name.apply(i)).start(LockSupport::park);
        while (lasting.getState() != Thread.State.WAITING) {
          Thread.yield();
        }
      }
    }
    return Map.of("each", count, "lasting", LASTING);
  }
}
