#include "capture/trace/trace_lines.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <uthash.h>

#include "base/clock.h"
#include "base/error.h"
#include "capture/kernel/ring.h"
#include "capture/profile/stack_sums.h"
#include "capture/trace/trace_events.h"
#include "capture/trace/trace_order.h"
#include "model/group_pattern.h"

/* BPF learns some things in hindsight, such as when a wait for a CPU became throttling.
 * That is at most a quota's period later, which is 100 ms unless it was changed. */
#define HOLD_NS (300 * NS_PER_MS)

/* Threads that have ended are never told of, so all are forgotten now and then. */
#define THREADS_MAX (4 * WORKERS_MAX)

struct thread {
    uint32_t tid, own_tid;
    char name[17];
    bool is_named, has_slices; /* in the trace so far */
    UT_hash_handle hh, by_own_tid;
};

struct trace_lines {
    struct trace_writer *writer;
    struct group_pattern groups;
    struct trace_order order;
    struct trace_totals totals;
    int64_t start_ns;               /* 0 until the first line */
    uint64_t written_ns, newest_ns; /* the latest time written, and received from BPF */
    uint32_t drops, sample_drops;   /* of BPF's, those that have a line */
    uint64_t uncounted;

    struct traced_image *image;
    struct thread *threads, *threads_by_own_tid;
    struct profile *symbols; /* only its mappings and locations are used */
    size_t written_mappings, written_locations;
};

struct trace_lines *trace_lines_new(struct trace_writer *writer, const char *group)
{
    struct trace_lines *lines = xcalloc(1, sizeof *lines);

    lines->writer = writer;
    lines->groups.text = group;
    lines->symbols = profile_new(PROFILE_CPU);
    return lines;
}

static int64_t since_start(const struct trace_lines *lines, const struct record_header *record)
{
    return (int64_t)record->time_ns - lines->start_ns;
}

static void forget_threads(struct trace_lines *lines)
{
    struct thread *thread = lines->threads, *next;

    HASH_CLEAR(by_own_tid, lines->threads_by_own_tid);
    HASH_CLEAR(hh, lines->threads);
    for (; thread; thread = next) {
        next = thread->hh.next;
        free(thread);
    }
}

static void learn_thread(struct trace_lines *lines, const struct event_record *record)
{
    struct thread *thread, *replaced;

    HASH_FIND(hh, lines->threads, &record->tid, sizeof record->tid, thread);
    if (HASH_COUNT(lines->threads) == THREADS_MAX ||
        (thread && thread->own_tid != record->amount)) {
        forget_threads(lines);
        thread = NULL;
    }
    if (!thread) {
        thread = xcalloc(1, sizeof *thread);
        thread->tid = record->tid;
        thread->own_tid = record->amount;
        HASH_ADD(hh, lines->threads, tid, sizeof thread->tid, thread);
        HASH_REPLACE(by_own_tid, lines->threads_by_own_tid, own_tid, sizeof thread->own_tid, thread,
                     replaced);
    }
    thread->is_named &= memcmp(thread->name, record->name, sizeof record->name) == 0;
    memcpy(thread->name, record->name, sizeof record->name);
}

/* Names the thread in the trace, if that is due. NULL if nothing is known of it. */
static struct thread *introduce(struct trace_lines *lines, uint32_t tid, int64_t t_ns)
{
    struct thread *thread;

    HASH_FIND(hh, lines->threads, &tid, sizeof tid, thread);
    if (!thread || thread->is_named)
        return thread;
    thread->is_named = true;
    trace_begin(lines->writer, TRACE_THREAD, t_ns);
    trace_number(lines->writer, "thread", tid);
    trace_text(lines->writer, "name", thread->name);
    trace_finish(lines->writer);
    return thread;
}

/* Lines that are written cannot be taken back. */
static bool is_wanted(struct trace_lines *lines, const char *group)
{
    enum group_match match = group_pattern_match(&lines->groups, group);

    if (match == GROUP_KEPT_ALONE && lines->totals.events)
        notice("a group has turned up whose name is exactly that of --group, so the others that "
               "matched it are left out from here on");
    return match != GROUP_LEFT_OUT;
}

static void learn_group(struct trace_lines *lines, const struct note_record *note)
{
    lines->image->groups[note->group] = note->name;
    /* This comes ahead of the lines, so an exact name mostly wins from the first of them. */
    is_wanted(lines, note->name);
}

