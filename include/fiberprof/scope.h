/* SPDX-License-Identifier: MIT-0 */
/*
 * fiberprof/scope.h: time by labels of your own, for "fiberprof profile --scopes".
 *
 * Copy this file into your project. It is C and C++, for gcc and clang, and there is nothing to
 * link or initialise. The program only notes where it is; fiberprof samples that from outside.
 *
 *     void handle(struct request *request)
 *     {
 *         FIBERPROF_SCOPE("handle");
 *         ...
 *     }
 *
 *   FIBERPROF_SCOPE(name)         A declaration. The scope lasts until its block is left, whether
 *                                 by return, break, goto or a C++ exception. longjmp skips that.
 *   FIBERPROF_SCOPE_ENTER(name)   For a scope that is no block.
 *   FIBERPROF_SCOPE_LEAVE()       Leaves the innermost one. If there is none, that is counted.
 *
 * A name is a C string that never changes or goes away, such as a literal or __func__. Names are
 * kept to a depth of 56. Do not use scopes in a signal handler.
 *
 * Each thread has a stack of scopes. A fiber scheduler makes them follow its fibers, by giving each
 * fiber a zeroed struct fiberprof_scopes:
 *
 *     FIBERPROF_SCOPES_RESUME(&fiber->scopes);    puts them on top of this worker's own
 *     switch_to(fiber);
 *     FIBERPROF_SCOPES_SUSPEND(&fiber->scopes);   takes them off again
 *
 * The stacks are in memory that fiberprof can map. A process's first scope calls memfd_create,
 * ftruncate, fcntl, mmap and close, and a thread's first calls gettid, getpid and tgkill. If that
 * fails, or over 4,095 threads have scopes at once, the thread goes without. A forked child starts
 * with no scope open. The header takes 8 bytes of static TLS, which musl does not give to a library
 * that is loaded with dlopen.
 *
 * FIBERPROF_DISABLE or FIBERPROF_NO_SCOPES leaves out everything, and names are not evaluated. This
 * is also what happens anywhere but on Linux, on an architecture named below.
 */
#ifndef FIBERPROF_SCOPE_H
#define FIBERPROF_SCOPE_H

/* Names that end in an underscore are private. */

enum {
    FIBERPROF_SCOPE_DEPTH_ = 56,
    FIBERPROF_SCOPE_STACKS_ = 4095,
    FIBERPROF_SCOPE_LOST_ = 1, /* in place of a name that did not fit when it was entered */
    FIBERPROF_BOARD_FORMAT_ = 1
};

#define FIBERPROF_BOARD_NAME_ "fiberprof-scopes"

/* 512 bytes, of which the first cache line is all that a shallow stack uses. */
struct fiberprof_stack_ {
    /* The depth in the low half. The high half counts entries, so that a reader sees any change. */
    unsigned long state;
    unsigned long names[FIBERPROF_SCOPE_DEPTH_];
    unsigned long floor;    /* the scopes up to this depth are not the running fiber's to leave */
    unsigned long too_deep; /* entries */
    unsigned long strays;   /* leaves without an entry */
    unsigned long tid;      /* of its thread; 0 if it is not a thread's */
    unsigned long label;    /* or else the name of what it belongs to */
    unsigned long ended;    /* not 0 once that has ended */
    unsigned long unused;
};

/* A sealed memfd whose name starts with FIBERPROF_BOARD_NAME_. A process may have several. */
struct fiberprof_board_ {
    unsigned long format;
    unsigned long used;     /* stacks; it may overshoot */
    unsigned long unplaced; /* threads that found no room */
    unsigned long hand;     /* the next stack to look at for a thread that has ended */
    unsigned long unused[4];
    unsigned long name_bytes; /* in use after the stacks, by writers that keep their names there */
    unsigned long writers_own[55];
    struct fiberprof_stack_ stacks[FIBERPROF_SCOPE_STACKS_];
};

