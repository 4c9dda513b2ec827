#include "fake_kernel.h"

#include <errno.h>
#include <time.h>

#include "base/clock.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wattributes"
#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"

#include <bpf/bpf_helpers.h>

#include "bpf/abi/stack.h"

#define RUNTIME usdt /* for its id alone */

/* In place of bpf/arch. A thread's pointer is its number. */
#define thread_pointer(task) ((__u64)((task)->pid - FAKE_FIRST_TID))
#define is_in_trap(task) false
#define user_registers(...) abort()
#define bpf_task_pt_regs(task) NOT_CALLED(void *)
#define STACK_POINTER(regs) (regs)
struct pt_regs;

#include "bpf/core/hit.h"
#include "bpf/progs/fiber_scan.bpf.c"
#include "bpf/progs/lifecycle.bpf.c"
#include "bpf/progs/offcpu_scan.bpf.c"
#include "bpf/progs/sampler.bpf.c"
#include "bpf/progs/scheduler.bpf.c"
#include "bpf/progs/thread_scan.bpf.c"

/* The adapter. */

static void copy_fiber(const struct fake_fiber *fiber, struct fiber_snapshot *snapshot)
{
    *snapshot = (struct fiber_snapshot){fiber->id, fiber->ref, .phase = fiber->phase};
}

static void fake_current(config_t *config, reader_t reader, __u64 tls,
                         struct fiber_snapshot *snapshot)
{
    copy_fiber(&fake.current[tls], snapshot);
}

static void fake_group_key(config_t *config, reader_t reader, __u64 ref, struct group_key *key)
{
    key->text[0] = (char)ref;
}

static __u64 fake_list(config_t *config, reader_t reader, __u64 *list)
{
    return FAKE_LIST_LENGTH;
}

static void fake_listed(config_t *config, reader_t reader, __u64 list, __u64 index,
                        struct fiber_snapshot *snapshot)
{
    copy_fiber(&fake.list[index], snapshot);
}

static void fake_inspect(config_t *config, reader_t reader, __u64 tls, struct worker_snapshot *view)
{
    view->mark = fake.queues[tls].head;
    view->slices = fake.shows_counts ? view->mark : 0;
}

static bool fake_queue(config_t *config, reader_t reader, __u64 tls, __u32 number,
                       struct queue_snapshot *queue)
{
    const struct fake_queue *own = &fake.queues[tls];

    *queue = (struct queue_snapshot){tls, own->tail - own->head, .head = own->head, .fifo = 1};
    return number == 0 && own->is_awake;
}

static __u64 fake_queued(config_t *config, reader_t reader, struct queue_snapshot *queue,
                         __u32 position)
{
    return fake.queues[queue->entries].refs[(queue->head + position) % FAKE_QUEUE_SIZE];
}

static const struct runtime_ops runtime_ops = {.inspect = fake_inspect,
                                               .queue = fake_queue,
                                               .queued = fake_queued,
                                               .current = fake_current,
                                               .group_key = fake_group_key,
                                               .list = fake_list,
                                               .listed = fake_listed};

#pragma GCC diagnostic pop

#define TGID FAKE_FIRST_TID
#define TARGET 1
#define ENOUGH 256
#define TASK_INTERRUPTIBLE 1

/* Long enough for a time to wrap when it is shifted into a phase clock. */
#define UPTIME_NS (INT64_C(3000) * 86400 * NS_PER_S)

/* Maps. A hash's values are allocated one by one, so that a use after a delete is caught. */

struct item {
    void *key, *value;
};

struct map {
    const void *definition;
    size_t key_size, value_size, capacity;
    char *array; /* NULL for a hash */
    VEC(struct item) items;
};

struct thread {
    struct task_struct task;
    struct pid pid;
};

struct fake_kernel fake;

static struct kernel {
    VEC(struct map) maps;
    struct thread threads[FAKE_THREADS], idle;
    struct mm_struct mm;
    struct signal_struct signal;
    struct task_struct *current;
    int64_t gap_after_clock_ns;
} kernel;

static void *add_map(const void *definition, size_t key_size, size_t value_size, size_t capacity,
                     bool is_array)
{
    value_size =
        is_array ? (value_size + 7) / 8 * 8 : value_size; /* as the kernel lays out an array */
    char *array = is_array ? xcalloc(capacity, value_size) : NULL;

    *vec_push(&kernel.maps) =
        (struct map){definition, key_size, value_size, capacity, .array = array};
    return array;
}

