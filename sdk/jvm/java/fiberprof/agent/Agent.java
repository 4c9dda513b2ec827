package fiberprof.agent;

import java.util.HashMap;
import java.util.Map;

/** The agent's one lasting thread, which lets each fiberprof in and tidies up after them. */
final class Agent {
  private static final int TIDY_EVERY_MILLIS = 1000;

  private static final Map<String, Scheduler> SCHEDULERS = new HashMap<>();
  private static Scheduler watched;
  private static int watchers;

  private Agent() {}

  /** Called by the library, once. */
  static boolean start() {
    int endpoint = Channel.openEndpoint();
    if (endpoint >= 0) {
      startThread("fiberprof-agent", () -> serve(endpoint));
    }
    return endpoint >= 0;
  }

  private static void startThread(String name, Runnable task) {
    Thread thread = new Thread(null, task, name, 0, false);
    thread.setDaemon(true);
    thread.setContextClassLoader(null);
    // The application's own handler might end the process.
    thread.setUncaughtExceptionHandler((failed, cause) -> {});
    thread.start();
  }

  private static void serve(int endpoint) {
    for (int fd; (fd = Channel.receive(endpoint, TIDY_EVERY_MILLIS)) != Channel.BROKEN; ) {
      try {
        if (fd >= 0) {
          startThread("fiberprof-client", new Client(new Channel(fd)));
        } else {
          tidy();
        }
      } catch (Throwable outOfMemoryOrThreads) {
        Channel.closeSocket(fd);
      }
    }
  }

  private static synchronized void tidy() {
    for (Scheduler scheduler : SCHEDULERS.values()) {
      scheduler.tidy();
    }
  }

  static synchronized Scheduler open(String runtime) throws Refusal {
    if (!SCHEDULERS.containsKey(runtime)) {
      SCHEDULERS.put(runtime, runtime.equals("jvm") ? VirtualThreads.find() : CatsEffect.find());
    }
    SCHEDULERS.get(runtime).checkIsCurrent();
    return SCHEDULERS.get(runtime);
  }

  /** Both schedulers would fire the same probes, so only one can be on. */
  static synchronized String watch(Scheduler scheduler, String recompileLimit) throws Refusal {
    if (watchers > 0 && watched != scheduler) {
      throw new Refusal("another fiberprof is using it with another --runtime");
    }
    if (watchers == 0) {
      scheduler.switchOn();
    }
    watched = scheduler;
    watchers++;
    return scheduler.shareRecompileLimit(recompileLimit);
  }

  static synchronized void leave() {
    if (--watchers == 0) {
      watched.switchOff();
    }
  }
}
