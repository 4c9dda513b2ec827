/* Where each release of Go's runtime has each event. */
#pragma once

#include "runtimes/runtime.h"

#define CASGSTATUS "runtime.casgstatus"

enum placement {
    ON_CALL,
    ON_NONZERO_RESULT,
    ON_ENTRY,   /* of `caller`, with its first argument still in its register */
    ON_INLINED, /* where one of `sweep_end_callees` is inlined */
};

struct rule {
    enum go_site site;
    enum placement placement;
    const char *caller;      /* NULL: any other */
    const char *callee;      /* NULL for ON_ENTRY */
    enum go_status from, to; /* casgstatus's second and third arguments; 0 for other callees */
};

#define TRANSITION(site, caller, from, to)          \
    {                                               \
        site, ON_CALL, caller, CASGSTATUS, from, to \
    }
#define CALL(site, caller, callee)          \
    {                                       \
        site, ON_CALL, caller, callee, 0, 0 \
    }
#define ENTRY(site, function)                \
    {                                        \
        site, ON_ENTRY, function, NULL, 0, 0 \
    }

/* The first match counts. A caller that is named here must match, and must yield a site. */
static const struct rule rules[] = {
    TRANSITION(GO_SITE_RUN, "runtime.execute", GO_RUNNABLE, GO_RUNNING),
    /* Others make this transition too, such as GC workers, but they stay on the CPU. */
    TRANSITION(GO_SITE_PARK, "runtime.park_m", GO_RUNNING, GO_WAITING),
    TRANSITION(GO_SITE_READY, "runtime.park_m", GO_WAITING, GO_RUNNABLE),
    TRANSITION(GO_SITE_READY, "runtime.ready", GO_WAITING, GO_RUNNABLE),
    TRANSITION(GO_SITE_READY, "runtime.injectglist", GO_WAITING, GO_RUNNABLE),
    TRANSITION(GO_SITE_READY, "runtime.findRunnable", GO_WAITING, GO_RUNNABLE),
    TRANSITION(GO_SITE_READY, "runtime.findrunnable", GO_WAITING, GO_RUNNABLE), /* 1.18 */
    TRANSITION(GO_SITE_READY, "runtime.(*gcControllerState).findRunnableGCWorker", GO_WAITING,
               GO_RUNNABLE),
    TRANSITION(GO_SITE_YIELD, "runtime.goschedImpl", GO_RUNNING, GO_RUNNABLE),
    TRANSITION(GO_SITE_YIELD, "runtime.goyield_m", GO_RUNNING, GO_RUNNABLE),
    TRANSITION(GO_SITE_SYSCALL_EXIT, "runtime.exitsyscall0", GO_SYSCALL, GO_RUNNABLE),
    TRANSITION(GO_SITE_SYSCALL_EXIT, "runtime.exitsyscallNoP", GO_RUNNING, GO_RUNNABLE), /* 1.26 */
    TRANSITION(GO_SITE_EXIT, "runtime.gdestroy", GO_RUNNING, GO_DEAD), /* from 1.22 */
    TRANSITION(GO_SITE_EXIT, NULL, GO_RUNNING, GO_DEAD),               /* goexit0, up to 1.21 */
    TRANSITION(GO_SITE_READY, NULL, GO_WAITING, GO_RUNNABLE),
    TRANSITION(GO_SITE_YIELD, NULL, GO_RUNNING, GO_RUNNABLE),
    /* It runs on the system stack, which never grows, so its entry is passed only once. */
    ENTRY(GO_SITE_SUSPEND, "runtime.preemptPark"),
    ENTRY(GO_SITE_SET_LABELS, "runtime/pprof.runtime_setProfLabel"),
    CALL(GO_SITE_CREATE, "runtime.newproc.func1", "runtime.runqput"),
    CALL(GO_SITE_COROUTINE, "runtime.coroswitch_m", "runtime.gogo"),
    CALL(GO_SITE_CALL_FROM_C, "runtime.cgocallbackg", "runtime.exitsyscall"),
    CALL(GO_SITE_RETURN_TO_C, "runtime.cgocallbackg", "runtime.reentersyscall"),
    CALL(GO_SITE_WORKER_PARK, "runtime.stopm", "runtime.mput"),
    CALL(GO_SITE_IO_POLL, "runtime.findRunnable", "runtime.netpoll"),
    CALL(GO_SITE_IO_POLL, "runtime.findrunnable", "runtime.netpoll"),
    {GO_SITE_STEAL, ON_NONZERO_RESULT, "runtime.runqsteal", "runtime.runqgrab", 0, 0},
    ENTRY(GO_SITE_STOP_WORLD, "runtime.stopTheWorldWithSema"),
    CALL(GO_SITE_START_WORLD, "runtime.startTheWorldWithSema", "runtime.procresize"),
    CALL(GO_SITE_GC_START, "runtime.gcStart", "runtime.gcBgMarkStartWorkers"),
    CALL(GO_SITE_MARK_START, "runtime.gcStart", "runtime.(*gcControllerState).startCycle"),
    ENTRY(GO_SITE_SWEEP_START, "runtime.gcSweep"),
    {GO_SITE_SWEEP_END, ON_INLINED, "runtime.sweepone", NULL, 0, 0},
};

