/* The Tokio adapter's reading of Rust names, and its emulations of this program's own code. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <cmocka.h>
#undef fail

#include "bpf/abi/tables.h"
#include "capture/kernel/guard.h"
#include "capture/kernel/probes.h"
#include "runtimes/tokio/type_text.h"
#include "runtimes/tokio/types.h"

#define DROP "core::ptr::drop_in_place<tokio::runtime::task::core::"

/* What is tried is also run, so the processor gives the expected values. */
uint64_t tried_arithmetic(uint64_t a, uint64_t b);
uint64_t tried_memory(uint64_t a, uint64_t b);
__asm__(".text\n.intel_syntax noprefix\n"
        "tried_arithmetic:\n"
        "xor eax, eax; cmp edi, esi; setl al; lea rax, [rax + rdi * 4 + 3]\n"
        "add rdi, rsi; adc rax, 5; sub sil, dil; sbb rax, rdi; cmovs rax, rsi\n"
        "movzx ecx, sil; shl ecx, 7; or rax, rcx; movsx rdx, di; neg rdx; jle 1f\n"
        "not rdx; shr rdx, 9\n"
        "1: xor rax, rdx; cmp rsi, rdi; ja 2f; dec eax\n"
        "2: test al, 4; jne 3f; and rax, -8; inc rax\n"
        "3: ret\n"
        "tried_memory:\n"
        "push rdi; push rsi; mov byte ptr [rsp + 7], dil; mov dword ptr [rsp + 9], esi\n"
        "movups xmm1, [rsp]; sub rsp, 16; movups [rsp], xmm1; xchg [rsp], rdi\n"
        "mov rsi, [rsp + 5]; call tried_arithmetic; add rsp, 24; pop rcx; add rax, rcx; ret\n"
        ".att_syntax\n");

static void open_self(struct tokio_image *image)
{
    struct module self = {.elf = elf_file_open(open("/proc/self/exe", O_RDONLY)),
                          .is_executable = true};

    assert_true(tokio_image_open(&self, image));
    image->decoder = xcalloc(1, sizeof *image->decoder);
}

static void close_self(struct tokio_image *image)
{
    struct elf_file *file = (struct elf_file *)image->file;

    tokio_decoder_close(image->decoder);
    tokio_image_close(image);
    elf_file_close(file);
}

static void begin(struct emulator *emulator, const struct tokio_image *image, const char *function)
{
    uint64_t address;

    assert_true(elf_file_symbol(image->file, function, &address));
    emulator_begin(emulator, image, address);
    emulator->follows_calls = true;
}

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint64_t)((int64_t)*seed >> (*seed >> 20 & 63));
}

static void the_emulator_computes_what_the_processor_does(void **state)
{
    struct tokio_image image;
    struct emulator emulator;
    uint64_t seed = 1;

    (void)state;
    open_self(&image);
    for (int i = 0; i < 1000; i++) {
        uint64_t a = next_random(&seed), b = next_random(&seed);

        begin(&emulator, &image, i % 2 ? "tried_memory" : "tried_arithmetic");
        emulator.path.registers[X86_DI] = emulator_known(a);
        emulator.path.registers[X86_SI] = emulator_known(b);
        while (emulator_step(&emulator, 100))
            ;
        assert_true(emulator.path.registers[X86_AX].is_known);
        assert_int_equal(emulator.path.registers[X86_AX].bits,
                         i % 2 ? tried_memory(a, b) : tried_arithmetic(a, b));
        emulator_end(&emulator);
    }
    close_self(&image);
}

static void what_depends_on_the_unknown_is_unknown_on_every_path(void **state)
{
    struct tokio_image image;
    struct emulator emulator;
    int returns = 0;

    (void)state;
    open_self(&image);
    begin(&emulator, &image, "tried_arithmetic");
    emulator.path.registers[X86_DI] = emulator_known(1);
    while (emulator_step(&emulator, 1000)) {
        if (emulator.path.registers[X86_SP].bits == EMULATOR_STACK) {
            assert_false(emulator.path.registers[X86_AX].is_known);
            returns++;
        }
    }
    assert_true(returns > 1);
    emulator_end(&emulator);
    close_self(&image);
}

static void a_program_without_tasks_is_not_tokio(void **state)
{
    struct elf_file *file = elf_file_open(open("/proc/self/exe", O_RDONLY));
    struct tokio_program program;

    (void)state;
    assert_false(tokio_program_open(&(struct module){.elf = file}, &program));
    elf_file_close(file);
}

