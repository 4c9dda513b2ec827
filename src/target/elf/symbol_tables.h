/* Where functions begin, and their names for range_table_find_name(). */
#pragma once

#include "target/elf/elf_file.h"
#include "target/elf/range_table.h"

/* Adds the functions of the full and the dynamic symbol table, at their addresses in the file. */
void symbol_tables_add_elf(struct range_table *table, Elf *elf);

/* Adds the running kernel's functions; none if it hides their addresses. */
void symbol_tables_add_kernel(struct range_table *table);

/* The function around an address in the file, from the index of .eh_frame, which survives
 * stripping. False if the index does not cover it. */
bool symbol_tables_function_at(const struct elf_file *file, uint64_t address,
                               struct elf_section *function);

/* The start of that function, or else the address itself. */
uint64_t symbol_tables_function_start(const struct elf_file *file, uint64_t address);
