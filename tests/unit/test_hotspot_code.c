/* A JVM's methods, code cache and stacks. Whatever they hold, each reader must end, and soon. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "fake_jvm.h"
#include "runtimes/jvm/hotspot/fields.h"
#include "runtimes/jvm/hotspot/frames.h"
#include "runtimes/jvm/hotspot/methods.h"
#include "runtimes/jvm/hotspot/places.h"
#include "runtimes/jvm/hotspot/redefinition.h"
#include "runtimes/jvm/hotspot/x86_frame_edges.h"

#define CODE_BYTES (1 << 16)
#define FRAMES_MAX 64

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return *seed ^ *seed >> 32;
}

/* A code cache with one compiled method, Busy.work, which calls itself. */
static struct {
    uint64_t start, segments, blob, scope, call, call_stub, method, bytecodes, interpreter;
} code;

static uint64_t make_method(void)
{
    uint64_t constant = make("ConstMethod::_constants", make_pool(make_class("Busy")));

    set(set(constant, "ConstMethod::_name_index", 1), "ConstMethod::_code_size", 8);
    set(set(constant, "ConstMethod::_flags", 1), "ConstMethod::_constMethod_size", 8);
    code.bytecodes = constant + hotspot_size(&vm, "ConstMethod");
    put(code.bytecodes + 8, 7); /* from bytecode 0, line 7 */
    return make("Method::_constMethod", constant);
}

static void a_method_is_located_only_if_it_is_one_of_a_kind(void **state)
{
    uint64_t method = make_method(), methods = make("Array<int>::_length", 1);
    uint64_t pool = hotspot_follow(&vm, hotspot_follow(&vm, method, "Method::_constMethod"),
                                   "ConstMethod::_constants");
    uint64_t klass = hotspot_follow(&vm, pool, "ConstantPool::_pool_holder");

    (void)state;
    set(pool, "ConstantPool::_source_file_name_index", 2);
    set(klass, "InstanceKlass::_methods", set(methods, "Array<Method*>::_data", method));
    put(methods + hotspot_offset(&vm, "Array<Method*>::_data") + 8, method);

    char *location = hotspot_method_location(&vm, klass, "work");
    assert_string_equal(location, "J:7");
    free(location);
    set(methods, "Array<int>::_length", 2);
    assert_null(hotspot_method_location(&vm, klass, "work"));
    set(methods, "Array<int>::_length", INT32_MAX);
    assert_null(hotspot_method_location(&vm, klass, "absent"));
    assert_in_range(reads, 1, 100);
}

static void make_blob(void)
{
    uint64_t places = allocate(OBJECT_BYTES);

    code.blob = set(code.start, "HeapBlock::Header::_used", 1) + hotspot_size(&vm, "HeapBlock");
    code.method = make_method();
    code.call = code.blob + 256 + 64;
    code.scope = places + 24 + 1;
    set(set(places, "PcDesc::_pc_offset", 64), "PcDesc::_scope_decode_offset", 1);
    put(code.scope, 0x020201); /* no caller, method 1, bytecode 0 */
    set(set(code.blob, "CodeBlob::_size", 1024), "CodeBlob::_name", make_text("nmethod"));
    set(set(code.blob, "CodeBlob::_code_offset", 256), "CodeBlob::_frame_size", 4);
    set(set(code.blob, "nmethod::_method", code.method), "nmethod::_immutable_data", places);
    set(code.blob, "nmethod::_scopes_data_offset", 24);
    set(code.blob, "CodeBlob::_mutable_data", make_word(code.method));
}

static void make_code_cache(void)
{
    uint64_t heap = make("CodeHeap::_log2_segment_size", 1);
    uint64_t space = heap + hotspot_offset(&vm, "CodeHeap::_memory");

    code.segments = allocate(CODE_BYTES / 2);
    code.start = allocate(CODE_BYTES);
    code.interpreter = code.start + 2048;
    code.call_stub = code.start + 4096;
    for (int i = 1; i < CODE_BYTES / 2; i++)
        *(uint8_t *)at(code.segments + i) = i < 254 ? i : 254;
    set(space, "VirtualSpace::_low", code.start);
    set(space, "VirtualSpace::_high_boundary", code.start + CODE_BYTES);
    set(heap + hotspot_offset(&vm, "CodeHeap::_segmap"), "VirtualSpace::_low", code.segments);
    set_static("CodeCache::_heaps", set(make("GrowableArrayBase::_len", 1),
                                        "GrowableArray<int>::_data", make_word(heap)));
    set_static("CodeCache::_low_bound", code.start);
    set_static("CodeCache::_high_bound", code.start + CODE_BYTES);
    set_static("StubRoutines::_call_stub_return_address", code.call_stub);
    /* Its codelets have a size of 0, so their list never gets to its end. */
    set_static("AbstractInterpreter::_code", set(make("StubQueue::_stub_buffer", code.interpreter),
                                                 "StubQueue::_queue_end", 1024));
    make_blob();
}

