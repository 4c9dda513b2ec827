#include "runtimes/jvm/hotspot/frames.h"

#include <stdlib.h>
#include <string.h>

#include "runtimes/jvm/hotspot/walk.h"

#define MAX_CODELETS 1024
#define MAX_SLOT 256

/* Code that is on a stack outlives the next change of these: the sweeper's passes in JDK 17, the
 * marking cycles from JDK 20. Vendors keep the symbols, for crash reports. */
static uint64_t find_unloadings(const struct process *process)
{
    return hotspot_elf_symbol(process, "_ZN9CodeCache9_gc_epochE")
               ?: hotspot_elf_symbol(process, "_ZN14NMethodSweeper11_traversalsE");
}

static bool read_interpreter(struct walker *walker)
{
    const struct hotspot *vm = walker->vm;
    uint64_t queue = hotspot_pointer(vm, hotspot_address(vm, "AbstractInterpreter::_code"));
    uint64_t start = hotspot_follow(vm, queue, "StubQueue::_stub_buffer");
    uint32_t size, codelet_size;

    if (!start || !hotspot_member(vm, queue, "StubQueue::_queue_end", &size, sizeof size))
        return false;
    walker->interpreter = (struct code_range){start, start + size};

    for (int i = 0; i < MAX_CODELETS && start < walker->interpreter.end; i++) {
        char name[32] = "";

        if (!hotspot_member(vm, start, "InterpreterCodelet::_size", &codelet_size, 4))
            return false;
        hotspot_read(vm, hotspot_follow(vm, start, "InterpreterCodelet::_description"), name,
                     sizeof name - 1);
        if (strstr(name, "invoke") || strstr(name, "return entry"))
            *vec_push(&walker->callers) = (struct code_range){start, start + codelet_size};
        start += codelet_size;
    }
    return true;
}

static bool find_slot(const struct hotspot *vm, const char *name, int64_t *slot)
{
    return hotspot_constant(vm, name, slot) && *slot > -MAX_SLOT && *slot < MAX_SLOT;
}

static bool learn_frames(struct walker *walker)
{
    const struct hotspot *vm = walker->vm;

    walker->keeps_frame_pointers = hotspot_flag(vm, "PreserveFramePointer");
    walker->call_stub_return =
        hotspot_pointer(vm, hotspot_address(vm, "StubRoutines::_call_stub_return_address"));
    return walker->call_stub_return && read_interpreter(walker) &&
           find_slot(vm, "frame::interpreter_frame_sender_sp_offset", &walker->sender_sp_slot) &&
           find_slot(vm, "frame::interpreter_frame_last_sp_offset", &walker->last_sp_slot) &&
           find_slot(vm, "frame::entry_frame_call_wrapper_offset", &walker->wrapper_slot);
}

static struct stack_traits traits_of(const struct walker *walker)
{
    struct stack_traits traits = {.copy_bytes = UNWIND_COPY_ALL};

    if (!hotspot_flag(walker->vm, "DebugNonSafepoints"))
        traits.caveat = "An inlined method's own time counts for the method it was compiled into; "
                        "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints tells them apart.";
    traits.why_truncated =
        walker->keeps_frame_pointers
            ? "A Java stack is cut where a frame was half made, or a virtual thread's outer frames "
              "were still in the heap."
            : "Java stacks are cut after 256 KB without -XX:+PreserveFramePointer, at a half-made "
              "frame, and where a virtual thread's outer frames were still in the heap.";
    return traits;
}

void hotspot_frames_open(struct walker *walker, const struct hotspot *vm, struct runtime *runtime)
{
    walker->vm = vm;
    walker->places = places_open(vm);
    if (learn_frames(walker))
        walker->cache = code_cache_open(vm, find_unloadings(runtime->process));
    if (walker->cache)
        runtime->stack_traits = traits_of(walker);
    else
        runtime->why_no_frames = "Java methods will have no names, because this JVM's code cache "
                                 "is laid out in an unknown way; 'jcmd PID Compiler.perfmap' "
                                 "names those compiled so far";
}

void hotspot_frames_close(struct walker *walker)
{
    if (walker->places)
        places_close(walker->places);
    free(walker->cache);
    free(walker->callers.items);
}
