/* A JVM's tables and memory, for a test to fill with objects. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* cmocka and base/error.h both define this. */
#undef fail

#include "runtimes/jvm/hotspot/heap.h"
#include "runtimes/jvm/hotspot/open.h"

#define BASE UINT64_C(0x10000000)
#define OBJECT_BYTES 512

#define JVM_TEST(test) cmocka_unit_test_setup_teardown(test, start_jvm, end_jvm)

extern struct hotspot vm;
extern size_t used, reads;

uint64_t allocate(size_t size);
void *at(uint64_t address);
void put(uint64_t address, uint64_t value);
uint64_t set(uint64_t object, const char *member, uint64_t value);
uint64_t make(const char *member, uint64_t value);
uint64_t make_word(uint64_t value);
uint64_t make_text(const char *text);
void list(struct hotspot_table *table, const char *name, uint64_t value);
void set_static(const char *name, uint64_t value);
uint64_t make_symbol(const char *text);
uint64_t make_class(const char *name);
uint64_t make_pool(uint64_t klass);
int start_jvm(void **state);
int end_jvm(void **state);
