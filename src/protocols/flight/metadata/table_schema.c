#include "protocols/flight/metadata/table_schema.h"

#include "columnar/retype.h"
#include "formats/arrow/ipc.h"
#include "protocols/flight/metadata/type_info.h"

#define KEY(name) "ARROW:FLIGHT:SQL:" name

enum {
    MOST_PAIRS = 11
};

struct notes {
    struct arena *arena;
    struct ipc_pair *pairs;
    size_t count;
    bool failed;
};

static void note(struct notes *notes, const char *key, const char *value) {
    notes->failed |= !value;
    notes->pairs[notes->count++] = (struct ipc_pair){key, value};
}

/* Frees `value`. */
static void note_buffer(struct notes *notes, const char *key, struct buffer *value) {
    note(notes, key, value->failed ? NULL : arena_string(notes->arena, buffer_bytes(value)));
    buffer_free(value);
}

static void note_number(struct notes *notes, const char *key, int32_t number) {
    struct buffer text = {0};
    if (number == TYPE_INFO_NONE)
        return;
    buffer_printf(&text, "%d", number);
    note_buffer(notes, key, &text);
}

static void note_type(struct notes *notes, const struct type *type) {
    const struct type_info *info = type_info_find(type->id);
    struct buffer name = {0};
    if (type->child_count > 0)
        type_write_sql(&name, type);
    else
        buffer_add_string(&name, type_name(type->id));
    note_buffer(notes, KEY("TYPE_NAME"), &name);
    bool is_decimal = type->id == TYPE_DECIMAL;
    if (info) {
        note_number(notes, KEY("PRECISION"), is_decimal ? type->precision : info->size);
        note_number(notes, KEY("SCALE"), is_decimal ? type->scale : info->scale);
    }
    note(notes, KEY("IS_CASE_SENSITIVE"), type_info_is_text(type->id) ? "1" : "0");
}

static bool note_column(const struct survey *survey, const struct survey_entry *entry,
                        struct survey_columns *columns, size_t i, struct ipc_column *out) {
    struct notes notes = {&columns->arena,
                          arena_alloc(&columns->arena, MOST_PAIRS, sizeof *notes.pairs)};
    if (!notes.pairs)
        return false;
    note(&notes, KEY("CATALOG_NAME"), survey->database);
    note(&notes, KEY("DB_SCHEMA_NAME"), entry->schema);
    note(&notes, KEY("TABLE_NAME"), entry->name);
    note_type(&notes, &columns->fields[i].type);
    note(&notes, KEY("IS_AUTO_INCREMENT"), "0");
    note(&notes, KEY("IS_READ_ONLY"), entry->is_writable ? "0" : "1");
    note(&notes, KEY("IS_SEARCHABLE"), "1");
    if (columns->comments[i])
        note(&notes, KEY("REMARKS"), columns->comments[i]);
    *out = (struct ipc_column){notes.pairs, notes.count};
    return !notes.failed;
}

static void allow_null(struct field *field) {
    field->not_null = false;
}

/* A member is null wherever its struct is, whatever the lake says of it. */
static bool allow_null_members(struct field *column, struct arena *arena) {
    bool not_null = column->not_null;
    bool whole = retype_field(column, allow_null, arena);
    column->not_null = not_null;
    return whole;
}

enum status table_schema_write(struct buffer *out, struct survey *survey,
                               const struct survey_entry *entry, struct error *err) {
    struct survey_columns columns;
    enum status status = survey_columns(survey, entry, &columns, err);
    struct ipc_column *noted = arena_alloc(&columns.arena, columns.count + 1, sizeof *noted);
    bool whole = noted;
    for (size_t i = 0; status == STATUS_OK && whole && i < columns.count; i++)
        whole = note_column(survey, entry, &columns, i, &noted[i]) &&
                allow_null_members(&columns.fields[i], &columns.arena);
    if (status == STATUS_OK && whole)
        ipc_write_exact_schema(out, columns.fields, noted, columns.count);
    out->failed |= !whole;
    survey_columns_free(&columns);
    return status == STATUS_OK ? buffer_check(out, err) : status;
}
