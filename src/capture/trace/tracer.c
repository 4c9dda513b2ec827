#include "capture/trace/tracer.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "capture/kernel/ring.h"

#define TICK_EVERY_NS (50 * NS_PER_MS)
/* A reader that is stuck must not have them pile up. */
#define WAITING_TICKS_MAX 200
/* About half a million events, for a reader that falls behind for a moment. */
#define QUEUE_BYTES (32U << 20)

struct tracer {
    struct tracer_options options;
    struct loader *loader;
    struct ring *ring;
    int64_t start_ns, tick_at_ns;

    /* The ring's consumer's, from when `has_output` is posted until the ring is closed. */
    sem_t has_output;
    bool is_writing;
    struct trace_writer *writer;
    struct trace_lines *lines;
    atomic_int write_error, waiting_ticks;

    /* Of the image that is being traced. */
    struct target *target; /* NULL if there is none */
    struct reader *reader;
    struct stack_names *names;
    size_t told_groups;
    bool is_sampling;
};

struct tracer *tracer_new(const struct tracer_options *options)
{
    struct tracer *tracer = xcalloc(1, sizeof *tracer);

    tracer->options = *options;
    sem_init(&tracer->has_output, 0, 0);
    return tracer;
}

void tracer_write_to(struct tracer *tracer, int fd, bool gzip)
{
    tracer->writer = trace_writer_new(fd, gzip);
    tracer->lines = trace_lines_new(tracer->writer, tracer->options.group);
    sem_post(&tracer->has_output);
}

int tracer_write_error(const struct tracer *tracer)
{
    return tracer->write_error;
}

static void consume(void *context, const struct record_header *record, size_t size)
{
    struct tracer *tracer = context;

    while (!tracer->is_writing)
        tracer->is_writing = sem_wait(&tracer->has_output) == 0;
    trace_lines_add(tracer->lines, record, size);
    if (record->kind == RECORD_TICK) {
        tracer->write_error = -trace_writer_flush(tracer->writer);
        tracer->waiting_ticks--;
    }
}

struct trace_totals tracer_finish(struct tracer *tracer)
{
    if (tracer->ring)
        ring_close(tracer->ring, &(struct ring_drops){0});
    tracer->ring = NULL;

    struct trace_totals totals = trace_lines_end(tracer->lines);
    tracer->lines = NULL;
    tracer->write_error = -trace_writer_close(tracer->writer);
    return totals;
}

void tracer_free(struct tracer *tracer)
{
    /* The records that wait own memory, so they are consumed even with nowhere to go. */
    if (!tracer->writer)
        tracer_write_to(tracer, -1, false);
    if (tracer->lines)
        tracer_finish(tracer);
    sem_destroy(&tracer->has_output);
    free(tracer);
}

void tracer_configure(const struct tracer *tracer, struct objects_options *options)
{
    if (!tracer)
        return;
    options->samples = tracer->options.sections & SECTION_CPU;
    options->bpf.stack_sources = options->samples ? STACKS_CPU : 0;
    options->bpf.trace_sections = tracer->options.sections;
    options->bpf.trace_filter = tracer->options.filter;
}

int tracer_prepare_image(struct tracer *tracer, const struct runtime *runtime,
                         struct governor_options *governor, struct error *error)
{
    static const struct {
        enum trace_section section;
        enum ability ability;
        const char *name, *subject;
    } needs[] = {
        {SECTION_GC, SHOWS_GC, "gc", "garbage collector"},
        {SECTION_ALLOC, SHOWS_ALLOCATIONS, "alloc", "allocations"},
    };
    const char *command = runtime->process->command;
    unsigned left = tracer->options.sections;

