/* Stands in for libbpf's header. The kernel's types are just as vmlinux.h has them. */
#pragma once

#define READ_1(from, a) ((from)->a)
#define READ_2(from, a, b) ((from)->a->b)
#define READ_3(from, a, b, c) ((from)->a->b->c)
#define READ_4(from, a, b, c, d) ((from)->a->b->c->d)
#define READ_N(_1, _2, _3, _4, read, ...) read
#define BPF_CORE_READ(from, ...) \
    READ_N(__VA_ARGS__, READ_4, READ_3, READ_2, READ_1)(from, __VA_ARGS__)
#define BPF_CORE_READ_BITFIELD_PROBED READ_1

#define bpf_core_field_exists(...) true
#define bpf_core_field_offset offsetof
#define bpf_core_type_size sizeof
#define bpf_core_read(out, size, from) (memcpy(out, from, size), 0L)
