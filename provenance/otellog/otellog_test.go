package otellog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/fstool"
)

func newTracer() (*Tracer, *tracetest.InMemoryExporter) {
	exporter := tracetest.NewInMemoryExporter()
	return New(sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))), exporter
}

func value(span tracetest.SpanStub, key attribute.Key) string {
	set := attribute.NewSet(span.Attributes...)
	if v, ok := set.Value(key); ok {
		return fmt.Sprint(v.AsInterface())
	}
	return ""
}

func TestSpansOfRealCalls(t *testing.T) {
	workspace := testenv.Dir(t)
	testenv.Write(t, workspace, map[string]string{"a.txt": "content"})
	host := guardtest.New(t, workspace)
	tracer, exporter := newTracer()
	defer host.Log.Observe(tracer.Record)()

	files := fstool.New(host.Guard)
	tool := tools.WrapJSON(host.Guard, "tidy", func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		_, err := files.ReadFile(ctx, "a.txt")
		if err != nil || !errors.Is(files.Remove(ctx, "a.txt"), capability.ErrDenied) {
			t.Errorf("reading gave %v, or removing was not denied", err)
		}
		return nil, errors.Join(io.EOF, host.Guard.Note(ctx, "gave.up", ""))
	})
	if _, err := tool.Call(host.Context(capability.Read("."), capability.Tool("tidy", nil)), []byte(`{"note":"private"}`)); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}

	spans := exporter.GetSpans()
	if len(spans) != 3 {
		t.Fatalf("got %d spans, want 3", len(spans))
	}
	for i, want := range []struct{ tool, decision, errorType string }{
		{"fs.read", "allowed", ""}, {"fs.remove", "denied", "denied"}, {"tidy", "allowed", "tool_error"},
	} {
		span, record := spans[i], host.Records(provenance.Filter{Tool: want.tool})[0]
		if span.Name != "execute_tool "+want.tool || span.SpanKind != trace.SpanKindInternal || (span.Status.Code == codes.Error) != (want.errorType != "") {
			t.Errorf("span %d is %q, %v, %v", i, span.Name, span.SpanKind, span.Status)
		}
		for key, want := range map[attribute.Key]string{
			"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": want.tool, "gen_ai.tool.call.id": "",
			"error.type":        want.errorType,
			"writlet.record.id": record.ID, "writlet.token.id": record.Token, "writlet.decision": want.decision,
		} {
			if got := value(span, key); got != want {
				t.Errorf("%s: %s is %q, want %q", span.Name, key, got, want)
			}
		}
		if i < 2 && (span.Parent.SpanID() != spans[2].SpanContext.SpanID() || !strings.Contains(value(span, "writlet.effects"), "a.txt")) {
			t.Errorf("%s is not under the tool's span, or lacks its effect", span.Name)
		}
		if strings.Contains(fmt.Sprint(span.Attributes), "private") {
			t.Errorf("%s exports an argument", span.Name)
		}
	}
	if events := spans[2].Events; len(events) != 1 || events[0].Name != "gave.up" {
		t.Errorf("got events %v", events)
	}
}

func TestTimesAndExitComeFromTheRecords(t *testing.T) {
	tracer, exporter := newTracer()
	at := time.Unix(1000, 0)
	tracer.Record(provenance.Record{Kind: provenance.KindIntent, ID: "1", Tool: "writlet:bash", Time: at})
	tracer.Record(provenance.Record{Kind: provenance.KindResult, Cause: "1", Time: at.Add(time.Minute), Outcome: &provenance.Outcome{Exit: new(3)}})
	tracer.Record(provenance.Record{Kind: provenance.KindCall, Time: at.Add(time.Minute), Outcome: &provenance.Outcome{Duration: time.Minute}})
	spans := exporter.GetSpans()
	for _, span := range spans {
		if !span.StartTime.Equal(at) || !span.EndTime.Equal(at.Add(time.Minute)) {
			t.Errorf("%s ran from %v to %v", span.Name, span.StartTime, span.EndTime)
		}
	}
	if span := spans[0]; span.Name != "execute_tool bash" || value(span, "process.exit.code") != "3" || value(span, "error.type") != "exit_status" {
		t.Errorf("got %s with %v", span.Name, span.Attributes)
	}
}

func TestIntentsWithNoResultEnd(t *testing.T) {
	tracer, exporter := newTracer()
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for i := range maxOpen/4 + 1 {
				tracer.Record(provenance.Record{Kind: provenance.KindIntent, ID: fmt.Sprint(writer, i)})
			}
		})
	}
	writers.Wait()
	if got := len(exporter.GetSpans()); got != 4 {
		t.Errorf("%d spans ended past the limit, want 4", got)
	}
	tracer.Close()
	if spans := exporter.GetSpans(); len(spans) != maxOpen+4 || value(spans[maxOpen], "error.type") != "outcome_unknown" {
		t.Errorf("%d spans ended, or not as unknown", len(spans))
	}
}

func TestAgentTextStaysText(t *testing.T) {
	tracer, exporter := newTracer()
	hostile := "\x1b[2J\n\xff\u202e" + strings.Repeat("世", 5000)
	tracer.Record(provenance.Record{
		Kind: provenance.KindCall, Decision: provenance.Denied, Tool: hostile, Reason: hostile, Effects: []provenance.Effect{{Target: hostile}},
	})
	span := exporter.GetSpans()[0]
	for _, got := range []string{span.Name, span.Status.Description, value(span, "gen_ai.tool.name"), value(span, "writlet.effects")} {
		if !strings.Contains(got, `\x1b[2J\n\xff\u202e世`) || len(got) > 2*maxText || strings.ToValidUTF8(got, "") != got {
			t.Errorf("got %q", got)
		}
	}
}

func TestASpanSaysForWhomAndWhyNot(t *testing.T) {
	tracer, exporter := newTracer()
	tracer.Record(provenance.Record{
		Kind: provenance.KindCall, Decision: provenance.Denied, Code: "exhausted",
		Subject: "user-17", Claims: map[string]string{"tenant": "acme"},
	})
	span := exporter.GetSpans()[0]
	if value(span, "enduser.id") != "user-17" || value(span, "writlet.claim.tenant") != "acme" ||
		value(span, "writlet.denial.code") != "exhausted" {
		t.Errorf("got %v", span.Attributes)
	}
}

func TestSpansJoinTheCallersTrace(t *testing.T) {
	host := guardtest.New(t, testenv.Dir(t))
	tracer, exporter := newTracer()
	defer host.Log.Observe(tracer.Record)()
	granted := host.Context(capability.Read("."), capability.Tool("list", nil))
	ctx, caller := sdktrace.NewTracerProvider().Tracer("agent").Start(granted, "turn")
	list := func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		_, err := fstool.New(host.Guard).ReadDir(ctx, ".")
		return nil, err
	}
	_, allowed := tools.WrapJSON(host.Guard, "list", list).Call(ctx, nil)
	_, denied := tools.WrapJSON(host.Guard, "other", list).Call(ctx, nil)
	spans := exporter.GetSpans()
	if allowed != nil || denied == nil || len(spans) != 3 {
		t.Fatalf("got %v, %v and %d spans", allowed, denied, len(spans))
	}
	for i, parent := range []trace.SpanContext{spans[1].SpanContext, caller.SpanContext(), caller.SpanContext()} {
		if spans[i].Parent.SpanID() != parent.SpanID() || spans[i].SpanContext.TraceID() != caller.SpanContext().TraceID() {
			t.Errorf("%s has the wrong parent or trace", spans[i].Name)
		}
	}
}
