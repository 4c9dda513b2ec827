#include "capture/session/process_tree.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/threads.h"
#include "capture/kernel/holds.h"
#include "target/proc/descendants.h"
#include "target/proc/pidfd.h"

/* Including those with no runtime. The other targets are for images that an exec has ended. */
#define SESSIONS_MAX (TREE_MEASURED_MAX + 12)

/* When sessions run short, those that have found no runtime for this long are evicted. */
#define EVICT_AFTER_NS (250 * NS_PER_MS)
#define ROOM_RETRY_NS (10 * NS_PER_MS)
#define ROOM_WAIT_MAX_NS (5 * NS_PER_S)

#define SCAN_ROUNDS_MAX 8

struct process_tree {
    struct session_options options; /* for each child */
    struct globals *globals;
    int descendants, arrivals, holds, plain_programs; /* BPF maps */
    int bell_fd, epoll_fd;
    pid_t root;
    pthread_t thread;
    _Atomic int64_t end_by_ns;

    pthread_mutex_t lock; /* over the rest */
    struct session *first;
    VEC(struct child *) children;
    size_t measured;
    bool is_stuck; /* a wait for room was in vain, and no session has been freed since */
    struct tree_omissions omitted;
};

static bool enter_descendant(struct process_tree *tree, pid_t pid, bool is_elder)
{
    uint32_t flags = DESCENDANT_SEEN | (is_elder ? DESCENDANT_ELDER : 0);

    return bpf_map_update_elem(tree->descendants, &pid, &flags, BPF_NOEXIST) == 0;
}

static uint32_t flags_of(const struct process_tree *tree, pid_t pid)
{
    uint32_t flags = 0;

    bpf_map_lookup_elem(tree->descendants, &pid, &flags);
    return flags;
}

/* An arrival that was put back may have ended meanwhile, and its pid gone to a stranger. */
static bool is_descendant(const struct process_tree *tree, pid_t pid)
{
    uint32_t flags;

    return bpf_map_lookup_elem(tree->descendants, &pid, &flags) == 0;
}

/* BPF enters the children of those that it knows, so only a fork during a scan needs another. */
static void enter_elders(struct process_tree *tree)
{
    bool has_found_new = true;

    for (int round = 0; round < SCAN_ROUNDS_MAX && has_found_new; round++) {
        AUTO_FREE pid_list found = descendants_of(tree->root);
        struct arrival arrival = {.due_ns = now_ns()};

        has_found_new = false;
        vec_each (pid, &found) {
            if (!enter_descendant(tree, *pid, true))
                continue;
            has_found_new = true;
            bpf_map_update_elem(tree->arrivals, pid, &arrival, BPF_NOEXIST);
        }
    }
}

static int start_child(struct process_tree *tree, pid_t pid, const struct arrival *arrival,
                       struct error *error)
{
    struct session_options options = tree->options;
    bool is_elder = flags_of(tree, pid) & DESCENDANT_ELDER;

    options.pid = pid;
    options.holds = is_elder ? HOLD_NEVER : HOLD_DESCENDANT;
    options.runtime.is_command = !is_elder;

    struct session *session = session_start(&options, error);
    if (!session)
        return -1;

    struct child *child = xcalloc(1, sizeof *child);
    *child = (struct child){pid, session, .program = arrival->program, .started_ns = now_ns()};
    *vec_push(&tree->children) = child;
    session_end_by(session, tree->end_by_ns);
    epoll_ctl(tree->epoll_fd, EPOLL_CTL_ADD, session_news_fd(session),
              &(struct epoll_event){EPOLLIN, {.ptr = child}});
    return 0;
}

/* False unless the process has a live session. That may have missed an early exec, so it looks
 * again. */
static bool wake_session(struct process_tree *tree, pid_t pid)
{
    if (pid == tree->root)
        return session_look_again(tree->first);
    vec_each (child, &tree->children) {
        if ((*child)->pid == pid && session_look_again((*child)->session))
            return true;
    }
    return false;
}

/* Ends old sessions that have found no runtime. False if waiting for a free one is no use. */
static bool make_room(struct process_tree *tree, int64_t waiting_since_ns)
{
    vec_each (child, &tree->children) {
        if (now_ns() - (*child)->started_ns >= EVICT_AFTER_NS)
            session_end_unless_measuring((*child)->session);
    }
    tree->is_stuck |= now_ns() - waiting_since_ns >= ROOM_WAIT_MAX_NS;
    return !tree->is_stuck && tree->measured < TREE_MEASURED_MAX;
}

