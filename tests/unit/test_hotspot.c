/* A JVM's memory is the target's to write. Whatever it holds, each reader must end, and soon. */
#include <stdlib.h>
#include <string.h>

#include "fake_jvm.h"
#include "runtimes/jvm/cats/pools.h"
#include "runtimes/jvm/hotspot/classes.h"
#include "runtimes/jvm/hotspot/fields.h"
#include "runtimes/jvm/hotspot/ref_path.h"
#include "runtimes/jvm/hotspot/threads.h"

static bool read_endless_table(const void *stride, uint64_t address, void *out, size_t size)
{
    reads++;
    memset(out, 'x', size);
    if (address < HOTSPOT_EXPORT_COUNT)
        *(uint64_t *)out = address == HOTSPOT_Structs                  ? BASE
                           : address == HOTSPOT_StructEntryArrayStride ? *(const uint64_t *)stride
                                                                       : 0;
    return true;
}

static void a_table_with_no_end_or_an_absurd_stride_is_no_jvm(void **state)
{
    static const uint64_t strides[] = {0, 4, 48, 129, UINT64_MAX};
    uint64_t exports[HOTSPOT_EXPORT_COUNT];

    (void)state;
    for (size_t i = 0; i < HOTSPOT_EXPORT_COUNT; i++)
        exports[i] = i;
    for (size_t i = 0; i < ARRAY_SIZE(strides); i++) {
        struct hotspot_memory endless = {read_endless_table, &strides[i]};
        struct error error;
        struct hotspot *opened;

        reads = 0;
        assert_int_equal(hotspot_open_memory(endless, exports, &opened, &error), 0);
        assert_null(opened);
        assert_non_null(strstr(error.message, "unknown way"));
        assert_in_range(reads, 1, 30000);
    }
}

static void lists_of_classes_and_loaders_may_run_in_circles(void **state)
{
    uint64_t first = make_class("First"), second = make_class("Second");
    uint64_t other = make("ClassLoaderData::_klasses", make_class("Other"));
    uint64_t loader = make("ClassLoaderData::_klasses", first);

    (void)state;
    set(first, "Klass::_next_link", set(second, "Klass::_next_link", first));
    set(loader, "ClassLoaderData::_next", set(other, "ClassLoaderData::_next", loader));
    set(first, "Klass::_class_loader_data", loader);
    set_static("ClassLoaderDataGraph::_head", loader);

    assert_int_equal(hotspot_find_class(&vm, "Second"), second);
    assert_int_not_equal(hotspot_find_class(&vm, "Other"), 0);
    assert_int_equal(hotspot_find_class_beside(&vm, first, "Other"), 0);
    assert_int_equal(hotspot_find_class(&vm, "Absent"), 0);
    assert_in_range(reads, 1, 300);
}

static void a_class_may_be_its_own_ancestor_with_endless_fields(void **state)
{
    /* Each byte is its number plus 1: very many fields, each named "work", a "J", at offset 40. */
    static const uint8_t head[] = {0xff, 0xff, 0xff, 0x7f, 1}, field[] = {2, 3, 41, 1, 1};
    const size_t size = 1 << 20;
    uint64_t klass = make_class("Loop"), array = allocate(size + OBJECT_BYTES);
    uint8_t *bytes = at(array + hotspot_offset(&vm, "Array<u1>::_data"));

    (void)state;
    make_pool(set(klass, "Klass::_super", klass));
    set(klass, "InstanceKlass::_fieldinfo_stream", set(array, "Array<int>::_length", size));
    memcpy(bytes, head, sizeof head);
    for (size_t i = sizeof head; i < size; i += sizeof field)
        memcpy(bytes + i, field, sizeof field);

    assert_int_equal(hotspot_field_offset(&vm, klass, "work", "J"), 40);
    assert_int_equal(hotspot_field_offset(&vm, klass, "absent", "J"), -1);
    assert_false(hotspot_class_extends(&vm, klass, BASE));
    assert_in_range(reads, 1, 300000);

    set(array, "Array<int>::_length", INT32_MAX);
    assert_int_equal(hotspot_field_offset(&vm, klass, "work", "J"), -1);
}

static uint64_t make_threads(uint64_t object)
{
    uint64_t thread = make("JavaThread::_osthread", make("OSThread::_thread_id", 77));
    uint64_t threads = make("ThreadsList::_threads", make_word(thread));

    set(thread, "JavaThread::_threadObj", make_word(object));
    set_static("ThreadsSMRSupport::_java_thread_list", set(threads, "ThreadsList::_length", 1));
    return threads;
}

static void an_absurd_number_of_threads_is_none(void **state)
{
    uint64_t list = make_threads(0);
    hotspot_threads threads = hotspot_threads_read(&vm);

    (void)state;
    assert_int_equal(threads.count, 1);
    assert_int_equal(threads.items[0].inner_tid, 77);
    free(threads.items);

    set(list, "ThreadsList::_length", UINT32_MAX);
    threads = hotspot_threads_read(&vm);
    assert_int_equal(threads.count, 0);
    free(threads.items);
}

