"""DoPut and DoExchange through pyarrow, a message at a time."""

import json
from contextlib import suppress

import pyarrow as pa
from pyarrow.flight import FlightDescriptor

import flight

IDS = pa.schema({"id": pa.int64()})


def ids(start, count=1):
    return pa.record_batch([pa.array(range(start, start + count), pa.int64())], schema=IDS)


def stamp(sequence, producer="p"):
    return {"producer": producer, "sequence": sequence}


class Put:
    """One call, on a connection of its own. `options` are those of `flight.options`."""

    def __init__(self, server, path, schema=IDS, exchange=False, ipc=None, **options):
        self.client, self.exchange = flight.client(server), exchange
        descriptor = FlightDescriptor.for_path(*path)
        ipc = pa.ipc.IpcWriteOptions(**ipc or {})
        options = flight.options(server, write_options=ipc, **options)
        if exchange:
            self.writer, self.reader = self.client.do_exchange(descriptor, options)
            if schema is not None:
                self.writer.begin(schema, options=ipc)
        else:
            self.writer, self.reader = self.client.do_put(descriptor, schema, options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with suppress(pa.ArrowException):  # `finish` is how to learn the call's outcome
            self.writer.close()
        self.client.close()

    def send(self, batch, metadata=None):
        """`metadata` is bytes or else goes as JSON. Without a batch it goes alone."""
        if metadata is not None and not isinstance(metadata, bytes):
            metadata = json.dumps(metadata).encode()
        if batch is None:
            self.writer.write_metadata(metadata)
        elif metadata is None:
            self.writer.write_batch(batch)
        else:
            self.writer.write_with_metadata(batch, metadata)

    def read(self):
        """The next acknowledgement, or None at the end."""
        if self.exchange:
            with suppress(StopIteration):
                return json.loads(self.reader.read_chunk().app_metadata.to_pybytes())
        elif (metadata := self.reader.read()) is not None:
            return json.loads(metadata.to_pybytes())
        return None

    def ask(self, batch, metadata=None):
        """Sends, and waits for the acknowledgement or raises the call's error."""
        self.send(batch, metadata)
        if (answer := self.read()) is None:
            self.writer.close()
        return answer

    def finish(self):
        """The acknowledgements that are left, unless the call fails."""
        self.writer.done_writing()
        answers = list(iter(self.read, None))
        self.writer.close()
        return answers


def put(server, path, messages, **options):
    """Sends batches, or pairs of one and its metadata, and only then reads what they got."""
    pairs = [each if isinstance(each, tuple) else (each,) for each in messages]
    if "schema" not in options:
        options["schema"] = pairs[0][0].schema
    with Put(server, path, **options) as call:
        for pair in pairs:
            call.send(*pair)
        return call.finish()
