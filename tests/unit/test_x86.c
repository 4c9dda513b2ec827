/* The bytes and their meanings are the GNU assembler's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "arch/x86/code.h"
#include "arch/x86/sites.h"

#define START 0x1000
#define UNKNOWN (-999)
#define NO_SITE (-1)

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1

#define CALL "\xe8\x00\x01\x00\x00"
#define RET "\xc3"
#define NOP2 "\x66\x90"
#define JE(distance) "\x74" distance
#define JNE(distance) "\x75" distance
#define JMP(distance) "\xeb" distance
#define MOV_EBX(byte) "\xbb" byte "\x00\x00\x00"
#define MOV_EDI(byte) "\xbf" byte "\x00\x00\x00"
#define MOV_EBX_EDI "\x89\xfb"
#define MOV_RAX_RBX "\x48\x89\xd8"
#define INC_EAX "\xff\xc0"
#define TEST_EAX "\x85\xc0"
#define CMP_RSP_R14 "\x49\x3b\x66\x10"

static x86_code decode(const uint8_t *bytes, size_t size)
{
    x86_code code;

    assert_true(x86_decode(bytes, size, START, &code));
    return code;
}

static struct x86_instruction decode_one(const uint8_t *bytes, size_t size)
{
    x86_code code = decode(bytes, size);
    struct x86_instruction instruction = code.items[0];

    assert_int_equal(code.count, 1);
    free(code.items);
    return instruction;
}

static int64_t bx_at_last(const uint8_t *bytes, size_t size)
{
    x86_code code = decode(bytes, size);
    int64_t value;
    bool is_known = x86_constant_at(&code, &code.items[code.count - 1], X86_BX, &value);

    free(code.items);
    return is_known ? value : UNKNOWN;
}

static int64_t offset_and_free(x86_code *code, const struct x86_instruction *site)
{
    int64_t offset = site ? (int64_t)site->address - START : NO_SITE;

    free(code->items);
    return offset;
}

static int64_t entry_site(const uint8_t *bytes, size_t size)
{
    x86_code code = decode(bytes, size);

    return offset_and_free(&code, x86_entry_site(&code, X86_AX));
}

static int64_t nonzero_site(const uint8_t *bytes, size_t size)
{
    x86_code code = decode(bytes, size);

    return offset_and_free(&code, x86_nonzero_result_site(&code, code.items));
}

static void branches_pushes_and_the_short_nop_are_emulated(void **state)
{
    (void)state;
    assert_int_equal(decode_one(BYTES(CALL)).probe, X86_PROBE_EMULATED);
    assert_int_equal(decode_one(BYTES(JE("\x10"))).probe, X86_PROBE_EMULATED);
    assert_int_equal(decode_one(BYTES("\x0f\x86\x00\x01\x00\x00")).probe, X86_PROBE_EMULATED);
    assert_int_equal(decode_one(BYTES("\x41\x57")).probe, X86_PROBE_EMULATED); /* push r15 */
    assert_int_equal(decode_one(BYTES("\x90")).probe, X86_PROBE_EMULATED);
}

static void other_instructions_are_stepped(void **state)
{
    (void)state;
    assert_int_equal(decode_one(BYTES(MOV_RAX_RBX)).probe, X86_PROBE_STEPPED);
    assert_int_equal(decode_one(BYTES("\xff\xd1")).probe, X86_PROBE_STEPPED); /* call rcx */
    assert_int_equal(decode_one(BYTES("\x41\x5f")).probe, X86_PROBE_STEPPED); /* pop r15 */
}

static void what_the_kernel_cannot_probe_is_refused(void **state)
{
    (void)state;
    assert_int_equal(decode_one(BYTES("\xf0\x0f\xb1\x0b")).probe, X86_PROBE_REFUSED); /* lock */
    assert_int_equal(decode_one(BYTES("\xc5\xf8\x77")).probe, X86_PROBE_REFUSED); /* vzeroupper */
    assert_int_equal(decode_one(BYTES("\xcc")).probe, X86_PROBE_REFUSED);
    assert_int_equal(decode_one(BYTES(NOP2)).probe, X86_PROBE_REFUSED);
}

static void a_nop_that_the_kernel_would_turn_into_a_call_is_no_site(void **state)
{
    (void)state;
    assert_int_equal(entry_site(BYTES("\x0f\x1f\x44\x00\x00" MOV_RAX_RBX RET)), 5);
    assert_int_equal(entry_site(BYTES("\x66\x0f\x1f\x84\x00\x00\x00\x00\x00" MOV_RAX_RBX RET)), 9);
}

