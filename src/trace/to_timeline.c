#include "trace/to_timeline.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/intern.h"
#include "trace/lane.h"

#define NESTING_MAX 8
#define ARROW_BITS 17
#define NO_LOSS INT64_MAX

/* A slice that has begun. */
struct slice {
    uint64_t fiber;
    char *name;
    int64_t start_ns;
    int64_t loss_ns; /* when events were first lost during it: its end may be among them */
};

struct track {
    enum timeline_area area;
    uint32_t id;
    struct lane lane;
    /* For a worker. */
    size_t depth;
    struct slice slices[NESTING_MAX];
    struct track *cpu; /* where its innermost slice has been running since `on_cpu_ns`, if known */
    int64_t on_cpu_ns;
};

/* A wake-up or steal, until the fiber's next slice. */
struct arrow {
    uint64_t fiber; /* 0: free */
    int64_t t_ns;
    uint32_t thread;
};

enum arrow_kind {
    ARROW_WAKE,
    ARROW_STEAL,
    ARROW_KINDS,
};

struct to_timeline {
    timeline_sink *sink;
    void *context;
    struct timeline_counts counts;
    int64_t last_ns;
    bool is_area_named[TIMELINE_AREAS];
    struct intern track_keys;
    VEC(struct track *) tracks;
    struct arrow arrows[1 << ARROW_BITS][ARROW_KINDS];
};

static const char *const gc_phases[] = {"collection", "world stopped", "mark", "sweep"};

struct to_timeline *to_timeline_new(timeline_sink *sink, void *context)
{
    struct to_timeline *timeline = xcalloc(1, sizeof *timeline);

    timeline->sink = sink;
    timeline->context = context;
    return timeline;
}

static void emit(struct to_timeline *timeline, struct timeline_item item)
{
    timeline->sink(timeline->context, &item);
}

static void name_area(struct to_timeline *timeline, enum timeline_area area, const char *name)
{
    if (!timeline->is_area_named[area])
        emit(timeline, (struct timeline_item){TIMELINE_AREA_NAME, area, .name = name});
    timeline->is_area_named[area] = true;
}

static void name_track(struct to_timeline *timeline, const struct track *track, const char *name)
{
    emit(timeline,
         (struct timeline_item){TIMELINE_TRACK_NAME, track->area, track->id, .name = name});
}

/* NULL if `id` is no id, or there is no room. */
static struct track *find_track(struct to_timeline *timeline, enum timeline_area area, uint64_t id)
{
    static const char *const areas[] = {"Workers", "CPUs", "GC"};
    uint64_t key = id << 8 | area;
    uint32_t index;
    char name[32];

    if (id > INT32_MAX)
        return NULL;
    if (intern_find(&timeline->track_keys, &key, sizeof key, &index))
        return timeline->tracks.items[index];
    if (timeline->tracks.count == TIMELINE_TRACKS_MAX) {
        timeline->counts.trackless++;
        return NULL;
    }

    struct track *track = xcalloc(1, sizeof *track);
    track->area = area;
    track->id = id;
    intern_add(&timeline->track_keys, &key, sizeof key);
    *vec_push(&timeline->tracks) = track;
    name_area(timeline, area, areas[area]);
    snprintf(name, sizeof name, "CPU %" PRIu64, id);
    if (area != TIMELINE_WORKERS)
        name_track(timeline, track, area == TIMELINE_GC ? gc_phases[id] : name);
    return track;
}

static struct track *track_of(struct to_timeline *timeline, enum timeline_area area,
                              const struct trace_event *event, const char *key)
{
    return find_track(timeline, area, trace_event_number(event, key, UINT64_MAX));
}

static void draw(struct to_timeline *timeline, struct track *track, struct span wanted,
                 struct timeline_item item)
{
    struct span span = wanted;
    bool fits = lane_fit(&track->lane, &span);
    bool is_shortened = span.start_ns != MAX(wanted.start_ns, 0) || span.end_ns != wanted.end_ns;

