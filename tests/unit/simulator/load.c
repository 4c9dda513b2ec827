#include "load.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/compare.h"

#define SWITCH_NS 200 /* between two slices */

struct task {
    int id, group, worker;
    int64_t since_ns; /* when it was queued, or will be */
};

enum step {
    STEP_IDLE,
    STEP_SWITCHING,
    STEP_COMPUTING,
    STEP_BLOCKED,
};

struct thread {
    enum step step;
    int64_t until_ns, slice_start_ns;
    struct task *task, *queue[FAKE_QUEUE_SIZE];
    int queued[LOAD_GROUPS_MAX];
};

struct attached attached;

static struct world {
    const struct load *load;
    unsigned short random[3];
    int64_t start_ns, cpu_ns;
    struct task tasks[FAKE_QUEUE_SIZE];
    VEC(struct task *) sleepers; /* the next to wake is last */
    struct thread threads[FAKE_THREADS];
    int64_t sums[LOAD_GROUPS_MAX][METRIC_COUNT];
    VEC(int64_t) lengths[LOAD_GROUPS_MAX][HISTOGRAM_KINDS];
} world;

double load_random(void)
{
    return erand48(world.random);
}

static int64_t around(int64_t ns)
{
    return llround((double)ns * (0.8 + 0.4 * load_random()));
}

static int64_t cost_if(bool is_attached, int64_t ns)
{
    attached.cost_ns += is_attached ? ns : 0;
    return is_attached ? ns : 0;
}

static int64_t fire(int worker, const struct task *task, struct event event)
{
    event.id = task->id;
    event.ref = LOAD_FIRST_GROUP + task->group;
    if (attached.has_probes)
        fake_hit(worker, event, HIT_UNDISTURBED, 0);
    return cost_if(attached.has_probes, attached.hit_ns);
}

static void enqueue(struct task *task)
{
    struct thread *thread = &world.threads[task->worker];
    struct fake_queue *queue = &fake.queues[task->worker];

    task->since_ns = fake.now_ns;
    thread->queued[task->group]++;
    thread->queue[queue->tail % FAKE_QUEUE_SIZE] = task;
    queue->refs[queue->tail++ % FAKE_QUEUE_SIZE] = LOAD_FIRST_GROUP + task->group;
    if (thread->step != STEP_IDLE)
        return;
    fake_wake(task->worker);
    fake_switch_in(task->worker, true);
    queue->is_awake = true;
    thread->step = STEP_SWITCHING;
    thread->until_ns = fake.now_ns + SWITCH_NS;
}

static void put_to_sleep(struct task *task, int64_t until_ns)
{
    size_t at = world.sleepers.count;

    vec_push(&world.sleepers);
    for (task->since_ns = until_ns; at && world.sleepers.items[at - 1]->since_ns < until_ns; at--)
        world.sleepers.items[at] = world.sleepers.items[at - 1];
    world.sleepers.items[at] = task;
}

/* A probe's program runs half-way through its trap, so half of each hit lies in the slice. */
static void begin_slice(int worker)
{
    struct thread *thread = &world.threads[worker];
    struct fake_queue *queue = &fake.queues[worker];
    struct task *task = thread->queue[queue->head % FAKE_QUEUE_SIZE];
    const struct load_group *group = &world.load->groups[task->group];
    bool is_tail = group->tail_one_in && load_random() * group->tail_one_in < 1;
    int64_t probe_ns = fire(worker, task, (struct event){.kind = EVENT_RUN});

    queue->head++;
    thread->queued[task->group]--;
    fake.current[worker] = (struct fake_fiber){task->id, LOAD_FIRST_GROUP + task->group, PHASE_CPU};
    world.sums[task->group][METRIC_SLICES]++;
    *vec_push(&world.lengths[task->group][HISTOGRAM_QUEUED]) = fake.now_ns - task->since_ns;
    thread->task = task;
    thread->step = STEP_COMPUTING;
    thread->slice_start_ns = fake.now_ns;
    thread->until_ns = fake.now_ns + probe_ns + around(is_tail ? group->tail_ns : group->cpu_ns);
}

static void end_slice(int worker)
{
    struct thread *thread = &world.threads[worker];
    struct task *task = thread->task;
    const struct load_group *group = &world.load->groups[task->group];
    bool is_over = group->until_ns && fake.now_ns - world.start_ns >= group->until_ns;
    struct event stop = {.kind = is_over ? EVENT_EXIT : EVENT_STOP,
                         .phase = group->sleep_ns ? PHASE_TIMER : PHASE_QUEUED};

    thread->until_ns = fake.now_ns + SWITCH_NS + fire(worker, task, stop);
    thread->step = STEP_SWITCHING;
    thread->task = NULL;
    fake.current[worker] = (struct fake_fiber){0};
    *vec_push(&world.lengths[task->group][HISTOGRAM_SLICE]) = fake.now_ns - thread->slice_start_ns;
    if (is_over)
        return;
    if (group->sleep_ns)
        put_to_sleep(task, fake.now_ns - llround((double)group->sleep_ns * log(1 - load_random())));
    else
        enqueue(task);
}

static void leave_cpu(int worker, enum step step, int64_t until_ns)
{
    fake_switch_out(worker, OS_SLEEPING);
    cost_if(attached.has_hooks, attached.switch_ns);
    world.threads[worker].step = step;
    world.threads[worker].until_ns = until_ns;
    fake.queues[worker].is_awake = step != STEP_IDLE;
}

