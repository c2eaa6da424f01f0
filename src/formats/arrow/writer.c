/* Writes the plainest form of each type, which the most readers take: 32-bit offsets, and no views,
 * dictionaries or compression. */
#include "columnar/convert.h"
#include "columnar/numeral.h"
#include "columnar/refusal.h"
#include "columnar/temporal.h"
#include "formats/arrow/flatbuffer.h"
#include "formats/arrow/format.h"
#include "formats/arrow/ipc.h"

/* Returns the link to the message's header. */
static size_t start_message(struct buffer *out, int64_t kind, size_t body_size,
                            struct flat_writer *w) {
    ipc_write_end(out); /* the same framing, until finish_metadata sets the length */
    *w = flat_start(out);
    const int64_t slots[] = {ARROW_V5, kind, FLAT_LINK, (int64_t)body_size};
    return flat_slot(flat_write_table(w, w->start, slots, COUNT_OF(slots)), MESSAGE_HEADER);
}

static void finish_metadata(struct flat_writer *w) {
    size_t size = flat_finish(w);
    buffer_set_le(w->out, w->start - ARROW_LENGTH_SIZE, size, ARROW_LENGTH_SIZE);
}

/* The schema */

struct arrow_form {
    enum arrow_type tag;
    size_t parameter_count;
    int64_t parameters[2];
    const char *extension;
};

static const struct arrow_form forms[TYPE_ID_COUNT] = {
    [TYPE_NULL] = {ARROW_NULL},
    [TYPE_BOOLEAN] = {ARROW_BOOL},
    [TYPE_INT8] = {ARROW_INT, 2, {8, true}},
    [TYPE_INT16] = {ARROW_INT, 2, {16, true}},
    [TYPE_INT32] = {ARROW_INT, 2, {32, true}},
    [TYPE_INT64] = {ARROW_INT, 2, {64, true}},
    [TYPE_UINT8] = {ARROW_INT, 2, {8, false}},
    [TYPE_UINT16] = {ARROW_INT, 2, {16, false}},
    [TYPE_UINT32] = {ARROW_INT, 2, {32, false}},
    [TYPE_UINT64] = {ARROW_INT, 2, {64, false}},
    [TYPE_INT128] = {ARROW_DECIMAL, 2, {DECIMAL_MAX_PRECISION, 0}},
    [TYPE_FLOAT] = {ARROW_FLOATING_POINT, 1, {ARROW_SINGLE}},
    [TYPE_DOUBLE] = {ARROW_FLOATING_POINT, 1, {ARROW_DOUBLE}},
    [TYPE_DECIMAL] = {ARROW_DECIMAL, 2},
    [TYPE_DATE] = {ARROW_DATE, 1, {ARROW_DATE_DAY}},
    [TYPE_TIME] = {ARROW_TIME, 2, {ARROW_MICROSECOND, 64}},
    [TYPE_TIME_NS] = {ARROW_TIME, 2, {ARROW_NANOSECOND, 64}},
    [TYPE_TIMETZ] = {ARROW_UTF8}, /* no Arrow time has an offset */
    [TYPE_TIMESTAMP_S] = {ARROW_TIMESTAMP, 1, {ARROW_SECOND}},
    [TYPE_TIMESTAMP_MS] = {ARROW_TIMESTAMP, 1, {ARROW_MILLISECOND}},
    [TYPE_TIMESTAMP] = {ARROW_TIMESTAMP, 1, {ARROW_MICROSECOND}},
    [TYPE_TIMESTAMP_NS] = {ARROW_TIMESTAMP, 1, {ARROW_NANOSECOND}},
    [TYPE_TIMESTAMPTZ] = {ARROW_TIMESTAMP, 2, {ARROW_MICROSECOND, FLAT_LINK}},
    [TYPE_INTERVAL] = {ARROW_INTERVAL, 1, {ARROW_MONTH_DAY_NANO}},
    [TYPE_UUID] = {ARROW_FIXED_SIZE_BINARY, 1, {16}, "arrow.uuid"},
    [TYPE_VARCHAR] = {ARROW_UTF8},
    [TYPE_JSON] = {ARROW_UTF8, .extension = "arrow.json"},
    [TYPE_BLOB] = {ARROW_BINARY},
    [TYPE_LIST] = {ARROW_LIST},
    [TYPE_MAP] = {ARROW_MAP},
    [TYPE_STRUCT] = {ARROW_STRUCT},
    [TYPE_GEOMETRY] = {ARROW_BINARY, .extension = "geoarrow.wkb"},
};