#define ADD_MAP(map, capacity, is_array) \
    add_map(&(map), sizeof *(map).key, sizeof *(map).value, capacity, is_array)

/* NULL for one that fake_boot has left out, in which every look-up fails. */
static struct map *map_of(const void *definition)
{
    vec_each (map, &kernel.maps)
        if (map->definition == definition)
            return map;
    return NULL;
}

static struct item *item_of(struct map *map, const void *key)
{
    vec_each (item, &map->items)
        if (memcmp(item->key, key, map->key_size) == 0)
            return item;
    return NULL;
}

static void *bpf_map_lookup_elem(void *definition, const void *key)
{
    struct map *map = map_of(definition);
    struct item *item = map ? item_of(map, key) : NULL;

    if (map && map->array && *(const __u32 *)key < map->capacity)
        return map->array + *(const __u32 *)key * map->value_size;
    return item ? item->value : NULL;
}

static long bpf_map_update_elem(void *definition, const void *key, const void *value, __u64 flags)
{
    struct map *map = map_of(definition);

    if (!map || flags != BPF_NOEXIST)
        abort();
    if (item_of(map, key))
        return -EEXIST;
    if (map->items.count == map->capacity)
        return -E2BIG;
    *vec_push(&map->items) =
        (struct item){memcpy(xcalloc(1, map->key_size), key, map->key_size),
                      memcpy(xcalloc(1, map->value_size), value, map->value_size)};
    return 0;
}

static long bpf_map_delete_elem(void *definition, const void *key)
{
    struct map *map = map_of(definition);
    struct item *item = map ? item_of(map, key) : NULL;

    if (!item)
        return -ENOENT;
    free(item->key);
    free(item->value);
    *item = map->items.items[--map->items.count];
    return 0;
}

static void *bpf_task_storage_get(void *map, struct task_struct *task, void *value, __u64 flags)
{
    if (flags & BPF_LOCAL_STORAGE_GET_F_CREATE)
        bpf_map_update_elem(map, &task->pid, value ?: &(__u32){0}, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, &task->pid);
}

void fake_forget_fiber(uint64_t id)
{
    bpf_map_delete_elem(&fibers, &(struct fiber_key){TARGET, id});
}

/* Threads and time. */

static struct task_struct *task_of(int thread)
{
    return &kernel.threads[thread].task;
}

static struct task_struct *bpf_get_current_task_btf(void)
{
    return kernel.current;
}

void fake_pass_time(int64_t ns)
{
    fake.now_ns += ns;
    for (int thread = 0; thread < FAKE_THREADS; thread++)
        task_of(thread)->se.sum_exec_runtime += task_of(thread)->on_cpu ? ns : 0;
}

void fake_switch_out(int thread, enum os_state state)
{
    struct task_struct *task = kernel.current = task_of(thread);

    task->__state = state == OS_SLEEPING ? TASK_INTERRUPTIBLE : TASK_RUNNING;
    task->throttled = state == OS_THROTTLED;
    switch_hook(NULL, state != OS_SLEEPING, task, &kernel.idle.task, task->__state);
    task->nvcsw += state == OS_SLEEPING;
    task->on_cpu = false;
}

void fake_wake(int thread)
{
    kernel.current = &kernel.idle.task;
    task_of(thread)->__state = TASK_RUNNING;
    wakeup_hook(NULL, task_of(thread));
}

void fake_switch_in(int thread, bool is_hooked)
{
    kernel.current = &kernel.idle.task;
    if (is_hooked)
        switch_hook(NULL, true, kernel.current, task_of(thread), TASK_RUNNING);
    kernel.current = task_of(thread);
    kernel.current->on_cpu = true;
    kernel.current->throttled = false;
}

void fake_exit(int thread)
{
    kernel.current = task_of(thread);
    kernel.current->flags |= PF_EXITING;
    exit_hook(NULL, kernel.current);
}

static void preempt_current(int64_t gap_ns)
{
    int thread = kernel.current->pid - FAKE_FIRST_TID;

    fake_switch_out(thread, OS_RUNNABLE);
    fake_pass_time(gap_ns);
    fake_switch_in(thread, true);
}

static __u64 bpf_ktime_get_ns(void)
{
    int64_t time_ns = fake.now_ns, gap_ns = kernel.gap_after_clock_ns;

    kernel.gap_after_clock_ns = 0;
    if (gap_ns)
        preempt_current(gap_ns);
    return time_ns;
}

