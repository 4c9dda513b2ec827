# For Crystal's own tracing: fibers that yield, sleep and allocate, on several threads from 1.21.
JOBS   = 12
ROUNDS = 20
LEFT   = Atomic(Int32).new(JOBS)
DONE   = Channel(Nil).new(JOBS)

def work
  ROUNDS.times do |round|
    Array.new(20_000) { |i| i }
    round % 5 == 4 ? sleep(1.millisecond) : Fiber.yield
  end
  DONE.send(nil)
end

def start_jobs
  JOBS.times do |i|
    spawn(name: "job #{i} of a batch") do
      work
      LEFT.sub(1)
    end
  end
end

{% if compare_versions(Crystal::VERSION, "1.21.0") >= 0 %}
  # One thread is held, with the jobs in its queue, until the other has stolen and run them all.
  Fiber::ExecutionContext::Parallel.new("pool", 2).spawn(name: "starter") do
    start_jobs
    until LEFT.get == 0
      Thread.yield
    end
  end
{% else %}
  start_jobs
{% end %}
JOBS.times { DONE.receive }

# With no other fiber to run, this one follows itself, and no line says so.
spawn(name: "loner") { work }
DONE.receive
GC.collect
sleep(10.milliseconds)
puts %({"jobs":#{JOBS},"slices_each":#{ROUNDS + 1}})
