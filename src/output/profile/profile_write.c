#include "output/profile/profile_write.h"

void profile_write(FILE *out, const struct profile *profile, const struct profile_output *options)
{
    if (options->format == FORMAT_PPROF)
        profile_pprof_write(out, profile);
    else if (options->format == FORMAT_FOLDED)
        profile_folded_write(out, profile);
    else if (options->format == FORMAT_HTML)
        profile_html_write(out, profile);
    else
        profile_text_write(out, profile, options);
}
