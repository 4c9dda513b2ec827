/* The container and the Kubernetes pod of a process, from files alone: no daemon is asked. */
#pragma once

#include <stdio.h>

/* Where the kubelet keeps a directory NAMESPACE_NAME_UID for each pod of its node. */
#define CONTAINER_POD_LOGS "/var/log/pods"
/* As many digits of an id as Docker and crictl show. */
#define CONTAINER_SHORT_ID 12

/* Each is "" if there is none or it cannot be known. They hold only a-z, 0-9, "-" and ".". */
struct container {
    char id[65];
    char pod_uid[37];
    char pod_name[254];
    char pod_namespace[64];
};

/* Of the process whose /proc directory is `dir`; see procfs_open_live(). */
struct container container_of(int dir);

/* The steps of container_of(), in order. Each fills only the members that are still empty. */
void container_read_cgroups(struct container *container, FILE *cgroups);
void container_read_mounts(struct container *container, FILE *mountinfo);
void container_name_pod(struct container *container, const char *pod_logs);
