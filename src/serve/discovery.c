#include "serve/discovery.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <uthash.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/threads.h"
#include "serve/selection.h"
#include "target/proc/pidfd.h"
#include "target/proc/procfs.h"

#define HANDS 6 /* threads that attach and let go */
#define SCAN_EVERY_NS (500 * NS_PER_MS)
/* A process may exec, change its cgroup or load a runtime at any time, but less often with age. */
#define LOOK_PAUSE_MAX_NS (8 * NS_PER_S)
#define RETRY_PAUSE_MAX_NS (120 * NS_PER_S)
/* Most processes that have no runtime are gone by then, or have got one. */
#define TRIES_BEFORE_NOTICE 3

enum stage {
    STAGE_IDLE,      /* only now may the scout change the member */
    STAGE_WANTED,    /* to be attached, or being served */
    STAGE_DISMISSED, /* to be detached */
};

/* Each process that is given with -p or has been scanned. */
struct member {
    struct discovered_process discovered; /* its pidfd is open unless it is idle and not pinned */
    enum stage stage;
    bool is_pinned; /* by -p */
    bool is_selected, is_there;
    bool is_refused; /* at the last try */
    bool is_unread;  /* the scan was to look at it and could not, as at a zombie */
    uint64_t identity;
    char command[64];
    int64_t look_at_ns, look_pause_ns, retry_at_ns, retry_pause_ns;
    int tries; /* that have failed in a row */
    UT_hash_handle hh;
};

struct discovery {
    const struct selection *selection;
    struct session_options options;
    pthread_t threads[1 + HANDS];

    pthread_mutex_t lock; /* over the rest; never held across slow work */
    pthread_cond_t has_work, is_closing_now;
    struct member *members;
    VEC(struct member *) work, arrivals;
    size_t sessions;
    uint64_t failures;
    bool is_closing, has_attached;
    struct error first_error;
};

static struct member *find(struct discovery *discovery, pid_t pid)
{
    struct member *member;

    HASH_FIND_INT(discovery->members, &pid, member);
    return member;
}

static struct member *enrol(struct discovery *discovery, pid_t pid)
{
    struct member *member = xcalloc(1, sizeof *member);

    member->discovered = (struct discovered_process){.pid = pid, .pidfd = -1};
    HASH_ADD_INT(discovery->members, discovered.pid, member);
    return member;
}

static void close_pidfd(struct member *member)
{
    descriptor_close_at(&member->discovered.pidfd);
    member->discovered.pidfd = -1;
}

static void forget(struct discovery *discovery, struct member *member)
{
    HASH_DEL(discovery->members, member);
    if (member->discovered.session)
        session_free(member->discovered.session);
    close_pidfd(member);
    free(member);
}

static void hand_over(struct discovery *discovery, struct member *member, enum stage stage)
{
    member->stage = stage;
    *vec_push(&discovery->work) = member;
    pthread_cond_signal(&discovery->has_work);
}

/* Returns when the pause, which it doubles, will be over. */
static int64_t back_off(int64_t *pause_ns, int64_t most_ns)
{
    *pause_ns = MIN(MAX(2 * *pause_ns, SCAN_EVERY_NS), most_ns);
    return now_ns() + *pause_ns - SCAN_EVERY_NS / 2;
}

static void rest(struct member *member)
{
    member->stage = STAGE_IDLE;
    member->retry_at_ns = back_off(&member->retry_pause_ns, RETRY_PAUSE_MAX_NS);
    if (!member->is_pinned)
        close_pidfd(member);
}

static bool wants_look(pid_t pid, uint64_t identity, void *context)
{
    struct discovery *discovery = context;

    SCOPED_LOCK(&discovery->lock);
    struct member *member = find(discovery, pid) ?: enrol(discovery, pid);
    bool is_free = member->stage == STAGE_IDLE && !member->is_pinned;

    if (is_free && member->identity != identity) {
        member->identity = identity;
        member->look_at_ns = member->look_pause_ns = 0;
        member->command[0] = '\0';
    }
    member->is_there = true;
    bool is_due = is_free && now_ns() >= member->look_at_ns;
    member->is_unread = is_due;
    if (is_due)
        member->look_at_ns = back_off(&member->look_pause_ns, LOOK_PAUSE_MAX_NS);
    return is_due;
}

/* A directory in /proc stays with its process, so if it can still be read, the pidfd is the same
 * process's. */
static int pidfd_of(const struct scanned *process)
{
    int pidfd = pidfd_for(process->pid);
    char name[32];

    if (pidfd < 0 || procfs_read(process->dir, "comm", name, sizeof name) > 0)
        return pidfd;
    close(pidfd);
    return -1;
}

static void look_at(const struct scanned *process, void *context)
{
    struct discovery *discovery = context;
    bool is_selected = selection_takes(discovery->selection, process);

    SCOPED_LOCK(&discovery->lock);
    struct member *member = find(discovery, process->pid);
    if (strcmp(member->command, process->command) != 0) {
        memcpy(member->command, process->command, sizeof member->command);
        member->retry_at_ns = member->retry_pause_ns = member->tries = 0;
    }
    member->is_selected = is_selected;
    member->is_unread = false;
    if (is_selected && now_ns() >= member->retry_at_ns) {
        member->discovered.pidfd = pidfd_of(process);
        if (member->discovered.pidfd >= 0)
            hand_over(discovery, member, STAGE_WANTED);
    }
}

