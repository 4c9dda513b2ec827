import java.time.LocalDate;
import java.util.Map;
import java.util.regex.Pattern;

/** Two threads that format and parse text, which gives the compilers seconds of work. */
class Formats extends Load {
  private static final Pattern FIELDS = Pattern.compile("(\\d+) on (\\S+) at ([\\d.]+)");

  private static void work(int rounds) {
    for (int round = 0; round < rounds; round++) {
      String line =
          String.format("%d on %s at %.2f", round, LocalDate.ofEpochDay(round), round / 7.0);
      FIELDS.matcher(line).results().forEach(found -> LocalDate.parse(found.group(2)));
      Thread.yield();
    }
  }

  @Override
  Map<String, Integer> run() throws Exception {
    int rounds = argument(0, 10_000);
    Thread first = Thread.ofVirtual().name("formatter").start(() -> work(rounds));
    Thread second = Thread.ofVirtual().name("formatter").start(() -> work(rounds));
    first.join();
    second.join();
    return Map.of("slices", 2 * (rounds + 1));
  }
}
