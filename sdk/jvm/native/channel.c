/* Channel.java: the sockets to fiberprof. None has a name, so no other process can reach them. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "sdk/jvm/native/abi.h"
#include "sdk/jvm/native/arch.h"
#include "sdk/jvm/native/natives.h"

#define CHUNK_BYTES 4096

static volatile struct agent_endpoint endpoint
    __attribute__((section(AGENT_SECTION), used)) = {AGENT_PROTOCOL, -1};

static jint open_endpoint(JNIEnv *env, jclass class)
{
    int ends[2] = {-1, -1};

    system_call(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, (long)ends);
    endpoint.fd = ends[1];
    return ends[0];
}

/* The socket that was sent to the endpoint; -1 if none came in time, -2 if that is broken. */
static jint receive(JNIEnv *env, jclass class, jint fd, jint timeout_ms)
{
    struct pollfd source = {fd, POLLIN, 0};
    union {
        struct cmsghdr header;
        int words[CMSG_SPACE(sizeof(int)) / sizeof(int)];
    } control = {0};
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    char byte;
    struct iovec data = {&byte, 1};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};

    if (system_call(SYS_ppoll, (long)&source, 1, (long)&timeout, 0) <= 0)
        return -1;
    if (source.revents != POLLIN)
        return -2;
    system_call(SYS_recvmsg, fd, (long)&message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC, 0);
    return control.header.cmsg_type == SCM_RIGHTS ? control.words[CMSG_LEN(0) / sizeof(int)] : -1;
}

static jint read_some(JNIEnv *env, jclass class, jint fd, jbyteArray out, jint start, jint size)
{
    jbyte chunk[CHUNK_BYTES];
    long count;

    do
        count = system_call(SYS_read, fd, (long)chunk, size < CHUNK_BYTES ? size : CHUNK_BYTES, 0);
    while (count == -EINTR);
    if (count <= 0)
        return -1;
    (*env)->SetByteArrayRegion(env, out, start, (jint)count, chunk);
    return (jint)count;
}

static jint write_some(JNIEnv *env, jclass class, jint fd, jbyteArray in, jint start, jint size)
{
    jbyte chunk[CHUNK_BYTES];

    size = size < CHUNK_BYTES ? size : CHUNK_BYTES;
    (*env)->GetByteArrayRegion(env, in, start, size, chunk);

    long count = system_call(SYS_sendto, fd, (long)chunk, size, MSG_NOSIGNAL);
    return count == -EINTR ? 0 : (jint)count;
}

static void close_socket(JNIEnv *env, jclass class, jint fd)
{
    system_call(SYS_close, fd, 0, 0, 0);
}

static const JNINativeMethod methods[] = {
    {"openEndpoint", "()I", open_endpoint}, {"receive", "(II)I", receive},
    {"readSome", "(I[BII)I", read_some},    {"writeSome", "(I[BII)I", write_some},
    {"closeSocket", "(I)V", close_socket},
};

const struct natives channel_natives = NATIVES("Channel", methods);
