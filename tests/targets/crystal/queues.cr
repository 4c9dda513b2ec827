# Fibers that compete for threads, and time their own slices and waits. Each line of standard input
# names a load and its milliseconds, and is answered with each group's figures in JSON.

def now_ns : Int64
  LibC.clock_gettime(LibC::CLOCK_MONOTONIC, out time)
  time.tv_sec * 1_000_000_000 + time.tv_nsec
end

# A fiber's own record of its slices.
class Runner
  getter name : String
  getter slices = 0_i64, run_ns = 0_i64, queued_ns = 0_i64, longest_ns = 0_i64
  @ready_ns : Int64 = now_ns

  def initialize(@name, @microseconds : Int32)
  end

  # Runs one slice, at the end of which the fiber is ready again.
  def work
    began = now_ns
    @queued_ns += began - @ready_ns
    @longest_ns = {@longest_ns, began - @ready_ns}.max
    until (@ready_ns = now_ns) - began >= @microseconds * 1000
    end
    @run_ns += @ready_ns - began
    @slices += 1
  end
end

# Straight to the end of the run queue, as a fiber goes that another has woken.
def requeue
  Fiber.current.enqueue
  sleep
end

def start(name, is_parallel, &work)
  {% if Fiber.has_constant?(:ExecutionContext) %}
    return POOL.spawn(name: name, &work) if is_parallel
  {% end %}
  spawn(name: name, &work)
end

{% if Fiber.has_constant?(:ExecutionContext) %}
  POOL = Fiber::ExecutionContext::Parallel.new("pool", 2)
{% end %}

def compete(load, milliseconds)
  # A crowd overflows the schedulers' own queues.
  runners = if load.ends_with?("crowd")
              Array.new(900) { |i| i % 3 == 0 ? Runner.new("hog", 70) : Runner.new("worker", 5) }
            elsif load == "slow"
              Array.new(40) { Runner.new("worker", 500) }
            else
              [Runner.new("hog", 1400), Runner.new("rare", 10)] + Array.new(10) { Runner.new("worker", 60) }
            end
  ends, done = now_ns + 1_000_000_i64 * milliseconds, Channel(Nil).new(runners.size)
  runners.each do |runner|
    start(runner.name, load.starts_with?("parallel")) do
      loop do
        runner.work
        break if now_ns > ends
        load == "yield" ? Fiber.yield : requeue
      end
      done.send(nil)
    end
  end
  runners.size.times { done.receive }
  runners.group_by(&.name).map do |name, group|
    sums = %("slices":#{group.sum(&.slices)},"run_ns":#{group.sum(&.run_ns)})
    %("#{name}":{#{sums},"queued_ns":#{group.sum(&.queued_ns)},"longest_ns":#{group.max_of(&.longest_ns)}})
  end
end

puts "ready"
while line = gets
  load, _, milliseconds = line.partition(' ')
  puts "{#{compete(load, milliseconds.to_i).join(',')}}"
end