static void a_scope_that_is_its_own_caller_names_only_the_compiled_method(void **state)
{
    struct scope scopes[SCOPES_MAX];
    struct blob blob;

    (void)state;
    make_code_cache();

    struct code_cache *cache = code_cache_open(&vm, 0);
    code_cache_move_to(cache, now_ns());
    assert_true(code_cache_find(cache, code.call, &blob));
    assert_int_equal(hotspot_scopes_read(&vm, &blob, code.call, SCOPE_OF_CALL, scopes), 1);
    assert_int_equal(scopes[0].bytecode_index, 0);

    put(code.scope, 0x020202);
    reads = 0;
    assert_int_equal(hotspot_scopes_read(&vm, &blob, code.call, SCOPE_OF_CALL, scopes), 1);
    assert_int_equal(scopes[0].method, code.method);
    assert_int_equal(scopes[0].bytecode_index, -1);
    assert_in_range(reads, 1, 600);
    free(cache);
}

/* Their tables list no mutable data, and the neighbour of the 16-bit offset is not 0. */
static void jdk_23_and_24_keep_the_metadata_in_the_blob(void **state)
{
    struct scope scopes[SCOPES_MAX];
    struct blob blob;

    (void)state;
    make_code_cache();
    list(&vm.tables.offsets, "CodeBlob::_data_offset", 160);
    list(&vm.tables.offsets, "nmethod::_metadata_offset", 168);
    set(set(code.blob, "CodeBlob::_data_offset", 800), "nmethod::_metadata_offset", 0x200018);
    put(set(code.blob, "CodeBlob::_mutable_data", 0) + 800 + 0x18, code.method);

    struct code_cache *cache = code_cache_open(&vm, 0);
    code_cache_move_to(cache, now_ns());
    assert_true(code_cache_find(cache, code.call, &blob));
    assert_int_equal(hotspot_scopes_read(&vm, &blob, code.call, SCOPE_OF_CALL, scopes), 1);
    assert_int_equal(scopes[0].bytecode_index, 0);
    free(cache);
}

static void a_survey_of_the_code_cache_ends_whatever_its_blocks_claim(void **state)
{
    struct process process = {0};

    (void)state;
    make_code_cache();
    list(&vm.tables.offsets, "HeapBlock::Header::_length", 0);
    set_static("JvmtiExport::_can_hotswap_or_post_breakpoint", 0);
    set(code.start, "HeapBlock::Header::_length", 1024 / 2);
    assert_int_equal(hotspot_redefinition_loss(&vm, &process, NULL, 0).methods, 1);

    set(code.start + 1024, "HeapBlock::Header::_length", UINT32_MAX);
    reads = 0;
    assert_int_equal(hotspot_redefinition_loss(&vm, &process, NULL, 0).methods, 1);
    assert_in_range(reads, 1, 100);
}

static void a_segment_map_of_tiny_steps_is_given_up(void **state)
{
    struct blob blob;

    (void)state;
    make_code_cache();
    memset(at(code.segments + 1), 1, CODE_BYTES / 2 - 1);

    struct code_cache *cache = code_cache_open(&vm, 0);
    code_cache_move_to(cache, now_ns());
    reads = 0;
    for (int i = 1; i <= FRAMES_MAX; i++)
        assert_false(code_cache_find(cache, code.start + CODE_BYTES - i, &blob));
    assert_in_range(reads, 1, 10000);
    code_cache_move_to(cache, now_ns());
    assert_true(code_cache_find(cache, code.call, &blob));
    free(cache);
}

#define STACK UINT64_C(0x7000000000)
#define STACK_WORDS 64

/* Two compiled frames of 4 words, an interpreted one, and the JVM's call of that. */
static void make_stack(uint64_t stack[STACK_WORDS])
{
    memset(stack, 0, STACK_WORDS * sizeof *stack);
    stack[3] = code.call;
    stack[6] = STACK + 8 * 20;
    stack[7] = code.interpreter + 8;
    stack[20 - 8] = code.bytecodes;
    stack[20 - 3] = code.method;
    stack[20 - 1] = STACK + 8 * 22;
    stack[20] = STACK + 8 * 40;
    stack[21] = code.call_stub;
    stack[40 - 6] = STACK + 8 * 50;
}

