/* The SCRAM messages, stored verifiers, and the base64 inside both. */
#include <assert.h>

#include "auth/scram_message.h"
#include "base/base64.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = bytes_of(data, size);
    struct buffer text = {0}, decoded = {0};
    struct error err;

    struct scram_first first;
    if (scram_parse_first(input, &first, &err) == STATUS_OK) {
        assert(first.header.size + first.bare.size == size);
        assert(!memchr(first.nonce.data, ',', first.nonce.size)); /* it is echoed in the reply */
        if (scram_unescape_name(&text, first.name, &err) == STATUS_OK)
            assert(text.size <= first.name.size);
    }

    struct scram_final final;
    if (scram_parse_final(input, &final, &err) == STATUS_OK)
        assert(final.without_proof.size + strlen(",p=") + 44 == size);

    struct verifier verifier, again;
    if (verifier_parse(input, &verifier, &err) == STATUS_OK) {
        text.size = 0;
        verifier_format(&text, &verifier);
        assert(verifier_parse(buffer_bytes(&text), &again, &err) == STATUS_OK);
        assert(memcmp(&verifier, &again, sizeof again) == 0);
    }

    if (base64_decode(&decoded, input)) {
        text.size = 0;
        base64_encode(&text, buffer_bytes(&decoded));
        assert(bytes_equal(buffer_bytes(&text), input));
    }
    buffer_free(&text);
    buffer_free(&decoded);
    return 0;
}
