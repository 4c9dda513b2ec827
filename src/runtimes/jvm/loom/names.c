#include "runtimes/jvm/loom/names.h"

#include <stdio.h>
#include <string.h>

#include "runtimes/group_name.h"
#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/methods.h"

#define UNREADABLE "(unreadable)"
#define LAMBDA_MARK "$$Lambda"
#define CLASS_NAMES_MAX 8192

/* A lambda's class has only a few dozen constants. */
#define LAMBDA_POOL_MAX 256
#define TAG_METHOD 10
#define TAG_INTERFACE_METHOD 11

/* Most constant pool entries that refer to others hold two 16-bit indices. */
static bool read_pair(const struct hotspot *vm, uint64_t pool, uint32_t index, uint16_t pair[2])
{
    return hotspot_read(vm, pool + hotspot_size(vm, "ConstantPool") + index * sizeof(uint64_t),
                        pair, 2 * sizeof *pair);
}

/* A lambda's class calls Object's constructor, then its target, and then perhaps boxes the result.
 */
static bool name_lambda(const struct hotspot *vm, uint64_t klass, char *out, size_t size)
{
    uint64_t pool = hotspot_follow(vm, klass, "InstanceKlass::_constants");
    uint64_t tags = hotspot_follow(vm, pool, "ConstantPool::_tags");
    uint8_t kinds[LAMBDA_POOL_MAX];
    uint32_t length;

    if (!tags || !hotspot_member(vm, pool, "ConstantPool::_length", &length, sizeof length) ||
        length > LAMBDA_POOL_MAX || !hotspot_member(vm, tags, "Array<u1>::_data", kinds, length))
        return false;
    for (uint32_t i = 1; i < length; i++) {
        char owner[HOTSPOT_NAME_BYTES], method[HOTSPOT_NAME_BYTES];
        uint16_t reference[2], klass_slot[2], name_and_type[2];

        if (kinds[i] != TAG_METHOD && kinds[i] != TAG_INTERFACE_METHOD)
            continue;
        if (!read_pair(vm, pool, i, reference) || !read_pair(vm, pool, reference[0], klass_slot) ||
            !read_pair(vm, pool, reference[1], name_and_type) ||
            !hotspot_pool_text(vm, pool, klass_slot[1], owner) ||
            !hotspot_pool_text(vm, pool, name_and_type[0], method))
            return false;
        if (strcmp(method, "<init>") != 0)
            return snprintf(out, size, "%s.%s", owner, method) > 0;
    }
    return false;
}

static char *read_class_name(const struct jvm_runtime *jvm, uint64_t klass)
{
    char name[2 * HOTSPOT_NAME_BYTES];

    if (!hotspot_class_name(jvm->vm, klass, name, sizeof name))
        return xstrdup(UNREADABLE);

    char *lambda = strstr(name, LAMBDA_MARK);
    if (lambda && !name_lambda(jvm->vm, klass, name, sizeof name))
        lambda[strlen(LAMBDA_MARK)] = '\0';
    hotspot_tidy_name(name);
    return xstrdup(name);
}

static char *name_class(struct jvm_runtime *jvm, uint64_t klass)
{
    if (klass == JVM_KEY_UNREADABLE)
        return xstrdup(UNREADABLE);
    /* BPF met the thread before we knew which field of JVM_BODY holds the task. */
    if (klass == jvm->late_classes[JVM_BODY])
        return NULL;
    vec_each (known, &jvm->class_names) {
        if (known->klass == klass)
            return xstrdup(known->name);
    }

    char *name = read_class_name(jvm, klass);
    if (jvm->class_names.count < CLASS_NAMES_MAX)
        *vec_push(&jvm->class_names) = (struct jvm_class_name){klass, xstrdup(name)};
    return name;
}

static char *locate_class(const struct jvm_runtime *jvm, uint64_t klass)
{
    const struct hotspot *vm = jvm->vm;
    char name[2 * HOTSPOT_NAME_BYTES];

    if (klass <= JVM_KEY_UNREADABLE || klass == jvm->late_classes[JVM_BODY] ||
        !hotspot_class_name(vm, klass, name, sizeof name))
        return NULL;
    if (!strstr(name, LAMBDA_MARK))
        return hotspot_method_location(vm, klass, "run")
                   ?: hotspot_method_location(vm, klass, "call");

    char *dot = name_lambda(vm, klass, name, sizeof name) ? strrchr(name, '.') : NULL;
    if (!dot)
        return NULL;
    *dot = '\0';
    return hotspot_method_location(vm, hotspot_find_class_beside(vm, klass, name), dot + 1);
}

char *jvm_name_group(struct runtime *runtime, const struct group_key *key, char **location)
{
    if (location)
        *location = locate_class(jvm_of(runtime), key->address);
    return name_class(jvm_of(runtime), key->address);
}

/* As jvm_task_class() in BPF. */
static uint64_t task_class(const struct jvm_runtime *jvm, uint64_t vthread)
{
    const struct jvm_config *config = &jvm->runtime.config.jvm;
    uint64_t cont = hotspot_reference(jvm->vm, vthread, config->vthread_cont);
    uint64_t task = hotspot_reference(jvm->vm, cont, config->cont_target), klass = 0;

    for (int depth = 0; task && depth <= JVM_WRAPPING_MAX; depth++) {
        int64_t offset = -1;

        klass = hotspot_class_of(jvm->vm, task);
        for (int i = 0; i < JVM_WRAPPERS; i++) {
            if (JVM_FIELD_CLASS(config->wrappers[i]) == klass)
                offset = (int64_t)JVM_FIELD_OFFSET(config->wrappers[i]);
        }
        task = hotspot_reference(jvm->vm, task, offset);
    }
    return klass;
}

char *jvm_name_thread(struct jvm_runtime *jvm, uint64_t vthread)
{
    uint64_t string = hotspot_reference(jvm->vm, vthread, jvm->runtime.config.jvm.thread_name);
    char name[GIVEN_NAME_BYTES];

    if (!hotspot_string(jvm->vm, string, name, sizeof name))
        return xstrdup(UNREADABLE);
    return group_name_fold(name) ?: name_class(jvm, task_class(jvm, vthread));
}
