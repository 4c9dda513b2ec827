#include "serve/gate.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <libwebsockets.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "serve/peer.h"

#define TOKEN_ADVISED_BYTES 16

int gate_read_token(struct gate *gate, const char *path, struct error *error)
{
    char text[GATE_TOKEN_SIZE + 2]; /* with room for a line's end, and to see that there is more */
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(text, 1, sizeof text, file) : 0;
    struct stat status = {0};
    bool is_read = file && !ferror(file) && fstat(fileno(file), &status) == 0;
    int code = errno;

    if (file)
        fclose(file);
    if (!is_read)
        return fail(error, STATUS_USAGE, "cannot read the token in %s: %s", path, strerror(code));

    bool is_valid = length < sizeof text;
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    for (size_t i = 0; i < length; i++)
        is_valid &= text[i] > ' ' && text[i] <= '~';
    if (!is_valid || length == 0 || length >= GATE_TOKEN_SIZE)
        return fail(error, STATUS_USAGE,
                    "%s holds no token: expected one word of 1 to %d ASCII characters, as from "
                    "'openssl rand -hex 32'",
                    path, GATE_TOKEN_SIZE - 1);
    memset(gate->token, 0, sizeof gate->token);
    memcpy(gate->token, text, length);
    if (length < TOKEN_ADVISED_BYTES)
        notice("the token in %s is short enough to be guessed; use %d characters or more", path,
               TOKEN_ADVISED_BYTES);
    if (status.st_mode & S_IROTH)
        notice("any user can read the token in %s; chmod 600 it", path);
    return 0;
}

/* Takes as long whichever byte is wrong. */
static bool is_token(const struct gate *gate, const char *offered)
{
    char padded[GATE_TOKEN_SIZE] = {0};
    size_t length = strlen(offered);

    if (length >= sizeof padded)
        return false;
    memcpy(padded, offered, length + 1);
    return lws_timingsafe_bcmp(padded, gate->token, sizeof padded) == 0;
}

static const char *after(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* A browser cannot send a bearer token, so it may give it as the password of any user. */
static bool has_token(const struct gate *gate, const struct request *request)
{
    const char *bearer = after(request->authorization, "Bearer ");
    const char *basic = after(request->authorization, "Basic ");
    char pair[sizeof request->authorization] = {0};

    if (bearer)
        return is_token(gate, bearer);
    if (!basic || lws_b64_decode_string(basic, pair, sizeof pair - 1) <= 0)
        return false;

    const char *colon = strchr(pair, ':');
    return colon && is_token(gate, colon + 1);
}

/* A page gets in by having its own name resolve to our address. It cannot do that with an address,
 * nor with a name that the user vouches for. Any port will do, for the sake of tunnels. */
static bool is_our_host(const struct gate *gate, const char *host)
{
    bool is_v6 = host[0] == '[';
    size_t length = strcspn(host + is_v6, is_v6 ? "]" : ":");
    const char *rest = host + is_v6 + length;
    char name[REQUEST_VALUE_SIZE];
    struct in6_addr ignored;
    int port;

    if (length == 0 || (is_v6 && *rest++ != ']') ||
        (*rest && (*rest != ':' || !request_number(rest + 1, 0, UINT16_MAX, &port))))
        return false;
    snprintf(name, sizeof name, "%.*s", (int)length, host + is_v6);
    if (is_v6)
        return inet_pton(AF_INET6, name, &ignored) == 1;
    for (size_t i = 0; i < gate->hosts.count; i++) {
        if (strcasecmp(name, gate->hosts.items[i]) == 0)
            return true;
    }
    return inet_pton(AF_INET, name, &ignored) == 1 || strcasecmp(name, "localhost") == 0 ||
           strcasecmp(name, gate->own_name) == 0;
}

static bool is_from_another_site(const struct request *request)
{
    const char *origin = after(request->origin, "http://") ?: after(request->origin, "https://");

    if (request->origin[0] && (!origin || strcasecmp(origin, request->host) != 0))
        return true;
    /* An image or a link has no Origin. Another site may link to the page, and to nothing else. */
    return strcmp(request->path, "/") != 0 && (strcmp(request->fetch_site, "cross-site") == 0 ||
                                               strcmp(request->fetch_site, "same-site") == 0);
}

bool gate_admits(const struct gate *gate, const struct request *request, struct refusal *refusal)
{
    if (!is_our_host(gate, request->host))
        return request_refuse(refusal, HTTP_FORBIDDEN,
                              "the Host header is not one of ours; use the address, or start "
                              "fiberprof serve with --allow-host NAME");
    if (is_from_another_site(request))
        return request_refuse(refusal, HTTP_FORBIDDEN, "a page of another origin may not ask");
    if (gate->token[0] && strcmp(request->path, "/healthz") != 0 && !has_token(gate, request))
        return request_refuse(refusal, HTTP_UNAUTHORIZED,
                              "send the token as 'Authorization: Bearer TOKEN', or in a browser as "
                              "the password");
    return true;
}

bool gate_identify(const struct gate *gate, int socket, uid_t *user, struct refusal *refusal)
{
    int result = gate->token[0] ? 0 : peer_user(socket, user);

    if (result < 0)
        return request_refuse(refusal, HTTP_FORBIDDEN,
                              "cannot tell this connection's user: %s; that needs AF_NETLINK and "
                              "the kernel's tcp_diag, or else start fiberprof serve with "
                              "--token-file FILE",
                              strerror(-result));
    if (gate->token[0] || *user == gate->sudo_caller)
        *user = GATE_ADMIN;
    return true;
}

bool gate_refuse_user(struct refusal *refusal, uid_t user, const char *what)
{
    return request_refuse(
        refusal, HTTP_FORBIDDEN,
        "user %u may not read %s: only root, the user who ran sudo and a target's "
        "owner may; for others, start fiberprof serve with --token-file FILE",
        user, what);
}
