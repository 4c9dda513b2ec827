/* The processes that are being served. */
#include <stdlib.h>

#include "output/prometheus/exposition.h"
#include "serve/state.h"

static char *labels_of(const struct discovered_process *discovered)
{
    const struct container *container = &discovered->container;
    char *labels = xasprintf("pid=\"%d\"", discovered->pid);
    char id[CONTAINER_SHORT_ID + 1];

    snprintf(id, sizeof id, "%.*s", CONTAINER_SHORT_ID, container->id);
    labels = exposition_add_label(labels, "process", discovered->status.command);
    labels = exposition_add_label(labels, "container", id);
    labels = exposition_add_label(labels, "namespace", container->pod_namespace);
    return exposition_add_label(labels, "pod",
                                container->pod_name[0] ? container->pod_name : container->pod_uid);
}

static void add_target(struct daemon *daemon, struct discovered_process *discovered)
{
    *vec_push(&daemon->targets) =
        (struct served){discovered, labels_of(discovered), {.groups_max = daemon->groups_max}};
    session_announce(&discovered->status, discovered->pid);
}

static void remove_target(struct daemon *daemon, struct served *target,
                          const struct session_status *status)
{
    bool has_failed = status->state == TRACKER_FAILED;

    notice("let go of %s (pid %d)%s%s", status->command, target->discovered->pid,
           has_failed ? ": " : "", has_failed ? status->error.message : "");
    job_queue_stop_on(daemon, target->discovered->pid);
    discovery_return(daemon->discovery, target->discovered, has_failed);
    counters_release(&target->counters);
    free(target->labels);
}

/* False once the target is gone. */
static bool collect(struct daemon *daemon, struct served *target)
{
    bool is_live = true;

    for (struct delivery *delivery;
         is_live && (delivery = session_collect(target->discovered->session));) {
        if (delivery->snapshot.is_summary || delivery->snapshot.duration_ns > 0)
            stream_report(daemon, target->discovered->owner, &delivery->snapshot);
        is_live = !delivery->snapshot.is_summary;
        if (is_live)
            counters_add(&target->counters, &delivery->snapshot, &delivery->deltas);
        else
            remove_target(daemon, target, &delivery->status);
        session_free_delivery(delivery);
    }
    return is_live;
}

void targets_update(struct daemon *daemon)
{
    vec_retain(target, &daemon->targets, collect(daemon, target));
    for (struct discovered_process *discovered; (discovered = discovery_take(daemon->discovery));)
        add_target(daemon, discovered);
}

void targets_end(struct daemon *daemon)
{
    vec_each (target, &daemon->targets)
        session_end(target->discovered->session);
    vec_retain(target, &daemon->targets, collect(daemon, target));
    free(daemon->targets.items);
    daemon->targets.items = NULL;
}
