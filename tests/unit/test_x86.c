/* The bytes and their meanings are the GNU assembler's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "arch/references.h"
#include "arch/x86/flow.h"
#include "arch/x86/origins.h"
#include "arch/x86/sites.h"

#define START 0x1000
#define UNKNOWN (-999)
#define ARGUMENT (-998)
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
#define MOV_RBX_RAX "\x48\x89\xc3"
#define MOV_RBX_RDI "\x48\x89\xfb"
#define LOAD_RAX "\x48\x8b\x47\x10"   /* mov rax, [rdi + 0x10] */
#define SPILL_RAX "\x48\x89\x45\xf8"  /* mov [rbp - 8], rax */
#define SPILL_RDI "\x48\x89\x7d\xf8"  /* mov [rbp - 8], rdi */
#define RELOAD_RBX "\x48\x8b\x5d\xf8" /* mov rbx, [rbp - 8] */
#define INC_EAX "\xff\xc0"
#define TEST_EAX "\x85\xc0"
#define CMP_RSP_R14 "\x49\x3b\x66\x10"

static x86_code decode(const uint8_t *bytes, size_t size)
{
    x86_code code = x86_decode(bytes, size, START);

    assert_int_not_equal(code.count, 0);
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
    X86_CODE code = decode(bytes, size);
    int64_t value;

    x86_trace_origins(&code, 0);
    return x86_constant_at(&code.items[code.count - 1], X86_BX, &value) ? value : UNKNOWN;
}

/* The offset of the instruction that made it, or else ARGUMENT or UNKNOWN. */
static int64_t origin_of_bx_at_last(const uint8_t *bytes, size_t size)
{
    X86_CODE code = decode(bytes, size);

    x86_trace_origins(&code, X86_CALLEE_SAVED);

    const struct x86_instruction *origin = x86_origin(&code.items[code.count - 1], X86_BX);

    return !origin                        ? UNKNOWN
           : origin == X86_FIRST_ARGUMENT ? ARGUMENT
                                          : (int64_t)origin->address - START;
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

    return offset_and_free(&code, x86_site_from(&code, code.items, 1U << X86_AX));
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
    (void)state;
    assert_int_equal(x86_decode(BYTES(RET "\xe8\x00"), START).count, 0);
}