static void a_function_that_ends_in_mid_instruction_is_not_decoded(void **state)
{
    x86_code code;

    (void)state;
    assert_false(x86_decode(BYTES(RET "\xe8\x00"), START, &code));
    assert_int_equal(code.count, 0);
}

static void a_function_is_not_decoded_if_a_length_in_it_is_doubtful(void **state)
{
    x86_code code;

    (void)state;
    /* vaddpd zmm0, zmm0, zmm1, {rz-sae} would swallow a byte, leaving a push inside the move. */
    assert_false(x86_decode(BYTES("\x62\xf1\xfd\x78\x58\xc1\xb0\x50" RET), START, &code));
    /* ud1 and ud0 edx, [rax + 0x50] would end early, at two pushes. */
    assert_false(x86_decode(BYTES("\x0f\xb9\x50\x50" RET), START, &code));
    assert_false(x86_decode(BYTES("\x0f\xff\x50\x50" RET), START, &code));
}

static void no_instruction_starts_within_another(void **state)
{
    x86_code code = decode(BYTES(MOV_EBX("\xe8") RET));

    (void)state;
    assert_null(x86_instruction_at(&code, START + 1));
    assert_int_equal(x86_instruction_at(&code, START + 5)->operation, X86_RETURN);
    free(code.items);
}

static void memory_operands_give_their_address(void **state)
{
    /* lea rax, [rip - 0x10] and mov fs:[-8], rdx */
    struct x86_instruction lea = decode_one(BYTES("\x48\x8d\x05\xf0\xff\xff\xff"));
    struct x86_instruction store = decode_one(BYTES("\x64\x48\x89\x14\x25\xf8\xff\xff\xff"));

    (void)state;
    assert_int_equal(lea.second.kind, X86_OPERAND_GLOBAL);
    assert_int_equal(lea.second.value, START + 7 - 0x10);
    assert_int_equal(store.first.kind, X86_OPERAND_THREAD_LOCAL);
    assert_int_equal(store.first.reg, X86_NO_REGISTER);
    assert_int_equal(store.first.value, -8);
}

static void a_constant_is_followed_through_copies_branches_and_loops(void **state)
{
    (void)state;
    assert_int_equal(bx_at_last(BYTES("\x31\xdb" CALL)), 0);                      /* xor ebx, ebx */
    assert_int_equal(bx_at_last(BYTES("\x48\xc7\xc3\xf8\xff\xff\xff" CALL)), -8); /* mov rbx, -8 */
    assert_int_equal(bx_at_last(BYTES(MOV_EDI("\x04") MOV_EBX_EDI CALL)), 4);
    assert_int_equal(bx_at_last(BYTES(MOV_EBX("\x04") JE("\x05") MOV_EBX("\x04") CALL)), 4);
    assert_int_equal(bx_at_last(BYTES(MOV_EBX("\x04") INC_EAX JNE("\xfc") CALL)), 4);
}

static void a_value_that_may_differ_is_no_constant(void **state)
{
    (void)state;
    assert_int_equal(bx_at_last(BYTES(MOV_EBX("\x04") JE("\x05") MOV_EBX("\x02") CALL)), UNKNOWN);
    assert_int_equal(bx_at_last(BYTES(JE("\x05") MOV_EBX("\x04") CALL)), UNKNOWN);
    assert_int_equal(bx_at_last(BYTES(MOV_EBX("\x04") CALL CALL)), UNKNOWN);
    assert_int_equal(bx_at_last(BYTES(MOV_EBX("\x04") "\xb7\x01" CALL)), UNKNOWN); /* mov bh, 1 */
}

static void a_direct_call_is_noticed_without_decoding(void **state)
{
    (void)state;
    assert_true(x86_may_call(BYTES(RET CALL), START, START + 6 + 0x100));
    assert_false(x86_may_call(BYTES(RET CALL), START, START + 0x100));
}

static void an_entry_site_is_emulated_unless_the_argument_would_be_lost(void **state)
{
    (void)state;
    assert_int_equal(entry_site(BYTES(CMP_RSP_R14 JE("\x00") RET)), 4);
    assert_int_equal(entry_site(BYTES(MOV_RAX_RBX JE("\x00") RET)), 0);
}

