#include "capture/session/hub.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/priority.h"

static void *answer_door(void *argument)
{
    struct hub *hub = argument;
    struct pollfd sources[] = {{hub->stop_fd, POLLIN, 0},
                               {doorbell_fd(ledger_doorbell(hub->ledger)), POLLIN, 0}};

    priority_raise();
    while (!sources[0].revents) {
        poll(sources, ARRAY_SIZE(sources), -1);
        doorbell_answer(ledger_doorbell(hub->ledger));
    }
    return NULL;
}

static int prepare(struct hub *hub, const struct ledger_options *wanted, struct error *error)
{
    bool was_raised = priority_raise();

    hub->ledger = ledger_open(wanted, error);
    priority_restore(was_raised);
    if (!hub->ledger)
        return -1;
    hub->calibration = ledger_empty_probes(hub->ledger, getpid());
    hub->costs = calibrate(wanted->probes ? &hub->calibration : NULL, wanted->samples);

    int code = pthread_create(&hub->porter, NULL, answer_door, hub);
    hub->has_porter = code == 0;
    return code ? fail(error, STATUS_FAILED, "cannot start a thread: %s", strerror(code)) : 0;
}

struct hub *hub_open(enum mode mode, const struct runtime_options *runtime, bool is_for_tree,
                     struct error *error)
{
    struct hub *hub = xcalloc(1, sizeof *hub);
    struct ledger_options wanted = {
        .targets = TARGETS_MAX,
        .is_shared = !is_for_tree,
        .holds = is_for_tree,
        .descendants = is_for_tree,
        .runtimes = runtime_ids_needed(runtime),
        .probes = mode != MODE_SAMPLE,
        .samples = mode != MODE_EXACT,
    };
    sigset_t all, before;

    hub->stop_fd = eventfd(0, EFD_CLOEXEC);
    /* A signal would make the verifier give up. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int result = prepare(hub, &wanted, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result == 0)
        return hub;
    hub_close(hub);
    return NULL;
}

void hub_close(struct hub *hub)
{
    if (!hub)
        return;
    eventfd_write(hub->stop_fd, 1);
    if (hub->has_porter)
        pthread_join(hub->porter, NULL);
    probes_release(&hub->calibration);
    ledger_close(hub->ledger);
    close(hub->stop_fd);
    free(hub);
}
