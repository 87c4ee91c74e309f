package mcptool_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// risingProgress reads n reports for the token "mine", each greater than the last, and returns their lines.
func (w *wire) risingProgress(n int) (all string) {
	w.t.Helper()
	for last := -1.0; n > 0; n-- {
		line := w.read()
		var report struct{ Params struct{ Progress float64 } }
		must(w.t, json.Unmarshal([]byte(line), &report))
		contains(w.t, line, "notifications/progress", `"progressToken":"mine"`)
		if report.Params.Progress <= last {
			w.t.Fatalf("after %v came %s", last, line)
		}
		last = report.Params.Progress
		all += line
	}
	return all
}

// result passes over progress.
func (w *wire) result() string {
	w.t.Helper()
	for {
		if line := w.read(); !strings.Contains(line, "notifications/progress") {
			return line
		}
	}
}

const wantsProgress = `"progressToken":"mine"`

func TestALongCallReportsProgress(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		s.config.SetHeartbeat(time.Millisecond)
		w := dial(s.Context(grant("wait", "send")), t, s.server(t), revision)
		unasked := w.send("tools/call", tool("wait", "{}"))
		asked := w.send("tools/call", tool("wait", "{}"), wantsProgress)
		contains(t, w.risingProgress(5), "still running")
		eventually(t, "both began", func() bool { return s.waiting.Load() == 2 })
		w.cancel(unasked)
		w.cancel(asked)

		w.send("tools/call", tool("send", "{}"), `"progressToken":"last"`)
		w.finished(w.result())
		lacks(t, w.rest(), `"last"`)
	})
}

func TestASilentServersCallReportsProgress(t *testing.T) {
	p := newProxied(t, stateful)
	p.SetHeartbeat(time.Millisecond)
	w := p.dial(stateless, grant("ignore"))
	w.send("tools/call", tool("ignore", "{}"), wantsProgress)
	w.risingProgress(5)
}

func TestProgressKeepsAProxiedCallAlive(t *testing.T) {
	t.Parallel()
	p := newProxied(t, stateful)
	p.Timeout = 3 * time.Second
	p.SetHeartbeat(5 * time.Millisecond) // between the server's own reports
	w := p.dial(stateless, grant("work", "ignore", "echo"))
	eventually(t, "the server answered", func() bool { return !strings.Contains(w.call("echo", "{}"), isError) })
	w.send("tools/call", tool("work", "{}"), wantsProgress)
	w.send("tools/call", tool("work", "{}")) // its client wants none, and its server's still counts
	w.risingProgress(40)
	eventually(t, "both began", func() bool { return strings.Count(p.seen(), `"work"`) == 2 })

	// A later call, with no progress, shows that the timeout has passed.
	w.send("tools/call", tool("ignore", "{}"))
	contains(t, w.result(), "did not answer", `"id":`+show(w.lastID, nil))
	p.put("done", "yes")
	contains(t, w.result(), "worked")
	contains(t, w.result(), "worked")
}