static void review_members(struct discovery *discovery)
{
    struct member *member, *next;

    HASH_ITER(hh, discovery->members, member, next)
    {
        bool was_there = member->is_there;

        member->is_there = false;
        member->is_selected &= !member->is_unread;
        if (member->stage != STAGE_IDLE)
            continue;
        if (member->is_pinned ? pidfd_has_ended(member->discovered.pidfd) : !was_there)
            forget(discovery, member);
        else if (member->is_pinned && now_ns() >= member->retry_at_ns)
            hand_over(discovery, member, STAGE_WANTED);
    }
}

static int scan(struct discovery *discovery, struct error *error)
{
    if (selection_has_patterns(discovery->selection) &&
        scan_processes(wants_look, look_at, discovery, error) < 0)
        return -1;
    SCOPED_LOCK(&discovery->lock);
    review_members(discovery);
    return 0;
}

static void *scout(void *argument)
{
    struct discovery *discovery = argument;
    bool has_complained = false;
    struct error error;

    for (;;) {
        struct timespec until = clock_span(now_ns() + SCAN_EVERY_NS);

        pthread_mutex_lock(&discovery->lock);
        if (!discovery->is_closing)
            pthread_cond_clockwait(&discovery->is_closing_now, &discovery->lock, CLOCK_MONOTONIC,
                                   &until);
        bool is_closing = discovery->is_closing;
        pthread_mutex_unlock(&discovery->lock);
        if (is_closing)
            return NULL;

        bool has_failed = scan(discovery, &error) < 0;
        if (has_failed && !has_complained)
            notice("%s", error.message);
        has_complained = has_failed;
    }
}

static int start_session(const struct discovery *discovery, struct discovered_process *discovered,
                         struct error *error)
{
    struct session_options options = discovery->options;

    /* Once a process has ended, its pid may be that of another, which nobody selected. */
    options.pid = discovered->pid;
    discovered->owner = procfs_owner(discovered->pid);
    discovered->session =
        pidfd_has_ended(discovered->pidfd) ? NULL : session_start(&options, error);
    if (procfs_owner(discovered->pid) != discovered->owner)
        discovered->owner = 0;
    if (pidfd_has_ended(discovered->pidfd)) {
        if (discovered->session)
            session_free(discovered->session);
        discovered->session = NULL;
        error_set(error, STATUS_NO_PROCESS, "process %d ended while we attached", discovered->pid);
    }
    if (!discovered->session)
        return -1;

    AUTO_CLOSE int dir = procfs_open_live(discovered->pid);
    discovered->container = dir < 0 ? (struct container){0} : container_of(dir);
    session_status(discovered->session, &discovered->status);
    return 0;
}

/* Returns whether to tell the user. The only -p's failure is told at the exit. */
static bool note_failure(struct discovery *discovery, struct member *member,
                         const struct error *error)
{
    const struct selection *selection = discovery->selection;
    bool is_fault = error->status != STATUS_NO_RUNTIME && error->status != STATUS_NO_PROCESS;

    discovery->failures += is_fault;
    member->tries++;
    member->is_refused =
        error->status == STATUS_NO_RUNTIME && (member->is_pinned || !error->is_absence);
    if (discovery->first_error.status == STATUS_OK)
        discovery->first_error = *error;
    if (!selection_has_patterns(selection) && selection->pid_count == 1 && !discovery->has_attached)
        return false;
    return member->tries == (member->is_pinned || is_fault ? 1 : TRIES_BEFORE_NOTICE);
}

/* This and the next are called with the lock, and let go of it meanwhile. */
static void attach(struct discovery *discovery, struct member *member)
{
    bool has_room = discovery->sessions++ < SHARED_BPF_SESSIONS_MAX;
    pid_t pid = member->discovered.pid;
    struct error error;

    pthread_mutex_unlock(&discovery->lock);
    int result = has_room ? start_session(discovery, &member->discovered, &error)
                          : fail(&error, STATUS_FAILED,
                                 "%d processes are being measured, which is the most; select fewer",
                                 SHARED_BPF_SESSIONS_MAX);
    pthread_mutex_lock(&discovery->lock);
    if (result == 0) {
        member->tries = 0;
        member->is_refused = false;
        discovery->has_attached = true;
        *vec_push(&discovery->arrivals) = member;
        return;
    }
    discovery->sessions--;
    if (note_failure(discovery, member, &error)) {
        pthread_mutex_unlock(&discovery->lock);
        notice("left out process %d: %s", pid, error.message);
        pthread_mutex_lock(&discovery->lock);
    }
    rest(member);
}

