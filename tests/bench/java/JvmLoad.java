import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.LongAdder;
import jdk.jfr.Configuration;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordingFile;

/**
 * {@code JvmLoad pingpong|work}: busy virtual threads, for the benchmark.
 *
 * <p>It prints "running" once the compiler has had its time, and answers each line with one line:
 * "count" with its progress, and "start SETTINGS" and "stop" for a flight recording.
 */
final class JvmLoad {
  static final int WORKING_THREADS = 64;
  private static final int WARM_UP_MS = 3000;
  private static final int STEPS_PER_SLICE = 5000;
  private static final LongAdder slices = new LongAdder();
  private static volatile long result;

  private JvmLoad() {}

  private static void pass(Semaphore from, Semaphore to) {
    from.acquireUninterruptibly();
    slices.increment();
    to.release();
  }

  static void compute() {
    long state = result | 1;
    for (int i = 0; i < STEPS_PER_SLICE; i++) {
      state ^= state << 13;
      state ^= state >>> 7;
      state ^= state << 17;
    }
    result = state;
    slices.increment();
  }

  private static void work() {
    compute();
    Thread.yield();
  }

  private static void repeat(String name, Runnable step) {
    Runnable task =
        () -> {
          while (true) {
            step.run();
          }
        };
    Thread.ofVirtual().name(name).start(task);
  }

  private static void start(String kind) {
    if (kind.equals("pingpong")) {
      Semaphore ping = new Semaphore(1);
      Semaphore pong = new Semaphore(0);
      repeat("ping", () -> pass(ping, pong));
      repeat("pong", () -> pass(pong, ping));
    } else {
      for (int i = 0; i < WORKING_THREADS; i++) {
        repeat("work-" + i, JvmLoad::work);
      }
    }
  }

  /** Ends a recording, and tells whether it holds anything. */
  private static String finish(Recording recording) throws Exception {
    Path path = Files.createTempFile("fiberprof-bench", ".jfr");
    try (recording) {
      recording.stop();
      recording.dump(path);
      try (RecordingFile file = new RecordingFile(path)) {
        return file.hasMoreEvents() ? "recorded" : "empty";
      }
    } finally {
      Files.delete(path);
    }
  }

  public static void main(String[] args) throws Exception {
    start(args[0]);
    obey();
  }

  static void obey() throws Exception {
    Thread.sleep(WARM_UP_MS);
    System.out.println("running");

    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    Recording recording = null;
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      switch (words[0]) {
        case "start" -> {
          recording = new Recording(Configuration.getConfiguration(words[1]));
          recording.start();
          System.out.println("started");
        }
        case "stop" -> System.out.println(finish(recording));
        default ->
            System.out.println(
                "{\"time_ns\":" + System.nanoTime() + ",\"slices\":" + slices.sum() + "}");
      }
    }
  }
}