static void assert_function(const char *symbol, bool keeps_arguments, const char *expected,
                            bool expected_block)
{
    char *future = tokio_text_future(symbol);
    bool is_block;

    assert_non_null(future);

    char *function = tokio_text_function(future, keeps_arguments, &is_block);

    assert_string_equal(function, expected);
    assert_int_equal(is_block, expected_block);
    free(function);
    free(future);
}

static void a_symbol_gives_its_async_function(void **state)
{
    (void)state;
    assert_function(DROP "Cell<app::serve::{{closure}},alloc::sync::Arc<H>>>", false, "app::serve",
                    false);
    assert_function(DROP "Stage<app::main::{{closure}}::{{closure}}>>", false, "app::main", true);
    assert_function(DROP "Stage<app::f<(u8,fn() -> u8)>::{{closure}}>>", false, "app::f", false);
    assert_function(DROP "Stage<lib::Map<app::f::{{closure}},G>>>", false,
                    "lib::Map<app::f::{{closure}},G>", false);
    assert_function("tokio::runtime::task::raw::poll::<core::pin::Pin<alloc::boxed::Box<"
                    "app::f::<1, 2>::{closure#0}>>, S>",
                    true, "app::f::<1, 2>", false);
}

static void a_symbol_without_a_whole_type_gives_none(void **state)
{
    (void)state;
    assert_null(tokio_text_future("tokio::runtime::task::core::Cell<T,S>::new"));
    assert_null(tokio_text_future("tokio::runtime::task::raw::poll"));
    assert_null(tokio_text_future(DROP "Cell<app::cut<off"));
    assert_null(tokio_text_future(DROP "Cell<>"));
}

static void a_dependencys_path_begins_at_its_crate(void **state)
{
    (void)state;
    assert_string_equal(
        tokio_text_short_path("/home/.cargo/registry/src/x/axum-0.8.1/src/serve.rs"),
        "axum-0.8.1/src/serve.rs");
    assert_string_equal(tokio_text_short_path("crates/app/src/main.rs"), "crates/app/src/main.rs");
    assert_string_equal(tokio_text_short_path("/src/main.rs"), "/src/main.rs");
}

static void a_path_tells_whose_source_it_is(void **state)
{
    (void)state;
    assert_int_equal(tokio_text_origin("crates/tokio-app/src/main.rs"), TOKIO_OF_PROGRAM);
    assert_int_equal(tokio_text_origin("/r/src/x/tokio-util-0.7.1/src/a.rs"), TOKIO_OF_DEPENDENCY);
    assert_int_equal(tokio_text_origin("/r/src/x/tokio-1.55.0/src/fs/mod.rs"), TOKIO_OF_RUNTIME);
    assert_int_equal(tokio_text_origin("/rustc/5980/library/core/src/fmt.rs"), TOKIO_OF_RUNTIME);
}

/* There is no program, so any attempt to attach fails. */
static void a_burst_leaves_out_the_sites_that_skip_it(void **state)
{
    if (geteuid() != 0)
        skip(); /* only root can create a BPF map */

    struct module module = {.path = "self", .elf = elf_file_open(open("/proc/self/exe", O_RDONLY))};
    struct probe_site site = {.module = &module, .skips_bursts = true};
    struct guard_options guarded = {
        .alarm = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, DOORBELL_BYTES, NULL),
        .holds = -1};
    struct probes probes = {.guard = guard_start(&guarded, &(struct error){0}),
                            .program = -1,
                            .uses_multi_links = true};
    struct error error;

    (void)state;
    assert_int_equal(probes_attach(&probes, &site, 1, SITES_BURST | SITES_STEAL, &error), 0);
    assert_int_equal(probes_attach(&probes, &site, 1, SITES_HOT, &error), -1);
    site.skips_bursts = false;
    assert_int_equal(probes_attach(&probes, &site, 1, SITES_BURST, &error), -1);
    guard_stop(probes.guard);
    close(guarded.alarm);
    elf_file_close(module.elf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_leaves_out_the_sites_that_skip_it),
        cmocka_unit_test(the_emulator_computes_what_the_processor_does),
        cmocka_unit_test(what_depends_on_the_unknown_is_unknown_on_every_path),
        cmocka_unit_test(a_program_without_tasks_is_not_tokio),
        cmocka_unit_test(a_symbol_gives_its_async_function),
        cmocka_unit_test(a_symbol_without_a_whole_type_gives_none),
        cmocka_unit_test(a_path_tells_whose_source_it_is),
        cmocka_unit_test(a_dependencys_path_begins_at_its_crate),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
