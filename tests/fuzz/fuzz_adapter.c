/*
 * The input is sets of patches to the stopped process FUZZ_PID. FUZZ_RUNTIME opens and reads it
 * with the first. Opening is the slow part, so each further set is for another reading alone.
 */
#include <glob.h>
#include <string.h>
#include <sys/param.h>

#include "fuzzer.h"
#include "patches.h"
#include "runtimes/detect.h"
#include "runtimes/jvm/agent/agent.h"
#include "target/proc/tls.h"

#define FIBERS_NAMED 64
#define FIBERS_MAX 100000
#define ADDRESSES_MAX 128
#define SURVEYED 200
#define INLINED_MAX 8
#define STACK_BYTES 2048

struct thread {
    pid_t tid;
    uint64_t ip, sp;
};

struct visit {
    struct listing listing;
    struct runtime *runtime;
    size_t fibers, address_count;
    uint64_t addresses[ADDRESSES_MAX];
};

static const struct adapter *adapter;
static pid_t pid;
static VEC(struct thread) threads;

/* The one thing that changes a process is left out of this program. */
struct runtime *agent_take_over(struct runtime *plain, const struct runtime_options *options)
{
    require(!options->wants_agent);
    return plain;
}

static void use_and_free(char *text)
{
    use_text(text);
    free(text);
}

static void keep_address(struct visit *visit, uint64_t address)
{
    for (size_t i = 0; i < visit->address_count; i++)
        if (visit->addresses[i] == address)
            return;
    if (visit->address_count < ADDRESSES_MAX)
        visit->addresses[visit->address_count++] = address;
}

static void add_worker(struct listing *listing, const struct listed_worker *worker)
{
    (void)listing;
    use_bytes(worker->queue, worker->queue_len * sizeof *worker->queue);
}

static void add_fiber(struct listing *listing, const struct listed_fiber *fiber)
{
    struct visit *visit = (struct visit *)listing;

    require(fiber->frame_count <= LISTED_FRAMES_MAX);
    use_text(fiber->reason);
    use_text(fiber->name);
    if (++visit->fibers > FIBERS_NAMED)
        return;
    for (size_t i = 0; i < fiber->frame_count; i++)
        keep_address(visit, fiber->frames[i]);
    if (fiber->creator)
        keep_address(visit, fiber->creator);

    struct group_key key = {.address = fiber->name_address};
    char *location = NULL;

    use_and_free(runtime_name_group(visit->runtime, &key, &location));
    use_and_free(location);
}

static bool must_stop(struct listing *listing)
{
    return ((struct visit *)listing)->fibers > FIBERS_MAX;
}

/* Each thread's stack, from where it stopped and as if it were in a fiber's code. */
static void unwind_threads(struct visit *visit)
{
    struct runtime *runtime = visit->runtime;
    struct unwinder *unwinder = unwinder_open(runtime->process);
    /* Not on our stack, where later loads would pass for loads of it. */
    uint64_t *words = xcalloc(STACK_BYTES, 1), frames[LISTED_FRAMES_MAX];
    size_t known = visit->address_count, turn = 0;

    vec_each (thread, &threads) {
        struct captured_stack stack = {
            .unwinder = unwinder,
            .thread = {.ip = thread->ip,
                       .sp = thread->sp,
                       .stack = words,
                       .stack_size = STACK_BYTES},
        };

        if (!process_read(runtime->process, thread->sp, words, STACK_BYTES))
            continue;
        /* /proc does not tell fp, so the first pointer into the stack stands in. */
        for (size_t i = 0; i < STACK_BYTES / sizeof *words && !stack.thread.fp; i++)
            stack.thread.fp = words[i] - thread->sp < STACK_BYTES ? words[i] : 0;
        for (size_t i = 0; i <= MIN(known, 4); i++) {
            if (i)
                stack.thread.ip = visit->addresses[turn++ % known];

            size_t count = adapter->unwind(runtime, &stack, frames, ARRAY_SIZE(frames)).count;
            require(count <= ARRAY_SIZE(frames));
            while (count)
                keep_address(visit, frames[--count]);
        }
    }
    unwinder_close(unwinder);
    free(words);
}

