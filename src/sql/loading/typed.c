/* A batch goes in a column at a time. Only one with a bad row is gone through again, a row at a
 * time, to set those aside or to find advice for the error. */
#include "sql/loading/typed.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/quote.h"
#include "columnar/refusal.h"
#include "columnar/storable.h"
#include "columnar/text.h"
#include "formats/input/adapt.h"
#include "sql/loading/ingest_state.h"
#include "sql/loading/typed_columns.h"

#define SIFTED_BATCH_SIZE (4 * MIB)
#define GATHERED SIZE_MAX

/* One of the table's columns that the input fills. */
struct feed {
    const struct field *column;
    size_t source; /* the input's column, or GATHERED */
    bool adapts;
};

struct typed_loader {
    struct ingest *ingest;
    struct input_options options;
    struct adapter adapter;
    struct schema *table;
    struct arena arena;
    struct feed *feeds;
    size_t *gathered; /* the input's columns that are bound for the extra column */
    size_t feed_count, gathered_count;
    size_t own_extra;            /* the one of its own name, or GATHERED */
    const struct field *missing; /* a column that no row can do without */
    bool is_plain;               /* the batches can go in as they are */
    struct schema *fitted;       /* of the feeds, if it is not */
    uint64_t rows;
    struct buffer json, source;
};

static bool is_for_text(enum input_option option) {
    return option >= OPTION_DATE_ORDER && option <= OPTION_TOTALS;
}

enum status typed_check_options(const struct ingest *ingest, struct error *err) {
    for (enum input_option i = 0; i < INPUT_OPTION_COUNT; i++)
        if (is_for_text(i) && ingest_request_options(ingest)[i])
            return error_set(err, STATUS_INVALID,
                             "%s is an option for text, and not for Arrow or Parquet",
                             input_option_names[i]);
    return STATUS_OK;
}

/* ---- Columns. ---- */

/* The input's column i is mostly the table's too. */
static const struct field *find_column(const struct schema *table, const char *name, size_t i) {
    return i < table->count && strcmp(table->fields[i].name, name) == 0
               ? &table->fields[i]
               : fields_find(table->fields, table->count, bytes_of_string(name));
}

static enum status place_columns(struct typed_loader *t, const struct schema *input,
                                 const struct field *extra, struct error *err) {
    bool *is_fed = arena_alloc(&t->arena, t->table->count, sizeof *is_fed);
    t->feeds = arena_alloc(&t->arena, input->count + 1, sizeof *t->feeds);
    t->gathered = arena_alloc(&t->arena, input->count + 1, sizeof *t->gathered);
    if (!is_fed || !t->feeds || !t->gathered)
        return error_no_memory(err);
    for (size_t i = 0; i < input->count; i++) {
        const struct field *given = &input->fields[i];
        const struct field *column = find_column(t->table, given->name, i);
        if (column && is_fed[column - t->table->fields])
            return error_set(err, STATUS_INVALID, "column \"%s\" is given twice", given->name);
        if (column)
            is_fed[column - t->table->fields] = true;
        if (column && column == extra)
            t->own_extra = i;
        else if (column)
            t->feeds[t->feed_count++] =
                (struct feed){column, i, adapt_matters(&t->options, &given->type, &column->type)};
        else if (extra)
            t->gathered[t->gathered_count++] = i;
        else if (!t->options.ignores_unknown && !t->options.evolves)
            return error_set(err, STATUS_NO_COLUMN,
                             "the table has no column \"%s\": set evolve=true to add it, "
                             "extra_column to gather it, or ignore_unknown=true",
                             given->name);
    }
    bool gathers = t->gathered_count > 0;
    if (gathers || t->own_extra != GATHERED)
        t->feeds[t->feed_count++] =
            (struct feed){extra, gathers ? GATHERED : t->own_extra, gathers};
    for (size_t i = 0; i < t->table->count; i++) {
        const struct field *column = &t->table->fields[i];
        if (!is_fed[i] && column->not_null && !column->default_sql && (column != extra || !gathers))
            t->missing = column;
    }
    return STATUS_OK;
}

