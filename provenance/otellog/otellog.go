// Package otellog turns the log's records into OpenTelemetry spans, one for each
// call, named and labelled as the GenAI conventions have execute_tool.
//
//   - A span carries its record's id, which leads to the signed log.
//   - Arguments, outputs, tokens and proofs are never exported.
//   - Text from an agent is escaped, and cut to a bounded length.
//
// To watch this process's calls:
//
//	tracer := otellog.New(otel.GetTracerProvider())
//	defer tracer.Close()
//	defer log.Observe(tracer.Record)()
//
// To watch every process on a machine, pass it the records of [provenance.Follow].
package otellog

import (
	"container/list"
	"context"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance"
)

// maxOpen bounds the spans that await a result, which a crash may never bring.
const maxOpen = 8192

// A Tracer makes spans from records. It is safe for concurrent use.
//
// Spans are no evidence: they are not signed, and a sampler may drop them. A span
// joins the trace in its call's context, unless its record was read from the log.
// Paths, URLs without their queries, and the text of errors do reach the collector.
type Tracer struct {
	tracer trace.Tracer

	mu    sync.Mutex
	open  map[string]*list.Element // by the id of the intent
	order list.List                // of call, oldest first
}

type call struct {
	id   string
	span trace.Span
}

// New returns a tracer that sends spans to provider. Give the provider a batching
// processor, since an observer runs within the call that it observes.
func New(provider trace.TracerProvider) *Tracer {
	tracer := provider.Tracer("github.com/writlet/writlet/provenance/otellog")
	return &Tracer{tracer: tracer, open: map[string]*list.Element{}}
}

// Record takes the next record. An intent starts a span and its result ends it.
// A note becomes an event of the call that caused it, if that is under way.
func (t *Tracer) Record(r provenance.Record) {
	switch r.Kind {
	case provenance.KindCall:
		end(t.start(r), r)
	case provenance.KindIntent:
		t.keep(r.ID, t.start(r))
	case provenance.KindResult:
		if span := t.take(r.Cause); span != nil {
			span.SetAttributes(attribute.String("writlet.result.id", escaped(r.ID)))
			end(span, r)
		}
	case provenance.KindNote:
		if span := t.find(r.Cause); span != nil {
			id := attribute.String("writlet.record.id", escaped(r.ID))
			span.AddEvent(escaped(r.Tool), trace.WithTimestamp(r.Time), trace.WithAttributes(id))
		}
	}
}

// Close ends the spans that still await a result, as of unknown outcome. Call it
// after the last record, and before shutting the provider down.
func (t *Tracer) Close() {
	for t.abandonOldest(0) {
	}
}

func (t *Tracer) start(r provenance.Record) trace.Span {
	ctx := context.Background()
	began := r.Time
	if parent := t.find(r.Cause); parent != nil {
		ctx = trace.ContextWithSpan(ctx, parent)
	} else if r.Context != nil {
		ctx = r.Context
	}
	if r.Outcome != nil {
		began = began.Add(-r.Outcome.Duration) // a read is logged when it is over
	}
	name := escaped(strings.TrimPrefix(r.Tool, capability.Reserved))
	_, span := t.tracer.Start(ctx, operation+" "+name,
		trace.WithSpanKind(trace.SpanKindInternal),
		trace.WithTimestamp(began),
		trace.WithAttributes(attributes(name, r)...))
	return span
}

func end(span trace.Span, r provenance.Record) {
	switch o := r.Outcome; {
	case r.Decision == provenance.Denied:
		fail(span, "denied", r.Reason)
	case o == nil:
	case o.Exit != nil && *o.Exit != 0:
		fail(span, "exit_status", o.Error)
	case o.Error != "":
		fail(span, "tool_error", o.Error)
	}
	if r.Outcome != nil && r.Outcome.Exit != nil {
		span.SetAttributes(attribute.Int("process.exit.code", *r.Outcome.Exit))
	}
	span.End(trace.WithTimestamp(r.Time))
}

func fail(span trace.Span, kind, why string) {
	span.SetAttributes(attribute.String("error.type", kind))
	span.SetStatus(codes.Error, escaped(why))
}

func (t *Tracer) keep(id string, span trace.Span) {
	t.mu.Lock()
	t.open[id] = t.order.PushBack(call{id, span})
	t.mu.Unlock()
	t.abandonOldest(maxOpen)
}

func (t *Tracer) find(id string) trace.Span {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.open[id]; e != nil {
		return e.Value.(call).span
	}
	return nil
}

func (t *Tracer) take(id string) trace.Span {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.open[id]; e != nil {
		delete(t.open, id)
		return t.order.Remove(e).(call).span
	}
	return nil
}

// abandonOldest reports whether more than most were open.
func (t *Tracer) abandonOldest(most int) bool {
	t.mu.Lock()
	if t.order.Len() <= most {
		t.mu.Unlock()
		return false
	}
	oldest := t.order.Remove(t.order.Front()).(call)
	delete(t.open, oldest.id)
	t.mu.Unlock()

	fail(oldest.span, "outcome_unknown", "the log has no result for it")
	oldest.span.End()
	return true
}
