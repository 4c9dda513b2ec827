#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <asm/ptrace.h>
#include <unistd.h>

#include "runtimes/usdt/operand.h"

#define WORD(name) (offsetof(struct pt_regs, name) / sizeof(long))

long operand_test_array[4];

static struct process *process;
static const struct module *program;

static int open_self(void **state)
{
    struct error error;

    (void)state;
    process = process_open(getpid(), &error);
    program = process ? process_module_at(process, (uintptr_t)operand_test_array) : NULL;
    return program ? 0 : -1;
}

static int close_self(void **state)
{
    (void)state;
    process_close(process);
    return 0;
}

static struct usdt_operand parsed(const char *text)
{
    struct usdt_operand operand;
    const char *why = usdt_operand_parse(text, program, &operand);

    assert_string_equal(why ? text : "", "");
    return operand;
}

static void registers_are_numbered_as_in_the_kernels_header(void **state)
{
#define REGISTER(name)          \
    {                           \
        "8@%" #name, WORD(name) \
    }
    static const struct {
        const char *text;
        size_t word;
    } cases[] = {
        REGISTER(rax), REGISTER(rbx), REGISTER(rcx), REGISTER(rdx), REGISTER(rsi), REGISTER(rdi),
        REGISTER(rbp), REGISTER(rsp), REGISTER(r8),  REGISTER(r9),  REGISTER(r10), REGISTER(r11),
        REGISTER(r12), REGISTER(r13), REGISTER(r14), REGISTER(r15),
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct usdt_operand operand = parsed(cases[i].text);

        assert_int_equal(operand.base, cases[i].word);
        assert_int_equal(operand.index, USDT_NO_REGISTER);
        assert_false(operand.in_memory);
    }
}

static void a_narrow_register_gives_only_its_own_bits(void **state)
{
    (void)state;
    assert_int_equal(parsed("8@%r9d").size, 4);
    assert_int_equal(parsed("-2@%si").size, 2);
    assert_int_equal(parsed("-2@%si").base, WORD(rsi));
    assert_true(parsed("-2@%si").is_signed);
    assert_int_equal(parsed("1@%rax").size, 1);
    assert_int_equal(parsed("1@%bl").base_shift, 0);
    assert_int_equal(parsed("1@%bh").base_shift, 8);
    assert_int_equal(parsed("1@%bh").base, WORD(rbx));
    assert_int_equal(parsed("%rax").size, 8);
}

static void constants_use_all_64_bits(void **state)
{
    (void)state;
    assert_int_equal(parsed("-4@$-7").constant, -7);
    assert_int_equal(parsed("8@$0x10").constant, 16);
    assert_int_equal(parsed("8@$18446744073709551615").constant, UINT64_MAX);
    assert_int_equal(parsed("8@$-9223372036854775808").constant, INT64_MIN);
    assert_int_equal(parsed("8@$1").base, USDT_NO_REGISTER);
    assert_false(parsed("8@$1").in_memory);
}

static void an_address_has_a_displacement_a_base_and_a_scaled_index(void **state)
{
    struct usdt_operand local = parsed("-4@-20(%rbp)");
    struct usdt_operand element = parsed("8@(%rax,%rbx,8)");

    (void)state;
    assert_true(local.in_memory && local.is_signed);
    assert_int_equal(local.constant, -20);
    assert_int_equal(local.base, WORD(rbp));
    assert_int_equal(local.size, 4);
    assert_true(element.in_memory);
    assert_int_equal(element.base, WORD(rax));
    assert_int_equal(element.index, WORD(rbx));
    assert_int_equal(element.scale_log2, 3);
    assert_int_equal(parsed("8@16(,%rcx,4)").base, USDT_NO_REGISTER);
    assert_int_equal(parsed("8@(%rax,%rcx)").scale_log2, 0);
}

static void a_symbol_becomes_its_address_in_the_process(void **state)
{
    static const char *const forms[] = {
        "8@operand_test_array+8(%rip)",    "8@8+operand_test_array(%rip)",
        "8@operand_test_array+16-8(%rip)", "8@operand_test_array+8",
        "8@$operand_test_array+8",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        assert_int_equal(parsed(forms[i]).constant, (uintptr_t)&operand_test_array[1]);
        assert_int_equal(parsed(forms[i]).base, USDT_NO_REGISTER);
        assert_int_equal(parsed(forms[i]).in_memory, forms[i][2] != '$');
    }
}

static void anything_else_is_refused(void **state)
{
    static const char *const forms[] = {
        "",
        "8@",
        "3@%rax",
        "8f@%rax",
        "16@%rax",
        "8@%xmm0",
        "8@%rip",
        "8@%fs:8",
        "8@$",
        "8@$1x",
        "8@$99999999999999999999",
        "8@5",
        "8@rax",
        "8@8(%rip)",
        "8@(%eax)",
        "8@(%rax",
        "8@()",
        "8@(%rax,%rbx,3)",
        "8@(%rax,%rip)",
        "8@(%rax)x",
        "8@$.LC0",
        "8@no_such_symbol(%rip)",
        "8@operand_test_array@GOTPCREL(%rip)",
        "8@-operand_test_array(%rip)",
        "8@operand_test_array+operand_test_array(%rip)",
        "8@[rbp-8]",
    };
    struct usdt_operand operand;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
        assert_string_equal(usdt_operand_parse(forms[i], program, &operand) ? forms[i] : "accepted",
                            forms[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(registers_are_numbered_as_in_the_kernels_header),
        cmocka_unit_test(a_narrow_register_gives_only_its_own_bits),
        cmocka_unit_test(constants_use_all_64_bits),
        cmocka_unit_test(an_address_has_a_displacement_a_base_and_a_scaled_index),
        cmocka_unit_test(a_symbol_becomes_its_address_in_the_process),
        cmocka_unit_test(anything_else_is_refused),
    };

    return cmocka_run_group_tests(tests, open_self, close_self);
}
