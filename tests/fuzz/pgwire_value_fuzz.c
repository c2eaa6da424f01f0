/* A parameter of any declared type, in either format: the OID (two bytes), the format, the value.
 * One that is accepted must be written and read back as itself. */
#include <assert.h>

#include "protocols/pgwire/encode.h"
#include "protocols/pgwire/parameters.h"
#include "sql/pg/types.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct zone UTC = {0};

static void check_round_trip(const struct batch *batch) {
    const struct type *type = batch->columns[0].type;
    struct buffer row = {0}, again = {0};
    struct batch *copy = NULL;
    struct error err;
    bool binary = true;
    if (!pg_encode_row(&row, batch, 0, &binary, UTC, &err)) {
        struct pg_parameter parameter = {.oid = pg_type_oid(pg_type_of(type)),
                                         .value = bytes_of(row.data + 6, row.size - 6),
                                         .is_binary = true};
        bool read = !pg_parameters_decode(&parameter, 1, &copy, &err) &&
                    !pg_encode_row(&again, copy, 0, &binary, UTC, &err);
        assert(read && bytes_equal(buffer_bytes(&row), buffer_bytes(&again)));
    }
    pg_encode_text(&again, &batch->columns[0], 0, UTC);
    batch_release(copy);
    buffer_free(&row);
    buffer_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct reader r = reader_of(bytes_of(data, size));
    struct pg_parameter parameter = {.oid = (uint32_t)read_be(&r, 2)};
    parameter.is_binary = read_be(&r, 1) & 1;
    parameter.value = read_bytes(&r, r.left);
    struct batch *batch;
    struct error err;
    if (!r.failed && !pg_parameters_decode(&parameter, 1, &batch, &err)) {
        check_round_trip(batch);
        batch_release(batch);
    }
    return 0;
}
