#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "chain/load.h"
#include "target/proc/root.h"
#include "target/symbols/demangle.h"
#include "target/symbols/symbols.h"

#define JIT 0x10000

static struct process *self;
static struct symbols *symbols;
static char directory[] = "/tmp/fiberprof-test-XXXXXX";
static char *map_path;
static uint64_t call_address;

static void note_caller(struct chain_call *call)
{
    (void)call;
    call_address = (uintptr_t)__builtin_return_address(0) - 1;
}

static struct chain_call run_chain(char *path)
{
    struct chain_call call = {.visit = note_caller};

    chain_load(self, path)(&call);
    return call;
}

static const char *name_at(uint64_t address)
{
    return symbols_find(symbols, address)->frames[0].function;
}

static void assert_inlined_call(const struct symbol *symbol, const struct chain_call *call)
{
    assert_int_equal(symbol->frame_count, 2);
    assert_string_equal(symbol->frames[0].function, "inlined_step");
    assert_int_equal(symbol->frames[0].line, call->inner_line);
    assert_string_equal(symbol->frames[1].function, "descend");
    assert_int_equal(symbol->frames[1].line, call->outer_line);
    assert_non_null(strstr(symbol->frames[0].file, "chain/chain.c"));
    assert_non_null(strstr(symbol->frames[1].file, "chain/chain.c"));
}

static void dwarf_gives_inlined_calls_and_lines(void **state)
{
    (void)state;
    struct chain_call call = run_chain(chain_path("eh_frame.so"));
    assert_inlined_call(symbols_find(symbols, call_address), &call);
}

static void a_stripped_file_is_named_from_its_debuglink(void **state)
{
    (void)state;
    struct chain_call call = run_chain(chain_path("split.so"));
    assert_inlined_call(symbols_find(symbols, call_address), &call);
}

static const char *scratch(const char *name)
{
    static char path[128];

    snprintf(path, sizeof path, "%s/%s", directory, name);
    return path;
}

static void copy_build(const char *build, const char *name)
{
    char *path = chain_path(build);
    int from = open(path, O_RDONLY), to = open(scratch(name), O_WRONLY | O_CREAT, 0700);

    assert_true(sendfile(to, from, NULL, 1 << 20) > 0);
    close(from);
    close(to);
    free(path);
}

static void a_debug_file_of_another_build_is_not_used(void **state)
{
    (void)state;
    copy_build("split.so", "split.so");
    copy_build("debug_frame.so", "split.debug");
    run_chain(xstrdup(scratch("split.so")));
    assert_false(symbols_find(symbols, call_address)->is_known);
    unlink(scratch("split.so"));
    unlink(scratch("split.debug"));
}

static void without_dwarf_the_symbol_table_names_the_function(void **state)
{
    (void)state;
    run_chain(chain_path("pointers.so"));

    const struct symbol *symbol = symbols_find(symbols, call_address);
    assert_int_equal(symbol->frame_count, 1);
    assert_string_equal(symbol->frames[0].function, "descend");
    assert_null(symbol->frames[0].file);
}

static void a_stripped_file_gives_exported_names_and_offsets(void **state)
{
    struct chain_call call = run_chain(chain_path("stripped.so"));
    char expected[64];
    Dl_info info;

    (void)state;
    assert_true(dladdr(call.returns[0], &info));
    snprintf(expected, sizeof expected, "stripped.so+0x%" PRIx64,
             (uintptr_t)call.descend - (uintptr_t)info.dli_fbase);
    assert_string_equal(name_at(call_address), expected);
    assert_string_equal(name_at((uintptr_t)call.returns[0] - 1), "chain_run");
    assert_string_equal(name_at(JIT), "[unknown]+0x10000");
}

static void names_outlive_the_process(void **state)
{
    struct chain_call call = run_chain(chain_path("eh_frame.so"));
    pid_t child = fork();

    (void)state;
    if (child == 0)
        _exit(pause());

    struct process *process = process_open(child, &(struct error){0});
    struct symbols *of_child = process ? symbols_open(process) : NULL;
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_non_null(of_child);
    assert_inlined_call(symbols_find(of_child, call_address), &call);
    symbols_close(of_child);
    process_close(process);
}

static void the_vdso_has_names(void **state)
{
    void *vdso = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD);

    (void)state;
    assert_non_null(vdso);
    assert_string_equal(name_at((uintptr_t)dlsym(vdso, "__vdso_getcpu")), "getcpu");
}

static void kernel_addresses_have_names(void **state)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    uint64_t address = 0;
    char line[1024];

    (void)state;
    while (file && !address && fgets(line, sizeof line, file))
        if (strstr(line, " T vfs_read\n"))
            address = strtoull(line, NULL, 16);
    if (file)
        fclose(file);
    if (!address)
        skip();
    assert_string_equal(name_at(address + 20), "vfs_read");
    assert_true(symbols_find(symbols, address)->is_kernel);
}

static void append_to(const char *path, const char *text)
{
    FILE *file = fopen(path, "ae");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    symbols_refresh(symbols);
}

