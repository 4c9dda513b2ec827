#include "runtimes/jvm/agent/link.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "runtimes/jvm/agent/load.h"
#include "runtimes/jvm/agent/socket.h"
#include "sdk/jvm/native/abi.h"

/* A library that failed to start stays in the JVM, so there is a limit to trying again. */
#define FAILED_LOADS_MAX 3

/* Returns how many copies of the agent are loaded. `link` gets the copy that started, if any. */
static size_t find_endpoint(const struct process *process, struct agent_link *link)
{
    size_t count = 0;

    vec_each (module, &process->modules) {
        struct elf_section section;
        struct agent_endpoint endpoint;

        if (!elf_file_section((*module)->elf, AGENT_SECTION, &section))
            continue;
        count++;
        if (process_read(process, (*module)->bias + section.address, &endpoint, sizeof endpoint) &&
            endpoint.fd >= 0) {
            link->module = *module;
            link->endpoint = endpoint;
        }
    }
    return count;
}

static int find_or_load(struct process *process, const struct hotspot *vm, const char *warning,
                        struct agent_link *link, struct error *error)
{
    size_t failed_loads = find_endpoint(process, link);

    if (link->module && warning)
        notice("%s", warning);
    if (link->module)
        return 0;
    if (failed_loads >= FAILED_LOADS_MAX)
        return fail(error, STATUS_FAILED, "it has failed to start in this JVM %zu times",
                    failed_loads);

    /* Our load fails if another fiberprof's has just succeeded, and that agent serves as well. */
    int result = agent_load(process, vm, warning, error);
    process_scan_modules(process);
    find_endpoint(process, link);
    if (link->module)
        return 0;
    return result < 0 ? -1 : fail(error, STATUS_FAILED, "it was loaded, but cannot be found");
}

static bool send_descriptor(int endpoint, int fd)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    char byte = 0;
    struct iovec data = {&byte, 1};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof fd)};

    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    return sendmsg(endpoint, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

/* The descriptor's number came from the JVM's memory, so it may be that of any socket. */
static bool is_endpoint(const struct process *process, int fd)
{
    int type = 0;
    socklen_t size = sizeof type;

    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size);
    return type == SOCK_SEQPACKET && agent_peer_of(fd) == process->pid;
}

/* Makes a socket pair, sends one end to the agent's endpoint, and returns the other. */
static int connect_through(const struct process *process, int number, struct error *error)
{
    AUTO_CLOSE int endpoint = (int)syscall(SYS_pidfd_getfd, process->pidfd, number, 0);
    int ends[2];

    if (endpoint < 0)
        return fail(error, STATUS_FAILED, "pidfd_getfd cannot reach its socket: %s",
                    strerror(errno));
    if (!is_endpoint(process, endpoint))
        return fail(error, STATUS_FAILED, "the application has closed its socket");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, STATUS_FAILED, "cannot make a socket: %s", strerror(errno));

    AUTO_CLOSE int theirs = ends[1];
    if (send_descriptor(endpoint, theirs))
        return ends[0];
    error_set(error, STATUS_FAILED, "it lets nobody in: %s", strerror(errno));
    close(ends[0]);
    return -1;
}

int agent_link_open(struct agent_link *link, struct process *process, const struct hotspot *vm,
                    const char *warning, struct error *error)
{
    if (find_or_load(process, vm, warning, link, error) < 0)
        return -1;
    if (link->endpoint.protocol != AGENT_PROTOCOL)
        return fail(error, STATUS_FAILED,
                    "the JVM holds that of another version of fiberprof until it is restarted");
    link->fd = connect_through(process, link->endpoint.fd, error);
    return link->fd < 0 ? -1 : 0;
}

void agent_link_close(struct agent_link *link)
{
    if (link->fd >= 0)
        close(link->fd);
    free(link->offered);
}

/* True once all of `offered` has been sent. */
static bool send_offered(struct agent_link *link)
{
    if (!link->offered)
        return true;

    const char *rest = link->offered + link->offered_sent;
    ssize_t count = send(link->fd, rest, strlen(rest), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 || rest[count]) {
        link->offered_sent += count < 0 ? 0 : count;
        return false;
    }
    free(link->offered);
    link->offered = NULL;
    link->offered_sent = 0;
    return true;
}

void agent_link_offer(struct agent_link *link, char *lines)
{
    if (!send_offered(link)) {
        free(lines);
        return;
    }
    link->offered = lines;
    send_offered(link);
}

int agent_link_send(struct agent_link *link, const char *request, struct error *error)
{
    agent_link_offer(link, xstrdup(request));
    return link->offered ? fail(error, STATUS_FAILED, "it is not listening") : 0;
}

char *agent_link_read(struct agent_link *link, int64_t wait_ns, struct error *error)
{
    int64_t deadline_ns = now_ns() + wait_ns;
    char *newline;

    while (!(newline = memchr(link->unread + link->start, '\n', link->end - link->start))) {
        link->end -= link->start;
        memmove(link->unread, link->unread + link->start, link->end);
        link->start = 0;

        size_t room = sizeof link->unread - link->end;
        ssize_t count =
            room ? agent_receive(link->fd, link->unread + link->end, room, deadline_ns) : 0;
        if (count <= 0) {
            error_set(error, STATUS_FAILED, "%s",
                      now_ns() >= deadline_ns ? "it did not answer in time"
                                              : "its answer broke off");
            return NULL;
        }
        link->end += count;
    }

    char *line = link->unread + link->start;
    *newline = '\0';
    link->start = newline + 1 - link->unread;
    if (strncmp(line, "no\t", strlen("no\t")) != 0)
        return line;
    error_set(error, STATUS_FAILED, "%s", line + strlen("no\t"));
    return NULL;
}

char *agent_link_ask(struct agent_link *link, const char *request, int64_t wait_ns,
                     struct error *error)
{
    char *line =
        agent_link_send(link, request, error) < 0 ? NULL : agent_link_read(link, wait_ns, error);

    if (!line)
        return NULL;
    if (strncmp(line, "ok\t", strlen("ok\t")) == 0)
        return line + strlen("ok\t");
    error_set(error, STATUS_FAILED, "its answer made no sense");
    return NULL;
}
