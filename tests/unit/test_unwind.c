#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include "chain/load.h"
#include "target/unwind/frame_rules.h"
#include "target/unwind/unwind.h"

#define MAX_DEPTH 128
#define DEEP 40

static struct process *self;
static struct unwinder *unwinder;

/* What a sample would hold. */
static struct unwind_input sample;
static char stack_copy[1 << 16];
static uint64_t chain[MAX_DEPTH];
static uint64_t found[MAX_DEPTH];

static void capture(const ucontext_t *context)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    uint64_t link[2] = {registers[REG_RBP]};

    sample = (struct unwind_input){.ip = registers[REG_RIP],
                                   .sp = registers[REG_RSP],
                                   .fp = registers[REG_RBP],
                                   .stack = stack_copy,
                                   .stack_size = sizeof stack_copy,
                                   .chain = chain};
    while (!process_read(self, sample.sp, stack_copy, sample.stack_size))
        sample.stack_size -= 256;
    while (sample.chain_count < MAX_DEPTH && process_read(self, link[0], link, sizeof link))
        chain[sample.chain_count++] = link[1];
}

static void capture_here(struct chain_call *call)
{
    static ucontext_t context;

    (void)call;
    getcontext(&context);
    capture(&context);
}

static void capture_on_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    capture(context);
}

/* Like memcpy, it sets up no frame. */
void frameless_leaf(struct chain_call *call);
__asm__(".text\nframeless_leaf: .cfi_startproc\nint3\nret\n.cfi_endproc");

static void on_trap(void (*handler)(int, siginfo_t *, void *))
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
}

static struct chain_call sample_chain(const char *build, int depth)
{
    struct chain_call call = {.depth = depth, .visit = frameless_leaf};

    on_trap(capture_on_signal);
    chain_load(self, chain_path(build))(&call);
    return call;
}

static struct unwind_result unwind_with(size_t copy_bytes)
{
    sample.stack_size = MIN(sample.stack_size, copy_bytes);
    return unwind(unwinder, &sample, found, MAX_DEPTH);
}

/* After the leaf and the innermost descend() come the return addresses that the chain noted. */
static void assert_chain_found(const struct chain_call *call, struct unwind_result result)
{
    assert_true(result.count >= (size_t)call->depth + 3);
    for (int i = 0; i <= call->depth; i++)
        assert_int_equal(found[2 + i] + 1, (uintptr_t)call->returns[i]);
}

static void code_without_frame_pointers_is_unwound_to_the_start(void **state)
{
    static const char *const builds[] = {"eh_frame.so", "debug_frame.so", "stripped.so"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
        struct chain_call call = sample_chain(builds[i], 5);
        struct unwind_result result = unwind_with(sizeof stack_copy);

        assert_chain_found(&call, result);
        assert_false(result.is_truncated);
        assert_string_equal(basename(process_module_at(self, found[result.count - 1])->path),
                            "libc.so.6");
        assert_true(process_module_at(self, found[result.count - 2])->is_executable);
    }
}

static void a_stack_deeper_than_the_copy_is_marked_truncated(void **state)
{
    (void)state;
    struct chain_call call = sample_chain("eh_frame.so", DEEP);
    struct unwind_result result = unwind_with(UNWIND_COPY_LIBRARY);

    assert_true(result.is_truncated);
    assert_in_range(result.count, 5, 10);
    call.depth = (int)result.count - 3;
    assert_chain_found(&call, result);
}

static void frame_pointers_continue_beyond_the_copy_and_a_leaf_keeps_its_caller(void **state)
{
    static const char *const builds[] = {"pointers.so", "no_rules.so"};
    static const size_t copies[] = {UNWIND_COPY_LEAF, UNWIND_COPY_LIBRARY};

    (void)state;
    for (size_t i = 0; i < 4; i++) {
        struct chain_call call = sample_chain(builds[i / 2], DEEP);
        assert_chain_found(&call, unwind_with(copies[i % 2]));
    }
}

/* Code with no unwind rules, such as libgcc's helpers and the linkage table that LLD writes. */
chain_function bare_leaf, bare_stub, bare_frame;
__asm__(".text\n"
        "bare_leaf: int3\nxor %eax, %eax\njne 1f\n1: ret\n"
        "bare_stub: int3\njmp *2f(%rip)\n"
        "bare_frame: push %rbp\nmov %rsp, %rbp\nlea 1b(%rip), %rax\npush %rax\n"
        "int3\nleave\nret\n"
        ".data\n2: .quad 1b\n.text");