    if (!fits || (is_shortened && span.start_ns == span.end_ns)) {
        timeline->counts.dropped++;
        return;
    }
    if (is_shortened)
        item.notes[2] = (struct timeline_note){"shortened", "it overlapped another span"};
    timeline->counts.shortened += is_shortened;
    timeline->counts.spans++;
    item.kind = TIMELINE_SPAN;
    item.area = track->area;
    item.track = track->id;
    item.start_ns = span.start_ns;
    item.end_ns = span.end_ns;
    emit(timeline, item);
}

static void enter_cpu(struct track *worker, struct track *cpu, int64_t t_ns)
{
    worker->cpu = worker->depth ? cpu : NULL;
    worker->on_cpu_ns = t_ns;
    if (worker->cpu)
        lane_pin(&cpu->lane, t_ns);
}

/* Draws the worker's stay on its CPU, and returns that CPU. */
static struct track *leave_cpu(struct to_timeline *timeline, struct track *worker, int64_t t_ns)
{
    struct track *cpu = worker->cpu;
    char thread[16];

    if (!cpu || !worker->depth)
        return NULL;

    const struct slice *slice = &worker->slices[worker->depth - 1];
    struct span stay = {worker->on_cpu_ns, t_ns};

    /* A gap may be among the lost events. */
    if (slice->loss_ns >= stay.start_ns)
        stay.end_ns = MIN(t_ns, slice->loss_ns);
    snprintf(thread, sizeof thread, "%" PRIu32, worker->id);
    if (stay.end_ns > stay.start_ns)
        draw(timeline, cpu, stay,
             (struct timeline_item){.category = "cpu",
                                    .name = slice->name,
                                    .fiber = slice->fiber,
                                    .notes = {{"thread", thread}}});
    lane_unpin(&cpu->lane, worker->on_cpu_ns);
    worker->cpu = NULL;
    return cpu;
}

static void open_slice(struct track *worker, const struct trace_event *event, int64_t start_ns)
{
    uint64_t fiber = trace_event_number(event, "fiber", 0);
    const char *name = trace_event_text(event, "name");

    worker->slices[worker->depth++] = (struct slice){
        .fiber = fiber,
        .name = name ? xasprintf("%.*s", TRACE_TEXT_MAX, name) : xasprintf("fiber %" PRIu64, fiber),
        .start_ns = start_ns,
        .loss_ns = NO_LOSS,
    };
    lane_pin(&worker->lane, start_ns);
}

/* Ends the innermost slice. Without its `stop` line, the end is a guess and is marked so. */
static void close_slice(struct to_timeline *timeline, struct track *worker, int64_t t_ns,
                        const struct trace_event *stop)
{
    struct slice *slice = &worker->slices[worker->depth - 1];
    struct span span = {slice->start_ns, stop ? t_ns : MIN(t_ns, slice->loss_ns)};
    struct timeline_item item = {.category = "slice", .name = slice->name, .fiber = slice->fiber};
    struct track *cpu = leave_cpu(timeline, worker, span.end_ns);

    if (stop) {
        item.notes[0] = (struct timeline_note){"reason", trace_event_text(stop, "reason")};
        item.notes[1] = (struct timeline_note){"detail", trace_event_text(stop, "detail")};
    } else {
        item.notes[0] = (struct timeline_note){"incomplete", "its end is not in the trace"};
    }
    draw(timeline, worker, span, item);
    lane_unpin(&worker->lane, slice->start_ns);
    free(slice->name);
    if (--worker->depth == 0)
        lane_settle(&worker->lane, span.end_ns);
    enter_cpu(worker, cpu, t_ns);
}

static void close_slices(struct to_timeline *timeline, struct track *worker, size_t depth,
                         int64_t t_ns)
{
    while (worker->depth > depth)
        close_slice(timeline, worker, t_ns, NULL);
}