/* Returns the lines of its frames as decimal digits, the outermost last; -1 if it is truncated. */
static int64_t walk(struct unwinder *unwinder, const uint64_t stack[STACK_WORDS], uint64_t ip)
{
    struct runtime runtime = {.process = &(struct process){0}};
    struct walker walker = {0};

    hotspot_frames_open(&walker, &vm, &runtime);
    struct captured_stack captured = {
        .unwinder = unwinder,
        .thread = {.ip = ip, .sp = STACK, .stack = stack, .stack_size = 8 * STACK_WORDS},
        .time_ns = now_ns(),
    };
    uint64_t addresses[FRAMES_MAX], lines = 0;
    struct unwind_result result = walk_stack(&walker, &captured, addresses, FRAMES_MAX);

    assert_in_range(result.count, 0, FRAMES_MAX);
    for (size_t i = 0; i < result.count; i++) {
        struct code_location location = {0};

        places_locate(walker.places, addresses[i], &location, 1);
        bool is_known = location.function && strcmp(location.function, "Busy.work") == 0;
        lines = lines * 10 + (is_known ? location.line + 1 : 0);
    }
    hotspot_frames_close(&walker);
    return result.is_truncated ? -1 : (int64_t)lines;
}

static uint64_t hostile_word(uint64_t *seed)
{
    const uint64_t words[] = {
        0,
        UINT64_MAX,
        INT64_MAX,
        INT32_MAX,
        code.call,
        code.call_stub,
        code.interpreter,
        next_random(seed),
        next_random(seed) % 256,
        BASE + next_random(seed) % used / 8 * 8,
        STACK + next_random(seed) % STACK_WORDS * 8,
    };

    return words[next_random(seed) % ARRAY_SIZE(words)];
}

static void a_walk_ends_whatever_is_in_the_stack_and_the_jvm(void **state)
{
    struct process process = {.pid = getpid()};
    struct unwinder *unwinder = unwinder_open(&process);
    VEC(uint64_t) filled = {0};
    uint64_t stack[STACK_WORDS], seed = 1;
    int cut = 0;

    (void)state;
    make_code_cache();
    make_stack(stack);
    /* The innermost has no line, and the others have line 7. */
    assert_int_equal(walk(unwinder, stack, code.call), 188);

    for (uint64_t address = BASE; address < BASE + used; address += 8)
        if (hotspot_pointer(&vm, address) && address - code.segments - 512 > CODE_BYTES / 2 - 512)
            *vec_push(&filled) = address;
    for (int round = 0; round < 600 && filled.count; round++) {
        uint64_t address = filled.items[next_random(&seed) % filled.count];
        uint64_t right = hotspot_pointer(&vm, address);

        make_stack(stack);
        if (round % 2)
            put(address, hostile_word(&seed));
        for (int i = 0; i < round % 16; i++)
            stack[next_random(&seed) % STACK_WORDS] = hostile_word(&seed);
        reads = 0;
        cut += walk(unwinder, stack, round % 3 ? code.call : code.start + round * 5) < 0;
        assert_in_range(reads, 1, 20000);
        put(address, right);
    }
    assert_in_range(cut, 100, 550);
    free(filled.items);
    unwinder_close(unwinder);
}

static void decoders_stay_within_any_bytes(void **state)
{
    uint64_t seed = 2;

    (void)state;
    for (int round = 0; round < 5000; round++) {
        size_t size = 1 + round % 40;
        uint8_t *bytes = xcalloc(size, 1);
        struct frame_edge edge;

        for (size_t i = 0; i < size; i++)
            bytes[i] = next_random(&seed) >> 8 | (round % 2 ? 0 : 0xc0);

        hotspot_fields stream = hotspot_fields_from_stream(bytes, size, UINT32_MAX);
        hotspot_fields slots = hotspot_fields_from_slots(bytes, size, UINT16_MAX);
        struct hotspot_method method = {.lines = hotspot_stream_of(bytes, size, 17 + round % 8)};

        assert_in_range(stream.count, 0, size / 5);
        assert_in_range(slots.count, 0, size / 12);
        assert_in_range(hotspot_method_line(&method, round), 0, UINT16_MAX);
        assert_true(!frame_edge_in_prologue(bytes, size, 64, &edge) || edge.bytes < 64);
        free(stream.items);
        free(slots.items);
        free(bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        JVM_TEST(a_method_is_located_only_if_it_is_one_of_a_kind),
        JVM_TEST(a_scope_that_is_its_own_caller_names_only_the_compiled_method),
        JVM_TEST(jdk_23_and_24_keep_the_metadata_in_the_blob),
        JVM_TEST(a_survey_of_the_code_cache_ends_whatever_its_blocks_claim),
        JVM_TEST(a_segment_map_of_tiny_steps_is_given_up),
        JVM_TEST(a_walk_ends_whatever_is_in_the_stack_and_the_jvm),
        cmocka_unit_test(decoders_stay_within_any_bytes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