static void look_at_workers(struct runtime *runtime)
{
    struct scheduler_counters counters = {0};
    char name[64];

    vec_each (thread, &threads) {
        uint64_t pointer = thread_pointer_of(runtime->process, thread->tid);

        if (runtime->watchpoints)
            runtime->watchpoints->locate(runtime, pointer, &(struct thread_site){0});
        if (runtime_name_worker(runtime, pointer, name, sizeof name))
            use_text(name);
    }
    runtime_read_gc(runtime, &(struct gc_counters){0});
    runtime_read_counters(runtime, false, &counters);
    require(counters.slices >= 0);
    require(!counters.has_steals || counters.steals >= 0);
    vec_each (worker, &counters.workers)
        require(!counters.has_parks || (worker->parks >= 0 && worker->handoffs >= 0));
    free(counters.workers.items);
}

/* Returns how many fibers it found. */
static size_t explore(struct runtime *runtime)
{
    struct visit *visit = &(struct visit){
        .listing = {.add_worker = add_worker, .add_fiber = add_fiber, .must_stop = must_stop},
        .runtime = runtime};
    struct code_location frames[INLINED_MAX];
    struct error error = {0};

    runtime_refresh(runtime);
    look_at_workers(runtime);
    runtime_survey(runtime, 0, SURVEYED, (uint64_t[SURVEYED]){0});
    if (runtime_list(runtime, &visit->listing, &error) < 0)
        require(error.message[0]);
    if (adapter->unwind)
        unwind_threads(visit);
    for (size_t i = 0; i < visit->address_count; i++) {
        size_t count = runtime_locate(runtime, visit->addresses[i], frames, INLINED_MAX);

        require(count <= INLINED_MAX);
        while (count--) {
            use_text(frames[count].function);
            use_text(frames[count].file);
        }
    }
    return visit->fibers;
}

/* False, with the reason, if the adapter would not have the process. */
static bool examine(size_t *fibers, struct error *error)
{
    struct runtime *runtime;
    struct runtime_options options = {
        .name = adapter->name, .is_traced = true, .wants_heap = true, .wants_allocations = true};
    struct process *process = process_open(pid, error);

    if (!process)
        return false;
    runtime_open(process, &options, &runtime, error);
    require(runtime || error->message[0]);
    patches_note_open();

    bool is_open = runtime;
    if (is_open) {
        do
            *fibers = explore(runtime);
        while (patches_next());
    }
    runtime_close(runtime);
    process_close(process);
    return is_open;
}

static void find_threads(void)
{
    char *pattern = xasprintf("/proc/%d/task/*/syscall", pid);
    glob_t found;

    require(glob(pattern, 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "re");
        struct thread *thread = vec_push(&threads);
        char line[256];

        /* The line ends with sp and ip. */
        require(file && fgets(line, sizeof line, file));
        fclose(file);
        char *last = strrchr(line, ' ');
        require(last);
        thread->ip = strtoull(last, NULL, 16);
        thread->sp = strtoull(memrchr(line, ' ', last - line) ?: line, NULL, 16);
        thread->tid = (pid_t)strtol(found.gl_pathv[i] + strcspn(pattern, "*"), NULL, 10);
    }
    globfree(&found);
    free(pattern);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *name = getenv("FUZZ_RUNTIME"), *pid_text = getenv("FUZZ_PID");
    struct error error = {0};
    size_t fibers = 0;

    (void)argc, (void)argv;
    require(name && pid_text);
    adapter = adapter_named(name);
    require(adapter);
    pid = (pid_t)strtol(pid_text, NULL, 10);
    find_threads();

    patches_begin_survey();
    bool is_open = examine(&fibers, &error);
    size_t readers = patches_end_survey();

    fprintf(stderr, "clean run: %zu fibers, %zu readers %s\n", fibers, readers, error.message);
    require(is_open && readers && (fibers || !adapter->list || adapter->read_counters));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error = {0};
    size_t fibers;

    patches_start(data, size);
    examine(&fibers, &error);
    return 0;
}