static void the_site_for_a_nonzero_result_is_on_that_side_of_the_branch(void **state)
{
    (void)state;
    assert_int_equal(nonzero_site(BYTES(CALL NOP2 TEST_EAX JE("\x02") INC_EAX RET)), 11);
    assert_int_equal(nonzero_site(BYTES(CALL TEST_EAX JNE("\x01") RET INC_EAX RET)), 10);
    assert_int_equal(nonzero_site(BYTES(CALL TEST_EAX JE("\x04") NOP2 INC_EAX RET)), 11);
    assert_int_equal(nonzero_site(BYTES(CALL TEST_EAX JE("\x06") CMP_RSP_R14 JE("\x00") RET)), 13);
}

static void there_is_no_such_site_if_the_result_is_lost_or_the_path_is_shared(void **state)
{
    (void)state;
    assert_int_equal(nonzero_site(BYTES(CALL MOV_RAX_RBX TEST_EAX JE("\x00") RET)), NO_SITE);
    assert_int_equal(nonzero_site(BYTES(CALL TEST_EAX JE("\x01") RET JMP("\xfd"))), NO_SITE);
    assert_int_equal(nonzero_site(BYTES(CALL TEST_EAX JNE("\x02") INC_EAX RET)), NO_SITE);
}

static int exchange_site(const uint8_t *bytes, size_t size)
{
    x86_code code = decode(bytes, size);
    const struct x86_instruction *site = x86_exchange_site(&code, code.items);
    int index = site ? (int)(site - code.items) : NO_SITE;

    free(code.items);
    return index;
}

#define CMPXCHG_AT_RDI "\xf0\x0f\xb1\x4f\x10"
#define SETE_DL "\x0f\x94\xc2"
#define TEST_DL "\x84\xd2"
#define SETE_DIL "\x40\x0f\x94\xc7"
#define TEST_DIL "\x40\x84\xff"
#define XOR_EBX "\x31\xdb"

static void an_exchange_is_probed_only_where_its_outcome_and_address_survive(void **state)
{
    (void)state;
    assert_int_equal(exchange_site(BYTES(CMPXCHG_AT_RDI SETE_DL TEST_DL JNE("\x00") RET)), 3);
    assert_int_equal(exchange_site(BYTES(CMPXCHG_AT_RDI SETE_DL MOV_EBX_EDI TEST_DL JE("\x00"))),
                     4);
    assert_int_equal(exchange_site(BYTES(CMPXCHG_AT_RDI SETE_DIL TEST_DIL JNE("\x00"))), NO_SITE);
    assert_int_equal(exchange_site(BYTES(CMPXCHG_AT_RDI SETE_DL TEST_EAX JNE("\x00"))), NO_SITE);
    assert_int_equal(exchange_site(BYTES(CMPXCHG_AT_RDI SETE_DL TEST_DL XOR_EBX JNE("\x00"))),
                     NO_SITE);
    assert_int_equal(exchange_site(BYTES(CMPXCHG_AT_RDI SETE_DL TEST_DL JNE("\xfc"))), NO_SITE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exchange_is_probed_only_where_its_outcome_and_address_survive),
        cmocka_unit_test(branches_pushes_and_the_short_nop_are_emulated),
        cmocka_unit_test(other_instructions_are_stepped),
        cmocka_unit_test(what_the_kernel_cannot_probe_is_refused),
        cmocka_unit_test(a_nop_that_the_kernel_would_turn_into_a_call_is_no_site),
        cmocka_unit_test(a_function_that_ends_in_mid_instruction_is_not_decoded),
        cmocka_unit_test(a_function_is_not_decoded_if_a_length_in_it_is_doubtful),
        cmocka_unit_test(no_instruction_starts_within_another),
        cmocka_unit_test(memory_operands_give_their_address),
        cmocka_unit_test(a_constant_is_followed_through_copies_branches_and_loops),
        cmocka_unit_test(a_value_that_may_differ_is_no_constant),
        cmocka_unit_test(a_direct_call_is_noticed_without_decoding),
        cmocka_unit_test(an_entry_site_is_emulated_unless_the_argument_would_be_lost),
        cmocka_unit_test(the_site_for_a_nonzero_result_is_on_that_side_of_the_branch),
        cmocka_unit_test(there_is_no_such_site_if_the_result_is_lost_or_the_path_is_shared),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
