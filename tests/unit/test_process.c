#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target/proc/process.h"
#include "target/proc/root.h"
#include "target/proc/vdso.h"

static const char constant[] = "a constant";
static char variable[] = "a variable";

static struct process *opened(pid_t pid)
{
    struct error error = {0};
    struct process *process = process_open(pid, &error);

    assert_string_equal(error.message, "");
    return process;
}

static void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

static pid_t start_child(bool leaves_main_thread)
{
    pid_t pid = fork();
    pthread_t thread;

    if (pid == 0) {
        alarm(60);
        pthread_create(&thread, NULL, wait_for_ever, NULL);
        if (leaves_main_thread)
            syscall(SYS_exit, 0);
        pause();
    }
    return pid;
}

static void end_child(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static int check_against_loader(struct dl_phdr_info *loaded, size_t size, void *process)
{
    (void)size;
    for (int i = 0; i < loaded->dlpi_phnum && !strstr(loaded->dlpi_name, "vdso"); i++) {
        const Elf64_Phdr *segment = &loaded->dlpi_phdr[i];

        if (segment->p_type != PT_LOAD)
            continue;

        const struct module *module =
            process_module_at(process, loaded->dlpi_addr + segment->p_vaddr + segment->p_memsz - 1);
        assert_non_null(module);
        assert_int_equal(module->bias, loaded->dlpi_addr);
        assert_int_equal(module->is_executable, loaded->dlpi_name[0] == '\0');
    }
    return 0;
}

static void modules_are_where_the_loader_says(void **state)
{
    struct process *process = opened(getpid());

    (void)state;
    dl_iterate_phdr(check_against_loader, process);
    assert_int_equal(process_scan_modules(process), 0);
    assert_null(process_module_at(process, (uintptr_t)__builtin_frame_address(0)));
    process_close(process);
}

static void a_half_mapped_deleted_file_is_placed_and_may_be_truncated(void **state)
{
    if (geteuid() != 0)
        skip(); /* only root can open /proc/PID/map_files */

    struct process *process = opened(getpid());
    const struct module *program = process_module_at(process, (uintptr_t)constant);
    size_t size = program->end - program->start;
    int copy = memfd_create("library", 0);
    uint64_t address;
    char byte;

    (void)state;
    assert_true(sendfile(copy, program->elf->fd, &(off_t){0}, 1 << 30) > 0);
    void *code =
        mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, copy, (off_t)program->file_offset);
    assert_int_equal(process_scan_modules(process), 1);

    const struct module *library = process->modules.items[process->modules.count - 1];
    assert_int_equal(library->bias - program->bias, (uintptr_t)code - program->start);
    assert_string_equal(library->path, "/memfd:library");
    assert_false(library->is_executable);

    munmap(code, size);
    assert_int_equal(ftruncate(copy, 100), 0);
    assert_false(elf_file_symbol(library->elf, "main", &address));
    assert_false(elf_file_read(library->elf, library->start - library->bias + 200, &byte, 1));
    close(copy);
    process_close(process);
}

static void right_after_exec_there_are_the_program_and_its_loader(void **state)
{
    pid_t pid = fork();

    (void)state;
    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    waitpid(pid, NULL, 0);

    struct process *process = opened(pid);
    assert_string_equal(process->command, "true");
    assert_int_equal(process->modules.count, 2);
    vec_each (module, &process->modules)
        assert_int_equal((*module)->is_executable, strcmp(basename((*module)->path), "true") == 0);
    process_close(process);
    end_child(pid);
}

static void a_process_outlives_its_main_thread(void **state)
{
    pid_t pid = start_child(true);
    char path[32], text[32];

    (void)state;
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    while (access(path, F_OK) == 0)
        usleep(1000);

    struct process *process = opened(pid);
    assert_false(process_has_ended(process));
    assert_true(process_module_at(process, (uintptr_t)constant)->is_executable);

    struct module *vdso = vdso_open(process);
    int root = root_open(pid);

    assert_non_null(vdso);
    assert_int_equal(vdso->start, getauxval(AT_SYSINFO_EHDR));
    assert_int_equal(faccessat(root, "proc", F_OK, 0), 0);
    module_free(vdso);
    close(root);
    assert_true(process_read_string(process, (uintptr_t)variable, text, sizeof text));
    assert_string_equal(text, variable);
    process_close(process);
    end_child(pid);
}

static void only_constants_are_read_after_the_end(void **state)
{
    pid_t pid = start_child(false);
    struct process *process = opened(pid);
    char text[8];

    (void)state;
    assert_true(process_cpu_ns(process) >= 0);
    end_child(pid);
    assert_true(process_has_ended(process));
    assert_true(process_cpu_ns(process) == -1);
    assert_true(process_read_string(process, (uintptr_t)constant, text, sizeof text));
    assert_string_equal(text, "a const");
    assert_false(process_read_string(process, (uintptr_t)variable, text, sizeof text));
    assert_false(process_read(process, (uintptr_t)constant, text, 1));
    process_close(process);
}

static void a_zombie_is_no_process(void **state)
{
    pid_t pid = start_child(false);
    struct error error;
    siginfo_t ended;

    (void)state;
    kill(pid, SIGKILL);
    waitid(P_PID, pid, &ended, WEXITED | WNOWAIT);
    assert_null(process_open(pid, &error));
    assert_int_equal(error.status, STATUS_NO_PROCESS);
    end_child(pid);
}

static void *open_own_thread(void *error)
{
    return process_open(gettid(), error);
}

static void a_thread_id_is_answered_with_its_process(void **state)
{
    struct error error = {0};
    pthread_t thread;
    char advice[32];

    (void)state;
    pthread_create(&thread, NULL, open_own_thread, &error);
    pthread_join(thread, NULL);
    snprintf(advice, sizeof advice, "use -p %d", getpid());
    assert_int_equal(error.status, STATUS_NO_PROCESS);
    assert_non_null(strstr(error.message, advice));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modules_are_where_the_loader_says),
        cmocka_unit_test(a_half_mapped_deleted_file_is_placed_and_may_be_truncated),
        cmocka_unit_test(right_after_exec_there_are_the_program_and_its_loader),
        cmocka_unit_test(a_process_outlives_its_main_thread),
        cmocka_unit_test(only_constants_are_read_after_the_end),
        cmocka_unit_test(a_zombie_is_no_process),
        cmocka_unit_test(a_thread_id_is_answered_with_its_process),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