static void a_function_is_not_decoded_if_a_length_in_it_is_doubtful(void **state)
{
    (void)state;
    /* vaddpd zmm0, zmm0, zmm1, {rz-sae} would swallow a byte, leaving a push inside the move. */
    assert_int_equal(x86_decode(BYTES("\x62\xf1\xfd\x78\x58\xc1\xb0\x50" RET), START).count, 0);
    /* ud1 and ud0 edx, [rax + 0x50] would end early, at two pushes. */
    assert_int_equal(x86_decode(BYTES("\x0f\xb9\x50\x50" RET), START).count, 0);
    assert_int_equal(x86_decode(BYTES("\x0f\xff\x50\x50" RET), START).count, 0);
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

static void a_constant_is_cut_or_lost_by_a_narrower_copy(void **state)
{
    (void)state;
    assert_int_equal(bx_at_last(BYTES("\xbb\xff\xff\xff\xff" CALL)), UINT32_MAX); /* mov ebx, -1 */
    /* mov rdi, -8 */
    assert_int_not_equal(bx_at_last(BYTES("\x48\xc7\xc7\xf8\xff\xff\xff" MOV_EBX_EDI CALL)), -8);
}

static void an_origin_is_seen_through_copies_and_callee_saved_registers(void **state)
{
    (void)state;
    assert_int_equal(origin_of_bx_at_last(BYTES(MOV_RBX_RDI CALL RET)), ARGUMENT);
    assert_int_equal(origin_of_bx_at_last(BYTES(NOP2 LOAD_RAX MOV_RBX_RAX CALL RET)), 2);
    assert_int_equal(origin_of_bx_at_last(BYTES(NOP2 CALL MOV_RBX_RDI RET)), 2);
    assert_int_equal(origin_of_bx_at_last(BYTES(NOP2 MOV_EBX_EDI RET)), 2);
}

static void only_an_argument_is_seen_through_a_spill(void **state)
{
    (void)state;
    assert_int_equal(origin_of_bx_at_last(BYTES(SPILL_RDI CALL RELOAD_RBX RET)), ARGUMENT);
    assert_int_equal(origin_of_bx_at_last(BYTES(LOAD_RAX SPILL_RAX RELOAD_RBX RET)), 8);
    assert_int_equal(origin_of_bx_at_last(BYTES(SPILL_RDI SPILL_RAX RELOAD_RBX RET)), 8);
}

static void an_origin_must_hold_on_every_path(void **state)
{
    (void)state;
    assert_int_equal(origin_of_bx_at_last(BYTES(MOV_RBX_RDI JE("\x03") MOV_RBX_RAX RET)), UNKNOWN);
    /* A loop's second round copies what its first has loaded. */
    assert_int_equal(
        origin_of_bx_at_last(BYTES(MOV_RBX_RDI MOV_RAX_RBX MOV_RBX_RAX LOAD_RAX JNE("\xf7") RET)),
        UNKNOWN);
    /* jmp rax may lead to the move, but not to padding before a loop that is entered at its end. */
    assert_int_equal(origin_of_bx_at_last(BYTES(MOV_RBX_RDI JE("\x04") "\xff\xe0" INC_EAX RET)),
                     UNKNOWN);
    assert_int_equal(
        origin_of_bx_at_last(BYTES(MOV_RBX_RDI JMP("\x06") NOP2 INC_EAX INC_EAX JNE("\xfa") RET)),
        ARGUMENT);
}

static struct x86_state execute(struct x86_flow *flow, const uint8_t *bytes, size_t size)
{
    X86_CODE code = decode(bytes, size);
    struct x86_state state = x86_flow_enter(flow, X86_DI);

    vec_each (at, &code)
        x86_flow_step(flow, &state, at);
    return state;
}

static void assert_value(struct x86_value value, int64_t base, int64_t offset)
{
    assert_int_equal(value.base, base);
    assert_int_equal(value.offset, offset);
}

static void reads_and_writes_are_told_in_terms_of_the_argument(void **state)
{
    X86_FLOW flow = {0};
    struct x86_value source;

    (void)state;
    /* add rdi, 8; mov rax, [rdi + 0x10]; mov dword [rax + 4], 7 */
    execute(&flow, BYTES("\x48\x83\xc7\x08" LOAD_RAX "\xc7\x40\x04\x07\x00\x00\x00"));
    assert_int_equal(flow.facts.count, 2);

    struct x86_fact load = flow.facts.items[0], store = flow.facts.items[1];

    assert_int_equal(load.action, X86_FACT_READ);
    assert_value(load.place, X86_BASE_ARGUMENT, 0x18);
    assert_int_equal(store.action, X86_FACT_WRITE);
    assert_int_equal(store.size, 4);
    assert_int_equal(store.place.offset, 4);
    assert_value(store.value, X86_BASE_ZERO, 7);
    assert_true(x86_flow_source(&flow, store.place.base, &source));
    assert_value(source, X86_BASE_ARGUMENT, 0x18);
}

#define PUSH_RDI "\x57"
#define POP_RBX "\x5b"
#define STORE_BYTE "\xc6\x44\x24\x07\x03" /* mov byte [rsp + 7], 3 */
#define LOAD_BL "\x8a\x5c\x24\x07"        /* mov bl, [rsp + 7] */

static void the_stack_remembers_a_value_until_any_of_it_is_overwritten(void **state)
{
    X86_FLOW flow = {0};
    struct x86_state after = execute(&flow, BYTES(PUSH_RDI POP_RBX));

    (void)state;
    assert_value(after.registers[X86_BX], X86_BASE_ARGUMENT, 0);
    assert_value(after.registers[X86_SP], X86_BASE_STACK, 0);
    assert_true(execute(&flow, BYTES(PUSH_RDI STORE_BYTE POP_RBX)).registers[X86_BX].base < 0);
    /* movups [rsp - 8], xmm0 */
    after = execute(&flow, BYTES(PUSH_RDI "\x0f\x11\x44\x24\xf8" POP_RBX));
    assert_true(after.registers[X86_BX].base < 0);
    assert_true(execute(&flow, BYTES(STORE_BYTE LOAD_BL)).registers[X86_BX].base < 0);
    flow.keeps_bytes = true;
    assert_value(execute(&flow, BYTES(STORE_BYTE LOAD_BL)).registers[X86_BX], X86_BASE_ZERO, 3);
    assert_int_equal(flow.facts.count, 0);
}

/* The sum of the targets of the references in `bytes`, at `offset` in a file's code of zeros. */
static uint64_t targets_of(unsigned kinds, size_t offset, const uint8_t *bytes, size_t size)
{
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr load;
    } headers = {
        {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
         .e_machine = EM_X86_64,
         .e_phoff = sizeof headers.file,
         .e_phnum = 1},
        {.p_type = PT_LOAD, .p_filesz = START + offset + size},
    };
    struct elf_section code = {START, offset + size};
    int fd = memfd_create("code", MFD_CLOEXEC);
    uint64_t sum = 0;

    assert_int_equal(write(fd, &headers, sizeof headers), sizeof headers);
    assert_int_equal(pwrite(fd, bytes, size, START + offset), size);

    struct elf_file *file = elf_file_open(fd);

    assert_non_null(file);
    code_each_reference (reference, file, code, kinds)
        sum += reference.target;
    elf_file_close(file);
    return sum;
}