/* Returns when to try again, or INT64_MAX if it has been dealt with. */
static int64_t admit(struct process_tree *tree, pid_t pid)
{
    struct arrival arrival;
    struct error error = {0};

    SCOPED_LOCK(&tree->lock);
    if (bpf_map_lookup_elem(tree->arrivals, &pid, &arrival) < 0)
        return INT64_MAX;

    int64_t due_ns = (int64_t)arrival.due_ns;
    if (now_ns() < due_ns)
        return due_ns;

    /* Before the session looks, so that no later arrival is lost with this one. */
    bpf_map_delete_elem(tree->arrivals, &pid);
    if (wake_session(tree, pid))
        return INT64_MAX;

    bool is_wanted = pid != tree->root && now_ns() < tree->end_by_ns && is_descendant(tree, pid);
    bool has_room = tree->children.count < SESSIONS_MAX && tree->measured < TREE_MEASURED_MAX;

    if (is_wanted && has_room && start_child(tree, pid, &arrival, &error) == 0)
        return INT64_MAX;
    if (is_wanted && !has_room && make_room(tree, due_ns)) {
        bpf_map_update_elem(tree->arrivals, &pid, &arrival, BPF_NOEXIST);
        return now_ns() + ROOM_RETRY_NS;
    }
    if (is_wanted && error.status != STATUS_NO_PROCESS && tree->omitted.lost++ == 0)
        tree->omitted.failure = error;
    holds_resume(tree->holds, pid);
    return INT64_MAX;
}

static int64_t admit_arrivals(struct process_tree *tree)
{
    int64_t next_ns = now_ns() + NS_PER_S;
    AUTO_FREE pid_list pids = {0};

    for (pid_t pid, *last = NULL;
         pids.count < DESCENDANTS_MAX && bpf_map_get_next_key(tree->arrivals, last, &pid) == 0;
         last = &pid)
        *vec_push(&pids) = pid;
    vec_each (pid, &pids) {
        int64_t again_ns = admit(tree, *pid);
        next_ns = MIN(next_ns, again_ns);
    }
    return next_ns;
}

static void *track(void *argument)
{
    struct process_tree *tree = argument;
    __u64 *due_ns = &tree->globals->arrivals_due_ns;

    while (tree->end_by_ns) {
        if (now_ns() >= (int64_t)__atomic_load_n(due_ns, __ATOMIC_SEQ_CST))
            __atomic_store_n(due_ns, INT64_MAX, __ATOMIC_SEQ_CST);

        int64_t next_ns = admit_arrivals(tree);
        int64_t asked_ns = (int64_t)__atomic_load_n(due_ns, __ATOMIC_SEQ_CST);
        struct timespec timeout = clock_span(MIN(next_ns, asked_ns) - now_ns());
        eventfd_t ignored;

        ppoll(&(struct pollfd){tree->bell_fd, POLLIN, 0}, 1, &timeout, NULL);
        eventfd_read(tree->bell_fd, &ignored);
    }
    return NULL;
}

struct process_tree *process_tree_open(const struct session_options *first,
                                       struct shared_bpf *shared_bpf, struct error *error)
{
    struct process_tree *tree = xcalloc(1, sizeof *tree);
    struct loader *loader = shared_bpf->loader;

    *tree = (struct process_tree){
        .options = *first,
        .globals = loader->globals,
        .descendants = object_map(loader->objects.first, "descendants"),
        .arrivals = object_map(loader->objects.first, "arrivals"),
        .holds = loader->holds,
        .plain_programs = object_map(loader->objects.first, "plain_programs"),
        .bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .root = first->pid,
        .end_by_ns = INT64_MAX,
    };
    tree->options.launch = NULL;
    tree->options.shared_bpf = shared_bpf;
    tree->options.is_descendant = tree->options.awaits_runtime = true;
    pthread_mutex_init(&tree->lock, NULL);
    doorbell_route(&loader->doorbell, DOORBELL_ARRIVALS, tree->bell_fd);
    if (!enter_descendant(tree, tree->root, !first->launch)) {
        error_set(error, STATUS_FAILED, "cannot follow child processes: %s; try --no-children",
                  strerror(errno));
        process_tree_close(tree);
        return NULL;
    }
    return tree;
}

