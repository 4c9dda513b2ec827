#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <fiberprof/probes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtimes/runtime.h"
#include "runtimes/usdt/notes.h"

#define STRINGS "fiberprof\0run\0008@%rax 8@$0"

struct raw_note {
    Elf64_Nhdr header;
    char owner[8];
    uint64_t site, base, semaphore;
    char strings[(sizeof STRINGS + 3) / 4 * 4];
} __attribute__((packed));

static const struct raw_note sample = {
    .header = {.n_namesz = 8, .n_descsz = 24 + sizeof STRINGS, .n_type = 3},
    .owner = "stapsdt",
    .site = 0x1100,
    .base = 0x2000,
    .semaphore = 0x4000,
    .strings = STRINGS,
};

/* Through a copy of the exact size, so that the sanitizer sees a read past its end. */
static bool parse(const void *bytes, size_t size, uint64_t base, struct usdt_notes *notes)
{
    return usdt_notes_parse(memcpy(xcalloc(size, 1), bytes, size), size, base, notes);
}

static void notes_of_other_kinds_are_passed_over(void **state)
{
    struct raw_note raw[] = {sample, sample, sample};
    struct usdt_notes notes;

    (void)state;
    raw[0].header.n_type = 1;
    raw[1].owner[0] = 'x';
    assert_true(parse(raw, sizeof raw, 0x2000, &notes));
    assert_int_equal(notes.list.count, 1);
    assert_string_equal(notes.list.items[0].provider, "fiberprof");
    assert_string_equal(notes.list.items[0].name, "run");
    assert_string_equal(notes.list.items[0].operands, "8@%rax 8@$0");
    assert_int_equal(notes.list.items[0].address, 0x1100);
    usdt_notes_free(&notes);
}

static void addresses_follow_a_prelinked_base(void **state)
{
    struct raw_note raw[] = {sample, sample};
    struct usdt_notes notes;

    (void)state;
    raw[1].semaphore = 0;
    assert_true(parse(raw, sizeof raw, 0x72000, &notes));
    assert_int_equal(notes.list.items[0].address, 0x71100);
    assert_int_equal(notes.list.items[0].semaphore, 0x74000);
    assert_int_equal(notes.list.items[1].semaphore, 0);
    usdt_notes_free(&notes);
}

static void a_note_cut_at_any_byte_is_damaged(void **state)
{
    struct usdt_notes notes;

    (void)state;
    for (size_t size = 1; size < offsetof(struct raw_note, strings) + sizeof STRINGS; size++) {
        assert_false(parse(&sample, size, 0, &notes));
        assert_int_equal(notes.list.count, 0);
        usdt_notes_free(&notes);
    }
}

static void a_note_with_false_lengths_is_damaged(void **state)
{
    struct raw_note raw[] = {sample, sample, sample, sample};
    struct usdt_notes notes;

    (void)state;
    raw[0].header.n_namesz = UINT32_MAX;
    raw[1].header.n_descsz = UINT32_MAX;
    raw[2].header.n_descsz = 8;
    raw[3].header.n_descsz--;
    for (size_t i = 0; i < ARRAY_SIZE(raw); i++) {
        assert_false(parse(&raw[i], sizeof raw[i], 0, &notes));
        usdt_notes_free(&notes);
    }
}

static void this_programs_probes_and_record_are_found(void **state)
{
    static const char name[] = "tester";
    struct error error;
    struct process *process = process_open(getpid(), &error);
    struct runtime *runtime;
    struct usdt_published record;
    int64_t offset;

    (void)state;
    FIBERPROF_ALLOC(8);
    FIBERPROF_STEAL(42, 1);
    FIBERPROF_RUN(42, name);
    assert_int_equal(runtime_open_as(&usdt_adapter, process, NULL, &(struct runtime_options){0},
                                     &runtime, &error),
                     OPEN_DONE);
    assert_int_equal(runtime->abilities,
                     SHOWS_STEALS | SHOWS_CURRENT_FIBER | SHOWS_WORKER_COUNTS | REUSES_IDS);
    assert_int_equal(runtime->sites.count, 3);
    vec_each (site, &runtime->sites)
        assert_int_equal(site->is_rare,
                         runtime->config.usdt.specs[site->cookie].probe == USDT_STEAL);

    assert_true(process_read(process, runtime->config.usdt.beacons[0], &offset, sizeof offset));
    memcpy(&record, (char *)__builtin_thread_pointer() + offset, sizeof record);
    FIBERPROF_STOP(42, FIBERPROF_STOP_EXIT);
    assert_int_equal(record.fiber, 42);
    assert_int_equal(record.name, (uintptr_t)name);
    assert_int_equal(record.slices, 1);
    assert_int_equal(record.steals, 1);

    runtime_close(runtime);
    process_close(process);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(notes_of_other_kinds_are_passed_over),
        cmocka_unit_test(addresses_follow_a_prelinked_base),
        cmocka_unit_test(a_note_cut_at_any_byte_is_damaged),
        cmocka_unit_test(a_note_with_false_lengths_is_damaged),
        cmocka_unit_test(this_programs_probes_and_record_are_found),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