#define FIBERPROF_SCOPE_JOIN_(a, b) a##b
#define FIBERPROF_SCOPE_LOCAL_(number) FIBERPROF_SCOPE_JOIN_(fiberprof_scope_, number)

/* Architectures: begin. */
#if defined(__x86_64__) && defined(__LP64__)
#define FIBERPROF_ASM_STACK_ "movq fiberprof_stack_v1@gottpoff(%%rip), %0; movq %%fs:(%0), %0"
#define FIBERPROF_ASM_SYSCALL_(number, a, b, c, d, e)                                \
    __asm__ __volatile__("movq %4, %%r10; movq %5, %%r8; xorl %%r9d, %%r9d; syscall" \
                         : "+a"(number)                                              \
                         : "D"(a), "S"(b), "d"(c), "r"(d), "r"(e)                    \
                         : "rcx", "r8", "r9", "r10", "r11", "memory", "cc")
#define FIBERPROF_SYS_CLOSE_ 3
#define FIBERPROF_SYS_MMAP_ 9
#define FIBERPROF_SYS_MUNMAP_ 11
#define FIBERPROF_SYS_GETPID_ 39
#define FIBERPROF_SYS_FCNTL_ 72
#define FIBERPROF_SYS_FTRUNCATE_ 77
#define FIBERPROF_SYS_GETTID_ 186
#define FIBERPROF_SYS_TGKILL_ 234
#define FIBERPROF_SYS_MEMFD_CREATE_ 319
#endif
/* Architectures: end. */

#if defined(FIBERPROF_DISABLE) || defined(FIBERPROF_NO_SCOPES) || !defined(__GNUC__) || \
    !defined(__linux__) || !defined(FIBERPROF_ASM_STACK_)

struct fiberprof_scopes {
    char unused_;
};

#ifdef __COUNTER__
#define FIBERPROF_SCOPE(name)                                 \
    enum {                                                    \
        FIBERPROF_SCOPE_LOCAL_(__COUNTER__) = sizeof(!(name)) \
    }
#else
#define FIBERPROF_SCOPE(name)                              \
    enum {                                                 \
        FIBERPROF_SCOPE_LOCAL_(__LINE__) = sizeof(!(name)) \
    }
#endif
#define FIBERPROF_SCOPE_ENTER(name) ((void)(0 && ((void)(name), 0)))
#define FIBERPROF_SCOPE_LEAVE() ((void)0)
#define FIBERPROF_SCOPES_RESUME(scopes) ((void)(0 && ((void)(scopes), 0)))
#define FIBERPROF_SCOPES_SUSPEND(scopes) ((void)(0 && ((void)(scopes), 0)))

#else

#include <pthread.h>

/* The scopes of a fiber that is not running. */
struct fiberprof_scopes {
    unsigned long depth_, outer_floor_;
    unsigned long names_[FIBERPROF_SCOPE_DEPTH_];
};

#define FIBERPROF_SCOPE(name)                                                    \
    __attribute__((__cleanup__(fiberprof_scope_cleanup_), __unused__)) const int \
    FIBERPROF_SCOPE_LOCAL_(__COUNTER__) = (fiberprof_scope_enter_(name), 0)
#define FIBERPROF_SCOPE_ENTER(name) fiberprof_scope_enter_(name)
#define FIBERPROF_SCOPE_LEAVE() fiberprof_scope_leave_()
#define FIBERPROF_SCOPES_RESUME(scopes) fiberprof_scopes_resume_(scopes)
#define FIBERPROF_SCOPES_SUSPEND(scopes) fiberprof_scopes_suspend_(scopes)

#ifdef __cplusplus
#define FIBERPROF_AS_(type, value) (reinterpret_cast<type>(value))
extern "C" {
#else
#define FIBERPROF_AS_(type, value) ((type)(value))
#endif

/* One for the whole process, as far as its libraries see each other's symbols. */
#define FIBERPROF_SHARED_ __attribute__((__weak__, __used__, __visibility__("default")))
#define FIBERPROF_OFTEN_ \
    extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __no_instrument_function__))
