/* Stands in for libbpf's header. A hook takes its tracepoint's arguments as they are. */
#pragma once

#define BPF_PROG(name, ...) name(void *ctx, __VA_ARGS__)
