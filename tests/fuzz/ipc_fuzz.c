/* Whatever the Arrow reader accepts must be sound, and survive our writer and a second reading. */
#include <assert.h>

#include "support/streams.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct buffer text = {0}, written = {0}, text_again = {0};
    struct error err;
    /* A low limit keeps expansion quick, and lets small inputs reach the code that slices. */
    struct stream_reading first = {4 * KIB, size / 2, &text, &written};
    if (streams_read(&first, bytes_of(data, size), &err) == STATUS_OK) {
        struct stream_reading second = {IPC_MAX_MESSAGE_SIZE, 0, &text_again};
        enum status status = streams_read(&second, buffer_bytes(&written), &err);
        assert(status == STATUS_OK && first.rows == second.rows);
        assert(bytes_equal(buffer_bytes(&text), buffer_bytes(&text_again)));
    }
    buffer_free(&text);
    buffer_free(&written);
    buffer_free(&text_again);
    return 0;
}
