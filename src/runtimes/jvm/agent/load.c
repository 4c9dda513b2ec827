#include "runtimes/jvm/agent/load.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtimes/jvm/agent/library.h"
#include "runtimes/jvm/agent/listener.h"
#include "runtimes/jvm/agent/socket.h"
#include "sdk/jvm/native/abi.h"

#define RESULT_PREFIX "return code: "
#define EARLY_RETRY_US 10000

struct load_attempt {
    struct agent_listener listener;
    const char *warning; /* NULL once it is given */
    struct error *error;
    int result;
    char reply[512];
};

struct copy {
    int dir;
    char path[96];
    const char *name; /* within `path` */
};

static bool write_copy(const struct copy *copy, struct agent_library library)
{
    int fd = openat(copy->dir, copy->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0500);
    size_t done = 0;

    if (fd < 0)
        return false;
    for (ssize_t count; done < library.size; done += count) {
        count = write(fd, library.bytes + done, library.size - done);
        if (count <= 0)
            break;
    }

    int cause = errno;
    close(fd);
    if (done < library.size)
        unlinkat(copy->dir, copy->name, 0);
    errno = cause;
    return done == library.size;
}

static int place_copy(struct load_attempt *attempt, struct agent_library library, struct copy *copy)
{
    static const char *const directories[] = {"/tmp", "/var/tmp", "/dev/shm"};
    const char *why_not_first = NULL;
    uint64_t unique = now_ns();

    (void)!getrandom(&unique, sizeof unique, GRND_NONBLOCK);
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
        struct statvfs mount;

        snprintf(copy->path, sizeof copy->path, "%s/fiberprof-agent-%016" PRIx64 ".so",
                 directories[i], unique);
        copy->name = copy->path + strlen(directories[i]) + 1;
        copy->dir = agent_listener_open_directory(&attempt->listener, directories[i]);

        bool is_open = copy->dir >= 0 && fstatvfs(copy->dir, &mount) == 0;
        bool is_noexec = is_open && mount.f_flag & ST_NOEXEC;
        if (is_open && !is_noexec && write_copy(copy, library))
            return 0;
        if (!why_not_first)
            why_not_first = is_noexec ? "mounted noexec" : strerror(errno);
        if (copy->dir >= 0)
            close(copy->dir);
    }
    return fail(attempt->error, STATUS_FAILED,
                "the JVM has no place to load it from (/tmp: %s; nor /var/tmp or /dev/shm)",
                why_not_first);
}

/* What Agent_OnAttach returned, or -1 if it was never called. */
static long result_in(const char *reply)
{
    const char *number = strstr(reply, RESULT_PREFIX);

    return number ? strtol(number + strlen(RESULT_PREFIX), NULL, 10) : -1;
}

static int load_library(struct load_attempt *attempt, struct agent_library library)
{
    int64_t deadline_ns = now_ns() + AGENT_WAIT_NS;
    struct copy copy;
    int result;

    if (place_copy(attempt, library, &copy) < 0)
        return -1;
    if (attempt->warning)
        notice("%s", attempt->warning);
    attempt->warning = NULL;
    while ((result = agent_listener_load(&attempt->listener, copy.path, attempt->reply,
                                         sizeof attempt->reply, attempt->error)) == 0 &&
           result_in(attempt->reply) == AGENT_TOO_EARLY && now_ns() < deadline_ns)
        usleep(EARLY_RETRY_US);
    unlinkat(copy.dir, copy.name, 0);
    close(copy.dir);
    return result;
}

static int check_reply(char *reply, struct error *error)
{
    static const char *const causes[] = {
        [AGENT_TOO_EARLY] = "the JVM is still starting",
        [AGENT_LACKS_JVMTI] = "the JVM does not let an agent retransform classes",
        [AGENT_CLASSES_REFUSED] = "the JVM refused its classes",
        [AGENT_NOT_STARTED] = "its thread could not be started",
    };
    long result = result_in(reply);

    if (result == AGENT_LOADED)
        return 0;
    if (result > 0 && result < (long)ARRAY_SIZE(causes))
        return fail(error, STATUS_FAILED, "%s", causes[result]);

    /* The first line is a status code, and the rest is the JVM's message. */
    const char *words = reply + strcspn(reply, "\n");
    for (char *end = reply; (end = strchr(end, '\n'));)
        *end = end[1] ? ' ' : '\0';
    return fail(error, STATUS_FAILED, "the JVM answered:%.300s", words);
}

/* Raw system calls, since the C library's would change the ids of every thread. The real and saved
 * ids stay, so that the JVM's user can neither signal nor trace us. */
static bool become_owner(const struct agent_listener *listener)
{
    if (geteuid() == listener->uid && getegid() == listener->gid)
        return true;
    return syscall(SYS_setgroups, 0, NULL) == 0 &&
           syscall(SYS_setresgid, -1, listener->gid, -1) == 0 &&
           syscall(SYS_setresuid, -1, listener->uid, -1) == 0;
}

/* The kernel clears the effective capabilities by itself only when a thread gives up uid 0. */
static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
        sets[i].effective = 0;
    return syscall(SYS_capset, &header, sets) == 0;
}

static int load_as_owner(struct load_attempt *attempt)
{
    if (!become_owner(&attempt->listener))
        return fail(attempt->error, STATUS_FAILED,
                    "the JVM belongs to user %u, and CAP_SETUID or CAP_SETGID is missing",
                    attempt->listener.uid);
    if (attempt->listener.uid != 0 && !drop_capabilities())
        return fail(attempt->error, STATUS_FAILED, "cannot give up our capabilities: %s",
                    strerror(errno));
    if (load_library(attempt, agent_library(true)) < 0)
        return -1;
    /* musl has no static TLS for a library that comes late, and glibc's can run out. */
    if (result_in(attempt->reply) < 0 && strstr(attempt->reply, " TLS ") &&
        load_library(attempt, agent_library(false)) < 0)
        return -1;
    return check_reply(attempt->reply, attempt->error);
}

static void *run_attempt(void *argument)
{
    struct load_attempt *attempt = argument;

    attempt->result = load_as_owner(attempt);
    return NULL;
}

/* The JVM answers only its own user, and as that user we can do no harm among the files that it
 * controls. A separate thread takes that user's ids, so that they end with it. */
static int load_in_thread(struct load_attempt *attempt)
{
    int was_dumpable = prctl(PR_GET_DUMPABLE);
    pthread_t thread;
    int code = pthread_create(&thread, NULL, run_attempt, attempt);

    if (code)
        return fail(attempt->error, STATUS_FAILED, "cannot start a thread: %s", strerror(code));
    pthread_join(thread, NULL);
    prctl(PR_SET_DUMPABLE, was_dumpable);
    return attempt->result;
}

int agent_load(const struct process *process, const struct hotspot *vm, const char *warning,
               struct error *error)
{
    struct load_attempt attempt = {.warning = warning, .error = error};

    if (agent_library(true).size == 0)
        return fail(error, STATUS_FAILED,
                    "this fiberprof was built without it; install a JDK (17 or newer) and Maven, "
                    "and run make again");
    if (!vm)
        return fail(error, STATUS_FAILED, "this is no HotSpot JVM");
    if (agent_listener_find(process, vm, &attempt.listener, error) < 0)
        return -1;

    int result = load_in_thread(&attempt);
    close(attempt.listener.root);
    return result;
}
