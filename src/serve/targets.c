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

static void welcome(struct daemon *daemon, struct discovered_process *discovered)
{
    *vec_push(&daemon->targets) =
        (struct served){discovered, labels_of(discovered), {.groups_max = daemon->groups_max}};
    session_announce(&discovered->status, discovered->pid);
}

static void dismiss(struct daemon *daemon, struct served *target,
                    const struct session_status *status)
{
    bool has_failed = status->state == TRACKER_FAILED;

    notice("let go of %s (pid %d)%s%s", status->command, target->discovered->pid,
           has_failed ? ": " : "", has_failed ? status->error.message : "");
    job_queue_stop_on(daemon, target->discovered->pid);
    discovery_dismiss(daemon->discovery, target->discovered, has_failed);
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
            counters_add(&target->counters, &delivery->snapshot, &delivery->gains);
        else
            dismiss(daemon, target, &delivery->status);
        session_free_delivery(delivery);
    }
    return is_live;
}

static void collect_all(struct daemon *daemon)
{
    size_t kept = 0;

    vec_each (target, &daemon->targets) {
        if (collect(daemon, target))
            daemon->targets.items[kept++] = *target;
    }
    daemon->targets.count = kept;
}

void targets_tend(struct daemon *daemon)
{
    collect_all(daemon);
    for (struct discovered_process *discovered; (discovered = discovery_take(daemon->discovery));)
        welcome(daemon, discovered);
}

void targets_end(struct daemon *daemon)
{
    vec_each (target, &daemon->targets)
        session_end(target->discovered->session);
    collect_all(daemon);
    free(daemon->targets.items);
    daemon->targets.items = NULL;
}

size_t targets_count_readable(const struct daemon *daemon, uid_t user)
{
    size_t count = 0;

    vec_each (target, &daemon->targets)
        count += gate_may_read(user, target->discovered->owner);
    return count;
}

const struct served *targets_find(const struct daemon *daemon, uid_t user, pid_t pid,
                                  struct refusal *refusal)
{
    size_t readable = targets_count_readable(daemon, user);

    vec_each (target, &daemon->targets) {
        bool may_read = gate_may_read(user, target->discovered->owner);

        if (pid ? target->discovered->pid != pid : !may_read || readable > 1)
            continue;
        if (may_read)
            return target;
        gate_refuse_user(refusal, user, "that process");
        return NULL;
    }
    if (pid)
        request_refuse(refusal, HTTP_NOT_FOUND,
                       "process %d is not being measured; only the command line selects targets",
                       pid);
    else if (readable)
        request_refuse(refusal, HTTP_BAD_REQUEST, "%zu processes are being measured; give a pid",
                       readable);
    else
        request_refuse(refusal, HTTP_NOT_FOUND, "no process is being measured");
    return NULL;
}
