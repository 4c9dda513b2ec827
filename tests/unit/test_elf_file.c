#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "target/elf/elf_file.h"

#define SECTIONS 60000
#define HEADERS_BYTES (SECTIONS * sizeof(Elf64_Shdr))

static int failed_reads;

/* As when the file is cut short just after libelf has seen its size. libelf calls this too. */
ssize_t pread(int fd, void *out, size_t size, off_t offset) /* NOLINT: libc's names are reserved */
{
    if (size != HEADERS_BYTES)
        return syscall(SYS_pread64, fd, out, size, offset);
    failed_reads++;
    return 0;
}

static void section_headers_that_cannot_be_read_are_tried_once(void **state)
{
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_machine = EM_X86_64,
        .e_shoff = sizeof header,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTIONS,
    };
    int fd = memfd_create("elf", MFD_CLOEXEC);

    (void)state;
    assert_int_equal(write(fd, &header, sizeof header), sizeof header);
    assert_int_equal(ftruncate(fd, sizeof header + HEADERS_BYTES), 0);

    struct elf_file *file = elf_file_open(fd);
    assert_int_equal(failed_reads, 1);
    assert_null(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(section_headers_that_cannot_be_read_are_tried_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