static void references_are_found_without_decoding(void **state)
{
    /* jmp + 0x200; lea rax, [rip + 0x400]; call [rip + 0x800]; lea rax, [rax + 8]; call rax */
    static const char others[] = "\xe9\x00\x02\x00\x00\x48\x8d\x05\x00\x04\x00\x00"
                                 "\xff\x15\x00\x08\x00\x00\x48\x8d\x40\x08\xff\xd0";

    (void)state;
    assert_int_equal(targets_of(CODE_CALLS, 0, BYTES(RET CALL)), START + 6 + 0x100);
    assert_int_equal(targets_of(CODE_CALLS, 0, BYTES(others)), 0);
    assert_int_equal(targets_of(CODE_JUMPS, 0, BYTES(others)), START + 5 + 0x200);
    assert_int_equal(targets_of(CODE_TAKES_ADDRESS | CODE_BRANCHES_VIA, 0, BYTES(others)),
                     (START + 12 + 0x400) + (START + 18 + 0x800));
    for (size_t offset = ELF_CHUNK_BYTES - 5; offset <= ELF_CHUNK_BYTES; offset++)
        assert_int_equal(targets_of(CODE_CALLS, offset, BYTES(CALL)), START + offset + 5 + 0x100);
}

static void a_site_that_keeps_the_flags_stops_at_what_sets_them(void **state)
{
    X86_CODE code = decode(BYTES(MOV_RAX_RBX TEST_EAX JE("\x00") MOV_RAX_RBX JE("\x00") RET));

    (void)state;
    assert_ptr_equal(x86_site_from(&code, code.items, 0), &code.items[2]);
    assert_ptr_equal(x86_site_from(&code, code.items, X86_FLAGS), &code.items[0]);
    assert_ptr_equal(x86_site_from(&code, &code.items[3], X86_FLAGS), &code.items[4]);
    assert_null(x86_site_after(&code, &code.items[2], 0));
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
        cmocka_unit_test(a_constant_is_cut_or_lost_by_a_narrower_copy),
        cmocka_unit_test(an_origin_is_seen_through_copies_and_callee_saved_registers),
        cmocka_unit_test(only_an_argument_is_seen_through_a_spill),
        cmocka_unit_test(an_origin_must_hold_on_every_path),
        cmocka_unit_test(reads_and_writes_are_told_in_terms_of_the_argument),
        cmocka_unit_test(the_stack_remembers_a_value_until_any_of_it_is_overwritten),
        cmocka_unit_test(references_are_found_without_decoding),
        cmocka_unit_test(a_site_that_keeps_the_flags_stops_at_what_sets_them),
        cmocka_unit_test(an_entry_site_is_emulated_unless_the_argument_would_be_lost),
        cmocka_unit_test(the_site_for_a_nonzero_result_is_on_that_side_of_the_branch),
        cmocka_unit_test(there_is_no_such_site_if_the_result_is_lost_or_the_path_is_shared),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
