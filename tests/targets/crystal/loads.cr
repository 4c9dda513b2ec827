# Runs the load that each line of standard input names, and answers with its own counts in JSON.

lib LibC
  fun usleep(microseconds : UInt) : Int
end

CLOCK_THREAD_CPUTIME_ID = 3

# The default execution context has one thread, and refuses to be asked for the same one.
HAS_CONTEXTS = {{ Fiber.has_constant?(:ExecutionContext) }}

def thread_cpu_ns : Int64
  LibC.clock_gettime(CLOCK_THREAD_CPUTIME_ID, out time)
  time.tv_sec * 1_000_000_000 + time.tv_nsec
end

# Returns the CPU time that it really took, less any pause of the machine that was charged to it.
@[NoInline]
def burn(microseconds) : Int64
  began = thread_cpu_ns
  state = 1_u64
  until (spent = thread_cpu_ns - began) >= microseconds * 1000
    2000.times { state = state &* 6364136223846793005 &+ (state >> 33) }
  end
  state == 0 ? 0_i64 : Math.min(spent, 2000_i64 * microseconds)
end

@[NoInline]
def heavy_work : Int64
  burn(900) + 1
end

@[NoInline]
def light_work : Int64
  burn(300) + 1
end

# Fibers whose end can be waited for.
class Crew
  @done = Channel(Nil).new(100_000)
  @started = 0

  def start(name, same_thread = false, &work)
    @started += 1
    spawn(name: name, same_thread: same_thread && !HAS_CONTEXTS) do
      work.call
      @done.send(nil)
    end
  end

  # The last sleep lets a fiber on another thread get to its exit.
  def wait
    @started.times { @done.receive }
    sleep 20.milliseconds
  end
end

# Each of these fibers waits `rounds` times, so it has one slice more than that.
def waits(rounds)
  crew, channel, mutex = Crew.new, Channel(Int32).new, Mutex.new(:unchecked)
  reader, writer = IO.pipe
  turn = 0
  mutex.lock
  4.times { crew.start("yielder") { rounds.times { Fiber.yield } } }
  crew.start("sleeper") { rounds.times { sleep 200.microseconds } }
  crew.start("receiver", true) { rounds.times { channel.receive; turn += 1 } }
  crew.start("locker", true) { rounds.times { mutex.lock; turn += 1 } }
  crew.start("reader", true) { rounds.times { reader.read_byte; turn += 1 } }
  Fiber.yield
  rounds.times do |round|
    channel.send(round)
    mutex.unlock
    writer.write_byte(1)
    until turn == 3 * (round + 1)
      sleep 100.microseconds
    end
  end
  crew.wait
  slices = rounds + 1
  {yielder: 4 * slices, sleeper: slices, receiver: slices, locker: slices, reader: slices}
end

def split(rounds)
  crew, heavy_ns, light_ns = Crew.new, 0_i64, 0_i64
  crew.start("heavy") { rounds.times { heavy_ns += heavy_work; Fiber.yield } }
  crew.start("light") { rounds.times { light_ns += light_work; Fiber.yield } }
  crew.wait
  {heavy: heavy_ns, light: light_ns}
end