static void a_perf_map_is_followed_as_it_grows(void **state)
{
    char *long_line = xasprintf("30000 10 %*s30000 10 tail\n", (1 << 16) - 9, "");

    (void)state;
    append_to(map_path, "10000 100 first tier\nnoise\n0x20000 0x10 half writ");
    assert_string_equal(name_at(JIT + 0x90), "first tier");
    assert_false(symbols_find(symbols, JIT + 0x100)->is_known);
    assert_false(symbols_find(symbols, 0x20000)->is_known);

    append_to(map_path, "ten\n");
    append_to(map_path, long_line);
    append_to(map_path, "ff00 180 second tier\n");
    assert_string_equal(name_at(0x20000), "half written");
    assert_false(symbols_find(symbols, 0x30000)->is_known);
    assert_string_equal(name_at(JIT + 0x10), "second tier");
    assert_string_equal(name_at(JIT + 0x90), "first tier");
    unlink(map_path);
    free(long_line);
}

static void a_perf_map_that_is_a_link_is_not_read(void **state)
{
    (void)state;
    assert_int_equal(symlink(scratch("private"), map_path), 0);
    append_to(scratch("private"), "50000 10 private\n");
    assert_false(symbols_find(symbols, 0x50000)->is_known);
    unlink(map_path);
    unlink(scratch("private"));
}

static void only_regular_files_within_the_root_are_opened(void **state)
{
    int root = open(directory, O_PATH);
    char *outside = chain_path("split.so");

    (void)state;
    copy_build("split.so", "inside");
    assert_int_equal(symlink(outside, scratch("link")), 0);
    assert_int_equal(mkfifo(scratch("pipe"), 0600), 0);
    assert_int_equal(root_open_file(root, "/link", 0), -1);
    assert_int_equal(root_open_file(root, "/pipe", 0), -1);
    assert_int_equal(close(root_open_file(root, "/../inside", 0)), 0);
    unlink(scratch("inside"));
    unlink(scratch("link"));
    unlink(scratch("pipe"));
    close(root);
    free(outside);
}

static void links_are_followed_within_the_root(void **state)
{
    static const char *const links[][2] = {
        {"absolute", "/inside"}, {"sub/relative", "../../../absolute"}, {"folder", "/sub/."}};
    int root = open(directory, O_PATH);

    (void)state;
    copy_build("split.so", "inside");
    assert_int_equal(mkdirat(root, "sub", 0700), 0);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        assert_int_equal(symlinkat(links[i][1], root, links[i][0]), 0);
    assert_int_equal(close(root_open_file(root, "/folder//relative", 0)), 0);
    assert_int_equal(close(root_open_file(root, "/folder/../inside", O_NOFOLLOW)), 0);
    assert_int_equal(root_open_file(root, "/folder/relative", O_NOFOLLOW), -1);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        unlinkat(root, links[i][0], 0);
    unlinkat(root, "sub", AT_REMOVEDIR);
    unlinkat(root, "inside", 0);
    close(root);
}

static void a_file_that_is_there_but_cannot_be_opened_is_told_once(void **state)
{
    int root = open(directory, O_PATH);
    FILE *real = stderr;
    char *said;
    size_t size;

    (void)state;
    assert_int_equal(symlinkat("loop", root, "loop"), 0);
    stderr = open_memstream(&said, &size);

    int fds[] = {root_open_file(root, "/absent", 0), root_open_file(root, "/loop", 0),
                 root_open_file(root, "/loop", 0)};
    fclose(stderr);
    stderr = real;
    assert_memory_equal(fds, ((int[]){-1, -1, -1}), sizeof fds);
    assert_ptr_equal(strstr(said, "fiberprof: cannot open /loop: Too many levels"), said);
    assert_ptr_equal(strchr(said, '\n'), said + size - 1);
    unlinkat(root, "loop", 0);
    close(root);
    free(said);
}

static void cpp_and_rust_names_are_demangled(void **state)
{
    static const char *const names[][2] = {
        {"_ZN4pool6Worker3runEi", "pool::Worker::run"},
        {"_ZN5tokio7runtime4task3raw4poll17h0123456789abcdefE", "tokio::runtime::task::raw::poll"},
        {"_RNvNtCs1234_4demo3net5serve", "demo::net::serve"},
        {"main.(*Server).Serve", "main.(*Server).Serve"},
        {"_ZN4pool", "_ZN4pool"},
    };
    char out[64];

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        demangle(names[i][0], out, sizeof out);
        assert_string_equal(out, names[i][1]);
    }
    demangle(names[0][0], out, 8);
    assert_string_equal(out, "pool::W");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dwarf_gives_inlined_calls_and_lines),
        cmocka_unit_test(a_stripped_file_is_named_from_its_debuglink),
        cmocka_unit_test(a_debug_file_of_another_build_is_not_used),
        cmocka_unit_test(without_dwarf_the_symbol_table_names_the_function),
        cmocka_unit_test(a_stripped_file_gives_exported_names_and_offsets),
        cmocka_unit_test(names_outlive_the_process),
        cmocka_unit_test(the_vdso_has_names),
        cmocka_unit_test(kernel_addresses_have_names),
        cmocka_unit_test(a_perf_map_is_followed_as_it_grows),
        cmocka_unit_test(a_perf_map_that_is_a_link_is_not_read),
        cmocka_unit_test(only_regular_files_within_the_root_are_opened),
        cmocka_unit_test(links_are_followed_within_the_root),
        cmocka_unit_test(a_file_that_is_there_but_cannot_be_opened_is_told_once),
        cmocka_unit_test(cpp_and_rust_names_are_demangled),
    };

    if (!mkdtemp(directory))
        return 1;
    map_path = xasprintf("/tmp/perf-%d.map", getpid());
    self = process_open(getpid(), &(struct error){0});
    symbols = symbols_open(self);

    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    symbols_close(symbols);
    process_close(self);
    free(map_path);
    rmdir(directory);
    return failures;
}