/* Without `input`, every feed has its column's type. */
static enum status describe_feeds(const struct typed_loader *t, const struct schema *input,
                                  struct schema **out, struct error *err) {
    struct field *fields = calloc(t->feed_count + 1, sizeof *fields);
    for (size_t i = 0; fields && i < t->feed_count; i++) {
        const struct feed *feed = &t->feeds[i];
        const struct field *model =
            input && !feed->adapts ? &input->fields[feed->source] : feed->column;
        fields[i] = (struct field){feed->column->name, model->type};
    }
    enum status status =
        fields ? schema_create(fields, t->feed_count, out, err) : error_no_memory(err);
    free(fields);
    return status;
}

static enum status bind(struct typed_loader *t, const struct schema *input, struct error *err) {
    const char *name = t->options.extra_column;
    const struct field *extra = name ? find_column(t->table, name, 0) : NULL;
    if (name && (!extra || extra->type.id != TYPE_JSON))
        return error_set(err, STATUS_INVALID, "extra_column must name a JSON column, not \"%s\"",
                         name);
    if (place_columns(t, input, extra, err))
        return error_status(err);
    t->is_plain = t->feed_count == input->count;
    for (size_t i = 0; i < t->feed_count; i++)
        t->is_plain &= !t->feeds[i].adapts;
    return t->is_plain ? STATUS_OK : describe_feeds(t, input, &t->fitted, err);
}

enum status typed_create(struct ingest *ingest, const struct schema *input,
                         struct typed_loader **out, struct error *err) {
    if (typed_columns_provide(ingest, input, err))
        return error_status(err);
    struct typed_loader *t = malloc(sizeof *t);
    if (!t)
        return error_no_memory(err);
    *t = (struct typed_loader){ingest, *ingest_options(ingest), .adapter = {{&t->options}},
                               .table = schema_retain(ingest_columns(ingest)),
                               .own_extra = GATHERED};
    t->options.null = NULL; /* a table's, for its CSV */
    if (bind(t, input, err)) {
        typed_destroy(t);
        return error_status(err);
    }
    *out = t;
    return STATUS_OK;
}

void typed_destroy(struct typed_loader *t) {
    if (!t)
        return;
    adapter_free(&t->adapter);
    schema_release(t->table);
    schema_release(t->fitted);
    arena_free(&t->arena);
    buffer_free(&t->json);
    buffer_free(&t->source);
    free(t);
}

void typed_count_from(struct typed_loader *t, uint64_t rows) {
    t->rows = t->ingest->rows = rows;
}

/* ---- Values. ---- */

static void write_member(struct buffer *out, const struct batch *batch, size_t column, size_t row) {
    buffer_add_byte(out, out->size > 0 ? ',' : '{');
    quote_json(out, bytes_of_string(batch->schema->fields[column].name));
    buffer_add_byte(out, ':');
    text_format_json(out, &batch->columns[column], row);
}

/* A column of the extra column's own name fills it, unless there are others to gather. */
static enum status gather(struct typed_loader *t, const struct batch *batch, size_t row,
                          struct builder *out, struct error *err) {
    t->json.size = 0;
    for (size_t i = 0; i < t->gathered_count; i++)
        if (!array_is_null(&batch->columns[t->gathered[i]], row))
            write_member(&t->json, batch, t->gathered[i], row);
    bool has_own = t->own_extra != GATHERED && !array_is_null(&batch->columns[t->own_extra], row);
    if (has_own && t->json.size == 0)
        return adapt_value(&t->adapter, out, &batch->columns[t->own_extra], row, err);
    if (has_own)
        write_member(&t->json, batch, t->own_extra, row);
    if (t->json.size == 0) {
        builder_add_null(out);
    } else {
        buffer_add_byte(&t->json, '}');
        builder_add_string(out, buffer_bytes(&t->json));
    }
    return buffer_check(&t->json, err);
}

static enum status add_value(struct typed_loader *t, const struct feed *feed,
                             const struct batch *batch, size_t row, struct builder *out,
                             struct error *err) {
    return feed->source == GATHERED
               ? gather(t, batch, row, out, err)
               : adapt_value(&t->adapter, out, &batch->columns[feed->source], row, err);
}