static void write_pair(struct flat_writer *w, size_t link, const char *key, const char *value) {
    size_t table = flat_write_table(w, link, (const int64_t[]){FLAT_LINK, FLAT_LINK}, 2);
    flat_write_string(w, flat_slot(table, PAIR_KEY), key);
    flat_write_string(w, flat_slot(table, PAIR_VALUE), value);
}

static void write_metadata(struct flat_writer *w, size_t link, const struct type *type,
                           const char *extension, const struct ipc_column *column) {
    size_t count = column ? column->pair_count : 0;
    size_t links = flat_write_links(w, link, count + (extension ? 2 : 0));
    for (size_t i = 0; i < count; i++, links += FLAT_OFFSET_SIZE)
        write_pair(w, links, column->pairs[i].key, column->pairs[i].value);
    if (!extension)
        return;
    write_pair(w, links, ARROW_EXTENSION_KEY, extension);
    write_pair(w, links + FLAT_OFFSET_SIZE, "ARROW:extension:metadata",
               type->id == TYPE_GEOMETRY ? "{}" : "");
}

/* Arrow's Java reader does not take their absence to mean the members' positions. */
static void write_kinds(struct flat_writer *w, size_t link, size_t count) {
    int32_t kinds[INT8_MAX + 1];
    count = MIN(count, COUNT_OF(kinds));
    for (size_t i = 0; i < count; i++)
        kinds[i] = (int32_t)i;
    flat_write_structs(w, link, count, bytes_of(kinds, count * sizeof *kinds));
}

/* Readers insist that a map's entries and keys are declared never null. In a plain schema nothing
 * else is, since a member is null wherever its struct is. */
enum role {
    ROLE_ANY,
    ROLE_ENTRIES,
    ROLE_KEY,
};

/* `column` is NULL in a plain schema. */
static void write_field(struct flat_writer *w, size_t link, const char *name,
                        const struct field *field, enum role role,
                        const struct ipc_column *column) {
    const struct ipc_column nested = {.is_nullable = !column || column->is_nullable,
                                      .in_millis = column && column->in_millis};
    const struct type *type = &field->type;
    struct arrow_form form = forms[type->id];
    if (column && column->is_union)
        form = (struct arrow_form){ARROW_UNION, 2, {ARROW_DENSE, FLAT_LINK}};
    if (nested.in_millis && form.tag == ARROW_TIME)
        form = (struct arrow_form){ARROW_TIME, 2, {ARROW_MILLISECOND, 32}};
    if (nested.in_millis && form.tag == ARROW_TIMESTAMP)
        form.parameters[0] = ARROW_MILLISECOND;
    bool has_metadata = form.extension || (column && column->pair_count > 0);
    if (type->is_instant) {
        form.parameter_count = 2;
        form.parameters[1] = FLAT_LINK;
    }
    if (type->id == TYPE_DECIMAL) {
        form.parameters[0] = type->precision;
        form.parameters[1] = type->scale;
    }
    const int64_t slots[] = {
        [FIELD_NAME] = FLAT_LINK,
        [FIELD_NULLABLE] = role == ROLE_ANY && (nested.is_nullable || !field->not_null),
        [FIELD_TYPE_TAG] = form.tag,
        [FIELD_TYPE] = FLAT_LINK,
        [FIELD_DICTIONARY] = FLAT_ABSENT,
        [FIELD_CHILDREN] = FLAT_LINK,
        [FIELD_METADATA] = has_metadata ? FLAT_LINK : FLAT_ABSENT,
    };
    size_t table = flat_write_table(w, link, slots, COUNT_OF(slots));
    flat_write_string(w, flat_slot(table, FIELD_NAME), name);
    size_t parameters =
        flat_write_table(w, flat_slot(table, FIELD_TYPE), form.parameters, form.parameter_count);
    if (type->id == TYPE_TIMESTAMPTZ || type->is_instant)
        flat_write_string(w, flat_slot(parameters, 1), "UTC");
    if (form.tag == ARROW_UNION)
        write_kinds(w, flat_slot(parameters, 1), type->child_count);
    if (has_metadata)
        write_metadata(w, flat_slot(table, FIELD_METADATA), type, form.extension, column);
    size_t links = flat_write_links(w, flat_slot(table, FIELD_CHILDREN), type->child_count);
    column = &nested;
    for (size_t i = 0; i < type->child_count; i++, links += FLAT_OFFSET_SIZE) {
        const struct field *child = &type->children[i];
        if (type->id == TYPE_STRUCT)
            write_field(w, links, child->name, child,
                        role == ROLE_ENTRIES && i == 0 ? ROLE_KEY : ROLE_ANY, column);
        else if (type->id == TYPE_MAP)
            write_field(w, links, "entries", child, ROLE_ENTRIES, column);
        else
            write_field(w, links, "item", child, ROLE_ANY, column);
    }
}

