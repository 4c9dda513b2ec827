#include <bpf/btf.h>
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

#include "capture/kernel/host.h"
#include "capture/kernel/kernel_types.h"

static const struct btf_type *struct_named(const struct btf *btf, const char *name)
{
    int id = btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT);

    assert_true(id > 0);
    return btf__type_by_id(btf, id);
}

static void assert_same_layout(const struct btf *part, const struct btf *whole, const char *name)
{
    const struct btf_type *copy = struct_named(part, name), *real = struct_named(whole, name);

    assert_int_equal(copy->size, real->size);
    assert_int_equal(btf_vlen(copy), btf_vlen(real));
    for (int i = 0; i < btf_vlen(real); i++) {
        const struct btf_member *ours = btf_members(copy) + i, *theirs = btf_members(real) + i;

        assert_string_equal(btf__name_by_offset(part, ours->name_off),
                            btf__name_by_offset(whole, theirs->name_off));
        assert_int_equal(btf_member_bit_offset(copy, i), btf_member_bit_offset(real, i));
        assert_int_equal(btf_member_bitfield_size(copy, i), btf_member_bitfield_size(real, i));
        assert_int_equal(btf__resolve_size(part, ours->type),
                         btf__resolve_size(whole, theirs->type));
    }
}

/* libbpf's own reading of the whole file is the reference. */
static void a_struct_known_only_by_a_flavor_has_the_kernels_layout(void **state)
{
    static const char hook[] = "btf_trace_sched_switch";
    struct intern hooks = {0};
    uint32_t id = 0;
    char path[32];

    (void)state;
    if (access(KERNEL_BTF, R_OK) < 0)
        skip();

    struct btf *whole = btf__parse_raw(KERNEL_BTF), *own = btf__new_empty();
    int fd = memfd_create("btf", 0);

    btf__add_struct(own, "task_struct___ours", 0);
    intern_add(&hooks, hook, strlen(hook));
    assert_int_equal(kernel_types_extract(own, fd, &hooks, &id), 0);
    assert_int_equal(id, btf__find_by_name_kind(whole, hook, BTF_KIND_TYPEDEF));

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct btf *part = btf__parse_raw(path);
    assert_same_layout(part, whole, "task_struct");
    assert_same_layout(part, whole, "sched_entity");
    btf__free(part);
    btf__free(own);
    btf__free(whole);
    intern_clear(&hooks);
    close(fd);
}

static void a_lack_of_descriptors_is_given_as_the_cause(void **state)
{
    struct btf *own = btf__new_empty();
    struct rlimit limit;

    (void)state;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    int result = kernel_types_extract(own, -1, &(struct intern){0}, NULL);
    setrlimit(RLIMIT_NOFILE, &limit);
    btf__free(own);
    assert_int_equal(result, -EMFILE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_struct_known_only_by_a_flavor_has_the_kernels_layout),
        cmocka_unit_test(a_lack_of_descriptors_is_given_as_the_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