static uint64_t make_object(uint64_t klass)
{
    uint64_t object = allocate(OBJECT_BYTES);

    put(object + vm.heap.class_offset, klass);
    return object;
}

/* Its elements start at 24. */
static uint64_t make_array(unsigned element_log2, uint32_t length)
{
    uint64_t array = make_object(make("Klass::_layout_helper", 0x80180000 | element_log2));

    put(array + vm.heap.array_length, length);
    return array;
}

static void long_text_is_cut_and_a_negative_length_is_refused(void **state)
{
    uint64_t klass = make_class("java/lang/String"), string = make_object(klass);
    uint64_t bytes = make_array(0, INT32_MAX);
    char text[6];

    (void)state;
    set_static("vmClasses::_klasses[static_cast<int>(vmClassID::String_klass_knum)]", klass);
    vm.string.value = 16;
    vm.string.coder = 24;
    put(string + 16, bytes);
    memset(at(bytes + 24), 0xe9, 64);

    assert_true(hotspot_string(&vm, string, text, sizeof text));
    assert_string_equal(text, "éé");
    put(bytes + vm.heap.array_length, UINT32_MAX);
    assert_false(hotspot_string(&vm, string, text, sizeof text));
    assert_true(
        hotspot_symbol(&vm, set(make_symbol("abcdefgh"), "Symbol::_length", 65535), text, 6));
    assert_string_equal(text, "abcde");
}

static void a_pool_with_absurd_sizes_or_counts_is_not_read(void **state)
{
    struct cats_config config = {.worker_class = make_class("Worker"),
                                 .worker_blocking = 16,
                                 .worker_pool = 24,
                                 .worker_index = 32};
    struct cats_layout layout = {
        .pool_queues = 16,
        .pool_metrics = -1,
        .queue_stolen = 32,
        .pool_class = make_class("Pool"),
        .queue_class = make_class("Queue"),
    };
    uint64_t worker = make_object(config.worker_class), pool = make_object(layout.pool_class);
    uint64_t queues = make_array(3, 1), queue = make_object(layout.queue_class);
    const uint64_t faults[][2] = {
        {queues + 16, INT32_MAX}, {worker + 32, 1}, {queue + 32, INT64_MAX}, {queues + 24, pool}};
    struct cats_counts counts;

    (void)state;
    make_threads(worker);
    put(worker + 24, pool);
    put(pool + 16, queues);
    put(queues + 24, queue);
    put(queue + 32, 12);
    assert_true(cats_counts_read(&vm, &layout, &config, &counts));
    assert_int_equal(counts.steals, 12);
    free(counts.slots.items);

    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        uint64_t right = hotspot_pointer(&vm, faults[i][0]);

        put(faults[i][0], faults[i][1]);
        assert_false(cats_counts_read(&vm, &layout, &config, &counts));
        put(faults[i][0], right);
    }
}

static void a_ref_path_ends_where_an_object_has_moved_or_it_is_too_long(void **state)
{
    uint64_t child = allocate(OBJECT_BYTES), parent = allocate(OBJECT_BYTES);
    uint64_t thread = make("JavaThread::_threadObj", make_word(parent));
    struct hotspot_ref_path ref_path = {.vm = &vm};

    (void)state;
    vm.heap.collector = JVM_SHENANDOAH;
    put(parent + 16, child);
    assert_int_equal(
        hotspot_ref_path_field(&ref_path, hotspot_ref_path_thread(&ref_path, thread), 16), child);
    assert_true(hotspot_ref_path_is_valid(&ref_path));

    put(child, allocate(OBJECT_BYTES) | JVM_MARK_FORWARDED);
    assert_false(hotspot_ref_path_rewind(&ref_path, 1));
    assert_true(hotspot_ref_path_is_valid(&ref_path));

    for (int i = 0; i < HOTSPOT_REF_PATH_MAX; i++)
        hotspot_ref_path_field(&ref_path, parent, 16);
    assert_false(hotspot_ref_path_rewind(&ref_path, 2));
    assert_true(hotspot_ref_path_is_valid(&ref_path));

    put(parent, allocate(OBJECT_BYTES) | JVM_MARK_FORWARDED);
    assert_false(hotspot_ref_path_is_valid(&ref_path));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        JVM_TEST(a_table_with_no_end_or_an_absurd_stride_is_no_jvm),
        JVM_TEST(lists_of_classes_and_loaders_may_run_in_circles),
        JVM_TEST(a_class_may_be_its_own_ancestor_with_endless_fields),
        JVM_TEST(an_absurd_number_of_threads_is_none),
        JVM_TEST(long_text_is_cut_and_a_negative_length_is_refused),
        JVM_TEST(a_pool_with_absurd_sizes_or_counts_is_not_read),
        JVM_TEST(a_ref_path_ends_where_an_object_has_moved_or_it_is_too_long),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
