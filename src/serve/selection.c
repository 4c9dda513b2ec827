#include "serve/selection.h"

#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"
#include "target/proc/procfs.h"

#define TEXT_SIZE 16384
#define CGROUP_MOUNT "/sys/fs/cgroup"

bool selection_matches_name(const char *pattern, const char *command, const char *command_line)
{
    /* The kernel cuts a command to 15 bytes. */
    AUTO_FREE char *program = xasprintf("%.*s", (int)strcspn(command_line, " "), command_line);
    const char *slash = strrchr(program, '/');

    return fnmatch(pattern, command, 0) == 0 ||
           fnmatch(pattern, slash ? slash + 1 : program, 0) == 0 ||
           fnmatch(pattern, command_line, 0) == 0;
}

/* What follows `folder` in `path`, or NULL if that is not where the path begins. */
static const char *below(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    while (length > 0 && folder[length - 1] == '/')
        length--;
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/')
               ? path + length
               : NULL;
}

/* A line is "ID:CONTROLLERS:PATH". With cgroup v1, each hierarchy has a folder under the mount. */
static bool matches_line(const char *path, char *line)
{
    const char *mounted = below(path, CGROUP_MOUNT);

    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line)
        return false;
    if (!mounted || !mounted[strspn(mounted, "/")])
        return below(line, mounted ?: path) != NULL;

    const char *equals = strchr(controllers, '=');
    const char *name = equals ? equals + 1 : *controllers ? controllers : "unified";
    AUTO_FREE char *folder = xasprintf("/%s", name);
    const char *inner = below(mounted, folder);
    return inner ? below(line, inner) != NULL : !*controllers && below(line, mounted);
}

bool selection_matches_cgroup(const char *path, const char *cgroups)
{
    AUTO_FREE char *lines = xstrdup(cgroups);
    bool matches = false;

    for (char *rest = lines; rest && !matches;)
        matches = matches_line(path, strsep(&rest, "\n"));
    return matches;
}

bool selection_takes(const struct selection *selection, const struct scanned *process)
{
    char text[TEXT_SIZE];

    if (selection->cgroups.count)
        procfs_read(process->dir, "cgroup", text, sizeof text);
    for (size_t i = 0; i < selection->cgroups.count; i++) {
        if (selection_matches_cgroup(selection->cgroups.items[i], text))
            return true;
    }
    if (selection->names.count)
        scan_read_command_line(process, text, sizeof text);
    for (size_t i = 0; i < selection->names.count; i++) {
        if (selection_matches_name(selection->names.items[i], process->command, text))
            return true;
    }
    return false;
}
