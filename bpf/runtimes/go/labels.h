/* Finding one pprof label of a goroutine. */
#pragma once

#include "bpf/runtimes/go/memory.h"

/* Labels beyond this many, or in a map's overflow buckets, are not seen. */
#define GO_LABELS_MAX 64

/* A map[string]string up to Go 1.23: an hmap, and buckets of 8 hashes, keys and values. */
#define GO_HMAP_B 9
#define GO_HMAP_BUCKETS 16
#define GO_BUCKET_SLOTS 8ULL
#define GO_BUCKET_SIZE (GO_BUCKET_SLOTS * (1 + 2 * sizeof(struct go_string)) + 8)

struct go_string {
    __u64 data, length;
};

/* How many places a set of labels has, some of which may be empty, and where they start. */
static __always_inline __u64 go_label_slots(struct go_config *config, reader_t reader, __u64 labels,
                                            __u64 *entries)
{
    __u64 count;

    *entries = labels && config->labels_form != GO_LABELS_UNKNOWN ? PEEK(reader, __u64, labels) : 0;
    if (!*entries)
        return 0;
    if (config->labels_form == GO_LABELS_MAP) {
        count = GO_BUCKET_SLOTS << (PEEK(reader, __u8, *entries + GO_HMAP_B) & 7);
        *entries = PEEK(reader, __u64, *entries + GO_HMAP_BUCKETS);
    } else {
        count = PEEK(reader, __u64, labels + 8);
    }
    return count < GO_LABELS_MAX ? count : GO_LABELS_MAX;
}

/* The address of a place's key, and how far on its value is. */
static __always_inline __u64 go_label_at(struct go_config *config, __u64 entries, __u32 i,
                                         __u64 *value_offset)
{
    const __u64 size = sizeof(struct go_string);

    if (config->labels_form != GO_LABELS_MAP) {
        *value_offset = size;
        return entries + size * 2 * i;
    }
    *value_offset = GO_BUCKET_SLOTS * size;
    return entries + i / GO_BUCKET_SLOTS * GO_BUCKET_SIZE + GO_BUCKET_SLOTS +
           i % GO_BUCKET_SLOTS * size;
}

static __always_inline bool go_read_string(reader_t reader, struct go_string *string,
                                           struct group_key *key)
{
    __u64 length = string->length < GROUP_TEXT_MAX ? string->length : GROUP_TEXT_MAX - 1;

    barrier_var(length);
    __builtin_memset(key->text, 0, sizeof key->text);
    return length < GROUP_TEXT_MAX && peek(reader, key->text, length, string->data);
}

static __always_inline long go_try_label(__u32 i, struct go_key_search *search, reader_t reader)
{
    struct go_config *config = search->config;
    struct go_string string;
    __u64 value_offset, at = go_label_at(config, search->entries, i, &value_offset);

    if (!peek(reader, &string, sizeof string, at) || string.length != config->label_key_length)
        return 0;

    __u64 difference = !go_read_string(reader, &string, search->key);
    UNROLLED
    for (int word = 0; word < GO_LABEL_KEY_MAX / 8; word++)
        difference |= ((__u64 *)search->key->text)[word] ^ ((__u64 *)config->label_key)[word];
    if (difference || !peek(reader, &string, sizeof string, at + value_offset))
        string.length = 0;
    go_read_string(reader, &string, search->key);
    return !difference;
}

READER_CALLBACKS(go_try_label, struct go_key_search)

/* Leaves the key empty if the goroutine has no such label. */
static __always_inline void go_read_label(struct go_key_search *search, reader_t reader,
                                          __u64 labels)
{
    __u64 count = go_label_slots(search->config, reader, labels, &search->entries);

    READER_LOOP(reader, count, go_try_label, search);
}