    if (runtime->abilities & SHOWS_WORKERS_ONLY)
        return fail(error, STATUS_NO_RUNTIME, "cannot trace %s: %s", command,
                    runtime->why_no_sites.message);
    for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
        if (!(left & needs[i].section) || runtime->abilities & needs[i].ability)
            continue;
        left &= ~needs[i].section;
        if (!left)
            return fail(error, STATUS_NO_RUNTIME,
                        "cannot trace %s: the runtime of %s shows no %s; choose others with -e",
                        needs[i].name, command, needs[i].subject);
        notice("the trace will have no %s section: the runtime of %s shows no %s", needs[i].name,
               command, needs[i].subject);
    }
    if (left & SECTION_CPU && !(runtime->abilities & SHOWS_CURRENT_FIBER))
        notice("samples will have no fiber or group, so --fiber and --group match none: the "
               "runtime of %s shows its fibers through probes alone",
               command);
    governor->skips_samples = true;
    governor->skips_gaps = governor->mode == MODE_SAMPLE;
    return 0;
}

static void send(struct tracer *tracer, enum record_kind kind, int64_t time_ns,
                 struct note_record note)
{
    note.header = (struct record_header){.kind = kind, .time_ns = time_ns};
    ring_insert(tracer->ring, &note.header, sizeof note);
}

static struct traced_image *describe_image(const struct runtime *runtime)
{
    struct traced_image *image = xcalloc(1, sizeof *image);

    image->pid = runtime->process->pid;
    image->command = xstrdup(runtime->process->command);
    image->runtime = runtime->adapter->name;
    image->runtime_version = runtime->version[0] ? xstrdup(runtime->version) : NULL;
    for (unsigned reason = 1; reason < WAIT_REASONS; reason++) {
        const char *word = runtime->wait_words[reason];

        image->wait_words[reason] = word ? xstrdup(word) : NULL;
    }
    return image;
}

static int set_sampling(struct tracer *tracer, bool on, struct error *error)
{
    struct note_record note = {.period_ns = tracer->options.sample_period_ns};

    if (on == tracer->is_sampling)
        return 0;
    if (on)
        send(tracer, RECORD_SAMPLING_ON, now_ns(), note);
    tracer->is_sampling = on;
    tracer->loader->globals->stack_settings = (struct stack_settings){
        .image = on,
        .copy_bytes = stack_names_copy_bytes(tracer->names),
        .fiber = tracer->options.filter.fiber,
    };
    int result =
        hooks_sample(&tracer->loader->hooks, tracer->target, on ? note.period_ns : 0, error);
    if (!on)
        send(tracer, RECORD_SAMPLING_OFF, now_ns(), note);
    return result;
}

static int update_sampling(struct tracer *tracer, int64_t *next_ns, struct error *error)
{
    const struct tracer_options *options = &tracer->options;
    int64_t from_ns = tracer->start_ns + options->sample_after_ns, time_ns = now_ns();
    int64_t until_ns = options->sample_for_ns ? from_ns + options->sample_for_ns : INT64_MAX;

    if (!tracer->names)
        return 0;
    if (time_ns < until_ns)
        *next_ns = MIN(*next_ns, time_ns < from_ns ? from_ns : until_ns);
    tracer->loader->globals->stack_settings.copy_bytes = stack_names_copy_bytes(tracer->names);
    return set_sampling(tracer, time_ns >= from_ns && time_ns < until_ns, error);
}

int tracer_begin_image(struct tracer *tracer, struct loader *loader, struct target *target,
                       const struct runtime *runtime, struct reader *reader, struct error *error)
{
    if (!tracer)
        return 0;
    tracer->loader = loader;
    if (!tracer->ring)
        tracer->ring = ring_open(object_map(loader->objects.first, "ring"), QUEUE_BYTES, consume,
                                 tracer, error);
    if (!tracer->ring)
        return -1;
    if (tracer->options.sections & SECTION_CPU) {
        tracer->names = stack_names_open(runtime, tracer->options.runtime, error);
        if (!tracer->names)
            return -1;
    }

    struct traced_image *image = describe_image(runtime);
    int64_t start_ns = (int64_t)target->window.start_ns ?: now_ns();
    image->names = tracer->names;
    tracer->target = target;
    tracer->reader = reader;
    tracer->told_groups = 0;
    tracer->start_ns = tracer->start_ns ?: start_ns;
    send(tracer, RECORD_IMAGE, start_ns, (struct note_record){.image = image});
    return update_sampling(tracer, &(int64_t){0}, error);
}

