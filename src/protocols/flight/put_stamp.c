#include "protocols/flight/put_stamp.h"

#include <jansson.h>
#include <stdio.h>

static enum status read_producer(const json_t *value, struct put_stamp *out, struct error *err) {
    size_t size = json_string_length(value);
    if (json_is_integer(value))
        size = (size_t)snprintf(out->producer, sizeof out->producer, "%lld",
                                (long long)json_integer_value(value));
    else if (size > 0 && size <= sizeof out->producer)
        memcpy(out->producer, json_string_value(value), size);
    else
        return error_set(err, STATUS_INVALID,
                         "\"producer\" must be an integer, or a string of 1 to %d bytes",
                         PUT_MAX_PRODUCER_SIZE);
    out->producer_size = size;
    return STATUS_OK;
}

static enum status read_sequence(const json_t *value, struct put_stamp *out, struct error *err) {
    if (!json_is_integer(value) || json_integer_value(value) < 0)
        return error_set(err, STATUS_INVALID, "\"sequence\" must be an integer from 0 up");
    out->sequence = json_integer_value(value);
    return STATUS_OK;
}

/* A misspelt key is refused, or its sender would count on a promise that it does not have. */
static enum status read_members(json_t *object, struct put_stamp *out, struct error *err) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        bool is_producer = strcmp(key, "producer") == 0;
        if (!is_producer && strcmp(key, "sequence") != 0)
            return error_set(err, STATUS_INVALID,
                             "the keys are \"producer\" and \"sequence\", and not \"%.64s\"", key);
        if ((is_producer ? read_producer : read_sequence)(value, out, err))
            return error_status(err);
    }
    return STATUS_OK;
}

static enum status read_object(struct bytes text, bool has_batch, struct put_stamp *out,
                               struct error *err) {
    json_error_t why;
    if (text.size > PUT_MAX_STAMP_SIZE)
        return error_set(err, STATUS_TOO_LARGE, "its JSON is over the limit of %d bytes",
                         PUT_MAX_STAMP_SIZE);
    json_t *object = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, &why);
    if (!object)
        return json_error_code(&why) == json_error_out_of_memory
                   ? error_no_memory(err)
                   : error_set(err, STATUS_MALFORMED, "it is not valid JSON: %s", why.text);
    enum status status = read_members(object, out, err);
    json_decref(object);
    if (status == STATUS_OK && has_batch && (out->producer_size > 0) != (out->sequence >= 0))
        return error_set(err, STATUS_INVALID, "a batch needs both \"producer\" and \"sequence\"");
    if (status == STATUS_OK && !has_batch && out->sequence >= 0)
        return error_set(err, STATUS_INVALID,
                         "\"sequence\" must be in the same message as its record batch");
    return status;
}

enum status put_stamp_read(struct bytes metadata, bool has_batch, struct put_stamp *out,
                           struct error *err) {
    struct bytes text = bytes_trim(metadata);
    out->producer_size = 0;
    out->sequence = -1;
    if (text.size > 0 && text.data[0] == '{' && read_object(text, has_batch, out, err))
        return error_prefix(err, "app_metadata");
    return STATUS_OK;
}
