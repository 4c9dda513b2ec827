#include "capture/dump/dumper.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "runtimes/detect.h"
#include "target/proc/thread_ids.h"

#define TIME_MAX_NS (60 * NS_PER_S)
#define MEMORY_MAX_BYTES (256U << 20)
#define INLINED_MAX 64

/* What is known of one address. Each part is looked up when first needed. */
struct place {
    bool is_named;
    const char *name;
    size_t first_frame, frame_count;
};

struct dumper {
    struct listing listing;
    struct runtime *runtime;
    struct dump *dump;
    bool (*is_interrupted)(void);
    int64_t deadline_ns;
    thread_ids threads;
    size_t queue_bytes;
    struct intern addresses;
    VEC(struct place) places; /* by the address's number */
    VEC(const struct dump_frame *) frames;
};

static struct place *place_at(struct dumper *dumper, uint64_t address)
{
    uint32_t index = intern_add(&dumper->addresses, &address, sizeof address);

    return index < dumper->places.count ? &dumper->places.items[index] : vec_push(&dumper->places);
}

static const char *name_at(struct dumper *dumper, uint64_t address)
{
    struct place *place = place_at(dumper, address);

    if (!place->is_named) {
        AUTO_FREE char *name =
            runtime_name_group(dumper->runtime, &(struct group_key){.address = address}, NULL);

        place->is_named = true;
        place->name = dump_text(dumper->dump, name);
    }
    return place->name;
}

/* At least one frame, the innermost first. They hold until the next call. */
static const struct dump_frame **frames_at(struct dumper *dumper, uint64_t address, size_t *count)
{
    struct runtime *runtime = dumper->runtime;
    struct place *place = place_at(dumper, address);

    if (!place->frame_count) {
        struct code_location found[INLINED_MAX];
        char number[24];

        place->frame_count = runtime_locate(runtime, address, found, INLINED_MAX);
        if (!place->frame_count) {
            snprintf(number, sizeof number, "0x%" PRIx64, address);
            found[place->frame_count++] = (struct code_location){.function = number};
        }
        place->first_frame = dumper->frames.count;
        for (size_t i = 0; i < place->frame_count; i++)
            *vec_push(&dumper->frames) =
                dump_frame(dumper->dump, found[i].function, found[i].file, found[i].line);
    }
    *count = place->frame_count;
    return dumper->frames.items + place->first_frame;
}

static void locate_stack(struct dumper *dumper, const struct listed_fiber *fiber,
                         struct dump_traits *traits)
{
    traits->stack_status = fiber->stack_status;
    traits->frame_count = 0;
    for (size_t i = 0; i < fiber->frame_count; i++) {
        size_t count;
        const struct dump_frame **frames = frames_at(dumper, fiber->frames[i], &count);

        if (traits->frame_count + count > DUMP_FRAMES_MAX) {
            traits->stack_status = STACK_TRUNCATED;
            return;
        }
        for (size_t j = 0; j < count; j++)
            traits->frames[traits->frame_count++] = frames[j];
    }
}

static void add_fiber(struct listing *listing, const struct listed_fiber *fiber)
{
    struct dumper *dumper = (struct dumper *)listing;
    const struct thread_id *thread = thread_ids_find(&dumper->threads, fiber->worker_tid);
    struct dump_traits traits;
    size_t ignored;

    traits.name =
        fiber->name ? dump_text(dumper->dump, fiber->name) : name_at(dumper, fiber->name_address);
    if (!dump_wants(dumper->dump, fiber->id, traits.name))
        return;
    traits.reason = dump_text(dumper->dump, fiber->reason);
    traits.creator = fiber->creator ? frames_at(dumper, fiber->creator, &ignored)[0] : NULL;
    traits.phase = fiber->phase;
    locate_stack(dumper, fiber, &traits);
    dump_add_fiber(dumper->dump,
                   (struct dump_fiber){fiber->id, fiber->parent, thread ? thread->tid : 0, 0},
                   &traits);
}

