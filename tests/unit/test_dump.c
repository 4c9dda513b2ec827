#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* cmocka and base/error.h both define this. */
#undef fail

#include <json.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "output/dump/dump_write.h"
#include "target/proc/gather.h"

#define PAGE ((size_t)4096)

static void add(struct dump *dump, uint64_t id, const char *name, int line)
{
    struct dump_traits traits = {
        .name = dump_text(dump, name),
        .reason = dump_text(dump, name),
        .phase = PHASE_LOCK,
        .frame_count = 1,
        .frames = {dump_frame(dump, name, name, line)},
    };

    dump_add_fiber(dump, (struct dump_fiber){.id = id}, &traits);
}

static void fibers_are_bunched_only_if_their_stacks_are_equal(void **state)
{
    struct dump dump = {0};

    (void)state;
    add(&dump, 1, "wait", 10);
    add(&dump, 3, "wait", 20);
    add(&dump, 2, "wait", 20);
    dump_finish(&dump);
    assert_int_equal(dump.clusters.count, 2);
    assert_int_equal(dump.clusters.items[0].count, 2);
    assert_int_equal(dump.clusters.items[0].fibers[0].id, 2);
    assert_int_equal(dump.clusters.items[0].fibers[1].id, 3);
    assert_int_equal(dump.clusters.items[1].fibers[0].id, 1);
    dump_release(&dump);
}

static void names_can_neither_steer_a_terminal_nor_break_json(void **state)
{
    static const char name[] = "a\033[2J\n\"\\\xff";
    struct dump dump = {.command = name, .runtime = "any", .runtime_version = name};
    char *text, *json;
    size_t size;

    (void)state;
    add(&dump, UINT64_MAX, name, 1);
    *vec_push(&dump.workers) = (struct dump_worker){1, name, UINT64_MAX, UNKNOWN, NULL};
    dump_finish(&dump);

    FILE *out = open_memstream(&text, &size);
    dump_write_text(out, &dump, 0, false);
    fclose(out);
    assert_null(strpbrk(text, "\033\xff"));
    assert_null(strstr(text, "\n\""));

    out = open_memstream(&json, &size);
    dump_write_json(out, &dump, 0);
    fclose(out);
    assert_ptr_equal(strchr(json, '\n'), json + size - 1);

    json_object *root = json_tokener_parse(json), *value;
    assert_int_equal(json_pointer_get(root, "/fibers/0/stack/0/file", &value), 0);
    assert_string_equal(json_object_get_string(value), "a\033[2J\n\"\\\xef\xbf\xbd");
    assert_int_equal(json_pointer_get(root, "/workers/0/fiber", &value), 0);
    assert_string_equal(json_object_get_string(value), "18446744073709551615");
    json_object_put(root);
    free(text);
    free(json);
    dump_release(&dump);
}

static void a_bad_piece_spoils_none_of_its_neighbours(void **state)
{
    struct error error;
    struct process *process = process_open(getpid(), &error);
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t base = (uintptr_t)pages;
    char out[5][4];
    struct piece pieces[] = {
        {base + 2 * PAGE, 4, out[0], false}, {base + PAGE, 4, out[1], true},
        {base + 2, 4, out[2], false},        {base, 4, out[3], false},
        {UINT64_MAX - 1, 4, out[4], true},
    };

    (void)state;
    memcpy(pages, "abcdef", sizeof "abcdef");
    memcpy(pages + 2 * PAGE, "wxyz", sizeof "wxyz");
    munmap(pages + PAGE, PAGE);
    gather(process, pieces, ARRAY_SIZE(pieces));
    assert_true(pieces[0].is_read && pieces[2].is_read && pieces[3].is_read);
    assert_false(pieces[1].is_read || pieces[4].is_read);
    assert_memory_equal(out[0], "wxyz", 4);
    assert_memory_equal(out[2], "cdef", 4);
    assert_memory_equal(out[3], "abcd", 4);
    munmap(pages, 3 * PAGE);
    process_close(process);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fibers_are_bunched_only_if_their_stacks_are_equal),
        cmocka_unit_test(names_can_neither_steer_a_terminal_nor_break_json),
        cmocka_unit_test(a_bad_piece_spoils_none_of_its_neighbours),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
