package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/health/grpc_health_v1"
)

func pathTo(table string) *flight.FlightDescriptor {
	return &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{database, table}}
}

func rowsIn(acknowledgement []byte) int64 {
	var parsed struct{ Rows int64 }
	check(json.Unmarshal(acknowledgement, &parsed))
	return parsed.Rows
}

// Copies `every` into `copied`, ten rows at a time, with gzip both ways.
func put() {
	squeezed := grpc.UseCompressor(gzip.Name)
	batches := must(fetch(ctx, must(client.Client.GetFlightInfo(ctx, pathTo("every"))), squeezed))
	stream := must(client.Client.DoPut(ctx, squeezed))
	writer := flight.NewRecordWriter(stream, ipc.WithSchema(batches[0].Schema()))
	writer.SetFlightDescriptor(pathTo("copied"))
	var sent int64
	for _, batch := range batches {
		for at := int64(0); at < batch.NumRows(); at += 10 {
			slice := batch.NewSlice(at, min(at+10, batch.NumRows()))
			check(writer.Write(slice))
			sent += slice.NumRows()
			expect(sent, rowsIn(must(stream.Recv()).AppMetadata))
		}
	}
	check(writer.Close())
	check(stream.CloseSend())
	expect(io.EOF, failure(stream.Recv()))
}

// Writes 1 to 3, in ZSTD, and finds each batch by a query as soon as it is acknowledged.
func exchange() {
	stream := must(client.Client.DoExchange(ctx))
	writer := flight.NewRecordWriter(stream, ipc.WithSchema(pairs), ipc.WithZstd())
	writer.SetFlightDescriptor(pathTo("pairs"))
	for id := int64(1); id <= 3; id++ {
		check(writer.Write(batchOf(id)))
		expect(id, rowsIn(must(stream.Recv()).AppMetadata))
		expect(fmt.Sprint(id), query("SELECT count(*) FROM pairs"))
	}
	check(stream.CloseSend())
	expect(io.EOF, failure(stream.Recv()))
}

// Gives up a call after 1 and 2, and then sends 1 to 3.
func resend() {
	for _, last := range []int64{2, 3} {
		call, abandon := context.WithCancel(ctx)
		stream := must(client.Client.DoPut(call))
		writer := flight.NewRecordWriter(stream, ipc.WithSchema(pairs))
		writer.SetFlightDescriptor(pathTo("pairs"))
		for id := int64(1); id <= last; id++ {
			stamp := fmt.Appendf(nil, `{"producer": "go", "sequence": %d}`, id-1)
			check(writer.WriteWithAppMetadata(batchOf(id), stamp))
			must(stream.Recv())
		}
		abandon()
	}
}

// Without signing in, as a load balancer asks.
func health() {
	connection := must(grpc.NewClient(address, transport()))
	defer connection.Close()
	probe, nobody := grpc_health_v1.NewHealthClient(connection), context.Background()
	found := must(probe.Check(nobody, &grpc_health_v1.HealthCheckRequest{}))
	expect(grpc_health_v1.HealthCheckResponse_SERVING, found.Status)
	_, err := probe.Check(nobody, &grpc_health_v1.HealthCheckRequest{Service: "absent"})
	expectFailure(codes.NotFound, "", err)
}
