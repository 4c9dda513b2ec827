package fiberprof.agent;

import static fiberprof.agent.Members.UNSAFE;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * Names as C strings, for the probes. It takes no lock: a carrier that waited for one which a
 * virtual thread is due to get might wait for ever.
 */
final class Names {
  // As in native/abi.h.
  private static final int NAME_BYTES = 256;
  private static final int LOCATION_BYTES = 96;
  private static final int RECORD_BYTES = NAME_BYTES + LOCATION_BYTES;

  /** As GROUP_TEXT_MAX. */
  private static final int FOLDED_BYTES = 96;

  /** More than fiberprof has groups for, so that it is the one to count what does not fit. */
  private static final int CAPACITY = 8192;

  private static final int SLOTS = 2 * CAPACITY;

  private static final int RECENT_THREADS = 16384;

  private record Name(String text, long address) {}

  /** By thread id, so that a name is not folded anew at each switch. A race only loses an entry. */
  private final Name[] given = new Name[RECENT_THREADS];

  private final long records = UNSAFE.allocateMemory((long) CAPACITY * RECORD_BYTES);
  private final AtomicInteger used = new AtomicInteger();
  private volatile AtomicReferenceArray<Name> slots = new AtomicReferenceArray<>(SLOTS);
  private final long other = of("(other)", "");

  long of(String text, String location) {
    return find(text, location, null);
  }

  long of(Class<?> task) {
    return find(task.getName(), "", task);
  }

  /** The group of a thread that the program has named, or 0 if the name is empty but for ids. */
  long ofGiven(String text, long thread) {
    if (text.isEmpty()) {
      return 0;
    }
    int slot = (int) thread & (RECENT_THREADS - 1);
    Name name = given[slot];
    if (name == null || !name.text.equals(text)) {
      byte[] folded = new byte[FOLDED_BYTES];
      int length = fold(text, folded);
      name = new Name(text, length == 0 ? 0 : of(new String(folded, 0, length, UTF_8), ""));
      given[slot] = name;
    }
    return name.address;
  }

  /** Returns the length of the result, which is in UTF-8. */
  private static native int fold(String text, byte[] folded);

  /** Lets go of the program's strings. */
  void forgetGiven() {
    Arrays.fill(given, null);
  }

  /** With a task, the text is only the key: its name takes too long to work out at each switch. */
  private long find(String text, String location, Class<?> task) {
    AtomicReferenceArray<Name> table = slots;
    int hash = text.hashCode() * 0x9e3779b1;
    for (int i = hash >>> 16; ; i++) {
      Name name = table.get(i % SLOTS);
      if (name == null) {
        int index = used.get() < CAPACITY ? used.getAndIncrement() : CAPACITY;
        if (index >= CAPACITY) {
          return other;
        }
        name = new Name(text, records + (long) index * RECORD_BYTES);
        copy(task == null ? name.text : Tasks.nameOf(task), name.address, NAME_BYTES);
        copy(location, name.address + NAME_BYTES, LOCATION_BYTES);
        table.compareAndSet(i % SLOTS, null, name);
        name = table.get(i % SLOTS);
      }
      if (name.text.equals(text)) {
        return name.address;
      }
    }
  }

  private static void copy(String text, long address, int size) {
    byte[] bytes = text.getBytes(UTF_8);
    int length = Math.min(bytes.length, size - 1);
    for (int i = 0; i < length; i++) {
      UNSAFE.putByte(address + i, bytes[i]);
    }
    UNSAFE.putByte(address + length, (byte) 0);
  }

  /** Makes room, if nobody holds on to an address. */
  void forgetIfCrowded() {
    if (used.get() > CAPACITY / 4) {
      slots = new AtomicReferenceArray<>(SLOTS);
      used.set(1);
      forgetGiven();
    }
  }
}
