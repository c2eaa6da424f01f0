/* Any bytes from a client, in any pieces: what comes back must be whole messages. The first byte
 * says whether to sign in first, whether commits fail, and the size of a piece. */
#include "support/backend_host.h"
#include "support/scripted_session.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_framing(struct bytes output, bool signed_in) {
    struct reader r = reader_of(output);
    while (!signed_in && r.left > 0 && *r.at == 'N') /* refusals of encryption are bare bytes */
        read_bytes(&r, 1);
    while (r.left > 0) {
        uint64_t type = read_be(&r, 1), length = read_be(&r, 4);
        read_bytes(&r, length - 4);
        assert(!r.failed && type && strchr("123CDEGHIKNRSTZcdnstv", (int)type));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct error DISK_FULL = {STATUS_DISK_FULL, "the disk is full"};
    struct reader r = reader_of(bytes_of(data, size));
    unsigned flags = (unsigned)read_le(&r, 1);
    struct backend_host host;
    backend_host_start(&host, 256);
    if (flags & 1)
        backend_host_sign_in(&host);
    enum backend_need need = BACKEND_INPUT;
    while (r.left > 0 && need != BACKEND_CLOSE && host.output.size < 2 * MIB) {
        need = backend_host_feed(&host, read_bytes(&r, MIN(1 + (flags >> 2), r.left)));
        while (need == BACKEND_SETTLEMENT) {
            scripted_commit(flags & 2 ? &DISK_FULL : NULL);
            need = backend_host_feed(&host, (struct bytes){0});
        }
    }
    backend_end(host.backend, ENDING_STOP);
    need = backend_host_feed(&host, (struct bytes){0});
    assert(need == BACKEND_CLOSE);
    check_framing(buffer_bytes(&host.output), flags & 1);
    backend_host_stop(&host);
    return 0;
}
