/* What the sessions of many processes share: one ledger, and so one hook on the scheduler. */
#pragma once

#include "capture/budget/governor.h"

/* A session on a hub has one target, and a few slots stay free so that none is reused at once. */
#define HUB_SESSIONS_MAX 120

struct hub {
    struct ledger *ledger;
    struct costs costs;

    struct probes calibration;
    pthread_t porter; /* passes each ring of the doorbell on to the session that it is for */
    bool has_porter;
    int stop_fd;
};

/* For a process tree, or else for unrelated processes. Close the hub after its sessions. */
struct hub *hub_open(enum mode mode, const struct runtime_options *runtime, bool is_for_tree,
                     struct error *error);
void hub_close(struct hub *hub);
