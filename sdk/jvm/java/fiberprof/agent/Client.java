package fiberprof.agent;

import java.io.IOException;

/** Serves one fiberprof. However that ends, the kernel closes its socket, and this ends too. */
final class Client implements Runnable {
  private final Channel channel;
  private Scheduler scheduler;
  private boolean isWatching;
  private long earlierFaults;
  private Figures figures;

  Client(Channel channel) {
    this.channel = channel;
  }

  @Override
  public void run() {
    try {
      for (String[] words; (words = channel.read()) != null; ) {
        answer(words);
      }
    } catch (IOException gone) {
      // There is nobody to tell.
    } finally {
      try {
        leave();
      } finally {
        channel.close();
      }
    }
  }

  private void answer(String[] words) throws IOException {
    try {
      switch (words[0]) {
        case "open" -> {
          scheduler = Agent.open(words[1]);
          channel.write("ok", scheduler.version());
        }
        case "watch" -> {
          earlierFaults = Guard.faults;
          String limit = Agent.watch(scheduler, words[words.length - 1]);
          isWatching = true;
          channel.write("ok", scheduler.shows(), limit);
        }
        case "list" -> {
          scheduler.list(channel);
          channel.write("ok");
        }
        case "leave" -> {
          leave();
          channel.write("ok", Guard.faults - earlierFaults, Guard.lastFault());
        }
        default -> show(words);
      }
    } catch (Refusal refusal) {
      channel.write("no", refusal.getMessage());
    } catch (RuntimeException | Error failure) {
      channel.write("no", "it failed with " + failure);
    }
  }

  /** Figures get no answer. */
  private void show(String[] words) {
    try {
      if (figures == null) {
        figures = new Figures();
      }
      figures.take(words);
    } catch (RuntimeException | LinkageError withoutJmx) {
      // A JVM that was linked without java.management has nobody to show them to.
    }
  }

  private void leave() {
    if (isWatching) {
      isWatching = false;
      Agent.leave();
    }
    if (figures != null) {
      figures.withdraw();
      figures = null;
    }
  }
}
