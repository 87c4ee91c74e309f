package otellog_test

import (
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/otellog"
)

func Example() {
	exporter := tracetest.NewInMemoryExporter()
	tracer := otellog.New(sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)))
	defer tracer.Close()

	// A program passes tracer.Record to its log's Observe.
	tracer.Record(provenance.Record{Kind: provenance.KindCall, Tool: "send_email", Decision: provenance.Denied, Reason: "the token has expired"})

	span := exporter.GetSpans()[0]
	fmt.Printf("%s: %s\n", span.Name, span.Status.Description)
	// Output: execute_tool send_email: the token has expired
}
