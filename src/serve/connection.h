/* One client, from its first byte to its last: what it may send, and what waits to be sent to it.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"
#include "serve/packet.h"
#include "serve/request.h"

#define CONNECTION_WRITE_BYTES ((size_t)128 * 1024) /* of an answer, at a time */

struct connection;
struct daemon;
struct lws;
struct lws_vhost;

/* These hold the packet for as long as they need it. */
void connection_answer(struct connection *connection, const char *content_type,
                       struct packet *body);
void connection_refuse(struct connection *connection, const struct refusal *refusal);

/* The same for a WebSocket, which stays open. `pid` is 0 if no process is concerned. */
void connection_send_error(struct connection *connection, pid_t pid, const struct refusal *refusal);
void connection_send(struct connection *connection, struct packet *message);

int connection_socket(const struct connection *connection);

/* Until this, a connection may be closed to make room for a new one. */
void connection_trust(struct connection *connection);

/* Each is called within server_run(), and is given `daemon` first. */
struct server_handlers {
    struct daemon *daemon;
    /* False to refuse. Otherwise a WebSocket is opened, or an answer is owed, now or later. */
    bool (*on_request)(struct daemon *daemon, struct connection *connection,
                       const struct request *request, struct refusal *refusal);
    void (*on_message)(struct daemon *daemon, struct connection *connection, const char *bytes,
                       size_t size);
    void (*on_close)(struct daemon *daemon, struct connection *connection);
    void (*on_tick)(struct daemon *daemon);
    void (*on_wake)(struct daemon *daemon);
};

/* The rest is for the server. */

struct connections {
    struct server_handlers handlers;
    VEC(struct connection *) open;
    bool is_closing;
    uint64_t refused, dropped;
};

/* Takes over a socket that has just been accepted. */
void connections_add(struct connections *all, struct lws_vhost *host, int fd);

/* Drops those that have stalled or hung up. */
void connections_expire(struct connections *all);

/* Each closes once it has been sent what waits for it. */
void connections_wind_down(struct connections *all);

/* What libwebsockets tells of a socket. A result of -1 asks it to close the socket. */
int connection_on_request(struct connection *connection, const char *upgrade);
int connection_on_established(struct connection *connection);
int connection_on_fragment(struct connection *connection, const char *bytes, size_t size);
int connection_on_writable(struct connection *connection);
void connection_on_close(struct connection *connection);
