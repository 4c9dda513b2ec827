/*
 * The input is all that a JVM's agent answers. Its first byte says whether we list or measure. This
 * process stands for the JVM, and a thread of it for the agent.
 */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/socket.h>

#include "fiberprof/probes.h"
#include "fuzzer.h"
#include "runtimes/jvm/agent/agent.h"
#include "runtimes/jvm/agent/load.h"
#include "sdk/jvm/native/abi.h"

struct visit {
    struct listing listing;
    struct runtime *runtime;
};

__attribute__((section(AGENT_SECTION), used)) static volatile struct agent_endpoint endpoint;
static int agent_end;
static struct process *jvm;
static struct iovec answers;
static sem_t has_answered;

int agent_load(const struct process *process, const struct hotspot *vm, const char *warning,
               struct error *error)
{
    (void)process, (void)vm, (void)warning, (void)error;
    abort();
}

static int await_client(void)
{
    char byte;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    int fd;

    require(TEMP_FAILURE_RETRY(recvmsg(agent_end, &message, 0)) == 1);
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

static void *play_agent(void *unused)
{
    for (;;) {
        int client = await_client();
        char request[64];

        send(client, answers.iov_base, answers.iov_len, MSG_NOSIGNAL);
        shutdown(client, SHUT_WR);
        while (TEMP_FAILURE_RETRY(recv(client, request, sizeof request, 0)) > 0)
            ;
        close(client);
        sem_post(&has_answered);
    }
    return unused;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    pthread_t thread;
    int ends[2];

    (void)argc, (void)argv;
    /* An agent must have these probes. */
    FIBERPROF_RUN(1, "");
    FIBERPROF_STOP(1, 0);
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
    endpoint = (struct agent_endpoint){AGENT_PROTOCOL, ends[0]};
    agent_end = ends[1];
    jvm = process_open(getpid(), &(struct error){0});
    require(jvm && sem_init(&has_answered, 0, 0) == 0);
    require(pthread_create(&thread, NULL, play_agent, NULL) == 0);
    return 0;
}

static void add_worker(struct listing *listing, const struct listed_worker *worker)
{
    (void)listing;
    use_bytes(worker->queue, worker->queue_len * sizeof *worker->queue);
}

static void add_fiber(struct listing *listing, const struct listed_fiber *fiber)
{
    struct runtime *runtime = ((struct visit *)listing)->runtime;
    struct code_location frame;
    char *location = NULL;

    require(fiber->frame_count <= LISTED_FRAMES_MAX);
    free(runtime_name_group(runtime, &(struct group_key){.address = fiber->name_address},
                            &location));
    free(location);
    for (size_t i = 0; i < fiber->frame_count; i++) {
        if (runtime_locate(runtime, fiber->frames[i], &frame, 1)) {
            use_text(frame.function);
            use_text(frame.file);
        }
    }
}

static bool must_stop(struct listing *listing)
{
    (void)listing;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct adapter adapter = {.name = "cats-effect"};
    struct error error = {0};

    if (!size)
        return 0;
    answers = (struct iovec){(void *)(data + 1), size - 1};

    struct runtime *plain = xcalloc(1, sizeof *plain);
    plain->adapter = &adapter;
    plain->process = jvm;

    struct runtime_options options = {.use = data[0] % 2 ? RUNTIME_MEASURES : RUNTIME_LISTS};
    struct runtime *runtime = agent_take_over(plain, &options);
    struct visit visit = {
        {.add_worker = add_worker, .add_fiber = add_fiber, .must_stop = must_stop}, runtime};

    use_text(runtime->version);
    if (runtime_list(runtime, &visit.listing, &error) < 0)
        require(error.message[0]);
    runtime_close(runtime);
    require(TEMP_FAILURE_RETRY(sem_wait(&has_answered)) == 0);
    return 0;
}