static struct arrow *arrows_of(struct to_timeline *timeline, uint64_t fiber)
{
    return timeline->arrows[fiber * 0x9e3779b97f4a7c15 >> (64 - ARROW_BITS)];
}

static void begin_arrow(struct to_timeline *timeline, const struct trace_event *event,
                        enum arrow_kind kind, const char *key)
{
    uint64_t fiber = trace_event_number(event, "fiber", 0);
    struct arrow *arrow = &arrows_of(timeline, fiber)[kind];
    const struct track *from = track_of(timeline, TIMELINE_WORKERS, event, key);

    if (!from || !fiber)
        return;
    timeline->counts.dropped_arrows += arrow->fiber && arrow->fiber != fiber;
    *arrow = (struct arrow){fiber, event->t_ns, from->id};
}

/* With no `worker`, the slice that they led to has gone unseen, and they are forgotten. */
static void end_arrows(struct to_timeline *timeline, uint64_t fiber, const struct track *worker,
                       int64_t t_ns)
{
    for (enum arrow_kind kind = 0; kind < ARROW_KINDS && fiber; kind++) {
        struct arrow *arrow = &arrows_of(timeline, fiber)[kind];

        if (arrow->fiber != fiber || arrow->t_ns > t_ns)
            continue;
        arrow->fiber = 0;
        if (worker)
            emit(timeline, (struct timeline_item){TIMELINE_ARROW, TIMELINE_WORKERS, arrow->thread,
                                                  worker->id, arrow->t_ns, t_ns,
                                                  .name = kind == ARROW_WAKE ? "wake-up" : "steal",
                                                  .fiber = fiber});
    }
}

static void on_run(struct to_timeline *timeline, struct track *worker,
                   const struct trace_event *event)
{
    bool is_nested = trace_event_number(event, "nested", 0);

    close_slices(timeline, worker, is_nested ? NESTING_MAX - 1 : 0, event->t_ns);
    leave_cpu(timeline, worker, event->t_ns);
    open_slice(worker, event, event->t_ns);
    enter_cpu(worker, track_of(timeline, TIMELINE_CPUS, event, "cpu"), event->t_ns);
    end_arrows(timeline, trace_event_number(event, "fiber", 0), worker, event->t_ns);
}

static void on_stop(struct to_timeline *timeline, struct track *worker,
                    const struct trace_event *event)
{
    uint64_t fiber = trace_event_number(event, "fiber", 0);
    int64_t d_ns = trace_event_amount(event, "d"), start_ns = event->t_ns - d_ns;
    size_t depth = worker->depth;

    while (depth && worker->slices[depth - 1].fiber != fiber)
        depth--;
    /* After a loss, the fiber's open slice may be an earlier one than this line ends. */
    if (depth && worker->slices[depth - 1].loss_ns != NO_LOSS &&
        (d_ns < 0 || start_ns > worker->slices[depth - 1].start_ns)) {
        close_slices(timeline, worker, depth - 1, d_ns < 0 ? event->t_ns : start_ns);
        depth = 0;
    }
    if (depth) {
        close_slices(timeline, worker, depth, event->t_ns);
    } else if (d_ns >= 0) {
        bool is_nested = trace_event_number(event, "nested", 0);

        close_slices(timeline, worker, is_nested ? NESTING_MAX - 1 : 0, start_ns);
        leave_cpu(timeline, worker, start_ns);
        open_slice(worker, event, MAX(start_ns, 0));
        end_arrows(timeline, fiber, worker, start_ns);
    } else {
        end_arrows(timeline, fiber, NULL, event->t_ns);
        return;
    }
    close_slice(timeline, worker, event->t_ns, event);
}

