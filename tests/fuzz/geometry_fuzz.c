/* Reads the input as WKB and as WKT. A refusal must add nothing, and what is accepted must be in
 * our form, which neither reader changes. */
#include <assert.h>

#include "columnar/geometry.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_accepted(struct bytes value) {
    struct buffer again = {0}, text = {0}, text_again = {0};
    assert(geometry_is_valid(value));
    enum status status = geometry_from_wkb(&again, value);
    assert(status == STATUS_OK && bytes_equal(buffer_bytes(&again), value));

    /* Text has only one NaN, so the bytes may differ. */
    geometry_to_wkt(&text, value);
    again.size = 0;
    status = geometry_from_wkt(&again, buffer_bytes(&text));
    assert(status == STATUS_OK && again.size == value.size);
    geometry_to_wkt(&text_again, buffer_bytes(&again));
    assert(bytes_equal(buffer_bytes(&text), buffer_bytes(&text_again)));

    struct geometry_extent extent = {0};
    geometry_extend(&extent, value);
    assert(__builtin_popcount(extent.shapes) == 1);
    assert(extent.has_gaps ||
           (extent.any && extent.low[0] <= extent.high[0] && extent.low[1] <= extent.high[1]));
    buffer_free(&again);
    buffer_free(&text);
    buffer_free(&text_again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = bytes_of(data, size);
    struct buffer out = {0};
    for (int text = 0; text < 2; text++, out.size = 0) {
        enum status status = text ? geometry_from_wkt(&out, input) : geometry_from_wkb(&out, input);
        if (status == STATUS_OK)
            check_accepted(buffer_bytes(&out));
        else
            assert(out.size == 0);
        if (!text)
            assert(geometry_is_valid(input) == (!status && bytes_equal(buffer_bytes(&out), input)));
    }
    buffer_free(&out);
    return 0;
}
