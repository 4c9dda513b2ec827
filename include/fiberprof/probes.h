/* SPDX-License-Identifier: MIT-0 */
/*
 * fiberprof/probes.h: makes a fiber runtime visible to fiberprof.
 *
 * Copy this file into your project. It is C and C++, for gcc and clang, and there is nothing to
 * link or initialise. Tell it when a worker thread starts and stops running a fiber:
 *
 *     FIBERPROF_RUN(fiber->id, fiber->name);
 *     switch_to(fiber);
 *     FIBERPROF_STOP(fiber->id, FIBERPROF_STOP_YIELD);
 *
 * Only those two are required. Each further probe fills further columns.
 *
 *   FIBERPROF_RUN(fiber, name)            On the worker, as a fiber starts a slice. It ends a
 *                                         slice that is still open on this thread.
 *   FIBERPROF_STOP(fiber, reason)         On the worker, as the slice ends.
 *   FIBERPROF_NEST(fiber, name)           Like RUN, for a fiber that runs inside another. The
 *                                         outer slice goes on after this fiber's STOP.
 *   FIBERPROF_SPAWN(fiber, parent, name)  When a fiber is made. Parent 0 is none.
 *   FIBERPROF_READY(fiber)                When a new or parked fiber becomes runnable, before
 *                                         any worker can take it.
 *   FIBERPROF_STEAL(fiber, victim_tid)    On the thief, once for each fiber taken from another
 *                                         worker's queue. The id is what gettid() gives there.
 *   FIBERPROF_WORKER(state, queue_len)    On a worker between fibers. The length is -1 if unknown.
 *   FIBERPROF_GC(phase, begin)            As a phase of garbage collection begins (1) or ends (0).
 *   FIBERPROF_ALLOC(bytes)                For each allocation.
 *
 * A fiber is any non-zero integer or a pointer, and may be reused after FIBERPROF_STOP_EXIT.
 * Fibers of one name form a group. A name is a C string that lasts until the slice ends, or NULL.
 *
 * Each probe is one nop and a USDT note of provider "fiberprof", which readelf -n and bpftrace
 * also read. RUN, NEST, STOP and STEAL also keep a thread-local record up to date, from which
 * fiberprof reads the current fiber when probes would cost too much. Fire RUN and STOP from the
 * same executable or library, because one that is loaded with dlopen may have its own record.
 *
 * Define these for a whole executable or library:
 *
 *   FIBERPROF_DISABLE      Leaves out everything, and arguments are not evaluated. This is also
 *                          what happens anywhere but on Linux, on an architecture named below.
 *   FIBERPROF_NO_PUBLISH   Leaves out the record. It takes 104 bytes of static TLS, which musl
 *                          does not give to a library that is loaded with dlopen.
 */
#ifndef FIBERPROF_PROBES_H
#define FIBERPROF_PROBES_H

enum fiberprof_stop_reason {
    /* The fiber stays runnable, so no READY follows. */
    FIBERPROF_STOP_YIELD = 0,
    FIBERPROF_STOP_PREEMPTED = 1,
    /* It is finished. */
    FIBERPROF_STOP_EXIT = 2,
    /* It waits until READY. */
    FIBERPROF_STOP_PARKED = 3,
    FIBERPROF_STOP_IO = 4,
    FIBERPROF_STOP_TIMER = 5,
    FIBERPROF_STOP_LOCK = 6,
    FIBERPROF_STOP_CHANNEL = 7
};

enum fiberprof_worker_state {
    FIBERPROF_WORKER_SEARCHING = 0,
    FIBERPROF_WORKER_PARKING = 1,
    FIBERPROF_WORKER_POLLING_IO = 2,
    FIBERPROF_WORKER_POLLING_GLOBAL = 3, /* the queue that all workers share */
    FIBERPROF_WORKER_HANDING_OFF = 4     /* its queue, to another thread */
};

enum fiberprof_gc_phase {
    FIBERPROF_GC_COLLECTION = 0,
    FIBERPROF_GC_WORLD_STOPPED = 1,
    FIBERPROF_GC_MARK = 2,
    FIBERPROF_GC_SWEEP = 3
};

