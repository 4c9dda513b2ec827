/* The vocabulary of trace files. docs/using/traces.md says what each word means. */
#pragma once

#include <stddef.h>

/* Raised only by a change that an older reader would misread; new words are no such change. */
#define TRACE_VERSION 1
#define TRACE_LINE_MAX (256 << 10) /* bytes, with the newline */
#define TRACE_TEXT_MAX 1024        /* bytes of a value before escaping; the writer cuts the rest */
#define TRACE_OP_MAX 31            /* bytes of "section.operation" */

/* Crystal cuts a longer line, newline and all, so that it runs into the next. */
#define TRACE_CRYSTAL_LINE_MAX 512

#define TRACE_OPS(X)                        \
    X(TRACE_START, "trace.start")           \
    X(TRACE_THREAD, "trace.thread")         \
    X(TRACE_LOST, "trace.lost")             \
    X(TRACE_END, "trace.end")               \
    X(TRACE_SPAWN, "sched.spawn")           \
    X(TRACE_READY, "sched.ready")           \
    X(TRACE_RUN, "sched.run")               \
    X(TRACE_RESUME, "sched.resume")         \
    X(TRACE_STOP, "sched.stop")             \
    X(TRACE_STEAL, "sched.steal")           \
    X(TRACE_SEARCH, "sched.search")         \
    X(TRACE_PARK, "sched.park")             \
    X(TRACE_POLL, "sched.poll")             \
    X(TRACE_HANDOFF, "sched.handoff")       \
    X(TRACE_ENQUEUE, "sched.enqueue")       \
    X(TRACE_EVENT_LOOP, "sched.event_loop") \
    X(TRACE_SLEEP, "sched.sleep")           \
    X(TRACE_YIELD, "sched.yield")           \
    X(TRACE_GAP, "os.gap")                  \
    X(TRACE_GC_COLLECT, "gc.collect")       \
    X(TRACE_GC_PAUSE, "gc.pause")           \
    X(TRACE_GC_MARK, "gc.mark")             \
    X(TRACE_GC_SWEEP, "gc.sweep")           \
    X(TRACE_MALLOC, "gc.malloc")            \
    X(TRACE_REALLOC, "gc.realloc")          \
    X(TRACE_FREE, "gc.free")                \
    X(TRACE_HEAP_RESIZE, "gc.heap_resize")  \
    X(TRACE_CPU_START, "cpu.start")         \
    X(TRACE_CPU_STOP, "cpu.stop")           \
    X(TRACE_MAPPING, "cpu.mapping")         \
    X(TRACE_SYMBOL, "cpu.symbol")           \
    X(TRACE_SAMPLE, "cpu.sample")

enum trace_op {
#define X(op, name) op,
    TRACE_OPS(X)
#undef X
    TRACE_UNKNOWN,
};

extern const char *const trace_op_names[TRACE_UNKNOWN];
enum trace_op trace_op_named(const char *name, size_t length);
