#include "capture/trace/trace_order.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define HELD_BYTES_MAX (32U << 20)

static bool precedes(const struct held_record *a, const struct held_record *b)
{
    return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->arrival < b->arrival;
}

void trace_order_add(struct trace_order *order, const struct record_header *record, size_t size)
{
    struct held_record held = {record->time_ns, order->arrivals++,
                               memcpy(xcalloc(1, size), record, size), size};
    size_t at = order->heap.count;

    vec_push(&order->heap);
    for (; at > 0 && precedes(&held, &order->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
        order->heap.items[at] = order->heap.items[(at - 1) / 2];
    order->heap.items[at] = held;
    order->bytes += size + sizeof held;
}

struct record_header *trace_order_take(struct trace_order *order, uint64_t until_ns)
{
    struct held_record *heap = order->heap.items;

    if (order->heap.count == 0 || (heap[0].time_ns > until_ns && order->bytes <= HELD_BYTES_MAX))
        return NULL;

    size_t count = --order->heap.count, at = 0;
    struct held_record first = heap[0], last = heap[count];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(&heap[child + 1], &heap[child]);
        if (!precedes(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    order->bytes -= first.size + sizeof first;
    return first.record;
}

void trace_order_release(struct trace_order *order)
{
    vec_each (held, &order->heap)
        free(held->record);
    free(order->heap.items);
}