static void write_schema(struct buffer *out, const struct field *fields, size_t count,
                         const struct ipc_column *columns) {
    struct flat_writer w;
    size_t header = start_message(out, ARROW_SCHEMA, 0, &w);
    size_t table = flat_write_table(&w, header, (const int64_t[]){FLAT_ABSENT, FLAT_LINK}, 2);
    size_t links = flat_write_links(&w, flat_slot(table, SCHEMA_FIELDS), count);
    for (size_t i = 0; i < count; i++)
        write_field(&w, links + i * FLAT_OFFSET_SIZE, fields[i].name, &fields[i], ROLE_ANY,
                    columns ? &columns[i] : NULL);
    finish_metadata(&w);
}

void ipc_write_schema(struct buffer *out, const struct schema *schema) {
    write_schema(out, schema->fields, schema->count, NULL);
}

void ipc_write_exact_schema(struct buffer *out, const struct field *fields,
                            const struct ipc_column *columns, size_t count) {
    write_schema(out, fields, count, columns);
}

void ipc_write_end(struct buffer *out) {
    buffer_add_le(out, ARROW_CONTINUATION, ARROW_LENGTH_SIZE);
    buffer_add_le(out, 0, ARROW_LENGTH_SIZE);
}

/* Batches. The metadata comes first and says where each buffer is, so the body is planned. */

struct plan {
    struct buffer nodes, buffers; /* as the metadata lists them */
    struct buffer parts;          /* of struct bytes */
    size_t body_size;
    struct batch *scratch; /* owns the values that had to be laid out anew */
    size_t bad_row;
};

static void plan_buffer(struct plan *plan, const void *data, size_t size) {
    struct bytes part = {data, size};
    buffer_add(&plan->parts, &part, sizeof part);
    buffer_add_le(&plan->buffers, plan->body_size, sizeof(int64_t));
    buffer_add_le(&plan->buffers, size, sizeof(int64_t));
    plan->body_size += align_up(size, ARROW_ALIGNMENT);
}

static bool arrow_holds(const struct array *array, size_t row) {
    if (array->type->id == TYPE_INT128)
        return numeral_of(((const int128 *)array->values)[row], 0).digits <
               power_of_ten(DECIMAL_MAX_PRECISION);
    if (array->type->id == TYPE_INTERVAL)
        return numeral_of(((const struct interval *)array->values)[row].micros, 0).digits <=
               INT64_MAX / NANOS_PER_MICRO;
    return ((const int64_t *)array->values)[row] <
           SECONDS_PER_DAY * ticks_per_second(array->type->id);
}

static enum status plan_fixed(struct plan *plan, const struct array *array, struct error *err) {
    enum type_id id = array->type->id;
    bool limited = id == TYPE_INT128 || id == TYPE_INTERVAL || type_is_time_of_day(id);
    for (size_t row = 0; limited && row < array->length; row++)
        if (!array_is_null(array, row) && !arrow_holds(array, row)) {
            plan->bad_row = row;
            return refuse_value(err, STATUS_INEXACT, array, row,
                                "is out of Arrow's range: cast it to VARCHAR", NULL);
        }
    size_t size = id == TYPE_BOOLEAN ? (array->length + 7) / 8 : array->length * type_width(id);
    if (id != TYPE_BOOLEAN && id != TYPE_INTERVAL) {
        plan_buffer(plan, array->values, size);
        return STATUS_OK;
    }
    void *values = batch_alloc(plan->scratch, size);
    if (!values)
        return error_no_memory(err);
    memset(values, 0, size);
    for (size_t i = 0; i < array->length; i++) {
        if (array_is_null(array, i))
            continue;
        if (id == TYPE_BOOLEAN) {
            ((uint8_t *)values)[i / 8] |= (uint8_t)(((const uint8_t *)array->values)[i] << i % 8);
        } else {
            ((struct interval *)values)[i] = ((const struct interval *)array->values)[i];
            ((struct interval *)values)[i].micros *= NANOS_PER_MICRO;
        }
    }
    plan_buffer(plan, values, size);
    return STATUS_OK;
}

