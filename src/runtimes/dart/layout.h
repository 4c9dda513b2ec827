/* The VM's offsets, from the code of its Dart_* exports, which is all that stripping leaves. */
#pragma once

#include "bpf/abi/runtimes/dart.h"
#include "runtimes/dart/isolates.h"

/* What is needed to tell which isolate a thread has. The functions must agree on it. */
int dart_layout_find(const struct elf_file *file, struct dart_config *config, struct error *error);

/* The address of Thread::EnterIsolate, or 0. */
uint64_t dart_layout_enter_isolate(const struct elf_file *file, const struct dart_config *config);

/* What is needed to read UserTags. Returns the address of UserTag::MakeActive, or 0 if it fails. */
uint64_t dart_layout_find_tags(const struct elf_file *file, struct dart_config *config);

/* Such as "3.12.1", or "". */
void dart_layout_version(const struct elf_file *file, char *out, size_t size);

/* Whether it runs code that was compiled ahead of time. */
bool dart_layout_is_precompiled(const struct elf_file *file);

/* Fills `isolate_group` and `candidates`. */
void dart_lists_read_code(struct dart_lists *lists);
