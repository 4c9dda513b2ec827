#include "serve/packet.h"

#include <stdlib.h>

#include "base/memory.h"

struct packet *packet_new(void)
{
    struct packet *packet = xcalloc(1, sizeof *packet);

    packet->holders = 1;
    packet->out = memstream_open(&packet->stream);
    fprintf(packet->out, "%*s", PACKET_HEADROOM, "");
    return packet;
}

struct packet *packet_seal(struct packet *packet)
{
    packet->bytes = memstream_close(&packet->stream) + PACKET_HEADROOM;
    packet->size = packet->stream.size - PACKET_HEADROOM;
    packet->out = NULL;
    return packet;
}

struct packet *packet_hold(struct packet *packet)
{
    packet->holders++;
    return packet;
}

void packet_release(struct packet *packet)
{
    if (!packet || --packet->holders > 0)
        return;
    free(packet->stream.text);
    free(packet);
}