/* ---- A column at a time. ---- */

static enum status adapt_column(struct typed_loader *t, const struct batch *batch, size_t i,
                                struct batch *fitted, struct error *err) {
    struct builder values;
    enum status status = builder_init(&values, &fitted->schema->fields[i].type, err);
    if (status == STATUS_OK)
        builder_set_zone(&values, t->options.zone);
    for (size_t row = 0; status == STATUS_OK && row < batch->rows; row++) {
        if (add_value(t, &t->feeds[i], batch, row, &values, err))
            status = refusal_locate(err, t->feeds[i].column->name, t->rows, row);
        else if (row % KIB == 0 && builder_size(&values) > CONFORM_MAX_BATCH_SIZE)
            status = error_set(err, STATUS_TOO_LARGE,
                               "column \"%s\" takes over %zu MiB in one batch: send smaller ones",
                               t->feeds[i].column->name, CONFORM_MAX_BATCH_SIZE / MIB);
    }
    if (status == STATUS_OK)
        status = builder_finish(&values, fitted, &fitted->columns[i], err);
    builder_free(&values);
    return status;
}

static enum status add_columns(struct typed_loader *t, struct batch *batch, struct error *err) {
    if (t->is_plain)
        return ingest_add(t->ingest, batch, err);
    struct batch *fitted = NULL;
    enum status status = batch_create(t->fitted, batch->rows, &fitted, err);
    if (status == STATUS_OK && !batch_hold_batch(fitted, batch))
        status = error_no_memory(err);
    for (size_t i = 0; status == STATUS_OK && i < t->feed_count; i++) {
        if (t->feeds[i].adapts)
            status = adapt_column(t, batch, i, fitted, err);
        else
            fitted->columns[i] = batch->columns[t->feeds[i].source];
    }
    if (status == STATUS_OK)
        status = ingest_add(t->ingest, fitted, err);
    batch_release(fitted);
    return status;
}

/* ---- A row at a time. ---- */

static bool is_rows_fault(enum status status) {
    enum status family = status_family(status);
    return family >= STATUS_BAD_VALUE && family <= STATUS_NOT_NULL;
}

/* Leaves the row's values in `one`, having made every check that the table would. */
static enum status convert_row(struct typed_loader *t, const struct batch *batch, size_t row,
                               struct batch_builder *one, struct array *values, struct arena *arena,
                               struct error *err) {
    for (size_t i = 0; i < t->feed_count; i++) {
        const struct field *column = t->feeds[i].column;
        size_t unused = 0;
        builder_clear(&one->columns[i]);
        if (add_value(t, &t->feeds[i], batch, row, &one->columns[i], err) ||
            builder_peek(&one->columns[i], arena, &values[i], err) ||
            storable_check(&values[i], &unused, err))
            return refusal_locate(err, column->name, 0, SIZE_MAX);
        if (column->not_null && values[i].null_count > 0)
            return error_set(err, STATUS_NOT_NULL,
                             "column \"%s\": the value is NULL, and the column is NOT NULL",
                             column->name);
    }
    return t->missing ? error_set(err, STATUS_NOT_NULL,
                                  "column \"%s\": no value is given, and the column is NOT NULL",
                                  t->missing->name)
                      : STATUS_OK;
}

/* As a row of JSON would be, so that it is replayed as one. */
static enum status set_aside(struct typed_loader *t, const struct batch *batch, size_t row,
                             struct error *err) {
    struct error fault = *err;
    const char *const *given = ingest_request_options(t->ingest);
    t->json.size = t->source.size = 0;
    for (size_t i = 0; i < batch->schema->count; i++)
        write_member(&t->json, batch, i, row);
    buffer_add_string(&t->json, t->json.size > 0 ? "}" : "{}");
    buffer_printf(&t->source, "{\"format\": \"json\", \"line\": %" PRIu64 ", \"options\": {",
                  t->rows + row + 1);
    for (enum input_option i = 0; i < INPUT_OPTION_COUNT; i++) {
        if (!given[i] || i == OPTION_CREATE || i == OPTION_ON_ERROR)
            continue;
        buffer_printf(&t->source, "\"%s\": ", input_option_names[i]);
        quote_json(&t->source, bytes_of_string(given[i]));
        buffer_add_string(&t->source, ", ");
    }
    buffer_add_string(&t->source, "\"encoding\": \"utf-8\"}}");
    const char *source = buffer_string(&t->source);
    return t->source.failed || t->json.failed
               ? error_no_memory(err)
               : ingest_set_aside(t->ingest, source, fault.message, buffer_bytes(&t->json), err);
}

