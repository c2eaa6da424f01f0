/* What the readers of COPY's formats share. */
#pragma once

#include "columnar/builder.h"
#include "protocols/pgwire/copy_reader.h"
#include "sql/pg/types.h"

/* Every line must end as the first one does. */
enum line_ending {
    EOL_UNKNOWN,
    EOL_LF,
    EOL_CR,
    EOL_CRLF
};

struct copy_text_state {
    enum line_ending ending;
    struct bytes null;
    struct buffer field; /* the current one, where it needs unescaping */
    bool header_read;
    /* Of the line being scanned. */
    bool in_quotes, escaping;
    bool plain;    /* it has no quote or escape, so fields are slices of it */
    bool after_cr; /* it ended in CR with the input, and an LF may follow */
    uint64_t inner_lines;
};

enum copy_binary_step {
    COPY_AT_HEADER,
    COPY_AT_EXTENSION,
    COPY_AT_ROW,
    COPY_AT_LENGTH,
    COPY_AT_FIELD,
};

struct copy_binary_state {
    enum copy_binary_step step;
    size_t wanted; /* the bytes that the step takes */
    size_t column, row_size;
    struct pg_type *types;
};

struct copy_reader {
    struct copy_reader_config config;
    struct batch_builder builder;
    size_t rows;           /* in the builder */
    size_t unweighed;      /* input added to the builder since its size was last looked at */
    uint64_t line;         /* the one being read, from 1 */
    struct buffer carried; /* the start of a line or field that the last input cut short */
    bool ended;            /* by the end marker */
    struct copy_text_state text;
    struct copy_binary_state binary;
};

/* Counts a row that every column has received, and delivers the batch if that fills it. */
MUST_CHECK enum status copy_end_row(struct copy_reader *reader, size_t size, struct error *err);
/* Each adds the reader's place to a filled error. */
MUST_CHECK enum status copy_blame_line(const struct copy_reader *reader, struct error *err);
MUST_CHECK enum status copy_blame_column(const struct copy_reader *reader, size_t column,
                                         struct error *err);
#define copy_refuse(reader, err, status, ...) \
    (error_format(err, status, __VA_ARGS__), copy_blame_line(reader, err))
MUST_CHECK enum status copy_check_row_size(const struct copy_reader *reader, size_t size,
                                           struct error *err);

/* Text and CSV. */
void copy_text_begin(struct copy_reader *reader);
MUST_CHECK enum status copy_text_feed(struct copy_reader *reader, struct bytes data,
                                      struct error *err);
MUST_CHECK enum status copy_text_finish(struct copy_reader *reader, struct error *err);

MUST_CHECK enum status copy_binary_begin(struct copy_reader *reader, struct error *err);
MUST_CHECK enum status copy_binary_feed(struct copy_reader *reader, struct bytes data,
                                        struct error *err);
MUST_CHECK enum status copy_binary_finish(struct copy_reader *reader, struct error *err);
