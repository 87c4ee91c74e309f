package mcptool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool"
)

func TestWire(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		w := dial(s.Context(only("send", "to", "ops"), grant("wait")), t, s.server(t), revision)
		w.finished(w.greeting)
		contains(t, w.greeting, revision, `"tools":{"listChanged":true}`)

		list := w.do("tools/list", "")
		w.finished(list)
		contains(t, list, `"send"`, `"readOnlyHint":true`, `"cacheScope":"private"`)
		lacks(t, list, "twice")

		allowed := w.call("send", `{"to":"ops"}`)
		w.finished(allowed)
		lacks(t, allowed, isError)

		for _, refused := range []string{w.call("send", `{"to":"all"}`), w.call("twice", `null`)} {
			w.finished(refused)
			contains(t, refused, isError, "it would pass with the grant")
		}
		contains(t, w.do("resources/read", `"uri":"file:///a"`), `"code":403`)
		s.wantSent(t, 1)
	})
}

func TestNoTokenNoTools(t *testing.T) {
	s := newSite(t)
	w := dial(t.Context(), t, s.server(t), stateful)
	contains(t, w.do("tools/list", ""), `"code":403`, "no token")
	contains(t, w.call("send", `{}`), isError, "no token")
	s.wantSent(t, 0)
}

func TestPresentationStandsInForTheLaunchToken(t *testing.T) {
	s := newSite(t)
	w := dial(s.Context(grant("send")), t, s.server(t), stateful)
	chain, key := s.Issue(only("send", "to", "ops"))
	contains(t, w.call("send", `{"to":"all"}`, presentation(t, chain, key, "send", `{"to":"all"}`)), isError)
	for _, bad := range []string{"null", `""`, "{}", "[1]"} {
		contains(t, w.call("send", `{}`, fmt.Sprintf("%q:%s", mcptool.MetaKey, bad)), isError)
	}
	s.wantSent(t, 0)
	lacks(t, w.call("send", `{"to":"ops"}`, presentation(t, chain, key, "send", `{"to":"ops"}`)), isError)
	s.wantSent(t, 1)
}

// survivesBadLines needs a tool that echoes its arguments.
func survivesBadLines(t *testing.T, w *wire, echo string) {
	request := func(args string) string {
		return `"jsonrpc":"2.0","method":"tools/call","params":` + w.params(tool(echo, args))
	}
	huge := `{"text":"` + strings.Repeat("x", 41<<20) + `"}`
	for _, c := range []struct{ line, id, want string }{
		{`not json`, "null", "-32700"},
		{`{"jsonrpc":"2.0","id":70,"method":`, "70", "-32700"},
		{`{"jsonrpc":"2.0","id":71,"method":"ping"} {}`, "71", "-32700"},
		{"\x00\xff", "null", "-32700"},
		{`[{"jsonrpc":"2.0","id":1,"method":"ping"}]`, "null", "batches"},
		{`42`, "null", "-32600"},
		{`{"id":72,"method":"ping"}`, "72", "-32600"},
		{`{"jsonrpc":"2.0","id":{},"method":"ping"}`, "null", "-32600"},
		{`{"jsonrpc":"2.0","id":73,"method":"no/such"}`, "73", "-32601"},
		{`{"jsonrpc":"2.0","id":74,"method":"tools/call","params":[]}`, "74", "-32602"},
		{`{"id":75,` + request(`{"to":1,"to":2}`) + `}`, "75", "repeated"},
		{`{"id":76,` + request(`{"to":1,"To":2}`) + `}`, "76", "differ only in case"},
		{`{"id":77,` + request(`[]`) + `}`, "77", isError},
		{`{"id":78,` + request(`{"a":`+strings.Repeat("[", 2000)+strings.Repeat("]", 2000)+`}`) + `}`, "78", "depth"},
		{`{"id":79,` + request(huge) + `}`, "79", "40 MiB"},
		{`{` + request(huge) + `,"id":"last"}`, `"last"`, "40 MiB"},
	} {
		if testing.Short() && len(c.line) > len(huge) {
			continue // slow under the race detector
		}
		w.write(c.line)
		contains(t, w.read(), `"id":`+c.id+",", c.want)
	}
	w.write("\r")
	w.write(`{"id":9007199254740993,` + request(`{"n":9007199254740995}`) + "}\r")
	contains(t, w.read(), `"id":9007199254740993,`, "9007199254740995")
}

