#include "capture/trace/trace_events.h"

#include "bpf/abi/gc.h"
#include "bpf/abi/worker.h"

static const char *const phase_words[PHASE_NONE + 1] = {
    [PHASE_BLOCKED] = "blocked", [PHASE_PREEMPTED] = "preempted", [PHASE_THROTTLED] = "throttled",
    [PHASE_SYSCALL] = "syscall", [PHASE_QUEUED] = "yield",        [PHASE_IO] = "io",
    [PHASE_TIMER] = "timer",     [PHASE_LOCK] = "lock",           [PHASE_CHANNEL] = "channel",
    [PHASE_GC] = "gc",           [PHASE_OTHER] = "other",         [PHASE_NONE] = "exit",
};

static const struct {
    enum trace_op op;
    const char *key; /* of the record's `other` */
} calls[] = {
    [CALL_ENQUEUE] = {TRACE_ENQUEUE, "waker"},
    [CALL_EVENT_LOOP] = {TRACE_EVENT_LOOP, NULL},
    [CALL_SLEEP] = {TRACE_SLEEP, "for"},
    [CALL_YIELD] = {TRACE_YIELD, NULL},
    [CALL_HEAP_RESIZE] = {TRACE_HEAP_RESIZE, "size"},
    [CALL_MALLOC] = {TRACE_MALLOC, "size"},
    [CALL_MALLOC_ATOMIC] = {TRACE_MALLOC, "size"},
    [CALL_REALLOC] = {TRACE_REALLOC, "size"},
    [CALL_FREE] = {TRACE_FREE, NULL},
};

static const char *phase_word(const struct event_record *record)
{
    return record->word <= PHASE_NONE ? phase_words[record->word] : NULL;
}

static enum trace_op op_of(const struct event_record *record)
{
    static const enum trace_op ops[] = {
        [TRACED_SPAWN] = TRACE_SPAWN, [TRACED_READY] = TRACE_READY,   [TRACED_STEAL] = TRACE_STEAL,
        [TRACED_RUN] = TRACE_RUN,     [TRACED_RESUME] = TRACE_RESUME, [TRACED_STOP] = TRACE_STOP,
        [TRACED_GAP] = TRACE_GAP,
    };
    static const enum trace_op worker_ops[] = {
        [WORKER_PARKS] = TRACE_PARK,
        [WORKER_IO_POLLS] = TRACE_POLL,
        [WORKER_EXTERNAL_POLLS] = TRACE_POLL,
        [WORKER_HANDOFFS] = TRACE_HANDOFF,
    };
    static const enum trace_op gc_ops[GC_PHASES] = {
        [GC_CYCLE] = TRACE_GC_COLLECT,
        [GC_PAUSE] = TRACE_GC_PAUSE,
        [GC_MARK] = TRACE_GC_MARK,
        [GC_SWEEP] = TRACE_GC_SWEEP,
    };

    if (record->what == TRACED_CALL)
        return calls[record->word].op;
    if (record->what == TRACED_WORKER)
        return record->word < ARRAY_SIZE(worker_ops) ? worker_ops[record->word] : TRACE_SEARCH;
    return record->what == TRACED_GC ? gc_ops[record->word] : ops[record->what];
}

static void put_if(struct trace_writer *writer, bool is_known, const char *key, uint64_t value)
{
    if (is_known)
        trace_number(writer, key, value);
}

static void put_own_keys(struct trace_writer *writer, const struct event_record *record,
                         const struct event_context *context)
{
    bool was_preempted = record->flags & TRACE_FLAG_PREEMPTED && record->word == PHASE_QUEUED;

    switch (record->what) {
    case TRACED_SPAWN:
        put_if(writer, record->other, "parent", record->other);
        break;
    case TRACED_READY:
        put_if(writer, record->other, "waker", record->other);
        break;
    case TRACED_STEAL:
        put_if(writer, context->victim, "victim", context->victim);
        break;
    case TRACED_RESUME:
        if (record->word == PHASE_SYSCALL || record->word == PHASE_GC)
            trace_text(writer, "after", phase_word(record));
        else if (context->is_first_of_thread)
            trace_text(writer, "after", "start");
        __attribute__((fallthrough));
    case TRACED_RUN:
        put_if(writer, record->amount >= 0, "queued", record->amount);
        break;
    case TRACED_STOP:
        if (!(record->flags & TRACE_FLAG_UNFINISHED))
            trace_text(writer, "reason", was_preempted ? "preempted" : phase_word(record));
        trace_text(writer, "detail", context->wait_word);
        break;
    case TRACED_WORKER:
        if (record->word == WORKER_IO_POLLS || record->word == WORKER_EXTERNAL_POLLS)
            trace_text(writer, "source", record->word == WORKER_IO_POLLS ? "io" : "global");
        put_if(writer, record->amount >= 0, "queue", record->amount);
        break;
    case TRACED_GAP:
        trace_text(writer, "cause", phase_word(record));
        break;
    case TRACED_GC:
        put_if(writer, record->heap_kib[0], "heap_before", (uint64_t)record->heap_kib[0] << 10);
        put_if(writer, record->heap_kib[1], "heap_after", (uint64_t)record->heap_kib[1] << 10);
        break;
    case TRACED_CALL:
        put_if(writer, calls[record->word].key && (record->other || record->word != CALL_ENQUEUE),
               calls[record->word].key, record->other);
        put_if(writer, record->word == CALL_MALLOC_ATOMIC, "atomic", 1);
        break;
    default:
        break;
    }
}

void trace_events_write(struct trace_writer *writer, const struct event_record *record,
                        const struct event_context *context)
{
    bool is_span = record->what == TRACED_GAP || record->what == TRACED_GC ||
                   (record->what == TRACED_CALL && record->amount > 0);
    int64_t end_ns = (int64_t)record->header.time_ns - context->start_ns;
    /* What began before the trace is cut to it. */
    int64_t duration_ns = record->amount < end_ns ? record->amount : end_ns;

    trace_begin(writer, op_of(record), is_span ? end_ns - duration_ns : end_ns);
    put_if(writer, is_span || record->what == TRACED_STOP, "d", duration_ns);
    put_if(writer, record->tid, "thread", record->tid);
    put_if(writer, record->cpu, "cpu", record->cpu - 1);
    put_if(writer, record->next_cpu, "next_cpu", record->next_cpu - 1);
    put_if(writer, record->fiber, "fiber", record->fiber);
    trace_text(writer, "name", context->group);
    put_own_keys(writer, record, context);
    put_if(writer, record->flags & TRACE_FLAG_NESTED, "nested", 1);
    put_if(writer, record->flags & TRACE_FLAG_UNFINISHED, "unfinished", 1);
    trace_finish(writer);
}
