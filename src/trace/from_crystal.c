/*
 * Each line names its thread and the fiber that was running, and then perhaps a second fiber that
 * it is about. Names are not quoted, and may hold spaces:
 *
 *   sched.resume 1545123984 thread=0x7ff6c0:pool-0 fiber=0x596a80:pool-0:loop fiber=0x596900:job 1
 */
#include "trace/from_crystal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/intern.h"
#include "base/text.h"
#include "trace/to_timeline.h"

#define KEY_BYTES "abcdefghijklmnopqrstuvwxyz_"
#define EVENTS_PER_LINE 3
#define NUMBERS_PER_EVENT 3
#define SCHEDULER_SUFFIX ":loop"

/* "0x7ff6c0:pool-0" */
struct object {
    uint64_t address; /* 0: none */
    const char *name; /* NULL: none */
};

struct crystal_line {
    const char *op, *victim;
    int64_t t_ns, d_ns; /* d_ns is 0 if absent */
    struct object thread, running, subject;
};

struct thread {
    char *name;
    uint64_t fiber;         /* in a slice; or 0 */
    int64_t free_since_ns;  /* the earliest that a slice with no sched.resume can have begun */
    bool awaits_reschedule; /* from 1.21, one follows each sleep and yield */
};

struct from_crystal {
    struct intern addresses; /* of threads, whose ids on the timeline count from 1 */
    VEC(struct thread) threads;
    int64_t start_ns, last_collection_ns;

    struct trace_event events[EVENTS_PER_LINE];
    char numbers[EVENTS_PER_LINE * NUMBERS_PER_EVENT][24];
    size_t event_count, taken_count, number_count;
};

struct from_crystal *from_crystal_new(void)
{
    struct from_crystal *crystal = xcalloc(1, sizeof *crystal);

    crystal->start_ns = crystal->last_collection_ns = -1;
    return crystal;
}

void from_crystal_free(struct from_crystal *crystal)
{
    vec_each (thread, &crystal->threads)
        free(thread->name);
    free(crystal->threads.items);
    intern_clear(&crystal->addresses);
    free(crystal);
}

/* Ends the text at its next " key=", and returns that key; NULL if there is none. */
static char *cut_at_key(char *text)
{
    for (char *space = strchr(text, ' '); space; space = strchr(space + 1, ' ')) {
        size_t length = strspn(space + 1, KEY_BYTES);

        if (length > 0 && space[1 + length] == '=') {
            *space = space[1 + length] = '\0';
            return space + 1;
        }
    }
    return NULL;
}

static struct object parse_object(const char *text)
{
    struct object object = {0};
    const char *end = trace_parse_number(text, &object.address);

    if (end && *end == ':' && end[1] && strcmp(end + 1, "?") != 0)
        object.name = end + 1;
    return object;
}

static bool parse_amount(const char *text, int64_t *amount)
{
    uint64_t value = 0;
    const char *end = trace_parse_number(text, &value);

    *amount = (int64_t)value;
    return end && !*end && value <= INT64_MAX / 4;
}

static bool parse_line(char *text, const struct trace_head *head, struct crystal_line *line)
{
    char *op = text + (head->start - text), *time = op + head->length + 1;
    char *end = rawmemchr(time, '\n');

    while (trace_ends_value(end[-1]))
        end--;
    if (end - op > TRACE_CRYSTAL_LINE_MAX)
        return false;
    *end = time[-1] = '\0';
    *line = (struct crystal_line){.op = op};
    for (char *key = cut_at_key(time), *next; key; key = next) {
        char *value = key + strlen(key) + 1;

        next = cut_at_key(value);
        if (strcmp(key, "thread") == 0 && !line->thread.address)
            line->thread = parse_object(value);
        else if (strcmp(key, "fiber") == 0)
            *(line->running.address ? &line->subject : &line->running) = parse_object(value);
        else if (strcmp(key, "from") == 0)
            line->victim = value;
        else if (strcmp(key, "duration") == 0 && !next && !parse_amount(value, &line->d_ns))
            return false;
    }
    return parse_amount(time, &line->t_ns) && line->thread.address;
}

static void begin_event(struct from_crystal *crystal, enum trace_op op, int64_t t_ns)
{
    struct trace_event *event = &crystal->events[crystal->event_count++];

    event->op = op;
    event->t_ns = t_ns;
    event->field_count = 0;
}

static void add_text(struct from_crystal *crystal, const char *key, const char *text)
{
    struct trace_event *event = &crystal->events[crystal->event_count - 1];

    if (text)
        event->fields[event->field_count++] = (struct trace_field){key, text};
}

static void add_number(struct from_crystal *crystal, const char *key, uint64_t value)
{
    char *text = crystal->numbers[crystal->number_count++];

    snprintf(text, sizeof crystal->numbers[0], "%" PRIu64, value);
    add_text(crystal, key, text);
}

static void add_thread(struct from_crystal *crystal, const char *key, const struct thread *thread)
{
    add_number(crystal, key, thread - crystal->threads.items + 1);
}

static void begin_fiber_event(struct from_crystal *crystal, enum trace_op op, int64_t t_ns,
                              const struct thread *thread, struct object fiber)
{
    begin_event(crystal, op, t_ns);
    add_thread(crystal, "thread", thread);
    add_number(crystal, "fiber", fiber.address);
    add_text(crystal, "name", fiber.name);
}

/* Threads beyond the timeline's tracks share one more, which it counts as left out. */
static struct thread *find_thread(struct from_crystal *crystal, const struct crystal_line *line)
{
    uint32_t index =
        intern_add_if(&crystal->addresses, &line->thread.address, sizeof(uint64_t),
                      crystal->threads.count <= TIMELINE_TRACKS_MAX, TIMELINE_TRACKS_MAX);

