import java.lang.management.ManagementFactory
import java.util.concurrent.atomic.{AtomicLong, LongAdder}
import javax.management.ObjectName

import scala.concurrent.ExecutionContext
import scala.concurrent.duration._
import scala.jdk.CollectionConverters._

import cats.effect.{Deferred, IO}
import cats.effect.unsafe.implicits.global
import cats.syntax.all._

/** Loads with known answers. Tests find a fiber's first line by the comment at its end. */
object Loads {
  type Counts = IO[Map[String, Long]]

  private def spin(nanoseconds: Long): Unit = {
    val end = System.nanoTime() + nanoseconds
    while (System.nanoTime() < end) Thread.onSpinWait()
  }

  private def repeat(times: Int, step: IO[Unit]): IO[Unit] =
    if (times == 0) IO.unit else step.flatMap(_ => repeat(times - 1, step))

  private def inFibers(count: Int, body: IO[Unit]): IO[Unit] =
    List.fill(count)(body).traverse(_.start).flatMap(_.traverse_(_.joinWithNever))

  private def timed(total: AtomicLong)(action: => Unit): Unit = {
    val start = System.nanoTime()
    action
    val _ = total.addAndGet(System.nanoTime() - start)
  }

  def cedes(fibers: Int, times: Int): Counts =
    inFibers(fibers, IO.unit.flatMap(_ => repeat(times, IO.cede))) // ceder
      .as(Map("fibers" -> fibers.toLong, "slices" -> fibers * (times + 1L)))

  /** One fiber fills its worker's queue again and again, so the others have to steal. */
  def steals(rounds: Int): Counts =
    repeat(rounds, inFibers(64, IO(spin(20000)))).as(Map("fibers" -> 64L * rounds)) // loot

  def hog(milliseconds: Int): Counts =
    inFibers(1, IO(spin(milliseconds * 1000000L))).as(Map.empty) // hog

  /** Like `hog`, but by its thread's CPU time, however busy the machine is. */
  def crunch(milliseconds: Int): Counts = {
    val threads = ManagementFactory.getThreadMXBean
    def compute(): Unit = {
      val end = threads.getCurrentThreadCpuTime + milliseconds * 1000000L
      while (threads.getCurrentThreadCpuTime < end) spin(100000)
    }
    inFibers(1, IO(compute())).as(Map.empty) // cruncher
  }

  /** Its first step of the user's is made only once it runs. */
  def lateHog(milliseconds: Int): Counts =
    inFibers(1, IO.unit >> IO(spin(milliseconds * 1000000L))).as(Map.empty) // late hog

  /** The library starts these fibers, and wraps each in steps of its own. */
  def parallel(fibers: Int): Counts =
    List
      .range(0, fibers)
      .parTraverse_(_ => IO(spin(1000))) // parallel
      .as(Map("fibers" -> fibers.toLong))

  /** Never cedes. Its executor is asked once to take it over, and once for each auto-cede. */
  def autoCedes(steps: Int): Counts = IO.executionContext.flatMap { pool =>
    val submitted = new AtomicLong
    val counting = ExecutionContext.fromExecutor { task =>
      submitted.incrementAndGet()
      pool.execute(task)
    }
    inFibers(1, IO.unit.flatMap(_ => repeat(steps, IO.unit).evalOn(counting))) // greedy
      .map(_ => Map("auto_cedes" -> (submitted.get - 1)))
  }

  def sleeps(fibers: Int, times: Int, milliseconds: Int): Counts = {
    val slept = new AtomicLong
    val nap = IO.sleep(milliseconds.millis).timed.map(nap => slept.addAndGet(nap._1.toNanos)).void
    inFibers(fibers, IO.unit.flatMap(_ => repeat(times, nap))) // sleeper
      .map(_ => Map("slept_ns" -> slept.get))
  }

  def blocks(fibers: Int, milliseconds: Int): Counts = {
    val slept = new AtomicLong
    inFibers(fibers, IO.blocking(timed(slept)(Thread.sleep(milliseconds.toLong)))) // blocker
      .map(_ => Map("slept_ns" -> slept.get))
  }

  /** Sleeps on its worker, as no fiber should. */
  def stalls(milliseconds: Int): Counts = {
    val slept = new AtomicLong
    inFibers(1, IO(timed(slept)(Thread.sleep(milliseconds.toLong)))) // staller
      .map(_ => Map("slept_ns" -> slept.get))
  }

  /** Keeps the JVM in pauses, each of which has a long list to go through. */
  def collects(milliseconds: Int): Counts = IO {
    val live = List.fill(2000000)(())
    val end = System.nanoTime() + milliseconds * 1000000L
    while (System.nanoTime() < end) System.gc()
    Map("objects" -> live.length.toLong)
  }

  /** Fibers that wait for a worker, each for a time that it measures. */
  def queues(fibers: Int, milliseconds: Int): Counts = {
    val waited = new AtomicLong
    def work(since: Long): Unit = {
      waited.addAndGet(System.nanoTime() - since)
      spin(milliseconds * 1000000L)
    }
    val start = IO(System.nanoTime()).flatMap { since =>
      IO(work(since)).start // queuer
    }
    start.replicateA(fibers).flatMap(_.traverse_(_.join)).map(_ => Map("queued_ns" -> waited.get))
  }

