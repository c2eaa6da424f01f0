/* Any bytes as an HTTP connection of either version. The first byte sets the size of the reads. */
#include "support/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    struct net_connection wire;
    wire_open(&wire);
    wire_feed(&wire, bytes_of(data + 1, size - 1), (size_t)data[0] * data[0] + 1);
    if (!wire_close(&wire))
        abort();
    return 0;
}
