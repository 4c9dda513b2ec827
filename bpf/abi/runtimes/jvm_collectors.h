/* How HotSpot's collectors move objects, for the readers of a heap in BPF and in user space. */
#pragma once

#include <linux/types.h>

enum jvm_collector {
    JVM_MOVES_IN_PAUSES,  /* G1, Parallel, Serial, Epsilon: references are plain */
    JVM_SHENANDOAH,       /* a moved object's mark word ends in 11, and points to its copy */
    JVM_ZGC_SINGLE,       /* colours in the high bits; any colour is mapped */
    JVM_ZGC_GENERATIONAL, /* colours in the low 16 bits; shift by 1 + the highest of 12 to 15 */
};

#define JVM_MARK_FORWARDED 3

#define ZGC_GRANULE_SHIFT 21

/* zAddress.hpp, from JDK 21. Of the four remap bits one is set: its number has the young
 * generation's parity in bit 0, and the old one's in bit 1. */
#define ZGC_COLOUR_BITS 16
#define ZGC_REMAP_SHIFT 12
#define ZGC_REMEMBERED 0x30

/* An entry of a forwarding table has a bit for "in use", 45 bits for the object's new offset in the
 * heap, and 18 for its index in its old page. */
#define ZGC_ENTRY_IS_USED(entry) ((entry)&1)
#define ZGC_ENTRY_OFFSET(entry) ((entry) << 18 >> 19)
#define ZGC_ENTRY_INDEX(entry) ((entry) >> 46)

/* ZHash::uint32_to_uint32, which is Thomas Wang's. */
static inline __attribute__((always_inline)) __u32 zgc_hash(__u32 key)
{
    key = ~key + (key << 15);
    key ^= key >> 12;
    key *= 5;
    key ^= key >> 4;
    key *= 2057;
    return key ^ key >> 16;
}