struct sieve {
    struct batch_builder one, good;
    struct array *values; /* of the one */
    size_t count;         /* of the good */
};

static enum status flush(struct typed_loader *t, struct sieve *s, struct error *err) {
    struct batch *rows = NULL;
    bool failed = s->count > 0 && (batch_builder_finish(&s->good, s->count, &rows, err) ||
                                   ingest_add(t->ingest, rows, err));
    s->count = 0;
    batch_release(rows);
    return failed ? error_status(err) : STATUS_OK;
}

static enum status sift_row(struct typed_loader *t, struct sieve *s, const struct batch *batch,
                            size_t row, struct error *err) {
    struct arena arena = {0};
    enum status status = convert_row(t, batch, row, &s->one, s->values, &arena, err);
    for (size_t i = 0; status == STATUS_OK && i < t->feed_count; i++)
        builder_add_range(&s->good.columns[i], &s->values[i], 0, 1);
    arena_free(&arena);
    if (status != STATUS_OK)
        return is_rows_fault(status) ? set_aside(t, batch, row, err) : status;
    s->count++;
    return batch_builder_size(&s->good) >= SIFTED_BATCH_SIZE ? flush(t, s, err) : STATUS_OK;
}

static enum status sift(struct typed_loader *t, const struct batch *batch, struct error *err) {
    struct schema *columns = NULL;
    struct sieve s = {.values = calloc(t->feed_count + 1, sizeof *s.values)};
    enum status status = s.values ? describe_feeds(t, NULL, &columns, err) : error_no_memory(err);
    if (status == STATUS_OK &&
        (batch_builder_init(&s.one, columns, err) || batch_builder_init(&s.good, columns, err)))
        status = error_status(err);
    if (status == STATUS_OK)
        batch_builder_set_zone(&s.one, t->options.zone);
    for (size_t row = 0; status == STATUS_OK && row < batch->rows; row++)
        status = sift_row(t, &s, batch, row, err);
    if (status == STATUS_OK)
        status = flush(t, &s, err);
    batch_builder_free(&s.one);
    batch_builder_free(&s.good);
    schema_release(columns);
    free(s.values);
    return status;
}

/* Replaces the error with that of the first column that fails where the adapter could advise. */
static enum status advise(struct typed_loader *t, const struct batch *batch, struct error *err) {
    const struct input_options helpful = {.truncates = true};
    struct schema *columns = NULL;
    struct batch *scratch = NULL;
    struct error better;
    enum status status = describe_feeds(t, NULL, &columns, &better);
    for (size_t i = 0; status == STATUS_OK && i < t->feed_count; i++) {
        const struct feed *feed = &t->feeds[i];
        if (feed->adapts ||
            !adapt_matters(&helpful, batch->columns[feed->source].type, &feed->column->type))
            continue;
        status = batch_create(columns, batch->rows, &scratch, &better);
        if (status == STATUS_OK) {
            status = adapt_column(t, batch, i, scratch, &better);
            batch_release(scratch);
        }
    }
    schema_release(columns);
    if (is_rows_fault(status))
        *err = better;
    return error_status(err);
}

enum status typed_add(struct typed_loader *t, struct batch *batch, struct error *err) {
    enum status status = add_columns(t, batch, err);
    if (is_rows_fault(status))
        status = t->options.sets_aside ? sift(t, batch, err) : advise(t, batch, err);
    t->rows += batch->rows;
    return status;
}