static void take_step(int worker)
{
    struct thread *thread = &world.threads[worker];
    int64_t block_ns = thread->task ? world.load->groups[thread->task->group].block_ns : 0;

    if (thread->step == STEP_SWITCHING && fake.queues[worker].head == fake.queues[worker].tail) {
        leave_cpu(worker, STEP_IDLE, INT64_MAX);
    } else if (thread->step == STEP_SWITCHING) {
        begin_slice(worker);
    } else if (thread->step == STEP_COMPUTING && block_ns) {
        leave_cpu(worker, STEP_BLOCKED, fake.now_ns + around(block_ns));
    } else if (thread->task) {
        if (thread->step == STEP_BLOCKED) {
            fake_wake(worker);
            fake_switch_in(worker, true);
        }
        end_slice(worker);
    }
}

static void pass_time(int64_t ns)
{
    fake_pass_time(ns);
    for (struct thread *thread = world.threads; thread < world.threads + world.load->workers;
         thread++) {
        int64_t queued_ns = 0;

        for (int group = 0; group < LOAD_GROUPS_MAX; group++) {
            world.sums[group][METRIC_QUEUED] += thread->queued[group] * ns;
            queued_ns += thread->queued[group] * ns;
        }
        world.cpu_ns += thread->step == STEP_SWITCHING || thread->step == STEP_COMPUTING ? ns : 0;
        if (!thread->task)
            continue;

        int64_t *sums = world.sums[thread->task->group];
        sums[METRIC_RUN] += ns;
        sums[thread->step == STEP_BLOCKED ? METRIC_BLOCKED : METRIC_CPU] += ns;
        sums[METRIC_DELAY_CAUSED] += queued_ns;
    }
}

static int64_t times_spent(const struct target *target)
{
    int64_t sum = 0;

    for (enum cost_source source = 0; source < COST_SOURCES; source++)
        sum ^= (int64_t)target->token_bucket.meters[source].spent_ns << source;
    return sum;
}

void load_run_until(int64_t time_ns, const struct target *target)
{
    for (int64_t spent = times_spent(target); spent == times_spent(target);) {
        struct task *sleeper =
            world.sleepers.count ? world.sleepers.items[world.sleepers.count - 1] : NULL;
        int64_t next_ns = MIN(time_ns, sleeper ? sleeper->since_ns : INT64_MAX);
        int next = -1;

        for (int worker = 0; worker < world.load->workers; worker++) {
            if (world.threads[worker].until_ns < next_ns)
                next_ns = world.threads[next = worker].until_ns;
        }
        pass_time(MAX(next_ns - fake.now_ns, 0));
        if (next >= 0) {
            take_step(next);
        } else if (sleeper && sleeper->since_ns <= fake.now_ns) {
            world.sleepers.count--;
            enqueue(sleeper);
            if (world.threads[sleeper->worker].step != STEP_BLOCKED &&
                target->window.probing == PROBING_EXACT)
                fire(sleeper->worker, sleeper, (struct event){.kind = EVENT_READY});
        } else {
            return;
        }
    }
}

void load_sample(int worker, int64_t period_ns)
{
    struct thread *thread = &world.threads[worker];

    if (thread->step != STEP_SWITCHING && thread->step != STEP_COMPUTING)
        return;
    fake_sample(worker, period_ns);
    thread->until_ns += cost_if(true, attached.sample_ns);
}

void load_delay(int64_t ns)
{
    for (struct thread *thread = world.threads; thread < world.threads + world.load->workers;
         thread++) {
        if (thread->step == STEP_SWITCHING || thread->step == STEP_COMPUTING)
            thread->until_ns += cost_if(true, ns / world.load->workers);
    }
}

int64_t load_cpu_ns(void)
{
    return world.cpu_ns;
}

static int64_t true_p99(int group, enum histogram_kind kind)
{
    AUTO_FREE VEC(int64_t) all = {0};

    for (int i = 0; i < LOAD_GROUPS_MAX; i++) {
        vec_each (length, &world.lengths[i][kind]) {
            if (group < 0 || i == group)
                *vec_push(&all) = *length;
        }
    }
    vec_sort(&all, compare_address);
    return all.count ? all.items[(size_t)ceil((double)all.count * 0.99) - 1] : 0;
}

int64_t load_truth(int group, enum metric metric)
{
    int64_t sum = 0;

    if (metric_table[metric].kind == KIND_PERCENTILE)
        return true_p99(group, metric_table[metric].index);
    for (int i = 0; i < LOAD_GROUPS_MAX; i++)
        sum += group < 0 || i == group ? world.sums[i][metric] : 0;
    return sum;
}

void load_start(const struct load *load, unsigned seed)
{
    int count = 0;

    world = (struct world){load, {7, seed, seed >> 16}, .start_ns = fake.now_ns};
    for (int worker = 0; worker < FAKE_THREADS; worker++)
        leave_cpu(worker, STEP_IDLE, INT64_MAX);
    for (int group = 0; group < LOAD_GROUPS_MAX; group++) {
        const struct load_group *spec = &load->groups[group];

        for (int i = 0; i < spec->fibers; i++, count++) {
            world.tasks[count] = (struct task){count + 1, group, .worker = count % load->workers};
            put_to_sleep(&world.tasks[count], fake.now_ns + spec->from_ns +
                                                  llround((double)spec->sleep_ns * load_random()));
        }
    }
}

void load_stop(void)
{
    free(world.sleepers.items);
    for (int group = 0; group < LOAD_GROUPS_MAX; group++) {
        for (enum histogram_kind kind = 0; kind < HISTOGRAM_KINDS; kind++)
            free(world.lengths[group][kind].items);
    }
}
