#include "output/profile/profile_words.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "output/units.h"

static const struct {
    const char *title, *time;
} kinds[] = {
    [PROFILE_CPU] = {"CPU", "on the CPU"},
    [PROFILE_OFF_CPU] = {"Off-CPU", "in gaps"},
    [PROFILE_PARKED] = {"Parked-time", "parked"},
    [PROFILE_SCOPES] = {"Scope", "in scopes"},
};

struct profile_line profile_title(const struct profile *profile)
{
    AUTO_FREE char *command = text_printable(profile->command);
    AUTO_FREE char *runtime = text_printable(profile->runtime);
    struct profile_line line;

    snprintf(line.text, sizeof line.text, "%s profile of %s (pid %d%s%s)",
             kinds[profile->kind].title, command, profile->pid, *runtime ? ", " : "", runtime);
    return line;
}

struct profile_line profile_summary(const struct profile *profile)
{
    struct profile_line line;
    char rate[48] = "";

    if (profile->period_ns > 0)
        snprintf(rate, sizeof rate, " at %.0f Hz", (double)NS_PER_S / (double)profile->period_ns);
    snprintf(line.text, sizeof line.text, "%s%s %s over %s, from %" PRId64 " sample%s%s",
             profile->is_estimate ? "~" : "", units_duration((double)profile->total_ns).text,
             kinds[profile->kind].time, units_duration((double)profile->duration_ns).text,
             profile->total_count, profile->total_count == 1 ? "" : "s", rate);
    return line;
}

static void note_count(struct profile_notes *notes, const char *what, int64_t count)
{
    if (count > 0)
        snprintf(notes->lines[notes->count++].text, sizeof notes->lines[0].text, "%s: %" PRId64 ".",
                 what, count);
}

struct profile_notes profile_notes(const struct profile *profile)
{
    struct profile_notes notes = {0};

    note_count(&notes, "Samples that were lost, and are in no figure", profile->lost_samples);
    note_count(&notes, "Samples that lack their outer frames, so that callers' totals are too low",
               profile->truncated_samples);
    note_count(&notes, "Samples under (other), because there was no room for their stacks",
               profile->overflowed_samples);
    if (profile->detail != PROFILE_ALL_TAGS)
        snprintf(notes.lines[notes.count++].text, sizeof notes.lines[0].text,
                 "To bound memory, samples are not tagged with their %s.",
                 profile->detail == PROFILE_NO_FIBERS ? "fiber" : "fiber, worker or labels");
    for (size_t i = 0; i < profile->caveat_count; i++)
        snprintf(notes.lines[notes.count++].text, sizeof notes.lines[0].text, "%s",
                 profile->caveats[i]);
    return notes;
}
