# The loads of loads.cr that Crystal 1.6 cannot compile.

require "wait_group"

def grouped(count)
  group = WaitGroup.new
  line = __LINE__ + 1
  count.times { group.spawn { Fiber.yield } }
  group.wait
  sleep 20.milliseconds
  {line: line}
end

{% if Fiber.has_constant?(:ExecutionContext) %}
  POOLS = [] of Fiber::ExecutionContext::Parallel

  def pool
    POOLS << Fiber::ExecutionContext::Parallel.new("pool", 2) if POOLS.empty?
    POOLS.first
  end

  # A fiber fills its scheduler's queue, and keeps its thread until the other scheduler has run them
  # all. So each is stolen once, and nothing is stolen back.
  def steal(rounds)
    rounds.times do
      left, is_filled, done = Atomic(Int32).new(25), Atomic(Bool).new(false), Channel(Nil).new(2)
      pool.spawn(name: "owner") do
        25.times { spawn(name: "stolen") { left.sub(1) } }
        is_filled.set(true)
        until left.get == 0
          LibC.usleep(200)
        end
        done.send(nil)
      end
      until is_filled.get
        sleep 200.microseconds
      end
      pool.spawn(name: "alarm") { done.send(nil) }
      2.times { done.receive }
    end
    sleep 20.milliseconds
    {stolen: 25 * rounds}
  end

  # More than a scheduler's own queue holds, so that some go to the context's queue and back.
  def crowd(count)
    group = WaitGroup.new(count)
    count.times { spawn(name: "crowd") { group.done } }
    group.wait
    {crowd: count}
  end

  # Each of these waits `rounds` times, on two threads. One may be woken before it has stopped.
  def parallel(rounds)
    group = WaitGroup.new(12)
    6.times do
      pool.spawn(name: "yielder") { rounds.times { burn(20); Fiber.yield }; group.done }
      pool.spawn(name: "sleeper") { rounds.times { sleep 100.microseconds }; group.done }
    end
    group.wait
    sleep 20.milliseconds
    {yielder: 6 * (rounds + 1), sleeper: 6 * (rounds + 1)}
  end

  # One waits with an event loop of its own, and the other with none.
  def isolated(rounds)
    fibers = Channel(Fiber).new(1)
    dozer = Fiber::ExecutionContext::Isolated.new("dozer") { rounds.times { sleep 2.milliseconds } }
    waiter = Fiber::ExecutionContext::Isolated.new("waiter") do
      rounds.times { fibers.send(Fiber.current); Fiber.suspend }
    end
    rounds.times { fibers.receive.tap { sleep 2.milliseconds }.enqueue }
    {dozer, waiter}.each(&.wait)
    sleep 20.milliseconds
    {dozer: rounds + 1, waiter: rounds + 1}
  end

  # These never end. One is stuck in Fiber.syscall, and its scheduler goes on with another thread.
  def stuck(count)
    channel = Channel(Nil).new
    Fiber::ExecutionContext::Isolated.new("alone on channel") { stuck_on_channel(channel) }
    Fiber::ExecutionContext::Isolated.new("alone on timer") { sleep 1.hour }
    pool.spawn(name: "in syscall") { Fiber.syscall { loop { LibC.usleep(10_000_000) } } }
    sleep 100.milliseconds
    {count: count}
  end

  def context_load(name, amount)
    case name
    when "steal"    then answer steal(amount)
    when "crowd"    then answer crowd(amount)
    when "parallel" then answer parallel(amount)
    when "isolated" then answer isolated(amount)
    when "stuck"    then answer stuck(amount)
    else                 abort "no such load: #{name}"
    end
  end
{% else %}
  def context_load(name, amount)
    abort "no such load: #{name}"
  end
{% end %}

def later_load(name, amount)
  name == "grouped" ? answer(grouped(amount)) : context_load(name, amount)
end
