/* Encoding UTF-8, for BPF and for code that has no C library. */
#pragma once

#include <linux/types.h>

#define UTF8_BYTES_MAX 4

static inline __attribute__((always_inline)) __u32 utf8_length(__u32 code)
{
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

/* The bytes of a code point, the first of them lowest. */
static inline __attribute__((always_inline)) __u32 utf8_encode(__u32 code)
{
    __u32 last = 0x80 | (code & 0x3f);

    if (code < 0x80)
        return code;
    if (code < 0x800)
        return 0xc0 | code >> 6 | last << 8;
    last = 0x80 | (code >> 6 & 0x3f) | last << 8;
    if (code < 0x10000)
        return 0xe0 | code >> 12 | last << 8;
    return 0xf0 | code >> 18 | (0x80 | (code >> 12 & 0x3f)) << 8 | last << 16;
}
