#include "model/profile/call_tree.h"

#include <stdlib.h>
#include <string.h>

#include "base/compare.h"

#define NO_PARENT UINT32_MAX

struct edge {
    uint32_t parent, name;
};

/* Nodes in the order in which they were met, numbered as their edges are. */
struct builder {
    struct call_tree tree;
    struct intern name_ids, edges;
    VEC(struct call_node) nodes;
};

static uint32_t enter(struct builder *builder, uint32_t parent, const char *text,
                      enum call_kind kind, int64_t weight_ns)
{
    uintptr_t name_key[] = {(uintptr_t)text, kind};
    struct edge edge = {parent, intern_add(&builder->name_ids, name_key, sizeof name_key)};
    uint32_t id = intern_add(&builder->edges, &edge, sizeof edge);

    if (edge.name == builder->tree.names.count)
        *vec_push(&builder->tree.names) = (struct call_name){text, kind};

    uint32_t depth = parent == NO_PARENT ? 0 : builder->nodes.items[parent].depth + 1;
    struct call_node *node = vec_at(&builder->nodes, id);
    node->name = edge.name;
    node->depth = depth;
    node->total_ns += weight_ns;
    return id;
}

static void add_sample(struct builder *builder, const struct profile *profile,
                       const struct profile_sample *sample)
{
    const char *group = !sample->group   ? "(no fiber)"
                        : *sample->group ? sample->group
                                         : "(unnamed)";
    uint32_t node = enter(builder, NO_PARENT, group, CALL_GROUP, sample->weight_ns);

    for (size_t i = sample->depth; i-- > 0;) {
        struct profile_location location = profile_location(profile, sample->stack[i]);

        for (size_t j = location.frame_count; j-- > 0;)
            node = enter(builder, node, location.frames[j].function,
                         location.is_kernel ? CALL_KERNEL : CALL_USER, sample->weight_ns);
    }
    builder->nodes.items[node].self_ns += sample->weight_ns;
    builder->nodes.items[node].self_count += sample->count;
}

static int by_depth_and_name(const void *left, const void *right, void *context)
{
    const struct builder *builder = context;
    const struct call_node *a = &builder->nodes.items[*(const uint32_t *)left];
    const struct call_node *b = &builder->nodes.items[*(const uint32_t *)right];
    const struct call_name *names = builder->tree.names.items;

    return COMPARE(a->depth, b->depth) ?: strcmp(names[a->name].text, names[b->name].text);
}

static uint32_t parent_of(const struct builder *builder, uint32_t id)
{
    return ((const struct edge *)intern_bytes(&builder->edges, id))->parent;
}

/* Puts the nodes in depth-first order: each takes a range as long as its subtree. */
static void lay_out(struct builder *builder)
{
    size_t count = builder->nodes.count;
    AUTO_FREE uint32_t *order = xcalloc(count, sizeof *order);
    AUTO_FREE uint32_t *below = xcalloc(count, sizeof *below);
    AUTO_FREE uint32_t *next_free = xcalloc(count, sizeof *next_free);
    uint32_t next_root = 0;

    for (size_t id = count; id-- > 0;) {
        order[id] = id;
        if (parent_of(builder, id) != NO_PARENT)
            below[parent_of(builder, id)] += below[id] + 1;
    }
    qsort_r(order, count, sizeof *order, by_depth_and_name, builder);

    builder->tree.nodes.items = xcalloc(count, sizeof(struct call_node));
    builder->tree.nodes.count = builder->tree.nodes.capacity = count;
    for (size_t i = 0; i < count; i++) {
        uint32_t id = order[i], parent = parent_of(builder, id);
        uint32_t *place = parent == NO_PARENT ? &next_root : &next_free[parent];

        builder->tree.nodes.items[*place] = builder->nodes.items[id];
        next_free[id] = *place + 1;
        *place += below[id] + 1;
    }
}

struct call_tree call_tree_build(const struct profile *profile)
{
    struct builder builder = {0};

    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        struct profile_sample sample = profile_sample(profile, i);
        add_sample(&builder, profile, &sample);
    }
    lay_out(&builder);
    intern_clear(&builder.name_ids);
    intern_clear(&builder.edges);
    free(builder.nodes.items);
    return builder.tree;
}

void call_tree_free(struct call_tree *tree)
{
    free(tree->names.items);
    free(tree->nodes.items);
}