/* Architectures: begin. */
#if defined(__x86_64__) && defined(__LP64__)
#define FIBERPROF_ASM_OFFSET_ "movq fiberprof_record_v1@gottpoff(%%rip), %0"
#define FIBERPROF_ASM_LOAD_ "movq %%fs:(%1,%2,8), %0"
#define FIBERPROF_ASM_STORE_ "movq %0, %%fs:(%1,%2,8)"
#define FIBERPROF_ASM_STORED_ "er"
#define FIBERPROF_ASM_BEACON_ "movq %0, fiberprof_beacon_v1(%%rip)"
#endif
/* Architectures: end. */

#if defined(FIBERPROF_DISABLE) || !defined(__GNUC__) || !defined(__linux__) || \
    !defined(FIBERPROF_ASM_OFFSET_)

/* A variable that only a probe reads still counts as used. */
#define FIBERPROF_SKIP_(a, b, c) ((void)(0 && ((void)(a), (void)(b), (void)(c), 0)))

#define FIBERPROF_RUN(fiber, name) FIBERPROF_SKIP_(fiber, name, 0)
#define FIBERPROF_NEST(fiber, name) FIBERPROF_SKIP_(fiber, name, 0)
#define FIBERPROF_STOP(fiber, reason) FIBERPROF_SKIP_(fiber, reason, 0)
#define FIBERPROF_SPAWN(fiber, parent, name) FIBERPROF_SKIP_(fiber, parent, name)
#define FIBERPROF_READY(fiber) FIBERPROF_SKIP_(fiber, 0, 0)
#define FIBERPROF_STEAL(fiber, victim_tid) FIBERPROF_SKIP_(fiber, victim_tid, 0)
#define FIBERPROF_WORKER(state, queue_len) FIBERPROF_SKIP_(state, queue_len, 0)
#define FIBERPROF_GC(phase, begin) FIBERPROF_SKIP_(phase, begin, 0)
#define FIBERPROF_ALLOC(bytes) FIBERPROF_SKIP_(bytes, 0, 0)

#else

#define FIBERPROF_RUN(fiber, name) fiberprof_run_(FIBERPROF_U64_(fiber), name)
#define FIBERPROF_NEST(fiber, name) fiberprof_nest_(FIBERPROF_U64_(fiber), name)
#define FIBERPROF_STOP(fiber, reason) fiberprof_stop_(FIBERPROF_U64_(fiber), reason)
#define FIBERPROF_SPAWN(fiber, parent, name) \
    fiberprof_spawn_(FIBERPROF_U64_(fiber), FIBERPROF_U64_(parent), name)
#define FIBERPROF_READY(fiber) fiberprof_ready_(FIBERPROF_U64_(fiber))
#define FIBERPROF_STEAL(fiber, victim_tid) fiberprof_steal_(FIBERPROF_U64_(fiber), victim_tid)
#define FIBERPROF_WORKER(state, queue_len) fiberprof_worker_(state, queue_len)
#define FIBERPROF_GC(phase, begin) fiberprof_gc_(phase, begin)
#define FIBERPROF_ALLOC(bytes) fiberprof_alloc_(FIBERPROF_U64_(bytes))

/* Names that end in an underscore are private. */

typedef unsigned long fiberprof_u64_;

#ifdef __cplusplus
#define FIBERPROF_U64_(value) (fiberprof_u64_(value))
#else
#define FIBERPROF_U64_(value) ((fiberprof_u64_)(value))
#endif

/* Never a function of its own, and unlike a static one, usable in any inline function. */
#define FIBERPROF_INLINE_ \
    extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __no_instrument_function__))

/* clang-format off */

/* Zeros that a module has once, however many of its sources and probes define them. */
#define FIBERPROF_DEFINE_(symbol, bytes, section, kind, group) \
    ".ifndef " symbol "\n"                                     \
    ".pushsection " section "," kind "," group ",comdat\n"     \
    ".weak " symbol "\n"                                       \
    ".balign 8\n"                                              \
    symbol ": .zero " bytes "\n"                               \
    ".size " symbol "," bytes "\n"                             \
    ".popsection\n"                                            \
    ".endif\n"

/*
 * A note of version 3: the site, a base that shows whether the file was moved, no semaphore, and
 * three strings. "?" has the linker drop the note along with a duplicate of a C++ inline function.
 */
