package mcptool_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachClientGetsWhatItsRevisionAllows(t *testing.T) {
	p := newProxied(t, stateless)
	const loose = `{"name":"give","inputSchema":{"type":"object","properties":{"result":true,"no":false}},` +
		`"outputSchema":{"type":"array"}}`
	p.offer(loose)
	give := func(w *wire, result string) string { return w.call("give", `{"result":`+result+`}`) }
	const (
		list   = `{"resultType":"complete","content":[],"structuredContent":[1,2]}`
		blocks = `{"content":[{"type":"audio","data":"AA==","mimeType":"audio/wav"},` + resourceLink + `]}`
		named  = `{"content":[],"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"theirs"},"kept":1}}`
	)
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", stateful, stateless} {
		w := p.dial(revision, grant("give", "prompts/get", "resources/read"))
		if revision == stateless {
			contains(t, w.do("tools/list", ""), loose)
			contains(t, give(w, list), `"structuredContent":[1,2]`)
			contains(t, w.do("resources/read", `"uri":"doc:gone"`), `"code":-32602`)
		} else {
			listed, given := w.do("tools/list", ""), give(w, list)
			contains(t, listed, `"result":{}`, `"no":{"not":{}}`)
			contains(t, given, `"text":"[1,2]"`)
			lacks(t, listed+given, "outputSchema", "structuredContent", "resultType")
			contains(t, w.do("resources/read", `"uri":"doc:gone"`), `"code":-32002`)
		}
		given, prompt := give(w, blocks), w.do("prompts/get", `"name":"public"`)
		if strings.Contains(given, `"type":"audio"`) != (revision >= "2025-03-26") ||
			strings.Contains(given+prompt, "resource_link") != (revision >= "2025-06-18") {
			t.Errorf("on %s, the client got %s%s", revision, given, prompt)
		}
		contains(t, given, "audio", "doc:notes")
		contains(t, prompt, "doc:notes")
		given = give(w, named)
		contains(t, given, `"kept":1`)
		lacks(t, given, "theirs")
	}
}

func TestAQuestionAboutAURL(t *testing.T) {
	onAllPairs(t, func(t *testing.T, p *proxied, revision string) {
		w := p.dial(revision, grant("reach", "elicitation/create"))
		for _, id := range []string{``, `"elicitationId":"e1",`} {
			members := tool("reach", `{"method":"elicitation/create","params":{`+id+
				`"mode":"url","message":"Sign in.","url":"https://example.com/"}}`)
			question := w.do("tools/call", members)
			if strings.Contains(question, "elicitationId") != (revision == stateful) {
				t.Errorf("the client was asked %s", question)
			}
			contains(t, w.answer(question, members, `{"action":"accept"}`), "accept")
		}
	})
}

func TestAnErrorThatAsksToOpenAURL(t *testing.T) {
	p := newProxied(t, stateful)
	w := p.dial(stateful, grant("link", "notify", "elicitation/create"))
	contains(t, w.call("link", "{}"), "-32042", "sign-in", "e1")
	const complete = `{"method":"notifications/elicitation/complete"}`
	contains(t, w.call("notify", complete, wantsProgress), "elicitation/complete", `"elicitationId":"e1"`)
	w.finished(p.dial(stateful, grant("notify")).call("notify", complete, wantsProgress))

	w = p.dial(stateless, grant("link", "notify", "elicitation/create"))
	w.finished(w.call("notify", complete, wantsProgress))
	contains(t, w.answer(w.call("link", "{}"), tool("link", "{}"), `{"action":"decline"}`), isError, "did not open")
	question := w.call("link", "{}")
	contains(t, question, "input_required", "sign-in")
	lacks(t, question, "-32042", "elicitationId")
	p.put("done", "yes")
	contains(t, w.answer(question, tool("link", "{}"), `{"action":"accept"}`), "signed in")
}

func TestAServerWithdrawsItsQuestion(t *testing.T) {
	p := newProxied(t, stateful)
	w := p.dial(stateful, grant("print", "echo", "elicitation/create"))
	say := func(message string) string {
		const answer = `{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}`
		first := w.call("print", fmt.Sprintf(`{"text":%q}`, message+"\n"+answer+"\n"))
		return first + w.read() // in either order
	}
	contains(t, say(`{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"Well?"}}`), "Well?")
	contains(t, say(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"q"}}`), "cancelled")
	w.call("echo", "{}")
	lacks(t, p.seen(), `"id":"q"`)
}

func TestChangedRootsReachTheServer(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, server string) {
		p := newProxied(t, server)
		for _, granted := range []string{"other", "roots/list"} {
			w := p.dial(stateful, grant("echo", granted))
			w.write(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
			w.call("echo", "{}")
			if strings.Contains(p.seen(), "roots/list_changed") != (granted == "roots/list" && server == stateful) {
				t.Errorf("with %s granted, the server saw %s", granted, p.seen())
			}
		}
	})
}
