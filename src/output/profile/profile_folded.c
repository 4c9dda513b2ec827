/* One line per stack, "group;outer;inner nanoseconds", as flame graph tools read it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "model/profile/call_tree.h"
#include "output/profile/profile_write.h"

/* The format has no escape for its separator. Its tools know kernel frames by their suffix. */
static char *folded_name(const struct call_name *name)
{
    AUTO_FREE char *text = text_printable(name->text);

    for (char *separator = text; (separator = strchr(separator, ';'));)
        *separator = ':';

    return xasprintf("%s%s", text, name->kind == CALL_KERNEL ? "_[k]" : "");
}

void profile_folded_write(FILE *out, const struct profile *profile)
{
    struct call_tree tree = call_tree_build(profile);
    AUTO_FREE char **names = xcalloc(tree.names.count, sizeof *names);
    uint32_t path[CALL_TREE_MAX_DEPTH] = {0};

    for (size_t i = 0; i < tree.names.count; i++)
        names[i] = folded_name(&tree.names.items[i]);
    vec_each (node, &tree.nodes) {
        path[node->depth] = node->name;
        if (node->self_ns == 0)
            continue;
        for (size_t i = 0; i < node->depth; i++)
            fprintf(out, "%s;", names[path[i]]);
        fprintf(out, "%s %" PRId64 "\n", names[node->name], node->self_ns);
    }
    for (size_t i = 0; i < tree.names.count; i++)
        free(names[i]);
    call_tree_free(&tree);
}
