#include "output/report/report.h"

#include "output/report/report_csv.h"
#include "output/report/report_json.h"
#include "output/report/report_text.h"

void report_write(struct report *report, const struct snapshot *snapshot)
{
    if (report->options.format == FORMAT_JSON) {
        report_json_write(report->out, snapshot);
    } else if (report->options.format == FORMAT_CSV) {
        if (!report->has_begun)
            report_csv_write_header(report->out, report->options.by);
        report_csv_write(report->out, snapshot, report->options.by);
    } else {
        if (report->has_begun)
            fputc('\n', report->out);
        report_text_write(report->out, snapshot, &report->options);
    }
    report->has_begun = true;
}
