#include "target/proc/descendants.h"

#include "target/proc/procfs.h"
#include "target/proc/scan.h"

struct link {
    pid_t pid, parent;
};

typedef VEC(struct link) links;

static void add_link(const struct scanned *process, void *all)
{
    *vec_push((links *)all) = (struct link){process->pid, procfs_parent(process->dir)};
}

/* Each link is used once, so a pid that was reused during the scan cannot make a cycle. */
static void add_children(links *all, pid_t parent, pid_list *found)
{
    vec_each (link, all) {
        if (link->parent == parent) {
            *vec_push(found) = link->pid;
            link->parent = 0;
        }
    }
}

pid_list descendants_of(pid_t root)
{
    AUTO_FREE links all = {0};
    pid_list found = {0};

    scan_processes(NULL, add_link, &all, &(struct error){0});
    add_children(&all, root, &found);
    for (size_t i = 0; i < found.count; i++)
        add_children(&all, found.items[i], &found);
    return found;
}
