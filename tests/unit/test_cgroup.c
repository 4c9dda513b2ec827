#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "target/cgroup.h"

static char directory[32];

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

/* The directory stands in for both /proc/PID and the root of the mounts. */
static int make_tree(void **state)
{
    (void)state;
    snprintf(directory, sizeof directory, "/tmp/fiberprof-XXXXXX");
    return !mkdtemp(directory) || chdir(directory) || mkdir("c g", 0700) ||
           mkdir("c g/pod", 0700) || mkdir("c g/pod/app", 0700);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int remove_tree(void **state)
{
    (void)state;
    return chdir("/") || nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static long millicores(void)
{
    return (long)(cgroup_cpu_quota(AT_FDCWD, "mountinfo") * 1000);
}

static void the_tightest_v2_quota_of_any_parent_counts(void **state)
{
    (void)state;
    put("cgroup", "0::/pod/app\n");
    put("mountinfo", "30 20 0:26 / c\\040g rw shared:4 - cgroup2 cgroup2 rw\n");
    put("c g/pod/app/cpu.max", "max 100000\n");
    assert_int_equal(millicores(), 0);
    put("c g/pod/cpu.max", "150000 100000\n");
    assert_int_equal(millicores(), 1500);
    put("c g/pod/app/cpu.max", "25000 50000\n");
    assert_int_equal(millicores(), 500);
}

static void a_v1_quota_is_found_below_a_containers_mount(void **state)
{
    (void)state;
    put("cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/pod/app\n0::/\n");
    put("mountinfo", "31 20 0:27 /docker c\\040g rw - cgroup cgroup rw,cpu,cpuacct\n");
    put("c g/pod/app/cpu.cfs_quota_us", "-1\n");
    put("c g/pod/app/cpu.cfs_period_us", "100000\n");
    put("c g/cpu.cfs_quota_us", "25000\n");
    put("c g/cpu.cfs_period_us", "100000\n");
    assert_int_equal(millicores(), 250);
    put("cgroup", "4:cpu,cpuacct:/docker2/pod/app\n");
    assert_int_equal(millicores(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_tightest_v2_quota_of_any_parent_counts, make_tree,
                                        remove_tree),
        cmocka_unit_test_setup_teardown(a_v1_quota_is_found_below_a_containers_mount, make_tree,
                                        remove_tree),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