  /** Fibers that work and cede for that long, and time their waits. Started from `outside` the
    * pool, they begin in its external queue.
    */
  def takeTurns(fibers: Int, workMicros: Int, millis: Int, outside: Boolean): Counts = IO.defer {
    val end = System.nanoTime() + millis * 1000000L
    def play(since: Long, waits: List[Long]): IO[List[Long]] = IO.defer {
      val start = System.nanoTime()
      spin(workMicros * 1000L)
      val stop = System.nanoTime()
      val all = (start - since) :: waits
      if (start < end) IO.cede >> play(stop, all) else IO.pure(all)
    }
    val all =
      if (outside)
        IO.blocking(List.fill(fibers)(play(System.nanoTime(), Nil).unsafeToFuture()))
          .flatMap(_.flatTraverse(waits => IO.fromFuture(IO.pure(waits))))
      else
        IO(System.nanoTime())
          .flatMap(play(_, Nil).start)
          .replicateA(fibers)
          .flatMap(_.flatTraverse(_.joinWithNever))
    all.map { waits =>
      val sorted = waits.toArray.sorted
      val p99 = sorted(sorted.length * 99 / 100)
      Map("slices" -> sorted.length.toLong, "queued_ns" -> sorted.sum, "queued_p99_ns" -> p99)
    }
  }

  private val gate = Deferred.unsafe[IO, Unit]

  /** Leaves fibers that wait for ever. */
  def waiters(fibers: Int): Counts = {
    val arrived = new AtomicLong
    val waiter = IO(arrived.incrementAndGet()).flatMap(_ => gate.get) // waiter
    waiter.start.replicateA_(fibers) >>
      IO.sleep(10.millis).untilM_(IO(arrived.get == fibers)).as(Map("fibers" -> fibers.toLong))
  }

  /** Leaves a fiber that never lets go of its worker. */
  def stuck: Counts = Deferred[IO, Unit].flatMap { begun =>
    val forEver = begun.complete(()).flatMap(_ => IO(spin(Long.MaxValue / 2))) // stuck
    forEver.start >> begun.get.as(Map.empty[String, Long])
  }

  /** Never ends: it queues fibers behind itself, prints "queued", and keeps its worker. */
  def backlog(fibers: Int): Counts = IO.unit.start.replicateA_(fibers) >> IO {
    spin(100000000L)
    println("queued")
    spin(Long.MaxValue / 2)
    Map.empty
  }

  private val turns = new LongAdder

  /** Leaves fibers that work, start a child and pause, for ever. A pause of 0 is a cede. */
  def churn(fibers: Int, workMicroseconds: Int, pauseMilliseconds: Int): Counts = {
    val work = IO(spin(workMicroseconds * 1000L)) // churn's child
    val turn = work.start.flatMap(_.join).map(_ => turns.increment()) // churner
    (turn >> IO.sleep(pauseMilliseconds.millis)).foreverM.start.replicateA_(fibers).as(Map.empty)
  }

  /** The runtime's own counters, summed over its workers. Only `steals` is there before 3.6. */
  def counters(): Map[String, Long] = {
    val server = ManagementFactory.getPlatformMBeanServer
    def sum(kind: String, attribute: String): Option[Long] = server
      .queryNames(new ObjectName(s"cats.effect.unsafe.metrics:type=$kind-*"), null)
      .asScala
      .toList
      .map(server.getAttribute(_, attribute).asInstanceOf[Number].longValue)
      .reduceOption(_ + _)
    Map(
      "steals" -> sum("LocalQueueSampler", "StolenFiberCount"),
      "parks" -> sum("WorkerThread", "ParkedCount"),
      "handoffs" -> sum("WorkerThread", "BlockingCount"),
      "turns" -> Some(turns.sum)
    ).collect { case (name, Some(count)) => name -> count }
  }

  def named(name: String, numbers: IndexedSeq[Int]): Counts = name match {
    case "cedes"     => cedes(numbers(0), numbers(1))
    case "steals"    => steals(numbers(0))
    case "hog"       => hog(numbers(0))
    case "crunch"    => crunch(numbers(0))
    case "lateHog"   => lateHog(numbers(0))
    case "parallel"  => parallel(numbers(0))
    case "autoCedes" => autoCedes(numbers(0))
    case "sleeps"    => sleeps(numbers(0), numbers(1), numbers(2))
    case "blocks"    => blocks(numbers(0), numbers(1))
    case "stalls"    => stalls(numbers(0))
    case "collects"  => collects(numbers(0))
    case "queues"    => queues(numbers(0), numbers(1))
    case "takeTurns" => takeTurns(numbers(0), numbers(1), numbers(2), numbers(3) == 1)
    case "waiters"   => waiters(numbers(0))
    case "backlog"   => backlog(numbers(0))
    case "stuck"     => stuck
    case "churn"     => churn(numbers(0), numbers(1), numbers(2))
    case _           => IO.raiseError(new IllegalArgumentException(s"no load is named $name"))
  }
}