static void a_leaf_without_rules_keeps_its_callers(void **state)
{
    static const char *const builds[] = {"eh_frame.so", "pointers.so"};
    chain_function *const leaves[] = {bare_leaf, bare_stub, bare_frame};

    (void)state;
    on_trap(capture_on_signal);
    for (size_t i = 0; i < ARRAY_SIZE(builds) * ARRAY_SIZE(leaves); i++) {
        struct chain_call call = {.depth = 5, .visit = leaves[i / ARRAY_SIZE(builds)]};

        chain_load(self, chain_path(builds[i % ARRAY_SIZE(builds)]))(&call);

        struct unwind_result result = unwind_with(sizeof stack_copy);
        assert_chain_found(&call, result);
        assert_false(result.is_truncated);
    }
}

static void with_no_copy_the_stack_is_the_chain(void **state)
{
    (void)state;
    struct chain_call call = sample_chain("pointers.so", 3);

    assert_true(unwind_with(0).count >= 5);
    for (int i = 0; i <= call.depth; i++)
        assert_int_equal(found[1 + i] + 1, (uintptr_t)call.returns[i]);
}

/* The stack according to the compiler's own unwinder, from the frame at `ip` outwards. */
struct reference {
    uint64_t ip;
    uint64_t addresses[MAX_DEPTH];
    size_t count;
};

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument)
{
    struct reference *reference = argument;
    int is_interrupted;
    uint64_t ip = _Unwind_GetIPInfo(context, &is_interrupted);

    if (ip && (reference->count || ip == reference->ip) && reference->count < MAX_DEPTH)
        reference->addresses[reference->count++] = ip - !is_interrupted;
    return _URC_NO_REASON;
}

static int steps, wrong_steps;

static void check_step(int number, siginfo_t *info, void *context)
{
    capture_on_signal(number, info, context);

    struct reference reference = {.ip = sample.ip};
    struct unwind_result result = unwind_with(sizeof stack_copy);
    _Unwind_Backtrace(note_frame, &reference);
    steps++;
    /* The two frames left out are _start and __libc_start_main. */
    wrong_steps += result.is_truncated || result.count + 2 != reference.count ||
                   memcmp(found, reference.addresses, result.count * sizeof *found) != 0;
}

/* Calls the function with a trap after each instruction. */
void single_step(struct chain_call *call, chain_function *function);
__asm__(".text\nsingle_step: .cfi_startproc\n"
        "pushfq\n.cfi_adjust_cfa_offset 8\npushfq\n.cfi_adjust_cfa_offset 8\n"
        "orq $0x100, (%rsp)\npopfq\n.cfi_adjust_cfa_offset -8\n"
        "call *%rsi\npopfq\n.cfi_adjust_cfa_offset -8\nret\n.cfi_endproc");

static void every_instruction_gives_the_stack_that_libgcc_gives(void **state)
{
    static const char *const builds[] = {"eh_frame.so", "pointers.so"};

    (void)state;
    on_trap(check_step);
    for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
        steps = 0;
        single_step(&(struct chain_call){.depth = 3}, chain_load(self, chain_path(builds[i])));
        assert_true(steps > 100);
        assert_int_equal(wrong_steps, 0);
    }
}

static void capture_in_handler(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    capture_here(NULL);
}

static void a_signal_handler_is_unwound_into_the_interrupted_code(void **state)
{
    struct chain_call call = {.depth = 0, .visit = frameless_leaf};
    bool has_chain = false;

    (void)state;
    on_trap(capture_in_handler);
    chain_load(self, chain_path("eh_frame.so"))(&call);

    struct unwind_result result = unwind_with(sizeof stack_copy);
    for (size_t i = 0; i < result.count; i++)
        has_chain |= found[i] + 1 == (uintptr_t)call.returns[0];
    assert_true(has_chain);
    assert_false(result.is_truncated);
}

static void a_frame_pointer_that_loops_ends_the_stack(void **state)
{
    uint64_t words[] = {0x10000, 0x20000};
    struct unwind_input input = {
        .ip = 0x20000, .sp = 0x10000, .fp = 0x10000, .stack = words, .stack_size = sizeof words};

    (void)state;
    struct unwind_result result = unwind(unwinder, &input, found, MAX_DEPTH);
    assert_int_equal(result.count, 2);
    assert_true(result.is_truncated);
}

