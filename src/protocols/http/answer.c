#include "protocols/http/answer.h"

#include <inttypes.h>

#include "base/quote.h"
#include "formats/arrow/ipc.h"
#include "formats/csv/csv_writer.h"
#include "formats/json/json_writer.h"
#include "protocols/http/fields.h"

static const char *const media_types[] = {
    [ANSWER_JSON] = MEDIA_JSON,
    [ANSWER_NDJSON] = MEDIA_NDJSON,
    [ANSWER_CSV] = MEDIA_CSV,
    [ANSWER_ARROW] = MEDIA_ARROW,
};

bool answer_choose(const char *accept, enum answer_format *out) {
    int chosen = media_choose(accept, media_types, COUNT_OF(media_types));
    if (chosen >= 0)
        *out = (enum answer_format)chosen;
    return chosen >= 0;
}

const char *answer_content_type(enum answer_format format) {
    return format == ANSWER_CSV ? MEDIA_CSV "; charset=utf-8" : media_types[format];
}

void answer_open(struct buffer *out, enum answer_format format, const struct schema *columns) {
    if (format == ANSWER_JSON)
        json_open_table(out, columns);
    else if (format == ANSWER_CSV)
        csv_write_header(out, columns, &CSV_FORMAT_DEFAULT);
    else if (format == ANSWER_ARROW)
        ipc_write_schema(out, columns);
}

enum status answer_add(struct buffer *out, enum answer_format format, const struct batch *batch,
                       bool first, struct error *err) {
    if (format == ANSWER_ARROW)
        return ipc_write_batch(out, batch, err);
    if (format == ANSWER_JSON)
        json_write_table_rows(out, batch, first);
    else if (format == ANSWER_NDJSON)
        json_write_lines(out, batch);
    else
        csv_write_batch(out, batch, &CSV_FORMAT_DEFAULT);
    return buffer_check(out, err);
}

void answer_close(struct buffer *out, enum answer_format format) {
    if (format == ANSWER_JSON) {
        json_close_table_rows(out);
        buffer_add_string(out, "}\n");
    } else if (format == ANSWER_ARROW) {
        ipc_write_end(out);
    }
}

void answer_spoil(struct buffer *out, enum answer_format format, const struct error *err) {
    if (format == ANSWER_CSV) { /* a quotation that never ends */
        buffer_add_string(out, "\"error: ");
        for (const char *c = err->message; *c; c++)
            buffer_add_byte(out, *c == '"' ? '\'' : (uint8_t)*c);
        return;
    }
    if (format == ANSWER_ARROW) { /* the start of a message far longer than what follows */
        buffer_add_le(out, UINT32_MAX, 4);
        buffer_add_le(out, 64 * KIB, 4);
    } else if (format == ANSWER_JSON) {
        buffer_add_byte(out, '\n');
    }
    json_open_error(out, status_name(err->status), err->message);
}

void answer_command(struct buffer *out, enum answer_format format, const char *command,
                    uint64_t rows) {
    static const struct schema no_columns;
    if (format == ANSWER_JSON) {
        json_open_table(out, &no_columns);
        json_close_table_rows(out);
        buffer_add_string(out, ", \"command\": ");
        quote_json(out, bytes_of_string(command));
        buffer_printf(out, ", \"row_count\": %" PRIu64 "}\n", rows);
    } else if (format == ANSWER_ARROW) {
        answer_open(out, format, &no_columns);
        answer_close(out, format);
    }
}
