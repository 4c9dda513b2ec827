#include "target/cgroup.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "target/procfs.h"

struct cpu_cgroup {
    char *path; /* from the root of its hierarchy */
    bool is_v1;
};

static bool lists_cpu(char *list)
{
    for (const char *item; (item = strsep(&list, ",\n"));)
        if (strcmp(item, "cpu") == 0)
            return true;
    return false;
}

/* Lines are ID:CONTROLLERS:PATH. The v2 line has none, and counts only if no v1 line has "cpu". */
static struct cpu_cgroup find_cgroup(int dir)
{
    struct cpu_cgroup cgroup = {0};
    FILE *file = procfs_fopen(dir, "cgroup");
    char *line = NULL;
    size_t capacity = 0;

    if (!file)
        return cgroup;
    while (!cgroup.is_v1 && getline(&line, &capacity, file) > 0) {
        char *rest = line;

        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest || (controllers[0] && !lists_cpu(controllers)))
            continue;
        free(cgroup.path);
        cgroup.path = xstrdup(strsep(&rest, "\n"));
        cgroup.is_v1 = controllers[0] != '\0';
    }
    free(line);
    fclose(file);
    return cgroup;
}

/* mountinfo writes spaces and the like as \ooo. */
static void unescape(char *text)
{
    for (const char *from = text; (*text = *from++); text++) {
        if (*text == '\\' && strspn(from, "01234567") >= 3) {
            *text = (char)((from[0] - '0') << 6 | (from[1] - '0') << 3 | (from[2] - '0'));
            from += 3;
        }
    }
}

static void read_setting(const char *directory, const char *name, char *out, size_t size)
{
    char *path = xasprintf("%s/%s", directory, name);

    procfs_read(AT_FDCWD, path, out, size);
    free(path);
}

/* No quota is "-1" in v1 and "max" in v2. */
static double own_quota(const char *directory, bool is_v1)
{
    char text[64];
    char *period = text;

    read_setting(directory, is_v1 ? "cpu.cfs_quota_us" : "cpu.max", text, sizeof text);
    long long quota_us = strtoll(text, &period, 10);
    if (is_v1) {
        read_setting(directory, "cpu.cfs_period_us", text, sizeof text);
        period = text;
    }
    long long period_us = strtoll(period, NULL, 10);
    return quota_us > 0 && period_us > 0 ? (double)quota_us / (double)period_us : 0;
}

static double tighter(double a, double b)
{
    return a > 0 && (b <= 0 || a < b) ? a : b;
}

static double quota_up_to(const char *mount_point, const char *below, bool is_v1)
{
    char *directory = xasprintf("%s%s", mount_point, below);
    double cores = own_quota(directory, is_v1);

    for (char *slash; (slash = strrchr(directory + strlen(mount_point), '/'));) {
        *slash = '\0';
        cores = tighter(cores, own_quota(directory, is_v1));
    }
    free(directory);
    return cores;
}

/* ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS... - TYPE SOURCE CONTROLLERS */
static double quota_in_mount(char *line, const struct cpu_cgroup *cgroup)
{
    const char *type = cgroup->is_v1 ? " - cgroup " : " - cgroup2 ";

    if (!strstr(line, type) || (cgroup->is_v1 && !lists_cpu(strrchr(line, ' ') + 1)))
        return 0;
    for (int i = 0; i < 3; i++)
        strsep(&line, " ");

    char *root = strsep(&line, " ");
    char *mount_point = strsep(&line, " ");
    if (!mount_point)
        return 0;
    unescape(root);
    unescape(mount_point);

    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(cgroup->path, root, length) != 0)
        return 0;

    /* A path that climbs is outside our cgroup namespace, so this mount does not show it. */
    const char *below = cgroup->path + length;
    if ((below[0] && below[0] != '/') || strncmp(below, "/..", 3) == 0)
        return 0;
    return quota_up_to(mount_point, below, cgroup->is_v1);
}

double cgroup_cpu_quota(int dir, const char *mountinfo)
{
    struct cpu_cgroup cgroup = find_cgroup(dir);
    FILE *mounts = cgroup.path ? procfs_fopen(AT_FDCWD, mountinfo) : NULL;
    char *line = NULL;
    size_t capacity = 0;
    double cores = 0;

    if (mounts) {
        while (getline(&line, &capacity, mounts) > 0)
            cores = tighter(cores, quota_in_mount(line, &cgroup));
        fclose(mounts);
    }
    free(line);
    free(cgroup.path);
    return cores;
}
