#include "fake_jvm.h"

#include <string.h>

#define MEMORY_BYTES (4 << 20)

/* Each member's offset is 8 times its place in its line, plus 8. Every line is one type. */
static const char *const members[][20] = {
    {"ClassLoaderData::_klasses", "ClassLoaderData::_next"},
    {"Klass::_name", "Klass::_next_link", "Klass::_super", "Klass::_java_mirror",
     "Klass::_layout_helper", "Klass::_class_loader_data", "InstanceKlass::_init_state",
     "InstanceKlass::_constants", "InstanceKlass::_fieldinfo_stream", "InstanceKlass::_methods"},
    {"Symbol::_length", "Symbol::_body"},
    {"Array<int>::_length", "Array<u1>::_data", "Array<Method*>::_data"},
    {"ConstantPool::_length", "ConstantPool::_pool_holder",
     "ConstantPool::_source_file_name_index"},
    {"ThreadsList::_length", "ThreadsList::_threads"},
    {"JavaThread::_osthread", "JavaThread::_threadObj"},
    {"OSThread::_thread_id", "OSThread::_pthread_id"},
    {"CollectedHeap::_is_stw_gc_active", "CollectedHeap::_total_collections"},
    {"GrowableArrayBase::_len", "GrowableArray<int>::_data"},
    {"CodeHeap::_log2_segment_size", "CodeHeap::_memory", "", "", "CodeHeap::_segmap"},
    {"VirtualSpace::_low", "VirtualSpace::_high_boundary"},
    {"HeapBlock::Header::_used"},
    {"CodeBlob::_size", "CodeBlob::_name", "CodeBlob::_code_offset", "CodeBlob::_frame_size",
     "CodeBlob::_frame_complete_offset", "CodeBlob::_mutable_data", "CodeBlob::_relocation_size",
     "nmethod::_method", "nmethod::_compile_id", "nmethod::_verified_entry_offset",
     "nmethod::_immutable_data", "nmethod::_scopes_pcs_offset", "nmethod::_scopes_data_offset"},
    {"PcDesc::_pc_offset", "PcDesc::_scope_decode_offset"},
    {"Method::_constMethod"},
    {"ConstMethod::_constants", "ConstMethod::_name_index", "ConstMethod::_code_size",
     "ConstMethod::_flags", "ConstMethod::_constMethod_size"},
    {"StubQueue::_stub_buffer", "StubQueue::_queue_end"},
    {"InterpreterCodelet::_size", "InterpreterCodelet::_description"},
    {"JavaCallWrapper::_anchor"},
    {"JavaFrameAnchor::_last_Java_sp", "JavaFrameAnchor::_last_Java_fp",
     "JavaFrameAnchor::_last_Java_pc"},
};

static const struct {
    const char *type;
    uint64_t bytes;
} sizes[] = {
    {"ConstantPool", 32}, {"ConstMethod", 48}, {"HeapBlock", 16}, {"nmethod", 128}, {"PcDesc", 24}};

struct hotspot vm;
size_t used, reads;
static uint8_t memory[MEMORY_BYTES];

static bool read_memory(const void *context, uint64_t address, void *out, size_t size)
{
    (void)context;
    reads++;
    if (address - BASE > MEMORY_BYTES || size > MEMORY_BYTES - (address - BASE))
        return false;
    memcpy(out, memory + (address - BASE), size);
    return true;
}

uint64_t allocate(size_t size)
{
    used += (size + 7) & ~7UL;
    assert_true(used <= MEMORY_BYTES);
    return BASE + used - ((size + 7) & ~7UL);
}

void *at(uint64_t address)
{
    return memory + (address - BASE);
}

void put(uint64_t address, uint64_t value)
{
    memcpy(at(address), &value, sizeof value);
}

uint64_t set(uint64_t object, const char *member, uint64_t value)
{
    assert_true(hotspot_offset(&vm, member) >= 0);
    put(object + hotspot_offset(&vm, member), value);
    return object;
}

uint64_t make(const char *member, uint64_t value)
{
    return set(allocate(OBJECT_BYTES), member, value);
}

uint64_t make_word(uint64_t value)
{
    uint64_t address = allocate(8);

    put(address, value);
    return address;
}

uint64_t make_text(const char *text)
{
    uint64_t address = allocate(128);

    memcpy(at(address), text, strlen(text));
    return address;
}

void list(struct hotspot_table *table, const char *name, uint64_t value)
{
    if (intern_add(&table->names, name, strlen(name)) == table->values.count)
        *vec_push(&table->values) = value;
}

void set_static(const char *name, uint64_t value)
{
    list(&vm.tables.addresses, name, make_word(value));
}

uint64_t make_symbol(const char *text)
{
    uint64_t symbol = make("Symbol::_length", strlen(text));

    memcpy(at(symbol + hotspot_offset(&vm, "Symbol::_body")), text, strlen(text));
    return symbol;
}

uint64_t make_class(const char *name)
{
    uint64_t klass = make("Klass::_name", make_symbol(name));

    set(klass, "Klass::_java_mirror", make_word(BASE));
    return set(klass, "InstanceKlass::_init_state", 1);
}

/* Its entries, from 1, are "work" and "J". */
uint64_t make_pool(uint64_t klass)
{
    uint64_t pool = set(make("ConstantPool::_length", 3), "ConstantPool::_pool_holder", klass);

    put(pool + hotspot_size(&vm, "ConstantPool") + 8, make_symbol("work"));
    put(pool + hotspot_size(&vm, "ConstantPool") + 16, make_symbol("J"));
    set(klass, "InstanceKlass::_constants", pool);
    return pool;
}

int start_jvm(void **state)
{
    (void)state;
    memset(memory, 0, used);
    used = 8;
    reads = 0;
    vm = (struct hotspot){.memory = {read_memory, NULL}, .major = 25};
    vm.heap = (struct jvm_heap){
        .reference_bytes = 8, .class_offset = 8, .class_bytes = 8, .array_length = 16};
    for (size_t type = 0; type < ARRAY_SIZE(members); type++)
        for (size_t i = 0; members[type][i]; i++)
            list(&vm.tables.offsets, members[type][i], 8 + 8 * i);
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
        list(&vm.tables.sizes, sizes[i].type, sizes[i].bytes);
    list(&vm.tables.constants, "InstanceKlass::loaded", 1);
    list(&vm.tables.constants, "frame::interpreter_frame_sender_sp_offset", -1);
    list(&vm.tables.constants, "frame::interpreter_frame_last_sp_offset", -2);
    list(&vm.tables.constants, "frame::entry_frame_call_wrapper_offset", -6);
    set_static("Universe::_collectedHeap", allocate(OBJECT_BYTES));
    return 0;
}

int end_jvm(void **state)
{
    (void)state;
    hotspot_tables_clear(&vm.tables);
    return 0;
}
