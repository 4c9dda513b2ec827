/* Who may ask: the token or the connection's user, and the checks that keep other sites' pages out.
 */
#pragma once

#include "base/error.h"
#include "serve/request.h"
#include "serve/settings.h"

#define GATE_TOKEN_SIZE 513
#define GATE_ADMIN ((uid_t)0) /* as a client's user: may read every target */

struct gate {
    char token[GATE_TOKEN_SIZE]; /* "": none is asked for */
    char own_name[256];          /* the machine's; "" to accept no such name */
    struct serve_words hosts;
    uid_t sudo_caller;
};

int gate_read_token(struct gate *gate, const char *path, struct error *error);

bool gate_admits(const struct gate *gate, const struct request *request, struct refusal *refusal);

/* The user of an admitted client. Root, the user who ran sudo and whoever has the token are all
 * GATE_ADMIN. */
bool gate_identify(const struct gate *gate, int socket, uid_t *user, struct refusal *refusal);

static inline bool gate_may_read(uid_t user, uid_t target_owner)
{
    return user == GATE_ADMIN || user == target_owner;
}

/* Says that `what` is not for this user, and returns false. */
bool gate_refuse_user(struct refusal *refusal, uid_t user, const char *what);