#define FIBERPROF_NOTE_(probe, operands)                                      \
    "7701: nop\n"                                                             \
    ".pushsection .note.stapsdt,\"?\",@note\n"                                \
    ".balign 4\n"                                                             \
    ".long 8, 7703f - 7702f, 3\n"                                             \
    ".asciz \"stapsdt\"\n"                                                    \
    "7702: .quad 7701b, _.stapsdt.base, 0\n"                                  \
    ".asciz \"fiberprof\", \"" probe "\", \"" operands "\"\n"                 \
    "7703: .balign 4\n"                                                       \
    ".popsection\n"                                                           \
    FIBERPROF_DEFINE_("_.stapsdt.base", "1", ".stapsdt.base",                 \
                      "\"aG\",@progbits", ".stapsdt.base")                    \
    ".hidden _.stapsdt.base\n"

/* clang-format on */

#ifdef FIBERPROF_NO_PUBLISH

#define fiberprof_publish_run_(fiber, name) ((void)0)
#define fiberprof_publish_nest_(fiber, name) ((void)0)
#define fiberprof_publish_stop_() ((void)0)
#define fiberprof_publish_steal_() ((void)0)

#else

/* The words of the thread-local record. fiberprof reads the first four. */
enum fiberprof_word_ {
    FIBERPROF_FIBER_, /* 0 between slices */
    FIBERPROF_NAME_,
    FIBERPROF_SLICES_,
    FIBERPROF_STEALS_,
    FIBERPROF_DEPTH_, /* how many slices are suspended */
    FIBERPROF_OUTER_, /* the fiber and the name of each, as far as they fit */
    FIBERPROF_OUTER_MAX_ = 4
};

/*
 * The record's offset from the thread pointer, which is the same on every thread. Its address is
 * never formed: a compiler would keep that across a switch that moves the caller to another thread.
 */
FIBERPROF_INLINE_ fiberprof_u64_ fiberprof_record_(void)
{
    fiberprof_u64_ offset;

    __asm__(FIBERPROF_ASM_OFFSET_ : "=r"(offset));
    return offset;
}

FIBERPROF_INLINE_ fiberprof_u64_ fiberprof_load_(fiberprof_u64_ word)
{
    fiberprof_u64_ value;

    __asm__ __volatile__(FIBERPROF_ASM_LOAD_ : "=r"(value) : "r"(fiberprof_record_()), "r"(word));
    return value;
}

FIBERPROF_INLINE_ void fiberprof_store_(fiberprof_u64_ word, fiberprof_u64_ value)
{
    __asm__ __volatile__(FIBERPROF_ASM_STORE_
                         :
                         : FIBERPROF_ASM_STORED_(value), "r"(fiberprof_record_()), "r"(word));
}

FIBERPROF_INLINE_ void fiberprof_count_(fiberprof_u64_ word)
{
    fiberprof_store_(word, fiberprof_load_(word) + 1);
}

/* A sample can land between any two stores, and must not pair a fiber with another's name. */
FIBERPROF_INLINE_ void fiberprof_publish_(fiberprof_u64_ fiber, fiberprof_u64_ name)
{
    fiberprof_store_(FIBERPROF_FIBER_, 0);
    fiberprof_store_(FIBERPROF_NAME_, name);
    fiberprof_store_(FIBERPROF_FIBER_, fiber);
}

FIBERPROF_INLINE_ void fiberprof_publish_run_(fiberprof_u64_ fiber, const char *name)
{
    fiberprof_count_(FIBERPROF_SLICES_);
    fiberprof_publish_(fiber, FIBERPROF_U64_(name));
}

FIBERPROF_INLINE_ void fiberprof_publish_nest_(fiberprof_u64_ fiber, const char *name)
{
    fiberprof_u64_ depth = fiberprof_load_(FIBERPROF_DEPTH_);

    if (depth < FIBERPROF_OUTER_MAX_) {
        fiberprof_store_(FIBERPROF_OUTER_ + 2 * depth, fiberprof_load_(FIBERPROF_FIBER_));
        fiberprof_store_(FIBERPROF_OUTER_ + 2 * depth + 1, fiberprof_load_(FIBERPROF_NAME_));
    }
    fiberprof_store_(FIBERPROF_DEPTH_, depth + 1);
    fiberprof_publish_run_(fiber, name);
}

