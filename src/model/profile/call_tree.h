/* A profile by function name: a tree of calls under each group, whatever the address or fiber. */
#pragma once

#include "model/profile/profile.h"

struct call_name {
    const char *text; /* untrusted; it lasts as long as the profile */
    enum call_kind {
        CALL_GROUP,
        CALL_USER,
        CALL_KERNEL
    } kind;
};

struct call_node {
    uint32_t name;
    uint32_t depth; /* 0 for a group */
    int64_t self_ns, total_ns;
    int64_t self_count;
};

struct call_tree {
    VEC(struct call_name) names;
    VEC(struct call_node) nodes; /* each before its callees, which are in order of name */
};

/* Every depth is below this. */
#define CALL_TREE_MAX_DEPTH (1 + (PROFILE_MAX_DEPTH + 1) * PROFILE_MAX_INLINED)

struct call_tree call_tree_build(const struct profile *profile);
void call_tree_free(struct call_tree *tree);
