/* Bytes to be sent, made once however many clients get them. One thread has a packet at a time. */
#pragma once

#include <stdio.h>

#include "base/memory.h"

/* Before the bytes, for the header of a WebSocket frame. */
#define PACKET_HEADROOM 16

struct packet {
    FILE *out; /* until it is sealed */
    char *bytes;
    size_t size;

    struct memstream stream;
    int holders;
};

/* Write to its `out`, then seal it. */
struct packet *packet_new(void);
struct packet *packet_seal(struct packet *packet);

struct packet *packet_hold(struct packet *packet);
void packet_release(struct packet *packet);