/* The reader's clock. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = (struct timespec){fake.now_ns / NS_PER_S, fake.now_ns % NS_PER_S};
    return 0;
}

void fake_hit(int thread, struct event event, enum hit_moment moment, int64_t gap_ns)
{
    __u64 cookie = (__u64)TARGET << COOKIE_TARGET_SHIFT | (event.kind == EVENT_GC ? COOKIE_GC : 0);
    struct hit hit;

    kernel.current = task_of(thread);
    kernel.gap_after_clock_ns = moment == HIT_BEFORE_LOCK ? gap_ns : 0;
    if (!hit_begin_with(cookie, &hit))
        return;
    if (moment == HIT_UNDER_LOCK)
        preempt_current(gap_ns);
    hit_record(&hit, &event);
    hit_end(&hit);
}

void fake_scan_threads(void)
{
    kernel.current = &kernel.idle.task;
    for (int thread = 0; thread < FAKE_THREADS; thread++)
        thread_scan(&(struct bpf_iter__task){task_of(thread)});
}

void fake_scan_offcpu(void)
{
    kernel.current = &kernel.idle.task;
    for (int thread = 0; thread < FAKE_THREADS; thread++)
        offcpu_scan(&(struct bpf_iter__task){task_of(thread)});
}

void fake_sample(int thread, int64_t period_ns)
{
    kernel.current = task_of(thread);
    globals.timer_period_ns = period_ns;
    sample(NULL);
}

void fake_seed_fibers(void)
{
    target_at(TARGET)->fiber_scan = (struct fiber_scan){.is_seeding = true, .limit = ENOUGH};
    fiber_scan(&(struct bpf_iter__task){task_of(0)});
}

static void init_thread(struct thread *thread, int tgid, int tid)
{
    thread->pid.numbers[0].nr = tid;
    thread->task = (struct task_struct){.pid = tid,
                                        .tgid = tgid,
                                        .on_cpu = true,
                                        .mm = &kernel.mm,
                                        .signal = &kernel.signal,
                                        .group_leader = &thread->task,
                                        .thread_pid = &thread->pid};
}

/* Record 0 is never used. */
#define ADD_TABLE(id, map, enough)                                                    \
    table_init(fake_table(id), ADD_MAP(map, 1 + (sizes->tables[id] ?: enough), true), \
               sizeof *(map).value, 1 + (sizes->tables[id] ?: enough), &globals.pools[id])

struct target *fake_boot(const struct fake_sizes *sizes)
{
    fake = (struct fake_kernel){.now_ns = UPTIME_NS};
    kernel = (struct kernel){.signal.live.counter = 1};
    memset(&globals, 0, sizeof globals);
    fake_set_globals(&globals);
    ADD_TABLE(TABLE_WORKERS, workers, FAKE_THREADS);
    ADD_TABLE(TABLE_GROUPS, groups, ENOUGH);
    ADD_TABLE(TABLE_ROWS, rows, ROWS_RESERVED + ENOUGH);
    ADD_TABLE(TABLE_HISTOGRAMS, histograms, ENOUGH);
    ADD_MAP(targets, TARGET + 1, true);
    ADD_MAP(target_by_tgid, 1, false);
    ADD_MAP(group_by_key, ENOUGH, false);
    ADD_MAP(worker_by_task, FAKE_THREADS, false);
    ADD_MAP(fibers, sizes->fibers ?: ROWS_MAX, false);

    init_thread(&kernel.idle, 0, 0);
    for (int thread = 0; thread < FAKE_THREADS; thread++)
        init_thread(&kernel.threads[thread], TGID, FAKE_FIRST_TID + thread);
    globals.process_filter[TGID] = true;
    bpf_map_update_elem(&target_by_tgid, &(__u32){TGID}, &(__u32){TARGET}, BPF_NOEXIST);
    *target_at(TARGET) =
        (struct target){.index = TARGET, .kernel_tgid = TGID, .settings.runtime = THIS_RUNTIME};
    return target_at(TARGET);
}

size_t fake_shut_down(void)
{
    size_t taken = 0;

    vec_each (map, &kernel.maps) {
        taken += map->definition == &fibers ? map->items.count : 0;
        for (enum table_id id = 0; id < TABLES; id++) {
            struct table *table = fake_table(id);

            if (table->records != map->array)
                continue;
            table_claim(table, TARGET); /* puts back what BPF has discarded */
            taken += map->capacity - 1 - table_free_count(table);
            table_release(table);
        }
        while (map->items.count)
            bpf_map_delete_elem((void *)map->definition, map->items.items[0].key);
        free(map->items.items);
        free(map->array);
    }
    free(kernel.maps.items);
    return taken;
}
