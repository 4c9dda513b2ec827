/*
 * The guard is cloned from a process with threads, and its own threads are unknown to libc. So all
 * that runs in it must be async-signal-safe, and cannot rely on errno.
 */
#include "capture/kernel/guard.h"

#include <bpf/libbpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/priority.h"
#include "base/threads.h"
#include "capture/kernel/holds.h"
#include "capture/kernel/targets.h"
#include "capture/kernel/watchpoint.h"
#include "target/proc/pidfd.h"
#include "target/proc/procfs.h"

#define TICK_MS 100
#define UNSTOP_AFTER_NS (3 * TICK_MS * NS_PER_MS)
#define REAL_TIME_PRIORITY 2

/* Closing a link removes its probes at once, and then waits tens of milliseconds for RCU. So each
 * gets a thread. */
#define THREADS_MAX 256
#define STACK_BYTES 32768

struct guard {
    struct guard_options options;
    struct lease_table *table;
    struct ring_buffer *alarms;
    int wake_fd, null_fd;
    int owner_pidfd, owner_stat;
    pthread_mutex_t lock; /* over `pid`, in the owner */
    pid_t pid;
};

/* Only ever touched in the guard. The kernel clears an id when its thread has ended. */
static _Alignas(16) char stacks[THREADS_MAX][STACK_BYTES];
static pid_t thread_ids[THREADS_MAX];

static bool start_thread(int (*run)(void *), void *argument)
{
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                      CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;

    for (size_t i = 0; i < THREADS_MAX; i++) {
        pid_t *id = &thread_ids[i];

        if (!__atomic_load_n(id, __ATOMIC_ACQUIRE))
            return clone(run, stacks[i] + STACK_BYTES, flags, argument, id, NULL, id) > 0;
    }
    return false;
}

bool guard_is_due(const struct lease *lease)
{
    const struct target *target = lease->terms.target;
    int64_t expires_ns = lease->expires_ns;

    if (lease->state != LEASE_HELD)
        return false;
    for (enum cost_source id = 0; target && id < COST_SOURCES; id++) {
        if (lease->terms.sources >> id & 1 &&
            __atomic_load_n(&target->token_bucket.meters[id].spent_ns, __ATOMIC_ACQUIRE))
            return true;
    }
    return expires_ns && now_ns() >= expires_ns;
}

/* The descriptor stays open, so that its number cannot come to mean another file to the owner. */
static int close_lease(void *argument)
{
    struct lease *lease = argument;

    if (lease->terms.is_watchpoint) {
        watchpoint_switch(lease->fd, false);
        lease->state = LEASE_HELD;
        return 0;
    }
    dup3(lease->guard->null_fd, lease->fd, O_CLOEXEC);
    lease->state = LEASE_CLOSED;
    return 0;
}

static void close_due_leases(struct guard *guard, bool has_threads)
{
    lease_each (lease, guard->table) {
        enum lease_state held = LEASE_HELD;

        if (!guard_is_due(lease))
            continue;
        lease->closed_ns = now_ns();
        if (!atomic_compare_exchange_strong(&lease->state, &held, LEASE_CLOSING))
            continue;
        if (!has_threads || lease->terms.is_watchpoint || !start_thread(close_lease, lease))
            close_lease(lease);
    }
}

static int answer_alarms(void *argument)
{
    struct guard *guard = argument;
    struct pollfd sources[] = {{guard->options.alarm, POLLIN, 0}, {guard->wake_fd, POLLIN, 0}};
    eventfd_t ignored;

    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){REAL_TIME_PRIORITY}) < 0)
        setpriority(PRIO_PROCESS, gettid(), PRIO_MIN);
    for (;;) {
        close_due_leases(guard, true);
        syscall(SYS_ppoll, sources, ARRAY_SIZE(sources), NULL, NULL, 0);
        ring_buffer__consume(guard->alarms);
        if (sources[1].revents)
            (void)!syscall(SYS_read, guard->wake_fd, &ignored, sizeof ignored);
    }
    return 0;
}

