#include "protocols/flight/metadata/type_info.h"

#include "protocols/flight/metadata/answer.h"
#include "protocols/flight/metadata/metadata.h"

/* clang-format off */
/* XdbcDataType */
enum {
    XDBC_BIT = -7, XDBC_TINYINT, XDBC_BIGINT, XDBC_VARBINARY = -3, XDBC_BINARY,
    XDBC_DECIMAL = 3, XDBC_INTEGER, XDBC_SMALLINT, XDBC_REAL = 7, XDBC_DOUBLE, XDBC_DATETIME,
    XDBC_INTERVAL, XDBC_VARCHAR = 12, XDBC_DATE = 91, XDBC_TIME, XDBC_TIMESTAMP,
};
enum { SUBCODE_UNKNOWN, SUBCODE_DATE, SUBCODE_TIMESTAMP_WITH_TIMEZONE = 5 };
enum { NULLABLE = 1, SEARCHABLE_BASIC = 2, SEARCHABLE_FULL = 3, NONE = TYPE_INFO_NONE };
/* clang-format on */

/* By XDBC's number and then by name, as the answer must be. */
static const struct type_info types[] = {
    {TYPE_BOOLEAN, XDBC_BIT, 1, NONE},
    {TYPE_INT8, XDBC_TINYINT, 3, 0},
    {TYPE_UINT8, XDBC_TINYINT, 3, 0},
    {TYPE_INT64, XDBC_BIGINT, 19, 0},
    {TYPE_UINT64, XDBC_BIGINT, 20, 0},
    {TYPE_BLOB, XDBC_VARBINARY, NONE, NONE},
    {TYPE_GEOMETRY, XDBC_VARBINARY, NONE, NONE},
    {TYPE_UUID, XDBC_BINARY, 16, NONE},
    {TYPE_DECIMAL, XDBC_DECIMAL, DECIMAL_MAX_PRECISION, DECIMAL_MAX_PRECISION},
    {TYPE_INT32, XDBC_INTEGER, 10, 0},
    {TYPE_UINT32, XDBC_INTEGER, 10, 0},
    {TYPE_INT16, XDBC_SMALLINT, 5, 0},
    {TYPE_UINT16, XDBC_SMALLINT, 5, 0},
    {TYPE_FLOAT, XDBC_REAL, 24, NONE},
    {TYPE_DOUBLE, XDBC_DOUBLE, 53, NONE},
    {TYPE_INTERVAL, XDBC_INTERVAL, NONE, NONE},
    {TYPE_JSON, XDBC_VARCHAR, NONE, NONE},
    {TYPE_VARCHAR, XDBC_VARCHAR, NONE, NONE},
    {TYPE_DATE, XDBC_DATE, 10, NONE},
    {TYPE_TIME, XDBC_TIME, 15, 6},
    {TYPE_TIMESTAMP, XDBC_TIMESTAMP, 26, 6},
    {TYPE_TIMESTAMPTZ, XDBC_TIMESTAMP, 32, 6},
    {TYPE_TIMESTAMP_MS, XDBC_TIMESTAMP, 23, 3},
    {TYPE_TIMESTAMP_NS, XDBC_TIMESTAMP, 29, 9},
    {TYPE_TIMESTAMP_S, XDBC_TIMESTAMP, 19, 0},
};

const struct type_info *type_info_find(enum type_id id) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].id == id)
            return &types[i];
    return NULL;
}

static const struct field parameter = {"item", {TYPE_VARCHAR}, true};
static const struct field fields[] = {
    {"type_name", {TYPE_VARCHAR}, true},
    {"data_type", {TYPE_INT32}, true},
    {"column_size", {TYPE_INT32}},
    {"literal_prefix", {TYPE_VARCHAR}},
    {"literal_suffix", {TYPE_VARCHAR}},
    {"create_params", {TYPE_LIST, .child_count = 1, .children = &parameter}},
    {"nullable", {TYPE_INT32}, true},
    {"case_sensitive", {TYPE_BOOLEAN}, true},
    {"searchable", {TYPE_INT32}, true},
    {"unsigned_attribute", {TYPE_BOOLEAN}},
    {"fixed_prec_scale", {TYPE_BOOLEAN}, true},
    {"auto_increment", {TYPE_BOOLEAN}},
    {"local_type_name", {TYPE_VARCHAR}},
    {"minimum_scale", {TYPE_INT32}},
    {"maximum_scale", {TYPE_INT32}},
    {"sql_data_type", {TYPE_INT32}, true},
    {"datetime_subcode", {TYPE_INT32}},
    {"num_prec_radix", {TYPE_INT32}},
    {"interval_precision", {TYPE_INT32}},
};

