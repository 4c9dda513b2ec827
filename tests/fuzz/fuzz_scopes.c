/* The input is a list of writes to a board of scopes in this process, which is read in between. */
#include <fcntl.h>
#include <sys/mman.h>

#include "fuzzer.h"
#include "target/scopes/scopes.h"

#define NAME_WORDS 512
#define STACKS_WRITTEN 3
#define WORDS_BEFORE(member) (offsetof(struct board, member) / sizeof(uint64_t))

struct board {
    struct fiberprof_board_ head;
    uint64_t names[NAME_WORDS];
};

enum flag {
    FROM_END = 1 << 0, /* the value is an address, so far before the board's end */
    THEN_READ = 1 << 1,
    THEN_REFRESH = 1 << 2,
    IN_NAMES = 1 << 3,
};

struct __attribute__((packed)) write {
    uint16_t word;
    uint8_t flags;
    uint64_t value;
};

static struct board *board;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    int fd = memfd_create(FIBERPROF_BOARD_NAME_, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    (void)argc, (void)argv;
    require(ftruncate(fd, sizeof *board) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(board != MAP_FAILED);
    close(fd);
    return 0;
}

static void apply(struct write write)
{
    size_t word = write.flags & IN_NAMES ? WORDS_BEFORE(names) + write.word % NAME_WORDS
                                         : write.word % WORDS_BEFORE(head.stacks[STACKS_WRITTEN]);

    ((uint64_t *)board)[word] =
        write.flags & FROM_END ? (uintptr_t)(board + 1) - write.value : write.value;
}

static void read_stacks(struct scopes *scopes)
{
    size_t count = scopes_count_stacks(scopes);

    require(count <= FIBERPROF_SCOPE_STACKS_);
    for (size_t i = 0; i < count && i < STACKS_WRITTEN; i++) {
        struct scope_reading reading = scopes_read_stack(scopes, i);
        struct scope_path path;

        require(reading.outcome != SCOPE_TORN && !scopes_has_changed(scopes, i));
        if (reading.outcome != SCOPE_OPEN)
            continue;
        scopes_path(scopes, reading.path, &path);
        use_text(path.label);
        while (path.depth--)
            require(strlen(path.names[path.depth]) < SCOPE_NAME_BYTES);
    }
    struct scope_errors errors = scopes_errors(scopes);
    use_text(errors.first_withdrawn);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct write *writes = (const struct write *)data;
    struct error error = {0};

    memset(board, 0, WORDS_BEFORE(head.stacks[STACKS_WRITTEN]) * sizeof(uint64_t));
    memset(board->names, 0, sizeof board->names);
    board->head.format = FIBERPROF_BOARD_FORMAT_;

    size_t count = size / sizeof *writes, done = 0;
    for (; done < count && !(writes[done].flags & THEN_READ); done++)
        apply(writes[done]);

    struct scopes *scopes = scopes_open(getpid(), &error);
    if (!scopes) {
        require(error.message[0] && board->head.format != FIBERPROF_BOARD_FORMAT_);
        return 0;
    }
    for (; done < count; done++) {
        apply(writes[done]);
        if (writes[done].flags & THEN_READ)
            read_stacks(scopes);
        if (writes[done].flags & THEN_REFRESH && scopes_refresh(scopes, &error) < 0)
            require(error.message[0]);
    }
    read_stacks(scopes);
    scopes_close(scopes);
    return 0;
}
