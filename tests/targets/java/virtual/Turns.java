import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * {@code Turns MILLISECONDS UNPARKS [PAIR_MICROSECONDS]}: three groups of threads keep the carriers
 * busy, and time their own slices and waits. "hog" has most of the CPU, and "rare" about 0.5%. They
 * yield, or if UNPARKS is 1, each wakes a partner and parks. With the last argument there is only
 * one pair, whose slices are that long. The property "busy" is the size of that group.
 */
class Turns extends VirtualLoad {
  private final boolean unparks = argument(1, 0) == 1;
  private final List<Player> players = new ArrayList<>();
  private long end;

  private final class Player implements Runnable {
    final List<Long> slices = new ArrayList<>();
    final List<Long> waits = new ArrayList<>();
    final String group;
    final long work;
    final Thread thread;
    Player partner;
    volatile long readySince;

    Player(String group, long work) {
      this.group = group;
      this.work = work;
      thread = Thread.ofVirtual().name(group).unstarted(this);
      players.add(this);
    }

    void wake() {
      readySince = System.nanoTime();
      LockSupport.unpark(thread);
    }

    @Override
    public void run() {
      for (long start = 0; start == 0 || start < end; ) {
        while (readySince == 0) {
          LockSupport.park();
        }
        start = System.nanoTime();
        waits.add(start - readySince);
        readySince = 0;
        spin(work / 2);
        // In mid-slice, so that the partner waits even if nothing else is queued.
        if (unparks) {
          partner.wake();
        }
        spin(work / 2);
        long stop = System.nanoTime();
        slices.add(stop - start);
        if (!unparks) {
          readySince = stop;
          Thread.yield();
        }
      }
    }
  }

  /** Returns the threads that are to run first. */
  private List<Player> group(String name, int count, long work) {
    List<Player> first = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      Player player = new Player(name, work);
      first.add(player);
      if (unparks) {
        player.partner = new Player(name, work);
        player.partner.partner = player;
      }
    }
    return first;
  }

  /** A carrier looks at no other queue while its own has work, so each is dealt its share. */
  private static void deal(List<Player> first) throws InterruptedException {
    int carriers = Integer.getInteger("jdk.virtualThreadScheduler.parallelism");
    AtomicInteger mounted = new AtomicInteger();
    Runnable dealer =
        () -> {
          int own = mounted.getAndIncrement();
          while (mounted.get() < carriers) {
            Thread.onSpinWait();
          }
          for (int i = own; i < first.size(); i += carriers) {
            first.get(i).wake();
          }
        };
    join(start("dealer", carriers, dealer));
  }

  private static void describe(Map<String, Long> counts, String key, List<Long> lengths) {
    long[] sorted = lengths.stream().mapToLong(length -> length).sorted().toArray();
    counts.put(key + "_ns", lengths.stream().mapToLong(length -> length).sum());
    counts.put(key + "_p99_ns", sorted[sorted.length * 99 / 100]);
  }

  private void describe(Map<String, Long> counts, String group) {
    List<Player> own = players.stream().filter(player -> player.group.equals(group)).toList();
    List<Long> slices = own.stream().flatMap(player -> player.slices.stream()).toList();
    List<Long> waits = own.stream().flatMap(player -> player.waits.stream()).toList();
    counts.put(group + ".slices", (long) slices.size());
    describe(counts, group + ".run", slices);
    describe(counts, group + ".queued", waits);
  }

  @Override
  Map<String, Long> run() throws Exception {
    List<Player> first = new ArrayList<>();
    players.clear();
    if (argument(2, 0) > 0) {
      first.addAll(group("pair", 1, argument(2, 0) * 1000L));
    } else {
      first.addAll(group("hog", 4, 3_000_000));
      first.addAll(group("busy", Integer.getInteger("busy", 60), 50_000));
      first.addAll(group("rare", 2, 40_000));
    }
    players.forEach(player -> player.thread.start());
    while (players.stream().anyMatch(player -> player.thread.getState() != Thread.State.WAITING)) {
      sleep(1);
    }

    end = System.nanoTime() + argument(0, 1000) * 1_000_000L;
    if (unparks) {
      deal(first);
    } else {
      first.forEach(Player::wake);
    }
    join(players.stream().map(player -> player.thread).toList());

    Map<String, Long> counts = new HashMap<>();
    first.stream().map(player -> player.group).distinct().forEach(name -> describe(counts, name));
    return counts;
  }
}
