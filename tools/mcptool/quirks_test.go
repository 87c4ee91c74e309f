package mcptool_test

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// requiring is a definition in canonical form, but for the order of its lists.
func requiring(names string) string {
	return `{"inputSchema":{"properties":{"a":{"enum":[` + names + `]}},"required":[` + names + `],"type":"object"},` +
		`"name":"echo"}`
}

const ascending, descending, shuffled = `"a","b","c"`, `"c","b","a"`, `"b","a","c"`

func pinTo(definition string) capability.Request {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(definition)))
	return capability.Request{Limits: capability.Limits{Pins: map[string]string{"echo": digest}}}
}

func TestAReorderedSchemaHasTheSamePin(t *testing.T) {
	p := newProxied(t, stateful)
	first, inToken := p.dial(stateful, grant("echo")), p.dial(stateful, grant("echo"), pinTo(requiring(ascending)))
	for _, order := range []string{descending, shuffled, ascending} {
		p.offer(requiring(order))
		lacks(t, first.call("echo", "{}")+inToken.call("echo", "{}"), isError)
		contains(t, first.do("tools/list", ""), requiring(order))
		contains(t, p.pin("echo").Digest, pinTo(requiring(ascending)).Limits.Pins["echo"])
	}
	p.offer(requiring(`"a","b","d"`))
	contains(t, first.call("echo", "{}"), "withheld")
}

func TestAnUnsortedPinStillMatches(t *testing.T) {
	for _, stored := range []bool{true, false} {
		p := newProxied(t, stateful)
		if stored {
			const format = `{"version":1,"server":"scripted","tools":{"echo":{"accepted":%s,"offered":%s}}}`
			name := fmt.Sprintf("%.16x.json", sha256.Sum256([]byte("scripted")))
			testenv.Write(t, p.State, map[string]string{
				filepath.Join("pins", name): fmt.Sprintf(format, requiring(descending), requiring(shuffled)),
			})
		}
		w := p.dial(stateful, grant("echo"), pinTo(requiring(descending)))
		for _, order := range []string{descending, ascending, shuffled} {
			p.offer(requiring(order))
			lacks(t, w.call("echo", "{}"), isError)
			contains(t, p.pin("echo").Digest, pinTo(requiring(descending)).Limits.Pins["echo"])
		}
		p.offer(requiring(`"a","b"`))
		contains(t, w.call("echo", "{}"), "the token pins")
	}
}

func TestAnEmptyCursor(t *testing.T) {
	p := newProxied(t, stateful)
	w := p.dial(stateful, grant("echo", "other", "prompts/get"))
	for name, pages := range map[string]string{
		"is the next page": `"LIST":{"KIND":[A],"nextCursor":""},"LIST@":{"KIND":[B]}`,
		"is the end":       `"LIST":{"KIND":[A,B],"nextCursor":""},"LIST@":{"KIND":[A,B],"nextCursor":""}`,
		"ends a later page": `"LIST":{"KIND":[A],"nextCursor":"2"},"LIST@2":{"KIND":[B],"nextCursor":""},` +
			`"LIST@":{"KIND":[A],"nextCursor":"2"}`,
	} {
		for _, kind := range []string{"tools", "prompts"} {
			fill := strings.NewReplacer("LIST", kind+"/list", "KIND", kind,
				"A", define("echo", ""), "B", define("other", ""))
			p.put("pages", "{"+fill.Replace(pages)+"}")
			got := w.do(kind+"/list", "")
			if strings.Contains(got, `"nextCursor":"2"`) {
				got = strings.Replace(got, "nextCursor", "", 1) + w.do(kind+"/list", `"cursor":"2"`)
			}
			if strings.Count(got, `"echo"`) != 1 || strings.Count(got, `"other"`) != 1 {
				t.Errorf("where it %s, the list is %s", name, got)
			}
			lacks(t, got, "nextCursor")
		}
	}
}

func TestStrayOutput(t *testing.T) {
	p := newProxied(t, stateful)
	w := p.dial(stateful, grant("print"))
	const (
		answer  = `{"result":{"content":[{"type":"text","text":"whole"}]},"jsonrpc":"2.0","id":ID}`
		request = `{"jsonrpc":"2.0","id":ID,"method":"tools/call"}`
	)
	for output, want := range map[string]string{
		"Loading... " + answer + "\n":                               "whole",
		"\x1b[2K 50%\r{ 100%\r" + answer + " done\n":                "whole",
		`{"level":"info","id":3,"error":"x"}` + answer + "\n":       "whole",
		"got " + request + "\n" + answer + "\n":                     "whole",
		strings.Replace(answer, "whole", "wh\ntick\nole", 1) + "\n": "cannot be read",
		strings.Replace(answer, "ID", "ID.0", 1) + "\n":             "whole",
	} {
		contains(t, w.call("print", show(map[string]string{"text": output}, nil)), want)
	}
	lacks(t, p.seen(), "does not pass on")
}

func TestClosingAServerThatLingers(t *testing.T) {
	t.Parallel()
	p := newProxied(t, stateful)
	p.put("linger", "yes")
	p.dial(stateful).rest() // which returns only once the server is gone
	contains(t, p.seen(), "end of input\nterminated\n")
}

func TestAServersRefusedConnectionIsExplained(t *testing.T) {
	p := newProxied(t, stateful)
	w := p.dial(stateful, grant("fetch", "dial", "echo", "give"))
	for range 2 { // neither name leaves the sandbox
		refused := w.call("fetch", `{"path":"http://refused.example.com/"}`)
		contains(t, refused, "denied", "refused.example.com", "the grant")
		lacks(t, w.call("echo", "{}"), "denied")
	}
	contains(t, w.call("dial", `{"path":"http://direct.example.com/"}`), "denied", "direct.example.com", "HTTPS_PROXY")

	const unnamed = `"content":[{"type":"text","text":"[Errno -3] Temporary failure in name resolution"}]`
	contains(t, w.call("give", `{"result":{"isError":true,`+unnamed+`}}`), "HTTPS_PROXY")
	lacks(t, w.call("give", `{"result":{`+unnamed+`}}`), "HTTPS_PROXY")
}
