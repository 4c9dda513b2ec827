#include "capture/session/shared_bpf.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/priority.h"
#include "runtimes/detect.h"

static void *dispatch(void *argument)
{
    struct shared_bpf *shared_bpf = argument;
    struct pollfd sources[] = {{shared_bpf->stop_fd, POLLIN, 0},
                               {doorbell_fd(loader_doorbell(shared_bpf->loader)), POLLIN, 0}};

    priority_raise();
    while (!sources[0].revents) {
        poll(sources, ARRAY_SIZE(sources), -1);
        doorbell_answer(loader_doorbell(shared_bpf->loader));
    }
    return NULL;
}

static int prepare(struct shared_bpf *shared_bpf, const struct loader_options *wanted,
                   struct error *error)
{
    bool was_raised = priority_raise();

    shared_bpf->loader = loader_open(wanted, error);
    priority_restore(was_raised);
    if (!shared_bpf->loader)
        return -1;
    shared_bpf->calibration = loader_empty_probes(shared_bpf->loader, getpid());
    shared_bpf->costs =
        calibrate(wanted->probes ? &shared_bpf->calibration : NULL, wanted->samples);

    int code = pthread_create(&shared_bpf->dispatcher, NULL, dispatch, shared_bpf);
    shared_bpf->has_dispatcher = code == 0;
    return code ? fail(error, STATUS_FAILED, "cannot start a thread: %s", strerror(code)) : 0;
}

struct shared_bpf *shared_bpf_open(enum mode mode, const struct runtime_options *runtime,
                                   bool is_for_tree, struct error *error)
{
    struct shared_bpf *shared_bpf = xcalloc(1, sizeof *shared_bpf);
    struct loader_options wanted = {
        .targets = TARGETS_MAX,
        .is_shared = !is_for_tree,
        .holds = is_for_tree,
        .descendants = is_for_tree,
        .runtimes = runtime_ids_needed(runtime),
        .probes = mode != MODE_SAMPLE,
        .samples = mode != MODE_EXACT,
    };
    sigset_t all, before;

    shared_bpf->stop_fd = eventfd(0, EFD_CLOEXEC);
    /* A signal would make the verifier give up. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int result = prepare(shared_bpf, &wanted, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result == 0)
        return shared_bpf;
    shared_bpf_close(shared_bpf);
    return NULL;
}

void shared_bpf_close(struct shared_bpf *shared_bpf)
{
    if (!shared_bpf)
        return;
    eventfd_write(shared_bpf->stop_fd, 1);
    if (shared_bpf->has_dispatcher)
        pthread_join(shared_bpf->dispatcher, NULL);
    probes_release(&shared_bpf->calibration);
    loader_close(shared_bpf->loader);
    close(shared_bpf->stop_fd);
    free(shared_bpf);
}