func TestBadLines(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		survivesBadLines(t, dial(s.Context(grant("send")), t, s.server(t), revision), "send")
		s.wantSent(t, 1)
	})
}

func TestArgumentsOverTheLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	s := newSite(t)
	w := dial(s.Context(grant("send")), t, s.server(t), stateful)
	contains(t, w.call("send", `{"text":"`+strings.Repeat("x", 16<<20)+`"}`), isError, "16 MiB")
	lacks(t, w.call("send", `{}`), isError)
	s.wantSent(t, 1)
}

func TestCancel(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		w := dial(s.Context(grant("send", "wait")), t, s.server(t), revision)
		const id = "9007199254740993"
		line := `{"jsonrpc":"2.0","id":` + id + `,"method":"tools/call","params":` + w.params(tool("wait", "{}")) + "}"
		w.write(line)
		eventually(t, "the call began", func() bool { return s.waiting.Load() == 1 })
		w.write(line)
		contains(t, w.read(), `"id":null`, "in progress")
		w.cancel(id)
		eventually(t, "the tool was stopped", func() bool { return s.stopped.Load() == 1 })
		lacks(t, w.call("send", "{}")+w.rest(), isError, id)
	})
}

func TestCallsAtOnceAreBounded(t *testing.T) {
	s := newSite(t)
	w := dial(s.Context(grant("send", "wait")), t, s.server(t), stateless)
	var last int
	for range 256 {
		last = w.send("tools/call", tool("wait", "{}"))
	}
	eventually(t, "all began", func() bool { return s.waiting.Load() == 256 })
	contains(t, w.call("send", "{}"), isError, "256 calls")
	w.cancel(last)
	eventually(t, "there was room", func() bool { return !strings.Contains(w.call("send", "{}"), isError) })
}

func TestConcurrentCallsShareABudget(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		w := dial(s.Context(grant("send"), capability.Budget(capability.Calls, 20)), t, s.server(t), revision)
		for range 50 {
			w.send("tools/call", tool("send", fmt.Sprintf(`{"n":%d}`, w.lastID+1)))
		}
		for range 50 {
			var reply struct{ ID int }
			line := w.read()
			if must(t, json.Unmarshal([]byte(line), &reply)); !strings.Contains(line, isError) {
				contains(t, line, fmt.Sprintf(`{\"n\":%d}`, reply.ID))
			}
		}
		s.wantSent(t, 20)
	})
}

func TestRequestsBeforeTheEndOfInputAreAnswered(t *testing.T) {
	s := newSite(t)
	w := dial(s.Context(grant("send")), t, s.server(t), stateful)
	for range 10 {
		w.send("tools/call", tool("send", "{}"))
	}
	must(t, w.out.Close())
	for range 10 {
		lacks(t, w.read(), "rror")
	}
}

func TestNewServerRefusesMistakes(t *testing.T) {
	s := newSite(t)
	wrap := func(name string, options ...tools.Option) *tools.Tool {
		return tools.WrapJSON(s.Guard, name, func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }, options...)
	}
	for want, offered := range map[string][]*tools.Tool{
		"nil": {nil}, "reserved": {wrap("writlet:bash")}, `"a" is taken`: {wrap("a"), wrap("a")},
		`"roots/list" is taken`: {wrap("roots/list")}, "schema": {wrap("a", tools.Schema([]byte(`{}`)))},
	} {
		contains(t, show(mcptool.NewServer(s.config, offered...)), want)
	}
	contains(t, show(mcptool.NewServer(mcptool.Config{})), "no Guard")
}