static void count_event(struct trace_lines *lines, const struct record_header *record)
{
    lines->totals.events++;
    lines->totals.late += record->time_ns < lines->written_ns;
}

static void write_event(struct trace_lines *lines, const struct event_record *record)
{
    struct event_context context = {
        .start_ns = lines->start_ns,
        .group = record->group < GROUPS_MAX ? lines->image->groups[record->group] : NULL,
        .wait_word = lines->image->wait_words[record->wait_reason],
    };
    int64_t t_ns = since_start(lines, &record->header);
    const char *shown_group = context.group || !record->group ? context.group : "(unnamed)";

    if (t_ns < 0 || (record->what != TRACED_GC && !is_wanted(lines, shown_group)))
        return;

    struct thread *thread = introduce(lines, record->tid, t_ns), *victim = NULL;
    if (thread && record->what >= TRACED_RUN && record->what <= TRACED_STOP) {
        context.is_first_of_thread = !thread->has_slices;
        thread->has_slices = true;
    }
    uint32_t own_tid = record->other;
    if (record->what == TRACED_STEAL && own_tid == record->other)
        HASH_FIND(by_own_tid, lines->threads_by_own_tid, &own_tid, sizeof own_tid, victim);
    context.victim = victim ? victim->tid : 0;
    trace_events_write(lines->writer, record, &context);
    count_event(lines, &record->header);
}

static void write_new_symbols(struct trace_lines *lines, int64_t t_ns)
{
    while (lines->written_mappings < profile_mapping_count(lines->symbols)) {
        struct profile_mapping mapping = profile_mapping(lines->symbols, ++lines->written_mappings);

        trace_write_mapping(lines->writer, t_ns, lines->written_mappings, &mapping);
    }
    while (lines->written_locations < profile_location_count(lines->symbols)) {
        struct profile_location location =
            profile_location(lines->symbols, lines->written_locations);

        trace_write_location(lines->writer, t_ns, lines->written_locations++, &location);
    }
}

static void write_sample(struct trace_lines *lines, const struct stack_record *record)
{
    uint32_t locations[PROFILE_MAX_DEPTH];
    struct profile_label labels[PROFILE_MAX_LABELS];
    struct profile_sample sample = stack_sums_describe(lines->image->names, record, labels);
    int64_t t_ns = since_start(lines, &record->header);

    if (!is_wanted(lines, sample.group))
        return;
    stack_names_locate(lines->image->names, record, lines->symbols, locations, &sample);
    introduce(lines, record->tid, t_ns);
    write_new_symbols(lines, t_ns);
    trace_write_sample(lines->writer, t_ns, (int)record->cpu, &sample);
    count_event(lines, &record->header);
}

static void write_sampling(struct trace_lines *lines, const struct note_record *note)
{
    trace_begin(lines->writer,
                note->header.kind == RECORD_SAMPLING_ON ? TRACE_CPU_START : TRACE_CPU_STOP,
                since_start(lines, &note->header));
    trace_text(lines->writer, "event", "cpu-clock");
    trace_number(lines->writer, "period", note->period_ns);
    trace_finish(lines->writer);
}

static void write_loss(struct trace_lines *lines, const struct loss_record *loss)
{
    trace_begin(lines->writer, TRACE_LOST,
                (int64_t)MAX(loss->header.time_ns, lines->written_ns) - lines->start_ns);
    trace_number(lines->writer, "count", loss->records);
    if (loss->samples)
        trace_number(lines->writer, "samples", loss->samples);
    trace_finish(lines->writer);
    lines->totals.lost += loss->records;
}

static void write_until(struct trace_lines *lines, uint64_t until_ns)
{
    for (struct record_header *record; (record = trace_order_take(&lines->order, until_ns));
         free(record)) {
        if (record->kind == RECORD_EVENT)
            write_event(lines, (const void *)record);
        else if (record->kind == RECORD_SAMPLE)
            write_sample(lines, (const void *)record);
        else if (record->kind == RECORD_LOSS)
            write_loss(lines, (const void *)record);
        else
            write_sampling(lines, (const void *)record);
        lines->written_ns = MAX(lines->written_ns, record->time_ns);
    }
}

