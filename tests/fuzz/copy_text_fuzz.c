#include "support/copy_trial.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    copy_trial_fuzz(COPY_TEXT, bytes_of(data, size));
    return 0;
}
