import java.util.Map;

/** Starts short platform threads, too few a second for their context switches to matter. */
class ThreadPerRequest extends VirtualLoad {
  @Override
  Map<String, Integer> run() throws Exception {
    int threads = argument(0, 1);
    for (int i = 0; i < threads; i++) {
      Thread thread = new Thread(() -> spin(300_000));
      thread.start();
      thread.join();
      sleep(5);
    }
    return Map.of("threads", threads);
  }
}