/* With these sweepone tells the scavenger that sweeping is over: in 1.18, and from 1.19. */
static const char *const sweep_end_callees[] = {"runtime.readyForScavenger",
                                                "runtime.(*scavengerState).ready"};

static const struct {
    const char *event;
    unsigned ability; /* what is lost without this site; 0 if nothing works without it */
    bool may_be_unlinked;
} kinds[] = {
    [GO_SITE_RUN] = {.event = "runs a goroutine"},
    [GO_SITE_PARK] = {.event = "parks a goroutine"},
    [GO_SITE_READY] = {.event = "wakes a goroutine"},
    [GO_SITE_YIELD] = {.event = "preempts a goroutine"},
    [GO_SITE_SUSPEND] = {.event = "suspends a goroutine"},
    [GO_SITE_SYSCALL_EXIT] = {.event = "leaves a system call"},
    [GO_SITE_CREATE] = {.event = "starts a goroutine"},
    [GO_SITE_EXIT] = {.event = "ends a goroutine"},
    [GO_SITE_COROUTINE] = {.event = "switches coroutines", .may_be_unlinked = true},
    [GO_SITE_CALL_FROM_C] = {.event = "takes a call from C", .may_be_unlinked = true},
    [GO_SITE_RETURN_TO_C] = {.event = "returns to C", .may_be_unlinked = true},
    [GO_SITE_STEAL] = {.event = "steals goroutines", .ability = SHOWS_STEALS},
    [GO_SITE_WORKER_PARK] = {.event = "parks a thread", .ability = SHOWS_PARKS},
    [GO_SITE_IO_POLL] = {.event = "polls for I/O", .ability = SHOWS_IO_POLLS},
    [GO_SITE_SET_LABELS] = {.event = "sets labels", .may_be_unlinked = true},
    [GO_SITE_STEAL_FROM] = {.event = "picks a victim", .may_be_unlinked = true},
    [GO_SITE_STOP_WORLD] = {.event = "stops the world", .ability = SHOWS_GC_PAUSES},
    [GO_SITE_START_WORLD] = {.event = "starts the world", .ability = SHOWS_GC_PAUSES},
    [GO_SITE_GC_START] = {.event = "starts a collection", .ability = SHOWS_GC_CYCLES},
    [GO_SITE_MARK_START] = {.event = "starts to mark", .ability = SHOWS_GC_MARK},
    [GO_SITE_SWEEP_START] = {.event = "starts to sweep",
                             .ability = SHOWS_GC_CYCLES | SHOWS_GC_MARK | SHOWS_GC_SWEEP},
    [GO_SITE_SWEEP_END] = {.event = "ends sweeping", .ability = SHOWS_GC_SWEEP},
};