static void hold_loss(struct trace_lines *lines, uint64_t records, uint64_t samples)
{
    struct loss_record loss = {{RECORD_LOSS, .time_ns = lines->newest_ns}, records, samples};

    if (records)
        trace_order_add(&lines->order, &loss.header, sizeof loss);
}

/* What BPF has dropped since the last record came, it dropped after that record. */
static void see_drops(struct trace_lines *lines, uint32_t drops, uint32_t sample_drops)
{
    int32_t gained = (int32_t)(drops - lines->drops);

    if (gained <= 0)
        return;

    int32_t samples = MIN(MAX((int32_t)(sample_drops - lines->sample_drops), 0), gained);
    hold_loss(lines, gained, samples);
    lines->drops = drops;
    lines->sample_drops += samples;
}

static void begin_image(struct trace_lines *lines, const struct note_record *note)
{
    const struct traced_image *image = lines->image = note->image;

    lines->uncounted = 0;
    lines->newest_ns = MAX(lines->newest_ns, note->header.time_ns);
    if (lines->start_ns)
        return;
    lines->start_ns = (int64_t)note->header.time_ns;
    lines->written_ns = note->header.time_ns;
    trace_begin_header(
        lines->writer,
        &(struct trace_header){image->pid, image->command, image->runtime, image->runtime_version,
                               clock_read_ns(CLOCK_REALTIME) - (now_ns() - lines->start_ns)});
    trace_finish(lines->writer);
}

static void end_image(struct trace_lines *lines)
{
    struct traced_image *image = lines->image;

    for (size_t i = 0; i < ARRAY_SIZE(image->groups); i++)
        free(image->groups[i]);
    for (size_t i = 0; i < ARRAY_SIZE(image->wait_words); i++)
        free(image->wait_words[i]);
    if (image->names)
        stack_names_close(image->names);
    free(image->command);
    free(image->runtime_version);
    free(image);
    lines->image = NULL;
    forget_threads(lines);
}

static void on_tick(struct trace_lines *lines, const struct note_record *note)
{
    uint64_t time_ns = note->header.time_ns;

    see_drops(lines, note->drops.records, note->drops.samples);
    hold_loss(lines, note->uncounted - lines->uncounted, 0);
    lines->uncounted = note->uncounted;
    if (note->header.kind == RECORD_TICK) {
        write_until(lines, time_ns - HOLD_NS);
    } else {
        write_until(lines, UINT64_MAX);
        lines->written_ns = MAX(lines->written_ns, time_ns);
        end_image(lines);
    }
}

static void hold(struct trace_lines *lines, const struct record_header *record, size_t size)
{
    const struct event_record *event = (const void *)record;

    if (record->kind == RECORD_EVENT && event->what == TRACED_THREAD) {
        learn_thread(lines, event);
        return;
    }
    if (record->kind == RECORD_EVENT)
        see_drops(lines, event->drops, event->sample_drops);
    lines->newest_ns = MAX(lines->newest_ns, record->time_ns);
    /* A sample can be taken as its image ends, and then nothing is left to name it by. */
    if (record->kind == RECORD_SAMPLE && !lines->image)
        return;
    trace_order_add(&lines->order, record, size);
    if (lines->image)
        write_until(lines, 0);
}

void trace_lines_add(struct trace_lines *lines, const struct record_header *record, size_t size)
{
    const struct note_record *note = (const void *)record;

    if (record->kind == RECORD_IMAGE)
        begin_image(lines, note);
    else if (record->kind == RECORD_GROUP)
        learn_group(lines, note);
    else if (record->kind == RECORD_TICK || record->kind == RECORD_IMAGE_END)
        on_tick(lines, note);
    else
        hold(lines, record, size);
}

struct trace_totals trace_lines_end(struct trace_lines *lines)
{
    struct trace_totals totals = lines->totals;

    totals.has_group = lines->groups.has_exact || lines->groups.has_matched_others;
    if (lines->start_ns) {
        trace_begin(lines->writer, TRACE_END, (int64_t)lines->written_ns - lines->start_ns);
        if (totals.late)
            trace_number(lines->writer, "late", totals.late);
        trace_finish(lines->writer);
    }
    forget_threads(lines);
    trace_order_release(&lines->order);
    profile_free(lines->symbols);
    free(lines);
    return totals;
}