FIBERPROF_INLINE_ void fiberprof_publish_stop_(void)
{
    fiberprof_u64_ depth = fiberprof_load_(FIBERPROF_DEPTH_);

    fiberprof_store_(FIBERPROF_FIBER_, 0);
    if (__builtin_expect(depth == 0, 1))
        return;
    fiberprof_store_(FIBERPROF_DEPTH_, --depth);
    if (depth < FIBERPROF_OUTER_MAX_)
        fiberprof_publish_(fiberprof_load_(FIBERPROF_OUTER_ + 2 * depth),
                           fiberprof_load_(FIBERPROF_OUTER_ + 2 * depth + 1));
}

FIBERPROF_INLINE_ void fiberprof_publish_steal_(void)
{
    fiberprof_count_(FIBERPROF_STEALS_);
}

/*
 * Defines the record, and writes its offset to the module's beacon, which fiberprof finds by the
 * section's name even in a stripped file. Weak variables in C would leave a copy for each source.
 * Groups are named after symbols: lld 14 takes all that are named after a section for the same one.
 */
__attribute__((__constructor__(101))) static void fiberprof_light_beacon_(void)
{
    /* clang-format off */
    __asm__ __volatile__(
        FIBERPROF_DEFINE_("fiberprof_record_v1", "104", ".tbss.fiberprof",
                          "\"awTG\",@nobits", "fiberprof_record_v1")
        ".type fiberprof_record_v1,@tls_object\n"
        FIBERPROF_DEFINE_("fiberprof_beacon_v1", "8", ".fiberprof.beacon",
                          "\"awG\",@progbits", "fiberprof_beacon_v1")
        ".hidden fiberprof_beacon_v1\n"
        FIBERPROF_ASM_BEACON_
        :
        : "r"(fiberprof_record_()));
    /* clang-format on */
}

#endif

/* "memory" has a name stored before its probe, and a fiber handed to other threads only after. */

FIBERPROF_INLINE_ void fiberprof_run_(fiberprof_u64_ fiber, const char *name)
{
    __asm__ __volatile__(FIBERPROF_NOTE_("run", "8@%0 8@%1") : : "nr"(fiber), "r"(name) : "memory");
    fiberprof_publish_run_(fiber, name);
}

FIBERPROF_INLINE_ void fiberprof_nest_(fiberprof_u64_ fiber, const char *name)
{
    __asm__ __volatile__(FIBERPROF_NOTE_("nest", "8@%0 8@%1")
                         :
                         : "nr"(fiber), "r"(name)
                         : "memory");
    fiberprof_publish_nest_(fiber, name);
}

FIBERPROF_INLINE_ void fiberprof_stop_(fiberprof_u64_ fiber, int reason)
{
    __asm__ __volatile__(FIBERPROF_NOTE_("stop", "8@%0 -4@%1")
                         :
                         : "nr"(fiber), "nr"(reason)
                         : "memory");
    fiberprof_publish_stop_();
}

FIBERPROF_INLINE_ void fiberprof_spawn_(fiberprof_u64_ fiber, fiberprof_u64_ parent,
                                        const char *name)
{
    __asm__ __volatile__(FIBERPROF_NOTE_("spawn", "8@%0 8@%1 8@%2")
                         :
                         : "nr"(fiber), "nr"(parent), "r"(name)
                         : "memory");
}

FIBERPROF_INLINE_ void fiberprof_ready_(fiberprof_u64_ fiber)
{
    __asm__ __volatile__(FIBERPROF_NOTE_("ready", "8@%0") : : "nr"(fiber) : "memory");
}

FIBERPROF_INLINE_ void fiberprof_steal_(fiberprof_u64_ fiber, long victim_tid)
{
    __asm__ __volatile__(FIBERPROF_NOTE_("steal", "8@%0 -8@%1") : : "nr"(fiber), "nr"(victim_tid));
    fiberprof_publish_steal_();
}

FIBERPROF_INLINE_ void fiberprof_worker_(int state, long queue_len)
{
    __asm__ __volatile__(FIBERPROF_NOTE_("worker", "-4@%0 -8@%1") : : "nr"(state), "nr"(queue_len));
}

FIBERPROF_INLINE_ void fiberprof_gc_(int phase, int begin)
{
    __asm__ __volatile__(FIBERPROF_NOTE_("gc", "-4@%0 -4@%1") : : "nr"(phase), "nr"(begin));
}

FIBERPROF_INLINE_ void fiberprof_alloc_(fiberprof_u64_ bytes)
{
    __asm__ __volatile__(FIBERPROF_NOTE_("alloc", "8@%0") : : "nr"(bytes));
}

#endif
#endif
