#include "serve/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "serve/bounds.h"
#include "serve/request.h"

#define LOOPBACK_NET 127

bool address_parse(const char *text, union address *address)
{
    const char *colon = strrchr(text, ':');
    char host[ADDRESS_TEXT_SIZE];
    int port;

    *address = (union address){.v6 = {0}};
    if (!colon || (size_t)(colon - text) >= sizeof host ||
        !request_number(colon + 1, 0, UINT16_MAX, &port))
        return false;
    snprintf(host, sizeof host, "%.*s", (int)(colon - text), text);
    if (host[0] == '[' && colon[-1] == ']') {
        host[strlen(host) - 1] = '\0';
        address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
    }
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return !host[0] || inet_pton(AF_INET, strcmp(host, "localhost") == 0 ? "127.0.0.1" : host,
                                 &address->v4.sin_addr) == 1;
}

bool address_is_loopback(const union address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == LOOPBACK_NET;
}

void address_write(const union address *address, char text[ADDRESS_TEXT_SIZE])
{
    char host[INET6_ADDRSTRLEN];

    if (address->any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
        snprintf(text, ADDRESS_TEXT_SIZE, "[%s]:%u", host, ntohs(address->v6.sin6_port));
    } else {
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
        snprintf(text, ADDRESS_TEXT_SIZE, "%s:%u", host, ntohs(address->v4.sin_port));
    }
}

/* [::] takes IPv4 too, whatever the host's default, and IPv4 alone on a kernel without IPv6. */
static int open_socket(union address *address)
{
    int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    int fd = socket(address->any.sa_family, type, 0), off = 0;

    if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr))
        return fd;
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    } else if (errno == EAFNOSUPPORT) {
        address->v4 =
            (struct sockaddr_in){.sin_family = AF_INET, .sin_port = address->v6.sin6_port};
        fd = socket(AF_INET, type, 0);
    }
    return fd;
}

int address_listen(union address *address, struct error *error)
{
    int fd = open_socket(address), on = 1;
    socklen_t size = sizeof *address;
    char text[ADDRESS_TEXT_SIZE];

    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, &address->any, size) == 0 && listen(fd, 2 * SERVE_CONNECTIONS_MAX) == 0 &&
        getsockname(fd, &address->any, &size) == 0)
        return fd;

    int code = errno;
    descriptor_close_at(&fd);
    address_write(address, text);
    return fail(error, STATUS_FAILED, "cannot listen on %s: %s; give --listen another address",
                text, strerror(code));
}
