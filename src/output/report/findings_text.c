#include "output/report/findings_text.h"

#include <inttypes.h>

#include "output/report/finding_words.h"
#include "output/short_names.h"
#include "output/width.h"
#include "output/wrap.h"

#define SHOWN_PER_KIND 3
#define SUBJECT_COLUMNS 44
#define LOCATION_COLUMNS 24

static void write_finding(FILE *out, const struct finding *finding, struct short_names *names,
                          bool color)
{
    const char *subject = short_names_fit(names, finding->subject, SUBJECT_COLUMNS);
    AUTO_FREE char *message = finding_message(finding);

    fprintf(out, "%s%s %s%s: %s", style_on(STYLE_WARNING, color),
            finding_severity(finding->is_critical), finding_table[finding->kind].name,
            style_off(STYLE_WARNING, color), subject);
    if (finding->subject_type == SUBJECT_WORKER)
        fprintf(out, " (tid %" PRIu64 ")", finding->tid);
    if (finding->location) {
        AUTO_FREE char *location = width_fit(finding->location, LOCATION_COLUMNS);

        fprintf(out, " (%s)", location);
    }
    fputc('\n', out);
    wrap_write(out, message, "  ", STYLE_PLAIN, color);
}

void findings_text_write(FILE *out, const struct snapshot *snapshot, bool color)
{
    const struct finding *findings = snapshot->findings.items;
    size_t count = snapshot->findings.count;
    struct short_names names = short_names_of(snapshot);

    if (count > 0 && snapshot->is_summary)
        fputc('\n', out);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && findings[end].kind == findings[first].kind; end++) {
            if (end - first < SHOWN_PER_KIND)
                write_finding(out, &findings[end], &names, color);
        }
        if (end - first > SHOWN_PER_KIND)
            fprintf(out, "  And %zu more like it; --format json lists all.\n",
                    end - first - SHOWN_PER_KIND);
        if (snapshot->is_summary && findings[first].advice)
            wrap_write(out, findings[first].advice, "  ", STYLE_BOLD, color);
    }
    short_names_release(&names);
}
