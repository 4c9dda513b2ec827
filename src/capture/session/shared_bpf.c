#include "capture/session/shared_bpf.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/priority.h"
#include "base/threads.h"
#include "base/verbose.h"
#include "capture/kernel/host.h"

static void *load_and_dispatch(void *argument)
{
    struct shared_bpf *shared = argument;

    shared->loader = loader_open(&shared->options, shared->runtime, &shared->error);
    priority_raise();
    if (shared->loader) {
        shared->calibration = loader_probes(shared->loader, "empty_probe", getpid());
        shared->costs = calibrate(shared->options.probes ? &shared->calibration : NULL,
                                  shared->options.samples);
        verbose("calibrated: a probe's hit costs %.1f us, and a sample %.1f us",
                (double)shared->costs.hit_ns / 1e3, (double)shared->costs.sample_ns / 1e3);
    }
    sem_post(&shared->is_loaded);
    if (!shared->loader)
        return NULL;

    struct pollfd sources[] = {{shared->stop_fd, POLLIN, 0},
                               {shared->loader->doorbell.map_fd, POLLIN, 0}};
    while (!sources[0].revents) {
        poll(sources, ARRAY_SIZE(sources), -1);
        doorbell_answer(&shared->loader->doorbell);
    }
    return NULL;
}

struct objects_options shared_bpf_options(enum mode mode, const struct runtime_options *runtime,
                                          uint32_t targets)
{
    return (struct objects_options){targets, .probes = mode != MODE_SAMPLE, .samples = true,
                                    .gaps = true, .bpf.groups_by_label = runtime->label_key};
}

struct shared_bpf *shared_bpf_open(const struct objects_options *options, enum runtime_id runtime)
{
    struct shared_bpf *shared = xcalloc(1, sizeof *shared);

    *shared = (struct shared_bpf){*options, runtime, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    sem_init(&shared->is_loaded, 0, 0);

    int code = 0;
    if (shared->stop_fd < 0)
        host_fail(&shared->error, "load the BPF programs", errno);
    else if ((code = threads_start(&shared->thread, load_and_dispatch, shared)))
        error_set(&shared->error, STATUS_FAILED, "cannot start a thread: %s", strerror(code));
    return shared;
}

struct loader *shared_bpf_wait(struct shared_bpf *shared, struct error *error)
{
    priority_raise_thread(shared->thread);
    while (shared->thread && sem_wait(&shared->is_loaded) < 0)
        ;
    sem_post(&shared->is_loaded); /* for the next session */
    if (!shared->loader)
        *error = shared->error;
    return shared->loader;
}

void shared_bpf_close(struct shared_bpf *shared)
{
    if (!shared)
        return;
    eventfd_write(shared->stop_fd, 1);
    threads_join(&shared->thread);
    probes_release(&shared->calibration);
    loader_close(shared->loader);
    close(shared->stop_fd);
    free(shared);
}