static void a_full_result_is_marked_truncated(void **state)
{
    (void)state;
    sample_chain("eh_frame.so", 5);

    struct unwind_result result = unwind(unwinder, &sample, found, 3);
    assert_int_equal(result.count, 3);
    assert_true(result.is_truncated);
}

static bool keeps_frame_pointers(const char *build)
{
    uintptr_t code = (uintptr_t)chain_load(self, chain_path(build));
    struct frame_rules *rules =
        frame_rules_open(process_module_at(self, code), -1, &(uint64_t){FRAME_RULES_BYTES_MAX});
    bool keeps = frame_rules_keep_frame_pointers(rules);

    frame_rules_close(rules);
    return keeps;
}

static void builds_with_and_without_frame_pointers_are_told_apart(void **state)
{
    (void)state;
    assert_true(keeps_frame_pointers("pointers.so"));
    assert_true(keeps_frame_pointers("no_rules.so"));
    assert_false(keeps_frame_pointers("eh_frame.so"));
    assert_false(keeps_frame_pointers("debug_frame.so"));
    assert_true(unwinder_copy_bytes(unwinder) >= UNWIND_COPY_LIBRARY);
}

/* Of a copy of a library that is padded to `size`, and whose sections have no names. */
static bool has_rules_without_sections(off_t size)
{
    uintptr_t code = (uintptr_t)chain_load(self, chain_path("eh_frame.so"));
    struct module module = *process_module_at(self, code);
    int copy = memfd_create("copy", MFD_CLOEXEC);

    assert_true(sendfile(copy, module.elf->fd, &(off_t){0}, size) > 0);
    assert_int_equal(pwrite(copy, "\0", 2, offsetof(Elf64_Ehdr, e_shstrndx)), 2);
    assert_int_equal(ftruncate(copy, size), 0);
    module.elf = elf_file_open(copy);
    assert_false(elf_file_symbol(module.elf, "absent", &(uint64_t){0}));

    struct frame_rules *rules = frame_rules_open(&module, -1, &(uint64_t){FRAME_RULES_BYTES_MAX});
    bool is_known = frame_rules_find(rules, code).is_known;

    frame_rules_close(rules);
    elf_file_close(module.elf);
    return is_known;
}

static void a_file_without_sections_is_loaded_for_its_rules_unless_it_is_huge(void **state)
{
    (void)state;
    assert_true(has_rules_without_sections(4 << 20));
    assert_false(has_rules_without_sections(257 << 20));
}

/* V8 does this with its builtins, and puts the code that it generates next to them. */
static void a_page_that_is_mapped_again_claims_nothing_around_it(void **state)
{
    const struct module *program = process_executable(self);
    const size_t page = 4096;
    char *room = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t copy =
        (uintptr_t)mmap(room + page, page, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
                        program->elf->fd, program->file_offset + 2 * page);

    (void)state;
    process_scan_modules(self);

    const struct module *module = process_module_at(self, copy);
    assert_true(module->is_remapped);
    assert_int_equal(copy - module->bias, program->start + 2 * page - program->bias);
    assert_ptr_not_equal(process_module_at(self, copy - 1), module);
    assert_ptr_not_equal(process_module_at(self, copy + page), module);
    assert_int_equal(process_scan_modules(self), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_without_frame_pointers_is_unwound_to_the_start),
        cmocka_unit_test(a_stack_deeper_than_the_copy_is_marked_truncated),
        cmocka_unit_test(frame_pointers_continue_beyond_the_copy_and_a_leaf_keeps_its_caller),
        cmocka_unit_test(a_leaf_without_rules_keeps_its_callers),
        cmocka_unit_test(with_no_copy_the_stack_is_the_chain),
        cmocka_unit_test(every_instruction_gives_the_stack_that_libgcc_gives),
        cmocka_unit_test(a_signal_handler_is_unwound_into_the_interrupted_code),
        cmocka_unit_test(a_frame_pointer_that_loops_ends_the_stack),
        cmocka_unit_test(a_page_that_is_mapped_again_claims_nothing_around_it),
        cmocka_unit_test(a_full_result_is_marked_truncated),
        cmocka_unit_test(builds_with_and_without_frame_pointers_are_told_apart),
        cmocka_unit_test(a_file_without_sections_is_loaded_for_its_rules_unless_it_is_huge),
    };

    self = process_open(getpid(), &(struct error){0});
    unwinder = unwinder_open(self);

    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unwinder_close(unwinder);
    process_close(self);
    return failures;
}