static void on_gap(struct to_timeline *timeline, struct track *worker,
                   const struct trace_event *event, struct span span)
{
    struct track *left = leave_cpu(timeline, worker, span.start_ns);

    draw(timeline, worker, span,
         (struct timeline_item){.category = "gap",
                                .name = trace_event_text(event, "cause") ?: "gap",
                                .fiber = trace_event_number(event, "fiber", 0),
                                .notes = {{"cpu", trace_event_text(event, "cpu")}}});
    enter_cpu(worker, track_of(timeline, TIMELINE_CPUS, event, "next_cpu") ?: left, span.end_ns);
}

static void on_gc(struct to_timeline *timeline, const struct trace_event *event, struct span span)
{
    size_t phase = event->op - TRACE_GC_COLLECT;
    struct track *track = find_track(timeline, TIMELINE_GC, phase);

    if (track)
        draw(timeline, track, span,
             (struct timeline_item){.category = "gc",
                                    .name = gc_phases[phase],
                                    .notes = {{"detail", trace_event_text(event, "detail")}}});
}

static void on_loss(struct to_timeline *timeline, const struct trace_event *event)
{
    vec_each (track, &timeline->tracks) {
        for (size_t i = 0; i < (*track)->depth; i++)
            (*track)->slices[i].loss_ns = MIN((*track)->slices[i].loss_ns, event->t_ns);
    }
    emit(timeline, (struct timeline_item){TIMELINE_MARKER, .start_ns = event->t_ns,
                                          .category = "trace", .name = "events lost",
                                          .notes = {{"count", trace_event_text(event, "count")}}});
}

static void on_start(struct to_timeline *timeline, const struct trace_event *event)
{
    AUTO_FREE char *name = xasprintf("Workers of %s (pid %" PRIu64 ")",
                                     trace_event_text(event, "command") ?: "the target",
                                     trace_event_number(event, "pid", 0));

    name_area(timeline, TIMELINE_WORKERS, name);
}

static void on_worker_event(struct to_timeline *timeline, const struct trace_event *event,
                            struct span span)
{
    struct track *worker = track_of(timeline, TIMELINE_WORKERS, event, "thread");

    if (!worker)
        return;
    if (event->op == TRACE_RUN || event->op == TRACE_RESUME)
        on_run(timeline, worker, event);
    else if (event->op == TRACE_STOP)
        on_stop(timeline, worker, event);
    else if (event->op == TRACE_GAP && span.end_ns >= span.start_ns)
        on_gap(timeline, worker, event, span);
    else if (event->op == TRACE_THREAD && trace_event_text(event, "name"))
        name_track(timeline, worker, trace_event_text(event, "name"));
}

void to_timeline_add(struct to_timeline *timeline, const struct trace_event *event)
{
    struct span span = {event->t_ns, event->t_ns + trace_event_amount(event, "d")};

    timeline->last_ns = MAX(timeline->last_ns, event->op == TRACE_GAP ? span.end_ns : event->t_ns);
    switch (event->op) {
    case TRACE_START:
        on_start(timeline, event);
        break;
    case TRACE_LOST:
        on_loss(timeline, event);
        break;
    case TRACE_READY:
        begin_arrow(timeline, event, ARROW_WAKE, "thread");
        break;
    case TRACE_STEAL:
        begin_arrow(timeline, event, ARROW_STEAL, "victim");
        break;
    case TRACE_GC_COLLECT ... TRACE_GC_SWEEP:
        if (span.end_ns >= span.start_ns)
            on_gc(timeline, event, span);
        break;
    case TRACE_THREAD:
    case TRACE_RUN:
    case TRACE_RESUME:
    case TRACE_STOP:
    case TRACE_GAP:
        on_worker_event(timeline, event, span);
        break;
    default:
        break;
    }
}

struct timeline_counts to_timeline_finish(struct to_timeline *timeline)
{
    vec_each (track, &timeline->tracks)
        close_slices(timeline, *track, 0, timeline->last_ns);

    struct timeline_counts counts = timeline->counts;
    vec_each (track, &timeline->tracks)
        free(*track);
    free(timeline->tracks.items);
    intern_clear(&timeline->track_keys);
    free(timeline);
    return counts;
}
