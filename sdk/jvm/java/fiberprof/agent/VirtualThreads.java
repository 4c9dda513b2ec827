package fiberprof.agent;

import static fiberprof.agent.Hook.Place.BEFORE_CALL;
import static fiberprof.agent.Hook.Place.ENTRY;
import static fiberprof.agent.Hook.Place.FINALLY;
import static fiberprof.agent.Hook.Place.RESULT;
import static fiberprof.agent.Members.constant;
import static fiberprof.agent.Members.load;
import static fiberprof.agent.Members.slot;

import fiberprof.agent.Members.Slot;
import java.util.ArrayList;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.concurrent.Exchanger;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.TransferQueue;
import java.util.concurrent.locks.LockSupport;

/**
 * java.lang.VirtualThread, from JDK 21 on. Handlers that can run on a virtual thread take no lock,
 * and those that run on a carrier take none that a virtual thread can hold.
 */
final class VirtualThreads extends Scheduler {
  private static final class Carrier {
    final long tid = Probes.threadId();
    long fiber;
    boolean waitsForIo;
    boolean hasTimeout;

    /** The owner of the queue that its next task came from, if that is another carrier. */
    Carrier victim;
  }

  private static final int NO_STATE = -1;
  private static final WeakTable<Carrier> CARRIERS = new WeakTable<>();
  private static final Carrier UNKNOWN = new Carrier();
  private static VirtualThreads self;

  private final Names names = new Names();
  private final Class<?> thread = load("java.lang.VirtualThread", null);
  private final Class<?> queue = load("java.util.concurrent.ForkJoinPool$WorkQueue", null);
  private final Class<?> poller = load("sun.nio.ch.Poller", null);
  private final Slot id = slot(Thread.class, "tid");
  private final Slot carrierThread = slot(thread, "carrierThread");
  private final Slot queueOwner = slot(queue, "owner");
  private final Slot queueSource = slot(queue, "source");
  private final Slot poolQueues = slot(ForkJoinPool.class, "queues");
  private final Tasks tasks = new Tasks(thread);

  private final int started = constant(thread, "STARTED");
  private final int yielding = constant(thread, "YIELDING");
  private final int parking = constant(thread, "PARKING");
  // The first releases of JDK 21 lack these two.
  private final int yielded = constant(thread, "YIELDED", NO_STATE);
  private final int timedParking = constant(thread, "TIMED_PARKING", NO_STATE);

  static Scheduler find() throws Refusal {
    try {
      self = new VirtualThreads();
      return self;
    } catch (NoSuchElementException lack) {
      throw mismatch(lack);
    }
  }

  @Override
  List<Hook> hooks() {
    String exec = "topLevelExec\\(Ljava/util/concurrent/ForkJoinTask;";
    List<Hook> hooks =
        List.of(
            Hook.at(thread, "mount\\(", ENTRY, "mounts", "0"),
            Hook.at(thread, "afterYield\\(", ENTRY, "yields", "0", "0.state").endingSlice(),
            Hook.at(thread, "afterDone\\(\\)|afterTerminate\\(\\)", ENTRY, "ends", "0")
                .endingSlice(),
            Hook.at(thread, "", BEFORE_CALL, "isSubmitted", "0", "0.state")
                .of("java/util/concurrent/\\w+\\.(execute|\\w*[sS]ubmit)"),
            Hook.at(poller, "poll\\(IJ", ENTRY, "beginsIo"),
            Hook.at(poller, "poll\\(IJ", FINALLY, "endsIo"),
            // The steal itself is in ForkJoinPool.runWorker, which is running and cannot be
            // changed.
            Hook.at(queue, exec + "I\\)", ENTRY, "tookFromSource", "0").optional(), // JDK 25
            Hook.at(queue, exec + "L", ENTRY, "took", "1", "2").optional(), // JDK 21
            Hook.at(queue, "tryPoll\\(", RESULT, "took", "0").optional());
    if (timedParking != NO_STATE) {
      return hooks;
    }
    List<Hook> more = new ArrayList<>(hooks);
    more.add(Hook.at(thread, "parkNanos\\(", ENTRY, "beginsTimeout"));
    more.add(Hook.at(thread, "parkNanos\\(", FINALLY, "endsTimeout"));
    return more;
  }

  @Override
  void switchOn() throws Refusal {
    names.forgetIfCrowded();
    // A carrier should find every class that the handlers use linked.
    nameOf(Thread.currentThread());
    Runnable lambda = this::purge;
    Tasks.nameOf(lambda.getClass());
    reasonFor(Thread.currentThread(), parking, carrier());
    CARRIERS.forEach((thread, carrier) -> carrier.victim = null);
    super.switchOn();
  }

