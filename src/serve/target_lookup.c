/* Finds the process that a request is about, among those that its user may read. */
#include "serve/state.h"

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
