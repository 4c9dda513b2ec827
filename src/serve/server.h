/* Listens for HTTP and WebSocket connections, and runs them on one thread that never waits for a
 * client. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "serve/connection.h"

struct server;

/* Takes over the socket `listener`. */
struct server *server_open(int listener, int64_t tick_ns, const struct server_handlers *handlers,
                           struct error *error);

/* Gives clients a moment to take what waits for them. */
void server_close(struct server *server);

/* Returns after some work, at a signal, or within two ticks. */
void server_run(struct server *server);

/* For any thread. */
void server_wake(struct server *server);

const struct connections *server_connections(const struct server *server);
