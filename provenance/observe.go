package provenance

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
)

// Observe calls f with each record that this Log writes from now on, as it was
// written: withheld values are already gone. It returns a function that stops.
//
// f runs in the writing goroutine before the write returns, so it should be
// quick and safe for concurrent use. It must not change what the record
// points to, or write to the log. To watch other processes too, use [Follow].
func (l *Log) Observe(f func(Record)) (stop func()) {
	o := &l.observers
	o.mu.Lock()
	defer o.mu.Unlock()
	o.list = append(slices.Clip(o.list), &f)
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.list = slices.DeleteFunc(slices.Clone(o.list), func(g *func(Record)) bool { return g == &f })
	}
}

type observers struct {
	mu   sync.Mutex
	list []*func(Record) // replaced, never changed
}

func (o *observers) notify(records ...Record) {
	o.mu.Lock()
	list := o.list
	o.mu.Unlock()
	for _, r := range records {
		for _, f := range list {
			(*f)(r)
		}
	}
}

// Slog returns an observer that sends each record to logger: denials and
// recoveries as warnings, the rest as information. Links' and proofs'
// signed text is left out.
func Slog(logger *slog.Logger) func(Record) {
	return func(r Record) {
		level := slog.LevelInfo
		if r.Decision == Denied || r.Kind == KindRecovered {
			level = slog.LevelWarn
		}
		logger.LogAttrs(context.Background(), level, "writlet "+string(r.Kind), r.attrs()...)
	}
}

func (r *Record) attrs() []slog.Attr {
	attrs := []slog.Attr{slog.String("id", r.ID), slog.Int64("index", r.Index)}
	text := func(key, value string) {
		if value != "" {
			attrs = append(attrs, slog.String(key, value))
		}
	}
	text("cause", r.Cause)
	text("token", r.Token)
	text("subject", r.Subject)
	var claims []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(r.Claims)) {
		claims = append(claims, slog.String(name, r.Claims[name]))
	}
	if claims != nil {
		attrs = append(attrs, slog.GroupAttrs("claims", claims...))
	}
	text("parent", r.link().Parent)
	text("purpose", r.link().Purpose)
	text("tool", r.Tool)
	text("args", string(r.Args))
	text("decision", string(r.Decision))
	text("code", r.Code)
	text("reason", r.Reason)
	if len(r.Effects) > 0 {
		effects := make([]string, len(r.Effects))
		for i, e := range r.Effects {
			effects[i] = e.Name + " " + e.Target
		}
		attrs = append(attrs, slog.Any("effects", effects))
	}
	if o := r.Outcome; o != nil {
		text("error", o.Error)
		attrs = append(attrs, slog.Duration("duration", o.Duration))
		if o.Exit != nil {
			attrs = append(attrs, slog.Int("exit", *o.Exit))
		}
		if len(o.Changed) > 0 {
			attrs = append(attrs, slog.Int("changed", len(o.Changed)))
		}
	}
	return attrs
}