static void add_worker(struct listing *listing, const struct listed_worker *worker)
{
    struct dumper *dumper = (struct dumper *)listing;
    const struct thread_id *thread = thread_ids_find(&dumper->threads, worker->tid);

    /* It has ended, or began after the dump did. */
    if (!thread)
        return;

    struct dump_worker *added = vec_push(&dumper->dump->workers);

    added->tid = thread->tid;
    added->name = dump_text(dumper->dump, worker->name ?: thread->name);
    added->fiber = worker->fiber;
    added->queue_len = worker->has_queue ? (int64_t)worker->queue_len : UNKNOWN;
    if (!worker->has_queue)
        return;
    added->queue = xcalloc(worker->queue_len + 1, sizeof *added->queue);
    memcpy(added->queue, worker->queue, worker->queue_len * sizeof *added->queue);
    dumper->queue_bytes += worker->queue_len * sizeof *added->queue;
}

static bool must_stop(struct listing *listing)
{
    const struct dumper *dumper = (struct dumper *)listing;
    size_t memory_bytes = dump_memory_bytes(dumper->dump) + dumper->queue_bytes +
                          dumper->addresses.memory_bytes +
                          dumper->places.count * sizeof(struct place) +
                          dumper->frames.count * sizeof(struct dump_frame *);

    return memory_bytes > MEMORY_MAX_BYTES || now_ns() > dumper->deadline_ns ||
           dumper->is_interrupted();
}

static enum dumper_result list(struct runtime *runtime, bool (*is_interrupted)(void),
                               struct dump *dump, struct error *error)
{
    const struct process *process = runtime->process;
    int64_t start_ns = now_ns();
    struct dumper dumper = {
        .listing = {.add_worker = add_worker, .add_fiber = add_fiber, .must_stop = must_stop},
        .runtime = runtime,
        .dump = dump,
        .is_interrupted = is_interrupted,
        .deadline_ns = start_ns + TIME_MAX_NS,
        .threads = thread_ids_read(process->pid),
    };

    dump->pid = process->pid;
    dump->command = dump_text(dump, process->command);
    dump->runtime = runtime->adapter->name;
    dump->runtime_version = runtime->version[0] ? dump_text(dump, runtime->version) : NULL;
    dump->start_unix_ns = clock_read_ns(CLOCK_REALTIME);

    int result = runtime_list(runtime, &dumper.listing, error);

    if (result < 0 && process_has_ended(process))
        error_set(error, STATUS_NO_PROCESS, "%s (pid %d) ended before it could be read",
                  process->command, process->pid);
    dump->duration_ns = now_ns() - start_ns;
    dump->unread_fibers = dumper.listing.unread_fibers;
    dump->omission = dumper.listing.omission;
    dump->lacks_workers = dumper.listing.lacks_workers || !dumper.threads.count;
    free(dumper.threads.items);
    free(dumper.places.items);
    free(dumper.frames.items);
    intern_clear(&dumper.addresses);
    if (result == LISTING_UNAVAILABLE)
        return DUMPER_CANNOT_LIST;
    return result < 0 ? DUMPER_FAILED : DUMPER_DONE;
}

enum dumper_result dumper_read(pid_t pid, struct runtime_options options,
                               bool (*is_interrupted)(void), struct dump *dump, struct error *error)
{
    struct process *process = process_open(pid, error);
    struct runtime *runtime = NULL;
    enum dumper_result result = DUMPER_FAILED;

    options.use = RUNTIME_LISTS;
    if (process && runtime_open(process, &options, &runtime, error) == OPEN_DONE)
        result = list(runtime, is_interrupted, dump, error);
    if (result == DUMPER_DONE && options.is_introduced)
        runtime_introduce(runtime);
    runtime_close(runtime);
    process_close(process);
    return result;
}
