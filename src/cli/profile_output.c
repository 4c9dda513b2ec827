#include "cli/profile_output.h"

#include "output/profile/profile_words.h"
#include "output/profile/profile_write.h"

void profile_output_write(const struct options *options, const struct profile *profile,
                          struct output *output)
{
    struct profile_notes notes = profile_notes(profile);
    bool hides_notes = options->format == FORMAT_FOLDED || options->format == FORMAT_PPROF;

    profile_write(output_begin(output), profile,
                  &(struct profile_output){options->format, options->ranking.top, output->color});
    output_flush(output);
    if (hides_notes && profile->kind == PROFILE_SCOPES)
        notice("%s", profile_summary(profile).text);
    for (size_t i = 0; hides_notes && i < notes.count; i++)
        notice("%s", notes.lines[i].text);
    if (profile->total_count == 0 && (options->fiber || options->group))
        notice("no sample matched %s; %s", options->fiber ? "--fiber" : "--group",
               options->scopes ? "a profile without it shows the groups"
                               : "'fiberprof -p PID --by fiber' lists fibers and their groups");
}