/* The program's id, if this is a BPF object with that field in its fdinfo; otherwise 0. */
static long program_id(int fd, const char *field)
{
    char path[48], info[512];

    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", fd);
    procfs_read(AT_FDCWD, path, info, sizeof info);
    const char *line = strstr(info, field) ? strstr(info, "prog_id:") : NULL;
    return line ? strtol(line + strlen("prog_id:"), NULL, 10) : 0;
}

static bool is_leased(const struct guard *guard, int fd)
{
    lease_each (lease, guard->table) {
        if (lease->state != LEASE_FREE && lease->fd == fd)
            return true;
    }
    return false;
}

/* A stop takes effect as a system call returns, so the owner may have a link that it has not yet
 * been able to tell of. */
static void find_link(const struct guard *guard, struct lease *lease)
{
    long wanted = program_id(lease->terms.program, "prog_type:");
    int dir = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char entries[4096];

    for (ssize_t size; wanted && (size = getdents64(dir, entries, sizeof entries)) > 0;) {
        for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
            int fd = (int)strtol(((struct dirent64 *)at)->d_name, NULL, 10), none = -1;
            enum lease_state pending = LEASE_PENDING;

            if (program_id(fd, "link_type:") == wanted && !is_leased(guard, fd) &&
                atomic_compare_exchange_strong(&lease->fd, &none, fd))
                atomic_compare_exchange_strong(&lease->state, &pending, LEASE_HELD);
        }
    }
    close(dir);
}

/* As BPF does in token_bucket_charge, so that the owner will know since when nothing was measured.
 */
static void spend(struct target *target, enum cost_source id)
{
    int64_t time_ns = now_ns();

    target->window.was_revoked = true;
    __atomic_store_n(&target->token_bucket.meters[id].spent_ns, time_ns, __ATOMIC_SEQ_CST);
    if (id == COST_SWITCHES)
        __atomic_store_n(&target->gaps.are_followed, false, __ATOMIC_RELEASE);
    if (id != COST_GC_PROBES && target->window.probing)
        target_end_probing(target, time_ns);
}

static void revoke_lease(const struct guard *guard, struct lease *lease)
{
    struct target *target = lease->terms.target;

    for (enum cost_source id = 0; id < COST_SOURCES; id++) {
        if (lease->terms.sources >> id & 1 && !target->token_bucket.meters[id].spent_ns)
            spend(target, id);
    }
    if (!lease->terms.sources)
        lease->expires_ns = now_ns();
    if (lease->state == LEASE_PENDING && !lease->terms.is_watchpoint)
        find_link(guard, lease);
}

static bool is_owner_stopped(const struct guard *guard)
{
    char stat[64] = "";
    const char *name_end =
        pread(guard->owner_stat, stat, sizeof stat - 1, 0) > 0 ? strrchr(stat, ')') : NULL;

    return name_end && (name_end[2] == 'T' || name_end[2] == 't');
}

static void tick(struct guard *guard)
{
    bool is_stopped = is_owner_stopped(guard), is_any_due = false;

    lease_each (lease, guard->table) {
        const struct target *target = lease->terms.target;
        enum lease_state state = lease->state;

        if (is_stopped && (state == LEASE_PENDING || state == LEASE_HELD) && target &&
            target->settings.has_budget)
            revoke_lease(guard, lease);
        is_any_due |= guard_is_due(lease);
    }
    if (is_any_due)
        eventfd_write(guard->wake_fd, 1);
    if (guard->options.holds < 0)
        return;
    *guard->options.are_holds_suspended = is_stopped;
    holds_resume_older(guard->options.holds, is_stopped ? 0 : HOLD_MAX_NS);
}

/* Our exit would close the links one after another, and leave held processes stopped. */
static void clean_up_after_owner(struct guard *guard)
{
    int holds = guard->options.holds;

    lease_each (lease, guard->table)
        lease->expires_ns = now_ns();
    eventfd_write(guard->wake_fd, 1);
    if (holds < 0)
        return;
    *guard->options.are_holds_suspended = true;
    holds_resume_older(holds, 0);
    usleep(NS_PER_MS / NS_PER_US); /* for a hold that BPF had just decided on */
    holds_resume_older(holds, 0);
}