    if (index == crystal->threads.count)
        vec_push(&crystal->threads)->free_since_ns = index ? line->t_ns : 0;

    struct thread *thread = &crystal->threads.items[index];
    if (line->thread.name && strcmp(line->thread.name, thread->name ?: "") != 0) {
        free(thread->name);
        thread->name = xstrdup(line->thread.name);
        begin_event(crystal, TRACE_THREAD, line->t_ns);
        add_thread(crystal, "thread", thread);
        add_text(crystal, "name", thread->name);
    }
    return thread;
}

/* Crystal writes no sched.resume for a thread's first fiber, nor for one that follows itself. */
static void stop(struct from_crystal *crystal, struct thread *thread,
                 const struct crystal_line *line, const char *reason)
{
    begin_fiber_event(crystal, TRACE_STOP, line->t_ns, thread, line->running);
    add_text(crystal, "reason", reason);
    if (!thread->fiber)
        add_number(crystal, "d", MAX(line->t_ns - thread->free_since_ns, 0));
    thread->fiber = 0;
    thread->free_since_ns = line->t_ns;
}

/* The fiber in which a scheduler looks for work, or waits for it. */
static bool is_scheduler(struct object fiber)
{
    const char *suffix = fiber.name ? strrchr(fiber.name, ':') : NULL;

    return suffix && strcmp(suffix, SCHEDULER_SUFFIX) == 0;
}

static void resume(struct from_crystal *crystal, struct thread *thread,
                   const struct crystal_line *line)
{
    /* An isolated context has but one fiber, and does not name it twice. */
    struct object next = line->subject.address ? line->subject : line->running;

    if (thread->fiber)
        stop(crystal, thread, line, "other");
    thread->awaits_reschedule = false;
    if (is_scheduler(next))
        return;
    thread->fiber = next.address;
    begin_fiber_event(crystal, TRACE_RUN, line->t_ns, thread, next);
}

/* A scheduler has the name of the thread that it is on. */
static void steal(struct from_crystal *crystal, const struct crystal_line *line)
{
    for (size_t i = crystal->threads.count; i-- > 0;) {
        const struct thread *victim = &crystal->threads.items[i];

        if (victim->name && strcmp(victim->name, line->victim) == 0) {
            begin_event(crystal, TRACE_STEAL, line->t_ns);
            add_number(crystal, "fiber", line->subject.address);
            add_thread(crystal, "victim", victim);
            return;
        }
    }
}

static void read_scheduler(struct from_crystal *crystal, struct thread *thread,
                           const struct crystal_line *line, const char *op)
{
    if (strcmp(op, "resume") == 0) {
        resume(crystal, thread, line);
    } else if (strcmp(op, "yield") == 0 || strcmp(op, "sleep") == 0) {
        stop(crystal, thread, line, strcmp(op, "yield") == 0 ? "yield" : "timer");
        thread->awaits_reschedule = true;
    } else if (strcmp(op, "reschedule") == 0) {
        if (!thread->awaits_reschedule)
            stop(crystal, thread, line, "other");
        thread->awaits_reschedule = false;
    } else if (strcmp(op, "mt:sleeping") == 0 && thread->fiber) {
        stop(crystal, thread, line, "other");
    } else if (strcmp(op, "event_loop") == 0) {
        thread->free_since_ns = line->t_ns + line->d_ns;
        thread->awaits_reschedule = false;
    } else if (strcmp(op, "enqueue") == 0) {
        if (line->subject.address == line->running.address)
            thread->free_since_ns = line->t_ns + line->d_ns;
        begin_fiber_event(crystal, TRACE_READY, line->t_ns, thread, line->subject);
    } else if (line->victim) {
        steal(crystal, line);
    }
}

static void read_collector(struct from_crystal *crystal, const struct crystal_line *line)
{
    if (strcmp(line->op, "gc.collect:mark") == 0) {
        begin_event(crystal, TRACE_GC_MARK, line->t_ns);
    } else if (strcmp(line->op, "gc.collect:sweep") == 0) {
        begin_event(crystal, TRACE_GC_SWEEP, line->t_ns);
    } else if (strcmp(line->op, "gc.collect") == 0 && line->t_ns > crystal->last_collection_ns) {
        /* A call of GC.collect has a second line, around that of its collection. */
        crystal->last_collection_ns = line->t_ns;
        begin_event(crystal, TRACE_GC_COLLECT, line->t_ns);
    } else {
        /* Any line tells how long the trace went on. */
        begin_event(crystal, TRACE_UNKNOWN, line->t_ns + line->d_ns);
        return;
    }
    add_number(crystal, "d", line->d_ns);
}

bool from_crystal_add(struct from_crystal *crystal, char *text, const struct trace_head *head)
{
    struct crystal_line line;

    crystal->event_count = crystal->taken_count = crystal->number_count = 0;
    if (!parse_line(text, head, &line))
        return false;
    if (crystal->start_ns < 0)
        crystal->start_ns = line.t_ns;
    line.t_ns = MAX(line.t_ns - crystal->start_ns, 0);

    bool is_scheduler_line = text_starts_with(line.op, "sched.");
    /* So that a trace with nothing to draw has no events at all. */
    if (!crystal->threads.count && !is_scheduler_line && !strstr(line.op, "gc.collect"))
        return true;

    struct thread *thread = find_thread(crystal, &line);
    if (is_scheduler_line)
        read_scheduler(crystal, thread, &line, line.op + strlen("sched."));
    else
        read_collector(crystal, &line);
    return true;
}

bool from_crystal_next(struct from_crystal *crystal, struct trace_event *event)
{
    if (crystal->taken_count == crystal->event_count)
        return false;
    *event = crystal->events[crystal->taken_count++];
    return true;
}