# With nothing else to run, the event loop waits on the sleeper's own stack.
def nap(milliseconds)
  crew, slept = Crew.new, Time::Span.zero
  crew.start("napper") { slept = Time.measure { 5.times { sleep (milliseconds // 5).milliseconds } } }
  crew.wait
  {napper: slept.total_nanoseconds.to_i64}
end

def block(milliseconds)
  crew = Crew.new
  crew.start("blocker") { 5.times { LibC.usleep(milliseconds * 200); Fiber.yield } }
  crew.wait
  {blocker: milliseconds * 1_000_000}
end

# Collections between the batches hand the addresses of ended fibers to new ones.
def churn(batches)
  addresses = Set(UInt64).new
  batches.times do |batch|
    crew = Crew.new
    50.times { addresses << crew.start(batch.even? ? "even" : "odd") { Fiber.yield }.object_id }
    crew.wait
    GC.collect
  end
  {fibers: 50 * batches, addresses: addresses.size}
end

# Like churn, with fibers that samples can meet.
def recycle(batches)
  addresses = Set(UInt64).new
  batches.times do |batch|
    crew = Crew.new
    10.times { addresses << crew.start(batch.even? ? "even" : "odd") { burn(2000) }.object_id }
    crew.wait
    GC.collect
  end
  {fibers: 10 * batches, addresses: addresses.size}
end

def nameless(count)
  done = Channel(Nil).new(count)
  line = __LINE__ + 1
  count.times { spawn { done.send(nil) } }
  count.times { done.receive }
  sleep 20.milliseconds
  {line: line}
end

def allocate(count)
  crew = Crew.new
  crew.start("allocator") do
    count.times do
      GC.malloc(1111)
      GC.free(GC.realloc(GC.malloc_atomic(2222), 33333))
    end
  end
  crew.wait
  {count: count}
end

# Some collections are asked for, and others come of a heap that must grow.
def collect(count)
  crew, before, heap = Crew.new, GC.prof_stats, 0_u64
  crew.start("collector") do
    kept = Array(Bytes).new(32) { Bytes.new(1 << 20) }
    count.times { GC.collect }
    heap = GC.stats.heap_size
    kept.clear
  end
  crew.wait
  {collections: GC.prof_stats.gc_no - before.gc_no, heap: heap}
end

# Two fibers hand their thread to and fro, and the event loop never runs. Both have short slices.
def rally(milliseconds)
  crew, there, back = Crew.new, Channel(Bool).new, Channel(Nil).new
  rounds, ends = 0, thread_cpu_ns + milliseconds * 1_000_000_i64
  crew.start("server", true) do
    while thread_cpu_ns < ends
      burn(30)
      there.send(true)
      back.receive
      rounds += 1
    end
    there.send(false)
  end
  crew.start("returner", true) do
    while there.receive
      back.send(nil)
    end
  end
  crew.wait
  {rounds: rounds}
end

# A probe that took the place of a return address would stop the unwinder.
def raises(count)
  crew, caught, frames = Crew.new, 0, 0
  crew.start("raiser") do
    count.times do
      Fiber.yield
      raise "on purpose"
    rescue error
      caught += 1
      frames = error.callstack.not_nil!.@callstack.size
    end
  end
  crew.wait
  {caught: caught, frames: frames}
end

@[NoInline]
def stuck_on_channel(channel)
  channel.receive
  puts "woken"
end

# These fibers never end.
def park(count)
  channel, other, mutex = Channel(Nil).new, Channel(Nil).new, Mutex.new
  reader, writer = IO.pipe
  mutex.lock
  count.times { spawn(name: "on channel") { stuck_on_channel(channel) } }
  spawn(name: "on select") { Channel.receive_first(channel, other) }
  spawn(name: "on timer") { sleep 1.hour }
  spawn(name: "on lock") { mutex.lock }
  spawn(name: "on io") { reader.gets; writer.close }
  spawn(name: "for ever") { sleep }
  sleep 100.milliseconds
  {count: count}
end

PREPARED = [] of Fiber

# These fibers are in the list, as each is for a moment within `spawn`, but in no queue.
def prepare(count)
  count.times { PREPARED << Fiber.new(name: "prepared") { } }
  {count: count}
end

def release(count)
  count.times { PREPARED.pop.enqueue }
  sleep 20.milliseconds
  {count: count}
end

# Answers from within a fiber that never gives up its thread, with `count` others queued there.
def hog(count)
  spawn(name: "hog", same_thread: !HAS_CONTEXTS) do
    count.times { spawn(name: "starved", same_thread: !HAS_CONTEXTS) { } }
    answer({fiber: Fiber.current.object_id})
    loop { burn(1000) }
  end
  sleep
end

{% if compare_versions(Crystal::VERSION, "1.14.0") >= 0 %}
  require "./later_loads"
{% else %}
  def later_load(name, amount)
    abort "no such load: #{name}"
  end
{% end %}

def answer(counts)
  fields = counts.map { |key, value| %("#{key}":#{value}) }
  STDOUT << "{#{fields.join(',')}}\n"
  STDOUT.flush
end

sleep 20.milliseconds
puts "ready"
while line = gets
  name, _, number = line.partition(' ')
  amount = number.to_i
  case name
  when "waits"    then answer waits(amount)
  when "split"    then answer split(amount)
  when "nap"      then answer nap(amount)
  when "block"    then answer block(amount)
  when "churn"    then answer churn(amount)
  when "recycle"  then answer recycle(amount)
  when "nameless" then answer nameless(amount)
  when "allocate" then answer allocate(amount)
  when "collect"  then answer collect(amount)
  when "rally"    then answer rally(amount)
  when "raises"   then answer raises(amount)
  when "park"     then answer park(amount)
  when "prepare"  then answer prepare(amount)
  when "release"  then answer release(amount)
  when "hog"      then hog(amount)
  when "version"  then puts Crystal::DESCRIPTION.lines.first
  else                 later_load(name, amount)
  end
end