int process_tree_start(struct process_tree *tree, struct session *first, struct error *error)
{
    tree->first = first;
    if (!tree->options.runtime.is_command)
        enter_elders(tree);

    int code = threads_start(&tree->thread, track, tree);
    return code ? fail(error, STATUS_FAILED, "cannot start a thread: %s", strerror(code)) : 0;
}

int process_tree_news_fd(const struct process_tree *tree)
{
    return tree->epoll_fd;
}

/* The child's session has ended, or was evicted, without finding a runtime. */
static void drop_plain_child(struct process_tree *tree, struct child *child)
{
    uint32_t flags = flags_of(tree, child->pid) & ~DESCENDANT_NEW_PROGRAM, present = 1;

    if (child->program.inode && child->status.command[0])
        bpf_map_update_elem(tree->plain_programs, &child->program, &present, BPF_ANY);
    if (!child->status.is_build_tool)
        flags &= ~DESCENDANT_SEEN;
    bpf_map_update_elem(tree->descendants, &child->pid, &flags, BPF_EXIST);
    process_tree_drop(tree, child);
}

/* The process is not looked at again until its next exec. */
static void refuse_once(struct process_tree *tree, pid_t pid)
{
    uint32_t seen = flags_of(tree, pid) | DESCENDANT_SEEN;

    bpf_map_update_elem(tree->descendants, &pid, &seen, BPF_EXIST);
    if (!holds_is_held(tree->holds, pid))
        bpf_map_delete_elem(tree->arrivals, &pid);
}

struct child *process_tree_next_news(struct process_tree *tree)
{
    for (struct epoll_event event; epoll_wait(tree->epoll_fd, &event, 1, 0) == 1;) {
        struct child *child = event.data.ptr;

        session_status(child->session, &child->status);
        pthread_mutex_lock(&tree->lock);
        tree->measured += child->status.runtime && !child->is_measured;
        child->is_measured = child->status.runtime;
        pthread_mutex_unlock(&tree->lock);
        if (child->status.state == TRACKER_FAILED)
            refuse_once(tree, child->pid);
        if (child->is_measured || child->status.state == TRACKER_FAILED)
            return child;
        if (child->status.state == TRACKER_ENDED)
            drop_plain_child(tree, child);
    }
    return NULL;
}

void process_tree_drop(struct process_tree *tree, struct child *child)
{
    epoll_ctl(tree->epoll_fd, EPOLL_CTL_DEL, session_news_fd(child->session), NULL);
    pthread_mutex_lock(&tree->lock);
    vec_each (place, &tree->children) {
        if (*place == child) {
            *place = tree->children.items[--tree->children.count];
            break;
        }
    }
    tree->measured -= child->is_measured;
    tree->is_stuck = false;
    pthread_mutex_unlock(&tree->lock);
    session_free(child->session);
    free(child);
}

void process_tree_end_by(struct process_tree *tree, int64_t time_ns)
{
    SCOPED_LOCK(&tree->lock);
    tree->end_by_ns = time_ns;
    vec_each (child, &tree->children)
        session_end_by((*child)->session, time_ns);
}

void process_tree_end(struct process_tree *tree)
{
    tree->globals->has_left_descendants = true;
    process_tree_end_by(tree, 0);
    eventfd_write(tree->bell_fd, 1);
    threads_join(&tree->thread);
    vec_each (child, &tree->children)
        session_end((*child)->session);
    tree->omitted.lost +=
        __atomic_exchange_n(&tree->globals->lost_descendants, 0, __ATOMIC_SEQ_CST);
    tree->omitted.missed = tree->globals->missed_descendants;
    tree->omitted.has_late_starts = tree->globals->has_spared_descendant;
    holds_resume_older(tree->holds, 0);
}

const struct tree_omissions *process_tree_omissions(const struct process_tree *tree)
{
    return &tree->omitted;
}

void process_tree_close(struct process_tree *tree)
{
    if (!tree)
        return;
    process_tree_end(tree);
    while (tree->children.count)
        process_tree_drop(tree, tree->children.items[0]);
    doorbell_route(&tree->options.shared_bpf->loader->doorbell, DOORBELL_ARRIVALS, 0);
    close(tree->bell_fd);
    close(tree->epoll_fd);
    free(tree->children.items);
    free(tree);
}
