import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;

/** {@code Pauses [MILLISECONDS]}: many short collections, and then one that is long. */
class Pauses extends VirtualLoad {
  private static volatile Object litter;

  private static long collections() {
    return ManagementFactory.getGarbageCollectorMXBeans().stream()
        .filter(bean -> !bean.getName().matches(".*(Pauses|Concurrent GC)"))
        .mapToLong(GarbageCollectorMXBean::getCollectionCount)
        .sum();
  }

  @Override
  Map<String, Long> run() throws Exception {
    long before = collections();
    long end = System.nanoTime() + argument(0, 500) * 1_000_000L;
    Runnable task =
        () -> {
          while (System.nanoTime() < end) {
            litter = new byte[4096];
          }
          List<Object> live = new LinkedList<>();
          for (int i = 0; i < 500_000; i++) {
            live.add(null);
          }
          litter = live;
          System.gc();
        };
    join(start("litterer-", 1, task));
    return Map.of("cycles", collections() - before);
  }
}
