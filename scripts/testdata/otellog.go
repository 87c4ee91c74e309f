package main

import (
	"context"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/provenance/otellog"
	"github.com/writlet/writlet/tools"
)

func call(ctx context.Context, w *writlet.Host, t *tools.Tool, args string) string {
	exporter := tracetest.NewInMemoryExporter()
	tracer := otellog.New(trace.NewTracerProvider(trace.WithSyncer(exporter)))
	defer tracer.Close()
	defer w.Log().Observe(tracer.Record)()
	answer := tools.Text(t.Call(ctx, []byte(args)))
	if len(exporter.GetSpans()) == 0 {
		panic("the call left no span")
	}
	return answer
}
