/* What the daemon lets its clients ask for. docs/operating/serve.md states each of these. */
#pragma once

#include "base/clock.h"

#define SERVE_CONNECTIONS_MAX 128
#define SERVE_WEBSOCKETS_MAX 64
#define SERVE_REQUESTS_PER_S 100 /* of all clients together, in bursts of twice as many */
#define SERVE_HEADER_BYTES 8192
#define SERVE_MESSAGE_BYTES 512
#define SERVE_MESSAGES_PER_S 50 /* of each client, likewise */

/* A client has this long to send its request, and to take any of what waits for it. */
#define SERVE_TIMEOUT_NS (5 * NS_PER_S)
#define SERVE_BACKLOG_BYTES (16 << 20)

#define SERVE_PROFILES_MAX 4
#define SERVE_PROFILE_SECONDS_MAX 300
#define SERVE_SCOPE_JOBS_MAX 32
#define SERVE_SCOPE_HZ_MAX 100000 /* of all streams together */
#define SERVE_BATCH_SAMPLES_MAX 50000