  @Override
  String version() {
    return null;
  }

  @Override
  String shows() {
    return hasHook("took") || hasHook("tookFromSource") ? "steals" : "";
  }

  @Override
  boolean hasOpenSlice() {
    boolean[] isOpen = {false};
    CARRIERS.forEach((thread, carrier) -> isOpen[0] |= carrier.fiber != 0);
    return isOpen[0];
  }

  @Override
  void purge() {
    CARRIERS.purge();
    names.forgetGiven();
  }

  /** Only on a platform thread. */
  private static Carrier carrier() {
    Carrier carrier = CARRIERS.get(Thread.currentThread());
    return carrier != null ? carrier : CARRIERS.add(Thread.currentThread(), new Carrier());
  }

  /** Its name with the ids folded, or else its task's class. */
  private long nameOf(Thread virtual) {
    long name = names.ofGiven(virtual.getName(), id.number(virtual));
    return name != 0 ? name : names.of(tasks.classOf(virtual));
  }

  private int reasonFor(Thread virtual, int state, Carrier carrier) {
    if (state == yielding) {
      return Probes.YIELD;
    } else if (state != parking && state != timedParking) {
      return Probes.LOCK; // a monitor, or Object.wait
    } else if (carrier.waitsForIo) {
      return Probes.IO;
    }
    Object blocker = LockSupport.getBlocker(virtual);
    if (blocker == null) {
      return state == timedParking || carrier.hasTimeout ? Probes.TIMER : Probes.PARKED;
    } else if (blocker instanceof TransferQueue || blocker instanceof Exchanger) {
      return Probes.CHANNEL;
    }
    String kind = blocker.getClass().getName();
    return kind.endsWith("Sync") || kind.startsWith("java.util.concurrent.locks.")
        ? Probes.LOCK
        : Probes.PARKED;
  }

  static void mounts(Thread virtual) {
    Carrier carrier = carrier();
    long fiber = self.id.number(virtual);
    long name = self.nameOf(virtual);
    if (carrier.victim != null) {
      Probes.steal(fiber, carrier.victim.tid, name);
      carrier.victim = null;
    }
    carrier.fiber = fiber;
    carrier.waitsForIo = false;
    carrier.hasTimeout = false;
    Probes.run(fiber, name);
  }

  private static void stop(Carrier carrier, Thread virtual, int reason) {
    if (carrier.fiber == self.id.number(virtual)) {
      Probes.stop(carrier.fiber, reason);
      carrier.fiber = 0;
    }
  }

  static void yields(Thread virtual, int state) {
    Carrier carrier = carrier();
    stop(carrier, virtual, self.reasonFor(virtual, state, carrier));
  }

  static void ends(Thread virtual) {
    stop(carrier(), virtual, Probes.EXIT);
  }

  static void isSubmitted(Thread virtual, int state) {
    long fiber = self.id.number(virtual);
    if (state == self.started) {
      Thread parent = Thread.currentThread();
      long parentId = self.thread.isInstance(parent) ? self.id.number(parent) : 0;
      Probes.spawn(fiber, parentId, self.nameOf(virtual));
    }
    if (state != self.yielded) {
      Probes.ready(fiber);
    }
  }

  /** Of the calling virtual thread, if the hooks have met it. */
  private static Carrier ownCarrier() {
    Carrier carrier = CARRIERS.get(self.carrierThread.get(Thread.currentThread()));
    return carrier != null ? carrier : UNKNOWN;
  }

  static void beginsIo() {
    ownCarrier().waitsForIo = true;
  }

  static void endsIo() {
    ownCarrier().waitsForIo = false;
  }

  static void beginsTimeout() {
    ownCarrier().hasTimeout = true;
  }

  static void endsTimeout() {
    ownCarrier().hasTimeout = false;
  }

  /** A queue with no owner is one for submissions from outside, and taking from it is no steal. */
  static void took(Object task, Object source) {
    if (task != null && !self.thread.isInstance(Thread.currentThread())) {
      Object owner = self.queueOwner.get(source);
      carrier().victim = owner == Thread.currentThread() ? null : CARRIERS.get(owner);
    }
  }

  static void tookFromSource(Object own) {
    if (self.queueOwner.get(own) instanceof ForkJoinWorkerThread thief
        && self.poolQueues.get(thief.getPool()) instanceof Object[] queues) {
      int source = (int) self.queueSource.number(own);
      took(own, source >= 0 && source < queues.length ? queues[source] : null);
    }
  }
}
