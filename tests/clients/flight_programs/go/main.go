// Uses Arrow's Go clients on a database of flight_sites.py. The argument names a scenario, and the
// variables FLIGHT_* say where to go.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

var (
	address, database = os.Getenv("FLIGHT_ADDRESS"), os.Getenv("FLIGHT_DATABASE")
	user, password    = os.Getenv("FLIGHT_USER"), os.Getenv("FLIGHT_PASSWORD")

	ctx    context.Context // signed in, with the database's header
	client *flightsql.Client

	pairs = arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
		{Name: "s", Type: arrow.BinaryTypes.String, Nullable: true},
	}, nil)
)

func expect(expected, actual any) {
	if !reflect.DeepEqual(expected, actual) {
		log.Panicf("expected %v but got %v", expected, actual)
	}
}

func check(err error) {
	expect(nil, err)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func failure[T any](_ T, err error) error {
	return err
}

func expectFailure(code codes.Code, words string, err error) {
	if status.Code(err) != code || !strings.Contains(fmt.Sprint(err), words) {
		log.Panicf("expected %v with %q but got %v", code, words, err)
	}
}

// Nil without TLS.
func tlsConfig() *tls.Config {
	path := os.Getenv("FLIGHT_CA")
	if path == "" {
		return nil
	}
	roots := x509.NewCertPool()
	expect(true, roots.AppendCertsFromPEM(must(os.ReadFile(path))))
	return &tls.Config{RootCAs: roots}
}

func transport() grpc.DialOption {
	if config := tlsConfig(); config != nil {
		return grpc.WithTransportCredentials(credentials.NewTLS(config))
	}
	return grpc.WithTransportCredentials(insecure.NewCredentials())
}

// Rows of `pairs`: each id, with "é" and the id.
func batchOf(ids ...int64) arrow.RecordBatch {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, pairs)
	for _, id := range ids {
		builder.Field(0).(*array.Int64Builder).Append(id)
		builder.Field(1).(*array.StringBuilder).Append(fmt.Sprint("é", id))
	}
	return builder.NewRecordBatch()
}

func readerOf(batches ...arrow.RecordBatch) array.RecordReader {
	return must(array.NewRecordReader(batches[0].Schema(), batches))
}

// The batches of every endpoint, which must have the schema that was promised.
func fetch(ctx context.Context, info *flight.FlightInfo, options ...grpc.CallOption) ([]arrow.RecordBatch, error) {
	var batches []arrow.RecordBatch
	for _, endpoint := range info.Endpoint {
		expect(0, len(endpoint.Location))
		reader, err := client.DoGet(ctx, endpoint.Ticket, options...)
		if err != nil {
			return nil, err
		}
		expectSchema(must(flight.DeserializeSchema(info.Schema, memory.DefaultAllocator)), reader.Schema())
		for reader.Next() {
			reader.RecordBatch().Retain()
			batches = append(batches, reader.RecordBatch())
		}
		if reader.Err() != nil {
			return nil, reader.Err()
		}
	}
	return batches, nil
}

// Names, types and nullability. A FlightInfo has more metadata than its stream, for JDBC.
func expectSchema(expected, actual *arrow.Schema) {
	same := func(a, b arrow.Field) bool {
		return a.Name == b.Name && a.Nullable == b.Nullable && arrow.TypeEqual(a.Type, b.Type)
	}
	if !slices.EqualFunc(expected.Fields(), actual.Fields(), same) {
		log.Panicf("expected %v but got %v", expected, actual)
	}
}

// The named columns or else all, with spaces between them and "; " between rows.
func show(info *flight.FlightInfo, names ...string) string {
	var rows []string
	for _, batch := range must(fetch(ctx, info)) {
		columns := batch.Columns()
		if names != nil {
			columns = nil
			for _, name := range names {
				columns = append(columns, batch.Column(batch.Schema().FieldIndices(name)[0]))
			}
		}
		for row := range int(batch.NumRows()) {
			var values []string
			for _, column := range columns {
				values = append(values, column.ValueStr(row))
			}
			rows = append(rows, strings.Join(values, " "))
		}
	}
	return strings.Join(rows, "; ")
}

func query(sql string) string {
	return show(must(client.Execute(ctx, sql)))
}

func main() {
	cookies := []flight.ClientMiddleware{flight.NewClientCookieMiddleware()}
	client = must(flightsql.NewClient(address, nil, cookies, transport()))
	defer client.Close()
	ctx = metadata.AppendToOutgoingContext(context.Background(), "database", database)
	ctx = must(client.Client.AuthenticateBasicToken(ctx, user, password))
	map[string]func(){
		"put":          put,
		"exchange":     exchange,
		"resend":       resend,
		"statements":   statements,
		"transactions": transactions,
		"bulk":         bulk,
		"session":      session,
		"cancel":       cancel,
		"errors":       refusals,
		"browse":       browse,
		"database-sql": databaseSQL,
		"health":       health,
	}[os.Args[1]]()
}