void tracer_see_new_code(struct tracer *tracer)
{
    if (tracer && tracer->names)
        stack_names_see_new_code(tracer->names);
}

/* Tells the names of all groups that earlier events can have, and that those may be written. */
static void tick(struct tracer *tracer, enum record_kind kind, int64_t time_ns)
{
    struct reader *reader = tracer->reader;

    reader_name_groups(reader);
    for (uint32_t group; (group = reader_group(reader, tracer->told_groups));
         tracer->told_groups++) {
        const char *name = reader_group_name(reader, group);

        if (name)
            send(tracer, RECORD_GROUP, time_ns,
                 (struct note_record){.group = group, .name = xstrdup(name)});
    }
    if (kind == RECORD_TICK && tracer->waiting_ticks >= WAITING_TICKS_MAX)
        return;
    tracer->waiting_ticks += kind == RECORD_TICK;
    send(tracer, kind, time_ns,
         (struct note_record){.drops = tracer->loader->globals->ring_drops,
                              .uncounted = tracer->target->news.lost});
}

int tracer_serve(struct tracer *tracer, int64_t *next_ns, struct error *error)
{
    if (!tracer || !tracer->target)
        return 0;
    if (now_ns() >= tracer->tick_at_ns) {
        tracer->tick_at_ns = now_ns() + TICK_EVERY_NS;
        tick(tracer, RECORD_TICK, now_ns());
    }
    *next_ns = MIN(*next_ns, tracer->tick_at_ns);
    return update_sampling(tracer, next_ns, error);
}

static void send_unfinished(struct tracer *tracer, enum trace_section section,
                            struct event_record record, uint64_t since_ns)
{
    const struct target *target = tracer->target;
    const struct trace_filter *filter = &tracer->options.filter;

    record.header = (struct record_header){RECORD_EVENT, .time_ns = target->window.end_ns};
    record.amount = (int64_t)(target->window.end_ns - MAX(since_ns, target->window.start_ns));
    record.flags = TRACE_FLAG_UNFINISHED;
    record.drops = tracer->loader->globals->ring_drops.records;
    record.sample_drops = tracer->loader->globals->ring_drops.samples;
    if (since_ns && tracer->options.sections & section &&
        record.amount >= (int64_t)filter->min_duration_ns &&
        (!filter->fiber || !record.fiber || record.fiber == filter->fiber))
        ring_insert(tracer->ring, &record.header, sizeof record);
}

/* A line is written when its event ends, so the stall that never did would have none. */
static void send_all_unfinished(struct tracer *tracer)
{
    const struct worker *worker;

    for (size_t i = 0; (worker = reader_thread(tracer->reader, i)); i++) {
        struct event_record gap = {.fiber = worker->locked.current.id,
                                   .tid = worker->tid,
                                   .group = worker->locked.current.group,
                                   .word = worker->locked.phase};
        struct event_record stop = gap;

        gap.what = TRACED_GAP;
        gap.cpu = worker->sched.left_cpu;
        stop.what = TRACED_STOP;
        if (gap.fiber && PHASE_IS_GAP(gap.word))
            send_unfinished(tracer, SECTION_OS, gap, worker->locked.since_ns);
        /* Otherwise the slice has its first line. */
        if (stop.fiber && tracer->options.filter.min_duration_ns)
            send_unfinished(tracer, SECTION_SCHED, stop, worker->locked.current.traced_ns);
    }
    for (enum gc_phase phase = 0; phase < GC_PHASES; phase++)
        send_unfinished(tracer, SECTION_GC, (struct event_record){.what = TRACED_GC, .word = phase},
                        tracer->target->gc.since_ns[phase]);
}

void tracer_end_image(struct tracer *tracer, const struct target *target)
{
    struct error ignored;

    if (!tracer || tracer->target != target)
        return;
    if (target->window.end_ns)
        send_all_unfinished(tracer);
    if (tracer->names) {
        set_sampling(tracer, false, &ignored);
        stack_names_retire(tracer->names);
    }
    tick(tracer, RECORD_IMAGE_END, (int64_t)target->window.end_ns ?: now_ns());
    tracer->target = NULL;
    tracer->names = NULL;
}