static _Noreturn void run_guard(struct guard *guard)
{
    struct sigevent resume = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct itimerspec soon = {.it_value = clock_span(UNSTOP_AFTER_NS)};
    struct pollfd owner = {guard->owner_pidfd, POLLIN, 0};
    sigset_t signals;
    int timer = -1;

    /* Out of reach of what is sent to the owner's process group or name. A stop that finds us all
     * the same, as through pidof, is undone by the timer. */
    setsid();
    prctl(PR_SET_NAME, "probe-guard");
    sigfillset(&signals);
    sigdelset(&signals, SIGCONT);
    signal(SIGCONT, SIG_DFL);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    syscall(SYS_timer_create, CLOCK_MONOTONIC, &resume, &timer);
    if (!start_thread(answer_alarms, guard))
        _exit(1);
    priority_raise();
    do {
        syscall(SYS_timer_settime, timer, 0, &soon, NULL);
        tick(guard);
    } while (poll(&owner, 1, TICK_MS) <= 0);
    clean_up_after_owner(guard);
    _exit(0);
}

/* Like fork, but with one table of descriptors for both, and no SIGCHLD. */
static void spawn(struct guard *guard)
{
    lease_each (lease, guard->table) {
        enum lease_state closing = LEASE_CLOSING;

        atomic_compare_exchange_strong(&lease->state, &closing, LEASE_HELD);
    }
    guard->pid = (pid_t)syscall(SYS_clone, CLONE_FILES, NULL, NULL, NULL, 0);
    if (guard->pid == 0)
        run_guard(guard);
}

void guard_keep_alive(struct guard *guard)
{
    SCOPED_LOCK(&guard->lock);
    if (guard->pid < 0 || waitpid(guard->pid, NULL, WNOHANG | __WALL) != 0)
        spawn(guard);
    if (guard->pid < 0)
        close_due_leases(guard, false);
}

void guard_wake(struct guard *guard)
{
    eventfd_write(guard->wake_fd, 1);
    guard_keep_alive(guard);
}

pid_t guard_pid(const struct guard *guard)
{
    return guard->pid;
}

struct lease_table *guard_leases(struct guard *guard)
{
    return guard->table;
}

static int ignore_alarm(void *context, void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 0;
}

struct guard *guard_start(const struct guard_options *options, struct error *error)
{
    struct guard *guard = xcalloc(1, sizeof *guard);

    *guard = (struct guard){
        .options = *options,
        .table = mmap(NULL, sizeof *guard->table, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0),
        .alarms = ring_buffer__new(options->alarm, ignore_alarm, NULL, NULL),
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .null_fd = eventfd(0, EFD_CLOEXEC),
        .owner_pidfd = pidfd_for(getpid()),
        .owner_stat = open("/proc/self/stat", O_RDONLY | O_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .pid = -1,
    };
    if (guard->table != MAP_FAILED && guard->alarms && guard->wake_fd >= 0 && guard->null_fd >= 0 &&
        guard->owner_pidfd >= 0 && guard->owner_stat >= 0)
        spawn(guard);
    if (guard->pid > 0)
        return guard;
    error_set(error, STATUS_FAILED, "cannot start the process that takes probes off: %s%s",
              strerror(errno), errno == EMFILE ? "; raise the limit with ulimit -n" : "");
    guard_stop(guard);
    return NULL;
}

void guard_stop(struct guard *guard)
{
    if (!guard)
        return;
    if (guard->pid > 0) {
        kill(guard->pid, SIGKILL);
        while (waitpid(guard->pid, NULL, __WALL) < 0 && errno == EINTR)
            ;
    }
    if (guard->table != MAP_FAILED)
        munmap(guard->table, sizeof *guard->table);
    ring_buffer__free(guard->alarms);
    close(guard->wake_fd);
    close(guard->null_fd);
    close(guard->owner_pidfd);
    close(guard->owner_stat);
    free(guard);
}
