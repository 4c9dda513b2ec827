#include "runtimes/jvm/agent/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "runtimes/jvm/agent/socket.h"
#include "target/proc/procfs.h"
#include "target/proc/root.h"
#include "target/proc/thread_ids.h"

#define TRIGGER_NAME ".attach_pid%d"
#define SOCKET_NAME ".java_pid%d"
#define RETRY_MS 5
/* Another tool may be starting the listener, and a second SIGQUIT would print a thread dump. */
#define OTHER_TOOL_NS NS_PER_S

struct status_lines {
    unsigned uid, gid; /* the effective ones */
    unsigned long caught_signals;
    bool is_stopped;
};

static bool read_status(pid_t pid, struct status_lines *status)
{
    char path[32];
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    int found = 0;

    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *file = procfs_fopen(AT_FDCWD, path);
    if (!file)
        return false;
    while (getline(&line, &size, file) > 0) {
        found += sscanf(line, "Uid: %*u %u", &status->uid) == 1;
        found += sscanf(line, "Gid: %*u %u", &status->gid) == 1;
        found += sscanf(line, "SigCgt: %lx", &status->caught_signals) == 1;
        status->is_stopped |= strncasecmp(line, "State:\tT", strlen("State:\tT")) == 0;
    }
    fclose(file);
    return found == 3;
}

static bool has_signal_thread(pid_t pid)
{
    AUTO_FREE thread_ids threads = thread_ids_read(pid);
    bool has = false;

    /* "Signal Dispatcher", cut at its end, or from JDK 26 in its middle. */
    vec_each (thread, &threads)
        has |= strcmp(thread->name, "Signal Dispatch") == 0 ||
               strcmp(thread->name, "Signal ..atcher") == 0;
    return has;
}

/* The JVM ignores a trigger file of another user, and would answer SIGQUIT with a thread dump. */
static bool is_foreign(const struct agent_listener *listener, int dir, const char *name)
{
    struct stat status;

    return fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           (status.st_uid != listener->uid || !S_ISREG(status.st_mode));
}

static const char *why_no_signal(const struct agent_listener *listener, const struct hotspot *vm,
                                 const struct status_lines *status)
{
    char trigger[64];

    snprintf(trigger, sizeof trigger, "/proc/%d/cwd/" TRIGGER_NAME, listener->process->pid,
             listener->inner_pid);
    if (hotspot_flag(vm, "ReduceSignalUsage"))
        return "it runs with -Xrs, so SIGQUIT would end it";
    if (!(status->caught_signals >> (SIGQUIT - 1) & 1) ||
        !has_signal_thread(listener->process->pid))
        return "it does not handle SIGQUIT";
    if (is_foreign(listener, AT_FDCWD, trigger))
        return "another user's .attach_pid file is in its working directory";
    return NULL;
}

int agent_listener_find(const struct process *process, const struct hotspot *vm,
                        struct agent_listener *listener, struct error *error)
{
    long inner_pid = procfs_status(process->pid, "NStgid:", process->pid);
    struct status_lines status = {0};

    if (hotspot_flag(vm, "DisableAttachMechanism"))
        return fail(error, STATUS_FAILED, "the JVM runs with -XX:+DisableAttachMechanism");
    if (hotspot_flag_address(vm, "EnableDynamicAgentLoading") &&
        !hotspot_flag(vm, "EnableDynamicAgentLoading"))
        return fail(error, STATUS_FAILED,
                    "the JVM refuses agents; start it with -XX:+EnableDynamicAgentLoading");
    if (inner_pid < 0 || !read_status(process->pid, &status))
        return fail(error, STATUS_FAILED, "the JVM's status in /proc cannot be read");
    if (status.is_stopped)
        return fail(error, STATUS_FAILED, "the JVM is stopped");

    *listener = (struct agent_listener){.process = process,
                                        .uid = status.uid,
                                        .gid = status.gid,
                                        .inner_pid = (pid_t)inner_pid,
                                        .root = root_open(process->pid)};
    listener->why_no_signal = why_no_signal(listener, vm, &status);
    if (listener->root < 0)
        return fail(error, STATUS_FAILED, "the JVM's root directory cannot be opened");
    return 0;
}

int agent_listener_open_directory(const struct agent_listener *listener, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};

    return (int)syscall(SYS_openat2, listener->root, path, &how, sizeof how);
}

