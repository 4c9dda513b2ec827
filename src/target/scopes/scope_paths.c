#include "target/scopes/scope_paths.h"

#include <stdlib.h>
#include <string.h>

static size_t size_of(const struct scope_words *words)
{
    return offsetof(struct scope_words, names) + words->depth * sizeof *words->names;
}

static void learn_name(struct scope_paths *paths, uint64_t address)
{
    struct scope_name name = {0};
    char text[SCOPE_NAME_BYTES];

    if (address <= FIBERPROF_SCOPE_LOST_ || paths->names.count == SCOPE_NAMES_MAX ||
        intern_add(&paths->addresses, &address, sizeof address) < paths->names.count)
        return;
    if (paths->read_name(paths->context, address, text, &name.is_withdrawn))
        name.text = xstrdup(text);
    *vec_push(&paths->names) = name;
}

uint32_t scope_paths_add(struct scope_paths *paths, const struct scope_words *words)
{
    static const struct scope_words other;
    uint32_t id;

    if (intern_find(&paths->paths, words, size_of(words), &id))
        return id;
    if (intern_count(&paths->paths) >= SCOPE_PATHS_MAX)
        return intern_add(&paths->paths, &other, size_of(&other));
    learn_name(paths, words->label);
    for (size_t i = 0; i < words->depth; i++)
        learn_name(paths, words->names[i]);
    return intern_add(&paths->paths, words, size_of(words));
}

/* NULL if it was withdrawn. */
static const char *name_at(const struct scope_paths *paths, uint64_t address)
{
    uint32_t id;

    if (address <= FIBERPROF_SCOPE_LOST_)
        return address ? "(too deep)" : "(unnamed)";
    if (!intern_find(&paths->addresses, &address, sizeof address, &id))
        return "(other)";

    const struct scope_name *name = &paths->names.items[id];
    return name->is_withdrawn && *name->is_withdrawn ? NULL : name->text ?: "(unreadable)";
}

void scope_paths_get(const struct scope_paths *paths, uint32_t id, struct scope_path *path)
{
    const uint8_t *bytes = intern_bytes(&paths->paths, id);
    struct scope_words words = {0};

    memcpy(&words, bytes, intern_size(&paths->paths, id));
    path->tid = words.tid;
    path->label = words.label ? name_at(paths, words.label) : NULL;
    path->depth = 0;
    if (words.depth == 0)
        path->names[path->depth++] = "(other)";
    for (size_t i = 0; i < words.depth; i++) {
        const char *name = name_at(paths, words.names[i]);

        if (name)
            path->names[path->depth++] = name;
        if (words.names[i] == FIBERPROF_SCOPE_LOST_)
            break;
    }
}

void scope_paths_free(struct scope_paths *paths)
{
    vec_each (name, &paths->names)
        free(name->text);
    free(paths->names.items);
    intern_clear(&paths->paths);
    intern_clear(&paths->addresses);
}