static void add_number(struct builder *column, int32_t number) {
    if (number == NONE)
        builder_add_null(column);
    else
        builder_add_int32(column, number);
}

static void add_flag_if(struct builder *column, bool applies, bool flag) {
    if (applies)
        builder_add_flag(column, flag);
    else
        builder_add_null(column);
}

static void add_literal_prefix(struct builder *column, enum type_id id) {
    if (id != TYPE_VARCHAR)
        buffer_printf(&column->values, "%s ", type_name(id));
    buffer_add_byte(&column->values, '\'');
    builder_close_value(column);
}

static void add_parameters(struct builder *column, enum type_id id) {
    if (id != TYPE_DECIMAL) {
        builder_add_null(column);
        return;
    }
    builder_add_text(column->children, "precision");
    builder_add_text(column->children, "scale");
    builder_close_value(column);
}

static int32_t subcode_of(const struct type_info *type) {
    if (type->id == TYPE_TIMESTAMPTZ)
        return SUBCODE_TIMESTAMP_WITH_TIMEZONE;
    if (type->xdbc >= XDBC_DATE)
        return SUBCODE_DATE + type->xdbc - XDBC_DATE;
    return type->id == TYPE_INTERVAL ? SUBCODE_UNKNOWN : NONE; /* it has both months and seconds */
}

static void add_type(struct builder *column, const struct type_info *type) {
    enum type_id id = type->id;
    bool is_number = id >= TYPE_INT8 && id <= TYPE_DECIMAL;
    bool is_quoted = !is_number && id != TYPE_BOOLEAN;
    builder_add_text(column++, type_name(id));
    builder_add_int32(column++, type->xdbc);
    add_number(column++, type->size);
    if (is_quoted)
        add_literal_prefix(column++, id);
    else
        builder_add_null(column++);
    builder_add_text(column++, is_quoted ? "'" : NULL);
    add_parameters(column++, id);
    builder_add_int32(column++, NULLABLE);
    builder_add_flag(column++, type_info_is_text(id));
    builder_add_int32(column++, type_info_is_text(id) ? SEARCHABLE_FULL : SEARCHABLE_BASIC);
    add_flag_if(column++, is_number, id >= TYPE_UINT8 && id <= TYPE_UINT64);
    builder_add_flag(column++, false);
    add_flag_if(column++, is_number, false);
    builder_add_null(column++);
    add_number(column++, id == TYPE_DECIMAL ? 0 : type->scale);
    add_number(column++, type->scale);
    builder_add_int32(column++, type->xdbc >= XDBC_DATE ? XDBC_DATETIME : type->xdbc);
    add_number(column++, subcode_of(type));
    add_number(column++, !is_number ? NONE : type->scale == NONE ? 2 : 10);
    builder_add_null(column);
}

enum status metadata_type_info(const struct request *request, struct error *err) {
    const Pb__CommandGetXdbcTypeInfo *command = (const void *)request->command;
    if (request->verb != VERB_GET)
        return answer_describe(request, ANSWER_SHAPE(fields), err);
    struct answer answer = {0};
    enum status status = answer_start(&answer, request->call, ANSWER_SHAPE(fields), err);
    for (size_t i = 0; status == STATUS_OK && i < COUNT_OF(types); i++)
        if (!command->has_data_type || command->data_type == types[i].xdbc)
            add_type(answer.rows.columns, &types[i]);
    if (status == STATUS_OK)
        status = answer_flush(&answer, err);
    answer_free(&answer);
    return status;
}
