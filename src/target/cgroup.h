/* CPU quotas of control groups, v1 and v2. */
#pragma once

/*
 * The tightest quota, in cores, on the cgroup of the process whose /proc directory is `dir` or on
 * any parent that the mounts listed in the file `mountinfo` show. 0 if there is none.
 */
double cgroup_cpu_quota(int dir, const char *mountinfo);
