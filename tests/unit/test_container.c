#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "target/proc/container.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define NODE "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define UID "2c48913c-b29f-11e7-9350-020968147796"
#define UID_ "2c48913c_b29f_11e7_9350_020968147796"
#define HASH "8dc7392ffeee7cf9ac30dda5e5775176"

struct sample {
    const char *text, *id, *pod_uid;
};

static void check(const struct sample *samples, size_t count,
                  void (*parse)(struct container *container, FILE *file))
{
    for (size_t i = 0; i < count; i++) {
        FILE *file = fmemopen((void *)samples[i].text, strlen(samples[i].text), "r");
        struct container container = {0};

        parse(&container, file);
        fclose(file);
        if (strcmp(container.id, samples[i].id) != 0 ||
            strcmp(container.pod_uid, samples[i].pod_uid) != 0)
            fail_msg("%s gave '%s' in '%s'", samples[i].text, container.id, container.pod_uid);
    }
}

static void each_engine_has_its_cgroup_path(void **state)
{
    static const struct sample samples[] = {
        {"0::/docker/" ID "\n", ID, ""},
        {"0::/system.slice/docker-" ID ".scope\n", ID, ""},
        {"13:rdma:/\n12:cpu,cpuacct:/docker/" ID "\n0::/system.slice/containerd.service\n", ID, ""},
        {"0::/machine.slice/libpod-" ID ".scope/container\n", ID, ""},
        {"0::/machine.slice/machine-libpod_pod_" NODE ".slice/libpod-" ID ".scope\n", ID, ""},
        {"0::/libpod_parent/libpod-" ID "\n", ID, ""},
        {"4:memory:/kubepods/burstable/pod" UID "/" ID "\n", ID, UID},
        {"0::/kubepods/pod" HASH "/crio-" ID "\n", ID, HASH},
        {"0::/kubepods.slice/kubepods-pod" UID_ ".slice/crio-" ID ".scope\n", ID, UID},
        {"0::/../../kubepods-besteffort-pod" UID_ ".slice/cri-containerd-" ID ".scope\n", ID, UID},
        {"1:name=systemd:/system.slice/containerd.service/kubepods-burstable-pod" UID_
         ".slice:cri-containerd:" ID "\n",
         ID, UID},
        {"0::/docker/" NODE "/kubelet/kubepods/pod" UID "/" ID "\n", ID, UID},
        {"0::/docker/" NODE "/kubepods/pod" UID "/crio-conmon-" ID ".scope\n", "", UID},
        {"0::/machine.slice/libpod-conmon-" ID ".scope\n", "", ""},
        {"0::/user.slice/user-1000.slice/podman-4121.scope\n", "", ""},
        {"0::/docker/" ID "0\n", "", ""},
        {"0::/\n", "", ""},
        {"nonsense", "", ""},
    };

    (void)state;
    check(samples, ARRAY_SIZE(samples), container_read_cgroups);
}

static void only_the_mount_on_etc_hosts_tells(void **state)
{
    static const struct sample samples[] = {
        {"7 6 8:1 /var/lib/docker/containers/" ID "/hosts /etc/hosts rw - ext4 a rw\n", ID, ""},
        {"7 6 0:9 /overlay-containers/" ID "/userdata/hosts /etc/hosts rw - tmpfs a rw\n", ID, ""},
        {"7 6 8:1 /var/lib/kubelet/pods/" UID "/etc-hosts /etc/hosts rw - ext4 a rw\n", "", UID},
        {"7 6 8:1 /var/lib/docker/containers/" ID "/hosts /mnt rw - ext4 a rw\n", "", ""},
        {"7 6 8:1 /volumes/" ID "/hosts /etc/hosts rw - ext4 a rw\n", "", ""},
        {"7 6\n", "", ""},
    };

    (void)state;
    check(samples, ARRAY_SIZE(samples), container_read_mounts);
}

static void a_pod_is_named_by_its_log_directory(void **state)
{
    static const char *const pods[] = {"other_pod_" HASH "0", "shop_cart-7d.x_" UID, "_" HASH};
    struct container known = {.pod_uid = UID}, unknown = {.pod_uid = HASH};
    char logs[] = "/tmp/fiberprof-XXXXXX";

    (void)state;
    assert_true(mkdtemp(logs) && chdir(logs) == 0);
    for (size_t i = 0; i < ARRAY_SIZE(pods); i++)
        mkdir(pods[i], 0700);
    container_name_pod(&known, logs);
    container_name_pod(&unknown, logs);
    for (size_t i = 0; i < ARRAY_SIZE(pods); i++)
        rmdir(pods[i]);
    rmdir(logs);
    assert_string_equal(known.pod_namespace, "shop");
    assert_string_equal(known.pod_name, "cart-7d.x");
    assert_string_equal(unknown.pod_namespace, "");
    assert_string_equal(unknown.pod_name, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_engine_has_its_cgroup_path),
        cmocka_unit_test(only_the_mount_on_etc_hosts_tells),
        cmocka_unit_test(a_pod_is_named_by_its_log_directory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
