/* HotSpot's compressed streams of numbers (UNSIGNED5, after Pack200). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hotspot_stream {
    const uint8_t *bytes;
    size_t size, at;
    bool avoids_zero; /* numbers are written without the byte 0 */
    bool has_failed;  /* a read went past the end; it gave 0 */
};

static inline struct hotspot_stream hotspot_stream_of(const uint8_t *bytes, size_t size, int jdk)
{
    return (struct hotspot_stream){.bytes = bytes, .size = size, .avoids_zero = jdk >= 20};
}

static inline uint8_t hotspot_stream_byte(struct hotspot_stream *stream)
{
    if (stream->at < stream->size)
        return stream->bytes[stream->at++];
    stream->has_failed = true;
    return 0;
}

static inline uint32_t hotspot_stream_number(struct hotspot_stream *stream)
{
    uint32_t sum = 0;

    for (int i = 0; i < 5; i++) {
        uint32_t byte = hotspot_stream_byte(stream);

        if (byte < stream->avoids_zero) {
            stream->has_failed = true;
            return 0;
        }
        sum += (byte - stream->avoids_zero) << (6 * i);
        if (byte < 192)
            break;
    }
    return sum;
}

static inline int32_t hotspot_stream_signed(struct hotspot_stream *stream)
{
    uint32_t number = hotspot_stream_number(stream);

    return (int32_t)((number >> 1) ^ -(number & 1));
}
