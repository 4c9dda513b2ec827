/* A virtual thread's group: its name, or else the class of its task. */
#pragma once

#include "bpf/core/name_read.h"
#include "bpf/runtimes/jvm/heap.h"

/* Leaves `key` as it is if the name is empty but for ids. */
static __always_inline void jvm_read_name(struct jvm_config *config, reader_t reader, __u64 vthread,
                                          struct group_key *key)
{
    struct jvm_heap *heap = &config->heap;
    __u64 name = jvm_field(heap, reader, vthread, config->thread_name);

    if (jvm_class(heap, reader, name) != config->string_class) {
        key->address = JVM_KEY_UNREADABLE;
        return;
    }

    __u64 array = jvm_field(heap, reader, name, config->string_value);
    __u32 is_wide = PEEK(reader, __u8, name + config->string_coder) & 1;
    __u32 size = jvm_length(heap, reader, array);
    if (!array || !name_read(reader, key, array + heap->array_bytes, size >> is_wide,
                             is_wide ? FOLD_UTF16 : FOLD_LATIN1))
        key->address = JVM_KEY_UNREADABLE;
}

/* The offset of the task that such an object wraps, or 0. */
__noinline __u32 jvm_wrapped_at(struct jvm_config *config, __u64 klass)
{
    UNROLLED
    for (int i = 0; config && i < JVM_WRAPPERS; i++) {
        __u64 wrapper = ONCE(config->wrappers[i]);

        if (JVM_FIELD_CLASS(wrapper) == klass)
            return JVM_FIELD_OFFSET(wrapper);
    }
    return 0;
}

static __always_inline __u64 jvm_task_class(struct jvm_config *config, reader_t reader,
                                            __u64 vthread)
{
    struct jvm_heap *heap = &config->heap;
    __u64 cont = jvm_field(heap, reader, vthread, config->vthread_cont);
    __u64 task = jvm_field(heap, reader, cont, config->cont_target);
    __u64 klass = task ? jvm_class(heap, reader, task) : JVM_KEY_UNREADABLE;

    UNROLLED
    for (int depth = 0; depth < JVM_WRAPPING_MAX; depth++) {
        __u32 offset = jvm_wrapped_at(config, klass);

        task = offset ? jvm_field(heap, reader, task, offset) : 0;
        if (!task)
            break;
        klass = jvm_class(heap, reader, task);
    }
    return klass;
}

static __always_inline void jvm_group_key(struct jvm_config *config, reader_t reader, __u64 ref,
                                          struct group_key *key)
{
    jvm_read_name(config, reader, ref, key);
    if (!key->address && !key->text[0])
        key->address = jvm_task_class(config, reader, ref);
}
