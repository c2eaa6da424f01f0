/* Names, defaults and views' text, as the catalog reads them. What it writes for an OID leads back
 * to that OID. */
#include <assert.h>
#include <stdlib.h>

#include "sql/pg/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_name(struct pg_scope scope, enum pg_class class, struct bytes text) {
    struct error err;
    struct buffer name = {0};
    uint32_t oid = 0, again = 0;
    enum status status = pg_find_name(scope, class, text, false, &oid, &err);
    if (status == STATUS_OK && pg_write_name(&name, scope, class, oid))
        status = pg_find_name(scope, class, buffer_bytes(&name), true, &again, &err);
    assert(status == STATUS_OK && (name.size == 0 || again == oid));
    buffer_free(&name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes text = bytes_of(data, size);
    struct pg_contents contents = {0};
    struct error err;
    char *string = bytes_to_string(text);
    pg_contents_add(&contents, &(struct pg_object){PG_KIND_SCHEMA, PG_MAIN_OID, .name = "main"});
    pg_contents_add(&contents,
                    &(struct pg_object){PG_KIND_TABLE, pg_oid_of_id(1), PG_MAIN_OID, "A \"b\""});
    pg_contents_query(&contents, text);
    pg_contents_column(&contents, &(struct field){"a", {TYPE_INT32}, .default_sql = string});
    if (pg_contents_seal(&contents, &err) == STATUS_OK)
        for (enum pg_class class = PG_RELATION; class < PG_CLASS_DATABASE; class++)
            check_name((struct pg_scope){&(struct link){.user.name = "admin"}, &contents}, class,
                       text);
    pg_contents_free(&contents);
    free(string);
    return 0;
}
