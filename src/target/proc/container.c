#include "target/proc/container.h"

#include <dirent.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "target/proc/procfs.h"

#define HEX "0123456789abcdef"
#define ID_LENGTH 64
#define UID_LENGTH 36
#define STATIC_UID_LENGTH 32 /* a static pod's uid is a hash */
#define LINES_MAX 4096

/* "ID", "ENGINE-ID.scope", or "SLICE:ENGINE:ID" where containerd and systemd both manage. */
static void parse_id(struct container *container, const char *part)
{
    size_t length = strlen(part) - (text_ends_with(part, ".scope") ? strlen(".scope") : 0);

    /* conmon watches a container of CRI-O's or Podman's from outside. */
    if (length < ID_LENGTH || strstr(part, "conmon-"))
        return;

    const char *id = part + length - ID_LENGTH;
    if (strspn(id, HEX) == ID_LENGTH && (id == part || id[-1] == '-' || id[-1] == ':'))
        memcpy(container->id, id, ID_LENGTH);
}

/* In the names of its slices, systemd writes each "-" of a pod's uid as "_". */
static bool parse_uid(struct container *container, const char *text)
{
    size_t length = strspn(text, HEX "-_");

    if (length != UID_LENGTH && length != STATIC_UID_LENGTH)
        return false;
    for (size_t i = 0; i < length; i++)
        container->pod_uid[i] = (char)(text[i] == '_' ? '-' : text[i]);
    container->pod_uid[length] = '\0';
    return true;
}

/* "podUID" or "kubepods-CLASS-podUID.slice". Where containers nest, the innermost counts. */
static void parse_path(struct container *container, char *path)
{
    for (const char *part; (part = strsep(&path, "/\n"));) {
        const char *pod = strncmp(part, "pod", 3) == 0 ? part : strstr(part, "-pod");

        if (pod && parse_uid(container, pod + (pod[0] == '-') + strlen("pod")))
            container->id[0] = '\0';
        parse_id(container, part);
    }
}

/* Lines are ID:CONTROLLERS:PATH. With v1, some hierarchies leave a container at their root. */
void container_read_cgroups(struct container *container, FILE *cgroups)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    for (int i = 0; i < LINES_MAX && !container->id[0] && getline(&line, &capacity, cgroups) > 0;
         i++) {
        char *path = line;

        strsep(&path, ":");
        strsep(&path, ":");
        parse_path(container, path);
    }
}

/* The source of a container's /etc/hosts is ".../UID/etc-hosts" in a pod. Else it is
 * ".../ID/hosts" with Docker, and ".../ID/userdata/hosts" with Podman. */
static void parse_hosts_source(struct container *container, char *source)
{
    struct container found = {0};
    const char *parent = "";

    for (const char *part; (part = strsep(&source, "/")); parent = part) {
        if (strcmp(part, "etc-hosts") == 0)
            parse_uid(&found, parent);
        else if (strcmp(parent, "containers") == 0 || strcmp(parent, "overlay-containers") == 0)
            parse_id(&found, part);
    }
    if (!container->id[0])
        memcpy(container->id, found.id, sizeof found.id);
    if (!container->pod_uid[0])
        memcpy(container->pod_uid, found.pod_uid, sizeof found.pod_uid);
}

/* For when we are in a container too, and its cgroup namespace hides a part of the path. Lines
 * are ID PARENT DEVICE SOURCE MOUNT_POINT and more. */
void container_read_mounts(struct container *container, FILE *mountinfo)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    for (int i = 0; i < LINES_MAX && getline(&line, &capacity, mountinfo) > 0; i++) {
        char *rest = line;

        for (int field = 0; field < 3; field++)
            strsep(&rest, " ");

        char *source = strsep(&rest, " ");
        const char *mount_point = strsep(&rest, " ");
        if (mount_point && strcmp(mount_point, "/etc/hosts") == 0)
            parse_hosts_source(container, source);
    }
}

void container_name_pod(struct container *container, const char *pod_logs)
{
    DIR *pods = container->pod_uid[0] ? opendir(pod_logs) : NULL;

    if (!pods)
        return;
    for (const struct dirent *entry; !container->pod_name[0] && (entry = readdir(pods));) {
        struct container pod = *container;
        int uid_at = 0;

        if (sscanf(entry->d_name, "%63[a-z0-9-]_%253[a-z0-9.-]_%n", pod.pod_namespace, pod.pod_name,
                   &uid_at) == 2 &&
            uid_at > 0 && strcmp(entry->d_name + uid_at, pod.pod_uid) == 0)
            *container = pod;
    }
    closedir(pods);
}

static void read_file(struct container *container, int dir, const char *name,
                      void (*parse)(struct container *container, FILE *file))
{
    FILE *file = procfs_fopen(dir, name);

    if (!file)
        return;
    parse(container, file);
    fclose(file);
}

struct container container_of(int dir)
{
    struct container container = {0};

    read_file(&container, dir, "cgroup", container_read_cgroups);
    if (!container.pod_uid[0])
        read_file(&container, dir, "mountinfo", container_read_mounts);
    container_name_pod(&container, CONTAINER_POD_LOGS);
    return container;
}