static enum status plan_array(struct plan *plan, const struct array *array, struct error *err) {
    static const struct type varchar = {.id = TYPE_VARCHAR};
    struct array text;
    if (array->type->id == TYPE_TIMETZ) {
        if (convert_array(array, &varchar, plan->scratch, &text, &plan->bad_row, err))
            return error_status(err);
        array = &text;
    }
    enum layout layout = type_layout(array->type->id);
    buffer_add_le(&plan->nodes, array->length, sizeof(int64_t));
    buffer_add_le(&plan->nodes, layout == LAYOUT_NONE ? array->length : array->null_count,
                  sizeof(int64_t));
    if (layout != LAYOUT_NONE)
        plan_buffer(plan, array->validity, array->validity ? (array->length + 7) / 8 : 0);
    if (layout == LAYOUT_STRING || layout == LAYOUT_LIST)
        plan_buffer(plan, array->offsets, (array->length + 1) * sizeof *array->offsets);
    if (layout == LAYOUT_STRING)
        plan_buffer(plan, array->values, (size_t)array->offsets[array->length]);
    for (size_t i = 0; i < array->type->child_count; i++)
        if (plan_array(plan, &array->children[i], err))
            return refusal_climb(err, array, i, &plan->bad_row);
    return layout == LAYOUT_FIXED ? plan_fixed(plan, array, err) : STATUS_OK;
}

static void write_planned(struct buffer *out, const struct plan *plan, size_t rows) {
    struct flat_writer w;
    size_t header = start_message(out, ARROW_RECORD_BATCH, plan->body_size, &w);
    const int64_t slots[] = {(int64_t)rows, FLAT_LINK, FLAT_LINK};
    size_t table = flat_write_table(&w, header, slots, COUNT_OF(slots));
    flat_write_structs(&w, flat_slot(table, RECORDS_NODES), plan->nodes.size / ARROW_PAIR_SIZE,
                       buffer_bytes(&plan->nodes));
    flat_write_structs(&w, flat_slot(table, RECORDS_BUFFERS), plan->buffers.size / ARROW_PAIR_SIZE,
                       buffer_bytes(&plan->buffers));
    finish_metadata(&w);
    buffer_reserve(out, plan->body_size);
    const struct bytes *parts = (const struct bytes *)plan->parts.data;
    for (size_t i = 0; i < plan->parts.size / sizeof *parts; i++) {
        buffer_add_bytes(out, parts[i]);
        buffer_add_zeros(out, align_up(parts[i].size, ARROW_ALIGNMENT) - parts[i].size);
    }
}

/* Writes the batch unless `status` is a failure, and frees the plan. */
static enum status finish_plan(struct buffer *out, struct plan *plan, size_t rows,
                               enum status status, struct error *err) {
    if (!status && (plan->nodes.failed || plan->buffers.failed || plan->parts.failed))
        status = error_no_memory(err);
    if (!status) {
        write_planned(out, plan, rows);
        status = buffer_check(out, err);
    }
    buffer_free(&plan->nodes);
    buffer_free(&plan->buffers);
    buffer_free(&plan->parts);
    batch_release(plan->scratch);
    return status;
}

static enum status plan_batch(struct plan *plan, const struct batch *batch, struct error *err) {
    enum status status = batch_create(batch->schema, 0, &plan->scratch, err);
    for (size_t i = 0; !status && i < batch->schema->count; i++)
        if (plan_array(plan, &batch->columns[i], err))
            status = refusal_locate(err, batch->schema->fields[i].name, 0, SIZE_MAX);
    return status;
}

enum status ipc_write_batch(struct buffer *out, const struct batch *batch, struct error *err) {
    struct plan plan = {.bad_row = SIZE_MAX};
    return finish_plan(out, &plan, batch->rows, plan_batch(&plan, batch, err), err);
}

enum status ipc_write_batch_with_union(struct buffer *out, const struct batch *batch,
                                       const struct ipc_union *last, struct error *err) {
    struct plan plan = {.bad_row = SIZE_MAX};
    enum status status = plan_batch(&plan, batch, err);
    buffer_add_le(&plan.nodes, batch->rows, sizeof(int64_t));
    buffer_add_le(&plan.nodes, 0, sizeof(int64_t));
    plan_buffer(&plan, last->kinds, batch->rows);
    plan_buffer(&plan, last->offsets, batch->rows * sizeof *last->offsets);
    for (size_t i = 0; !status && i < last->member_count; i++)
        status = plan_array(&plan, &last->members[i], err);
    return finish_plan(out, &plan, batch->rows, status, err);
}