/* -1 if nobody listens. */
static int try_connect(const struct agent_listener *listener, int tmp)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char name[32];

    snprintf(name, sizeof name, SOCKET_NAME, listener->inner_pid);
    AUTO_CLOSE int handle = openat(tmp, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (handle < 0)
        return -1;

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", handle);
    /* EAGAIN means a listener with a full backlog. connect_to() then finds that there is no
     * peer. */
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) < 0 &&
        errno != EAGAIN) {
        close(fd);
        return -1;
    }
    return fd;
}

static int await_listener(const struct agent_listener *listener, int tmp, int64_t wait_ns)
{
    struct pollfd ended = {listener->process->pidfd, POLLIN, 0};
    int64_t deadline_ns = now_ns() + wait_ns;
    int fd;

    while ((fd = try_connect(listener, tmp)) < 0 && now_ns() < deadline_ns &&
           poll(&ended, 1, RETRY_MS) <= 0)
        ;
    return fd;
}

static int start_listener(const struct agent_listener *listener, int tmp, struct error *error)
{
    char trigger[32];

    if (listener->why_no_signal)
        return fail(error, STATUS_FAILED, "the JVM's attach listener cannot be started: %s",
                    listener->why_no_signal);

    snprintf(trigger, sizeof trigger, TRIGGER_NAME, listener->inner_pid);
    bool is_new = mknodat(tmp, trigger, S_IFREG | 0600, 0) == 0;
    if (!is_new && errno != EEXIST)
        return fail(error, STATUS_FAILED, "the JVM cannot write to its /tmp: %s", strerror(errno));
    if (is_foreign(listener, tmp, trigger)) {
        /* Some file systems give every file to one user. */
        if (is_new)
            unlinkat(tmp, trigger, 0);
        return fail(error, STATUS_FAILED, "another user's %s is in the JVM's /tmp", trigger);
    }

    int fd = await_listener(listener, tmp, is_new ? 0 : OTHER_TOOL_NS);
    if (fd < 0 && syscall(SYS_pidfd_send_signal, listener->process->pidfd, SIGQUIT, NULL, 0) < 0) {
        error_set(error, STATUS_FAILED, "the JVM cannot be signalled: %s", strerror(errno));
    } else if (fd < 0 && (fd = await_listener(listener, tmp, AGENT_WAIT_NS)) < 0) {
        error_set(error, STATUS_FAILED, "the JVM's attach listener did not start");
        /* The JVM may yet handle the signal, and must then find the trigger file. */
        if (!process_has_ended(listener->process))
            return -1;
    }
    unlinkat(tmp, trigger, 0);
    return fd;
}

static int connect_to(const struct agent_listener *listener, struct error *error)
{
    AUTO_CLOSE int tmp = agent_listener_open_directory(listener, "/tmp");

    if (tmp < 0)
        return fail(error, STATUS_FAILED, "the JVM has no /tmp, which attaching needs: %s",
                    strerror(errno));

    int fd = try_connect(listener, tmp);
    if (fd < 0)
        fd = start_listener(listener, tmp, error);
    if (fd < 0 || agent_peer_of(fd) == listener->process->pid)
        return fd;
    close(fd);
    return fail(error, STATUS_FAILED,
                "/tmp/" SOCKET_NAME " is busy, or is another process's socket and not the JVM's",
                listener->inner_pid);
}

int agent_listener_load(const struct agent_listener *listener, const char *path, char *reply,
                        size_t size, struct error *error)
{
    AUTO_CLOSE int fd = connect_to(listener, error);
    if (fd < 0)
        return -1;

    /* A version, a command and three arguments, each with a zero after it. */
    char request[256];
    int length = snprintf(request, sizeof request, "1%cload%c%s%ctrue%c", 0, 0, path, 0, 0) + 1;
    int64_t deadline_ns = now_ns() + AGENT_WAIT_NS;
    ssize_t count = send(fd, request, length, MSG_NOSIGNAL);
    size_t used = 0;

    while (count > 0 && used < size - 1 &&
           (count = agent_receive(fd, reply + used, size - 1 - used, deadline_ns)) > 0)
        used += count;
    reply[used] = '\0';
    return used ? 0 : fail(error, STATUS_FAILED, "the JVM's attach listener did not answer");
}