static void detach(struct discovery *discovery, struct member *member)
{
    pthread_mutex_unlock(&discovery->lock);
    session_free(member->discovered.session);
    pthread_mutex_lock(&discovery->lock);
    member->discovered.session = NULL;
    member->look_at_ns = member->look_pause_ns = 0;
    discovery->sessions--;
    rest(member);
}

static void *lend_hand(void *argument)
{
    struct discovery *discovery = argument;

    SCOPED_LOCK(&discovery->lock);
    while (!discovery->is_closing || discovery->work.count) {
        if (!discovery->work.count) {
            pthread_cond_wait(&discovery->has_work, &discovery->lock);
            continue;
        }

        struct member *member = discovery->work.items[--discovery->work.count];
        if (member->stage == STAGE_DISMISSED)
            detach(discovery, member);
        else if (!discovery->is_closing)
            attach(discovery, member);
    }
    return NULL;
}

static void pin(struct discovery *discovery, pid_t pid)
{
    struct member *member = enrol(discovery, pid);
    struct error error;

    member->is_pinned = member->is_selected = true;
    member->discovered.pidfd = pidfd_for(pid);
    if (member->discovered.pidfd >= 0) {
        procfs_command(pid, member->command, sizeof member->command);
        member->command[strcspn(member->command, "\n")] = '\0';
        hand_over(discovery, member, STAGE_WANTED);
        return;
    }
    error_set(&error, STATUS_NO_PROCESS, "cannot open process %d: %s", pid, strerror(errno));

    /* This has better words for it, and knows a thread's id. */
    process_close(process_open(pid, &error));
    if (note_failure(discovery, member, &error))
        notice("left out process %d: %s", pid, error.message);
    forget(discovery, member);
}

struct discovery *discovery_open(const struct selection *selection,
                                 const struct session_options *options, struct error *error)
{
    struct discovery *discovery = xcalloc(1, sizeof *discovery);

    *discovery = (struct discovery){selection, *options, .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .has_work = PTHREAD_COND_INITIALIZER,
                                    .is_closing_now = PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < selection->pid_count; i++) {
        if (!find(discovery, selection->pids[i]))
            pin(discovery, selection->pids[i]);
    }

    int result = scan(discovery, error);
    if (result == 0 && selection_has_patterns(selection) && !discovery->work.count)
        notice("no process matches yet; those that do will be picked up as they start");
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(discovery->threads); i++) {
        int code = threads_start(&discovery->threads[i], i ? lend_hand : scout, discovery);

        if (code)
            result = fail(error, STATUS_FAILED, "cannot start a thread: %s", strerror(code));
    }
    if (result == 0)
        return discovery;
    discovery_close(discovery);
    return NULL;
}

void discovery_close(struct discovery *discovery)
{
    if (!discovery)
        return;
    pthread_mutex_lock(&discovery->lock);
    discovery->is_closing = true;
    pthread_cond_broadcast(&discovery->has_work);
    pthread_cond_signal(&discovery->is_closing_now);
    pthread_mutex_unlock(&discovery->lock);
    for (size_t i = 0; i < ARRAY_SIZE(discovery->threads); i++)
        threads_join(&discovery->threads[i]);

    while (discovery->members)
        forget(discovery, discovery->members);
    free(discovery->work.items);
    free(discovery->arrivals.items);
    free(discovery);
}

struct discovered_process *discovery_take(struct discovery *discovery)
{
    SCOPED_LOCK(&discovery->lock);

    if (!discovery->arrivals.count)
        return NULL;
    return &discovery->arrivals.items[--discovery->arrivals.count]->discovered;
}

void discovery_return(struct discovery *discovery, struct discovered_process *discovered,
                      bool has_failed)
{
    struct member *member = (struct member *)discovered;

    SCOPED_LOCK(&discovery->lock);
    discovery->failures += has_failed;
    member->tries = has_failed;
    if (!has_failed)
        member->retry_pause_ns = 0;
    hand_over(discovery, member, STAGE_DISMISSED);
}

bool discovery_is_finished(struct discovery *discovery, struct error *error)
{
    bool is_spent = true;

    if (selection_has_patterns(discovery->selection))
        return false;
    SCOPED_LOCK(&discovery->lock);
    for (const struct member *member = discovery->members; member; member = member->hh.next)
        is_spent &= !discovery->has_attached && member->stage == STAGE_IDLE;
    if (is_spent && !discovery->has_attached)
        *error = discovery->first_error;
    return is_spent;
}

struct discovery_counts discovery_count(struct discovery *discovery)
{
    SCOPED_LOCK(&discovery->lock);
    struct discovery_counts counts = {.failures = discovery->failures};
    for (const struct member *member = discovery->members; member; member = member->hh.next)
        counts.left_out += member->is_selected && member->tries > 0;
    return counts;
}

void discovery_each_refused(struct discovery *discovery,
                            void (*visit)(pid_t pid, const char *command, void *context),
                            void *context)
{
    SCOPED_LOCK(&discovery->lock);
    for (const struct member *member = discovery->members; member; member = member->hh.next) {
        if (member->is_selected && member->tries > 0 && member->is_refused)
            visit(member->discovered.pid, member->command, context);
    }
}
