/* A library's thread-local variable, found from outside, against where its own code finds it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtimes/tokio/types.h"
#include "target/proc/tls.h"

static const char *folder;

struct host {
    pid_t pid;
    int fd;
};

static struct host start_host(const char *compiler, const char *library)
{
    char *program = xasprintf("%s/tls/host-%s", folder, compiler);
    char *path = xasprintf("%s/tls/%s", folder, library);
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);

    pid_t pid = fork();
    if (pid == 0) {
        dup2(ends[1], STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        _exit(execl(program, program, path, NULL));
    }
    close(ends[1]);
    free(program);
    free(path);
    return (struct host){pid, ends[0]};
}

static uint64_t next_address(struct host host)
{
    char line[256] = "";

    assert_true(read(host.fd, line, sizeof line - 1) > 0);
    assert_memory_equal(line, "0x", 2);
    return strtoull(line, NULL, 16);
}

static const struct module *module_named(const struct process *process, const char *name)
{
    vec_each (module, &process->modules) {
        if (strcmp(strrchr((*module)->path, '/') + 1, name) == 0)
            return *module;
    }
    return NULL;
}

/* `is_lazy`: a thread gets its block only when it first uses it. */
static void assert_found(const char *compiler, const char *library, enum tls_kind kind,
                         bool is_lazy)
{
    struct host host = start_host(compiler, library);
    uint64_t pointer = next_address(host), offset;
    struct process *process = process_open(host.pid, &(struct error){0});
    const struct module *module = module_named(process, library);
    struct tls_slot slot = tls_find(process, module);
    uint64_t before = tls_read_base(process, &slot, pointer);

    assert_int_equal(slot.kind, kind);
    assert_true(elf_file_symbol(module->elf, "variable", &offset));
    assert_int_equal(write(host.fd, "\n", 1), 1);

    uint64_t block = next_address(host) - offset;

    assert_int_equal(tls_read_base(process, &slot, pointer), block);
    assert_int_equal(before, is_lazy ? 0 : block);
    slot = tls_find(process, process_executable(process));
    assert_int_equal(tls_read_base(process, &slot, pointer), pointer);
    close(host.fd);
    waitpid(host.pid, NULL, 0);
    process_close(process);
}

static void each_model_is_followed_under_glibc(void **state)
{
    (void)state;
    assert_found("gcc", "dynamic.so", TLS_MODULE_ID, true);
    assert_found("gcc", "exported.so", TLS_MODULE_ID, true);
    assert_found("gcc", "descriptor.so", TLS_DESCRIPTOR, false);
    assert_found("gcc", "large_descriptor.so", TLS_DESCRIPTOR, true);
    assert_found("gcc", "initial_exec.so", TLS_DISTANCE, false);
}

/* It gives every thread its block at dlopen, and loads no library that needs static TLS. */
static void each_model_is_followed_under_musl(void **state)
{
    (void)state;
    assert_found("musl-gcc", "dynamic.so", TLS_MODULE_ID, false);
    assert_found("musl-gcc", "exported.so", TLS_MODULE_ID, false);
    assert_found("musl-gcc", "large_descriptor.so", TLS_DESCRIPTOR, false);
}

static void a_slot_that_is_not_relocated_yet_leads_nowhere(void **state)
{
    struct process *self = process_open(getpid(), &(struct error){0});
    const uint64_t words[2] = {0};

    (void)state;
    for (enum tls_kind kind = TLS_MODULE_ID; kind <= TLS_DISTANCE; kind++) {
        struct tls_slot slot = {(uintptr_t)words, .kind = kind};

        assert_int_equal(tls_read_base(self, &slot, (uintptr_t)__builtin_thread_pointer()), 0);
    }
    process_close(self);
}

static void assert_tried(const char *library)
{
    char *path = xasprintf("%s/tls/%s", folder, library);
    struct module module = {.elf = elf_file_open(open(path, O_RDONLY))};
    const uint64_t value = 77;
    uint64_t function, offset;
    struct tokio_image image;
    struct emulator emulator;

    assert_true(elf_file_symbol(module.elf, "store", &function));
    assert_true(elf_file_symbol(module.elf, "variable", &offset));
    assert_true(tokio_image_open(&module, &image));
    image.decoder = xcalloc(1, sizeof *image.decoder);
    emulator_begin(&emulator, &image, function);
    emulator.path.registers[X86_DI] = emulator_known(value);
    while (emulator_step(&emulator, 100))
        ;
    assert_int_equal(
        emulator_read(&emulator, EMULATOR_THREAD + TOKIO_BLOCK_OFFSET + offset, 8).bits, value);
    emulator_end(&emulator);
    tokio_decoder_close(image.decoder);
    tokio_image_close(&image);
    elf_file_close(module.elf);
    free(path);
}

static void tokios_emulations_follow_each_model(void **state)
{
    (void)state;
    assert_tried("dynamic.so");
    assert_tried("exported.so");
    assert_tried("descriptor.so");
    assert_tried("initial_exec.so");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_model_is_followed_under_glibc),
        cmocka_unit_test(each_model_is_followed_under_musl),
        cmocka_unit_test(a_slot_that_is_not_relocated_yet_leads_nowhere),
        cmocka_unit_test(tokios_emulations_follow_each_model),
    };

    (void)argc;
    folder = dirname(argv[0]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