#define FIBERPROF_SELDOM_ \
    __attribute__((__weak__, __visibility__("hidden"), __cold__, __no_instrument_function__))

#define FIBERPROF_GET_(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define FIBERPROF_SET_(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)
#define FIBERPROF_DEPTH_OF_(state) ((state)&0xffffffffUL)
#define FIBERPROF_ENTRY_ (1UL << 32)

/* Addresses. 0: not asked for yet. */
#define FIBERPROF_GOES_WITHOUT_ 1UL
extern unsigned long fiberprof_board_v1;
extern __thread unsigned long fiberprof_stack_v1;
FIBERPROF_SHARED_ unsigned long fiberprof_board_v1;
FIBERPROF_SHARED_ __thread unsigned long fiberprof_stack_v1
    __attribute__((__tls_model__("initial-exec")));

/* Not through libc, which would need feature macros and would change errno. */
FIBERPROF_OFTEN_ unsigned long fiberprof_syscall_(unsigned long number, unsigned long a,
                                                  unsigned long b, unsigned long c, unsigned long d,
                                                  unsigned long e)
{
    FIBERPROF_ASM_SYSCALL_(number, a, b, c, d, e);
    return number;
}

enum {
    FIBERPROF_CLOEXEC_SEALABLE_ = 3,
    FIBERPROF_ADD_SEALS_ = 1033,
    FIBERPROF_SEAL_SIZE_ = 7,
    FIBERPROF_READ_WRITE_ = 3,
    FIBERPROF_MAP_SHARED_ = 1,
    FIBERPROF_MAP_FIXED_ANONYMOUS_ = 0x32
};

#define FIBERPROF_FAILED_(result) ((result) > -4096UL)
#define FIBERPROF_NO_SUCH_THREAD_ (-3UL)

FIBERPROF_SELDOM_ void fiberprof_scopes_forked_(void);
FIBERPROF_SELDOM_ unsigned long fiberprof_board_new_(void);
FIBERPROF_SELDOM_ unsigned long fiberprof_stack_claim_(void);

/* In a child, which must not write to its parent's stacks. */
FIBERPROF_SELDOM_ void fiberprof_scopes_forked_(void)
{
    if (fiberprof_board_v1 > FIBERPROF_GOES_WITHOUT_)
        fiberprof_syscall_(FIBERPROF_SYS_MMAP_, fiberprof_board_v1, sizeof(struct fiberprof_board_),
                           FIBERPROF_READ_WRITE_, FIBERPROF_MAP_FIXED_ANONYMOUS_, -1UL);
    fiberprof_board_v1 = fiberprof_stack_v1 = 0;
}

