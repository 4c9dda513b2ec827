#include "serve/peer.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "serve/address.h"

#define LOOPBACK_IFINDEX 1

struct query {
    struct nlmsghdr header;
    struct inet_diag_req_v2 request;
};

/* The attributes that follow are cut off. */
struct reply {
    struct nlmsghdr header;
    union {
        struct inet_diag_msg socket;
        struct nlmsgerr failure;
    };
};

static void copy_endpoint(const union address *address, __be32 host[4], __be16 *port)
{
    if (address->any.sa_family == AF_INET6) {
        memcpy(host, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
        *port = address->v6.sin6_port;
    } else {
        host[0] = address->v4.sin_addr.s_addr;
        *port = address->v4.sin_port;
    }
}

/* The kernel answers within send(). */
static int ask(const struct query *query, struct reply *reply)
{
    AUTO_CLOSE int fd =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    if (fd < 0 || send(fd, query, sizeof *query, 0) < 0 || recv(fd, reply, sizeof *reply, 0) < 0)
        return -errno;
    return reply->header.nlmsg_type == SOCK_DIAG_BY_FAMILY ? 0 : reply->failure.error ?: -EPROTO;
}

int peer_user(int fd, uid_t *user)
{
    union address ours = {.v6 = {0}}, theirs = {.v6 = {0}};
    struct reply reply = {0};

    if (getsockname(fd, &ours.any, &(socklen_t){sizeof ours}) < 0 ||
        getpeername(fd, &theirs.any, &(socklen_t){sizeof theirs}) < 0)
        return -errno;

    /* An IPv4 look-up also finds an IPv6 socket that uses v4-mapped addresses. */
    struct query query = {
        {.nlmsg_len = sizeof query,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = ours.any.sa_family,
         .sdiag_protocol = IPPROTO_TCP,
         .id = {.idiag_if = LOOPBACK_IFINDEX,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct inet_diag_sockid *id = &query.request.id;

    copy_endpoint(&theirs, id->idiag_src, &id->idiag_sport);
    copy_endpoint(&ours, id->idiag_dst, &id->idiag_dport);

    int result = ask(&query, &reply);
    if (result < 0)
        return result;
    /* A closed socket has no inode, and may show as root's. Once it is gone altogether, the
     * look-up falls back on whoever listens on its port. */
    if (!reply.socket.idiag_inode || reply.socket.idiag_state == TCP_LISTEN)
        return -ENOTCONN;
    *user = reply.socket.idiag_uid;
    return 0;
}
