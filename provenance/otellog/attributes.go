package otellog

import (
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/writlet/writlet/provenance"
)

const operation = "execute_tool"

// The most that is exported of one string and of one list.
const (
	maxText    = 512
	maxEffects = 16
)

// attributes spells the conventions' names out, since they are not yet stable
// and move between the versions of package semconv. There is no gen_ai.tool.call.id:
// that is the model's id for a call, which a record does not hold.
func attributes(name string, r provenance.Record) []attribute.KeyValue {
	all := []attribute.KeyValue{
		attribute.String("gen_ai.operation.name", operation),
		attribute.String("gen_ai.tool.name", name),
		attribute.String("writlet.record.id", escaped(r.ID)),
		attribute.Int64("writlet.record.index", r.Index),
		attribute.String("writlet.decision", escaped(string(r.Decision))),
	}
	if r.Token != "" {
		all = append(all, attribute.String("writlet.token.id", escaped(r.Token)))
	}
	if r.Subject != "" {
		all = append(all, attribute.String("enduser.id", escaped(r.Subject)))
	}
	for name, value := range r.Claims {
		all = append(all, attribute.String("writlet.claim."+escaped(name), escaped(value)))
	}
	if r.Code != "" {
		all = append(all, attribute.String("writlet.denial.code", escaped(r.Code)))
	}
	var effects []string
	for _, e := range r.Effects[:min(len(r.Effects), maxEffects)] {
		effects = append(effects, escaped(strings.TrimSpace(e.Name+" "+e.Method)+" "+e.Target))
	}
	if effects != nil {
		all = append(all,
			attribute.StringSlice("writlet.effects", effects),
			attribute.Int("writlet.effect_count", len(r.Effects)))
	}
	return all
}

// escaped escapes what a terminal would act on, and invalid UTF-8, for which an
// exporter may refuse a whole batch.
func escaped(s string) string {
	if len(s) > maxText {
		s = s[:maxText] + "…"
	}
	quoted := strconv.Quote(s)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