FIBERPROF_SELDOM_ unsigned long fiberprof_board_new_(void)
{
    unsigned long size = sizeof(struct fiberprof_board_), board = -1UL, first = 0;
    unsigned long file = fiberprof_syscall_(FIBERPROF_SYS_MEMFD_CREATE_,
                                            FIBERPROF_AS_(unsigned long, &FIBERPROF_BOARD_NAME_[0]),
                                            FIBERPROF_CLOEXEC_SEALABLE_, 0, 0, 0);

    if (!FIBERPROF_FAILED_(file)) {
        if (!fiberprof_syscall_(FIBERPROF_SYS_FTRUNCATE_, file, size, 0, 0, 0) &&
            !fiberprof_syscall_(FIBERPROF_SYS_FCNTL_, file, FIBERPROF_ADD_SEALS_,
                                FIBERPROF_SEAL_SIZE_, 0, 0) &&
            !pthread_atfork(NULL, NULL, fiberprof_scopes_forked_))
            board = fiberprof_syscall_(FIBERPROF_SYS_MMAP_, 0, size, FIBERPROF_READ_WRITE_,
                                       FIBERPROF_MAP_SHARED_, file);
        fiberprof_syscall_(FIBERPROF_SYS_CLOSE_, file, 0, 0, 0, 0);
    }
    if (FIBERPROF_FAILED_(board))
        board = FIBERPROF_GOES_WITHOUT_;
    else
        FIBERPROF_AS_(struct fiberprof_board_ *, board)->format = FIBERPROF_BOARD_FORMAT_;
    if (__atomic_compare_exchange_n(&fiberprof_board_v1, &first, board, 0, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
        return board;
    if (board != FIBERPROF_GOES_WITHOUT_)
        fiberprof_syscall_(FIBERPROF_SYS_MUNMAP_, board, size, 0, 0, 0);
    return first;
}

/* Takes over the stack of a thread that has ended. A destructor would crash after dlclose. */
FIBERPROF_OFTEN_ unsigned long fiberprof_stack_inherit_(struct fiberprof_board_ *board,
                                                        unsigned long tid)
{
    unsigned long pid = fiberprof_syscall_(FIBERPROF_SYS_GETPID_, 0, 0, 0, 0, 0);
    unsigned long used = FIBERPROF_GET_(board->used), looks = used < 4 ? used : 4;

    if (used >= FIBERPROF_SCOPE_STACKS_)
        looks = used = FIBERPROF_SCOPE_STACKS_;
    while (looks--) {
        struct fiberprof_stack_ *stack =
            &board->stacks[__atomic_fetch_add(&board->hand, 1, __ATOMIC_RELAXED) % used];
        unsigned long owner = FIBERPROF_GET_(stack->tid);

        if (owner &&
            (owner == tid || fiberprof_syscall_(FIBERPROF_SYS_TGKILL_, pid, owner, 0, 0, 0) ==
                                 FIBERPROF_NO_SUCH_THREAD_) &&
            __atomic_compare_exchange_n(&stack->tid, &owner, tid, 0, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE)) {
            FIBERPROF_SET_(stack->floor, 0);
            FIBERPROF_SET_(stack->state, FIBERPROF_GET_(stack->state) >> 32 << 32);
            return FIBERPROF_AS_(unsigned long, stack);
        }
    }
    return 0;
}

FIBERPROF_SELDOM_ unsigned long fiberprof_stack_claim_(void)
{
    unsigned long address = FIBERPROF_GET_(fiberprof_board_v1), tid, index;
    struct fiberprof_board_ *board;

    if (!address)
        address = fiberprof_board_new_();
    if (address == FIBERPROF_GOES_WITHOUT_)
        return fiberprof_stack_v1 = address;
    board = FIBERPROF_AS_(struct fiberprof_board_ *, address);
    tid = fiberprof_syscall_(FIBERPROF_SYS_GETTID_, 0, 0, 0, 0, 0);
    address = fiberprof_stack_inherit_(board, tid);
    if (address)
        return fiberprof_stack_v1 = address;
    index = __atomic_fetch_add(&board->used, 1, __ATOMIC_RELAXED);
    if (index >= FIBERPROF_SCOPE_STACKS_) {
        __atomic_fetch_add(&board->unplaced, 1, __ATOMIC_RELAXED);
        return fiberprof_stack_v1 = FIBERPROF_GOES_WITHOUT_;
    }
    FIBERPROF_SET_(board->stacks[index].tid, tid);
    return fiberprof_stack_v1 = FIBERPROF_AS_(unsigned long, &board->stacks[index]);
}

/* This thread's, or NULL. In C, the compiler would keep the variable's address across a switch
 * that moves the caller to another thread. */
FIBERPROF_OFTEN_ struct fiberprof_stack_ *fiberprof_stack_here_(void)
{
    unsigned long address;

    __asm__ __volatile__(FIBERPROF_ASM_STACK_ : "=r"(address) : : "memory");
    if (__builtin_expect(address <= FIBERPROF_GOES_WITHOUT_, 0) &&
        (address || (address = fiberprof_stack_claim_()) == FIBERPROF_GOES_WITHOUT_))
        address = 0;
    return FIBERPROF_AS_(struct fiberprof_stack_ *, address);
}

FIBERPROF_OFTEN_ void fiberprof_scope_enter_(const char *name)
{
    struct fiberprof_stack_ *stack = fiberprof_stack_here_();
    unsigned long state;

    if (!stack)
        return;
    state = FIBERPROF_GET_(stack->state);
    if (__builtin_expect(FIBERPROF_DEPTH_OF_(state) < FIBERPROF_SCOPE_DEPTH_, 1))
        FIBERPROF_SET_(stack->names[FIBERPROF_DEPTH_OF_(state)],
                       FIBERPROF_AS_(unsigned long, name));
    else
        FIBERPROF_SET_(stack->too_deep, FIBERPROF_GET_(stack->too_deep) + 1);
    FIBERPROF_SET_(stack->state, state + FIBERPROF_ENTRY_ + 1);
    __asm__ __volatile__("" : : : "memory");
}

FIBERPROF_OFTEN_ void fiberprof_scope_leave_(void)
{
    struct fiberprof_stack_ *stack = fiberprof_stack_here_();
    unsigned long state;

    if (!stack)
        return;
    state = FIBERPROF_GET_(stack->state);
    if (__builtin_expect(FIBERPROF_DEPTH_OF_(state) > FIBERPROF_GET_(stack->floor), 1))
        FIBERPROF_SET_(stack->state, state - 1);
    else
        FIBERPROF_SET_(stack->strays, FIBERPROF_GET_(stack->strays) + 1);
}

FIBERPROF_OFTEN_ void fiberprof_scope_cleanup_(const int *unused)
{
    (void)unused;
    fiberprof_scope_leave_();
}

FIBERPROF_OFTEN_ void fiberprof_scopes_resume_(struct fiberprof_scopes *scopes)
{
    struct fiberprof_stack_ *stack = fiberprof_stack_here_();
    unsigned long state, floor, i;

    if (!stack)
        return;
    state = FIBERPROF_GET_(stack->state);
    floor = FIBERPROF_DEPTH_OF_(state);
    scopes->outer_floor_ = FIBERPROF_GET_(stack->floor);
    FIBERPROF_SET_(stack->floor, floor);
    for (i = 0; i < scopes->depth_ && floor + i < FIBERPROF_SCOPE_DEPTH_; i++)
        FIBERPROF_SET_(stack->names[floor + i], scopes->names_[i]);
    FIBERPROF_SET_(stack->state, state + FIBERPROF_ENTRY_ + scopes->depth_);
}

FIBERPROF_OFTEN_ void fiberprof_scopes_suspend_(struct fiberprof_scopes *scopes)
{
    struct fiberprof_stack_ *stack = fiberprof_stack_here_();
    unsigned long state, floor, i;

    if (!stack)
        return;
    state = FIBERPROF_GET_(stack->state);
    floor = FIBERPROF_GET_(stack->floor);
    if (floor > FIBERPROF_DEPTH_OF_(state)) /* a forked child, on its new stack */
        floor = FIBERPROF_DEPTH_OF_(state);
    scopes->depth_ = FIBERPROF_DEPTH_OF_(state) - floor;
    for (i = 0; i < scopes->depth_ && i < FIBERPROF_SCOPE_DEPTH_; i++)
        scopes->names_[i] = floor + i < FIBERPROF_SCOPE_DEPTH_
                                ? FIBERPROF_GET_(stack->names[floor + i])
                                : 0UL + FIBERPROF_SCOPE_LOST_;
    FIBERPROF_SET_(stack->state, state - scopes->depth_);
    FIBERPROF_SET_(stack->floor, scopes->outer_floor_ < floor ? scopes->outer_floor_ : floor);
}

#ifdef __cplusplus
}
#endif

#endif
#endif
