/* Reading the label of a Dart UserTag. */
#pragma once

#include "bpf/abi/utf8.h"
#include "bpf/core/adapter.h"

#define DART_DEFAULT_LABEL 0x00746c7561666544ULL /* "Default" */

/* A zero that is opaque to the verifier, which would else verify each length of text separately. */
__u32 dart_no_text;

struct dart_text {
    reader_t reader;
    char *out; /* GROUP_TEXT_MAX zeros */
    __u64 from;
    __u32 used, is_utf16;
};

static __always_inline __u32 dart_class(struct dart_config *config, reader_t reader, __u64 object)
{
    return PEEK(reader, __u32, object - DART_HEAP_TAG) & config->class_mask;
}

/* Appends the next character in UTF-8. */
static __always_inline long dart_copy_character(__u32 i, struct dart_text *text, reader_t reader)
{
    __u64 size = 1 + (text->is_utf16 & 1);
    __u32 code = 0;

    if (!peek(reader, &code, size, text->from))
        return 1;
    text->from += size;

    /* The first of a surrogate pair stands for both. */
    if (code >> 10 == 0xdc00 >> 10)
        return 0;
    if (code >> 10 == 0xd800 >> 10)
        code = 0x10000 + ((code & 0x3ff) << 10 | (PEEK(reader, __u16, text->from) & 0x3ff));

    /* The check is next to the use: Linux 6.1 forgets the bounds of a value that was spilled. */
    __u32 bytes = utf8_encode(code);
    __u64 used = text->used;

    barrier_var(used);
    if (used >= GROUP_TEXT_MAX - UTF8_BYTES_MAX)
        return 1;
    UNROLLED
    for (int i = 0; i < UTF8_BYTES_MAX; i++)
        text->out[used + i] = (char)(bytes >> 8 * i);
    text->used += utf8_length(code);
    return 0;
}

READER_CALLBACKS(dart_copy_character, struct dart_text)

/* Leaves `out` empty for the default tag, and for null, which a new Thread has for a moment. */
static __always_inline void dart_read_tag(struct dart_config *config, reader_t reader, __u64 tag,
                                          char *out)
{
    if (!config->thread_tag || dart_class(config, reader, tag) != config->tag_class)
        return;

    __u64 label = PEEK(reader, __u64, tag + config->tag_label);
    __u32 class = dart_class(config, reader, label);
    if (class != config->latin1_class && class != config->utf16_class)
        return;

    /* A Smi is stored shifted left by 1. */
    __u64 length = PEEK(reader, __u64, label + config->string_length) >> 1;
    if (length > GROUP_TEXT_MAX)
        length = GROUP_TEXT_MAX;

    struct dart_text text = {reader, out, label + config->string_data, ONCE(dart_no_text),
                             class == config->utf16_class};
    READER_LOOP(reader, length, dart_copy_character, &text);
    if (*(__u64 *)text.out == DART_DEFAULT_LABEL)
        *(__u64 *)text.out = 0;
}
