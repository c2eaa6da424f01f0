package main

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql/schema_ref"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Each call must answer with the schema that this library holds to be the specification's.
func browse() {
	like := func(expected *arrow.Schema, info *flight.FlightInfo) *flight.FlightInfo {
		expectSchema(expected, must(flight.DeserializeSchema(info.Schema, memory.DefaultAllocator)))
		return info
	}
	expect(true, strings.Contains(show(like(schema_ref.Catalogs, must(client.GetCatalogs(ctx)))), database))
	schemas := must(client.GetDBSchemas(ctx, &flightsql.GetDBSchemasOpts{Catalog: &database, DbSchemaFilterPattern: new("m%")}))
	expect(database+" main", show(like(schema_ref.DBSchemas, schemas)))
	expect(true, strings.Contains(show(like(schema_ref.TableTypes, must(client.GetTableTypes(ctx)))), "VIEW"))

	wanted := &flightsql.GetTablesOpts{Catalog: &database, TableNameFilterPattern: new("%ent%")}
	tables := like(schema_ref.Tables, must(client.GetTables(ctx, wanted)))
	expect("events TABLE; recent VIEW", show(tables, "table_name", "table_type"))
	wanted.IncludeSchema, wanted.TableTypes = true, []string{"TABLE"}
	batch := must(fetch(ctx, like(schema_ref.TablesWithIncludedSchema, must(client.GetTables(ctx, wanted)))))[0]
	columns := must(flight.DeserializeSchema(batch.Column(4).(*array.Binary).Value(0), memory.DefaultAllocator))
	expect(false, columns.Field(0).Nullable)
	price := flightsql.ColumnMetadata{Data: new(columns.Field(3).Metadata)}
	precision, _ := price.Precision()
	expect(int32(9), precision)

	events := flightsql.TableRef{Catalog: &database, DBSchema: new("main"), Table: "events"}
	expect("", show(like(schema_ref.PrimaryKeys, must(client.GetPrimaryKeys(ctx, events)))))
	expect("", show(like(schema_ref.ImportedKeys, must(client.GetImportedKeys(ctx, events)))))
	expect("", show(like(schema_ref.ExportedKeys, must(client.GetExportedKeys(ctx, events)))))
	expect("", show(like(schema_ref.CrossReference, must(client.GetCrossReference(ctx, events, events)))))

	types := like(schema_ref.XdbcTypeInfo, must(client.GetXdbcTypeInfo(ctx, nil)))
	expect(true, strings.Contains(show(types, "type_name", "data_type"), "BIGINT -5"))
	name := must(client.GetSqlInfo(ctx, []flightsql.SqlInfo{flightsql.SqlInfoFlightSqlServerName}))
	expect(`[0,"Weir"]`, show(like(schema_ref.SqlInfo, name), "value"))
	expect(true, strings.Count(show(must(client.GetSqlInfo(ctx, nil)), "info_name", "value"), "; ") > 70)
}
