//go:build unix

package pgstore_test

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

func (s *server) testLabels(t *testing.T) {
	url, dir := s.newDatabase(t), testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"work/a": "", "policy.yaml": `{tools: {inbox: any, send: any},
  flow: {mail: {from: {tools: inbox}, then: {tools: {send: {args: {to: {vouched: person}}}}}}}}`})
	var hosts [2]*writlet.Host
	for i := range hosts {
		host, err := writlet.Config{
			Policy: filepath.Join(dir, "policy.yaml"), Home: filepath.Join(dir, "home"),
			Workspace: filepath.Join(dir, "work"), Store: open(t, url), Conversation: "ticket-7",
		}.Open()
		check(t, err)
		t.Cleanup(func() { check(t, host.Close()) })
		hosts[i] = host
	}
	first, second := hosts[0], hosts[1]
	var ran atomic.Int64
	call := func(host *writlet.Host, tool, args string) capability.Code {
		count := func(context.Context, json.RawMessage) (json.RawMessage, error) {
			ran.Add(1)
			return nil, nil
		}
		_, err := tools.WrapJSON(host.Guard(), tool, count).Call(host.Context(t.Context()), []byte(args))
		if d, ok := errors.AsType[*capability.Denial](err); ok {
			return d.Code
		} else if err != nil {
			t.Error(err)
		}
		return ""
	}
	// Its question is in several pieces, and has what an array's text must escape.
	odd := `{"to":"` + strings.Repeat(`\u0000\\ \"{é},NULL#`, 40) + `"}`
	for range 2 { // a label that was cleared comes again
		ran.Store(0)
		call(first, "inbox", "{}")
		check(t, first.Vouch(first.Context(t.Context()), "person", "ops"))
		call(second, "send", `{"to":"ops"}`)
		if code := call(second, "send", odd); code != capability.CodePending {
			t.Fatalf("got %q", code)
		}
		questions, err := first.Questions(t.Context())
		check(t, err)
		if len(questions) != 1 || questions[0].Args != odd || !strings.Contains(questions[0].Text, `"inbox"`) {
			t.Fatalf("got %+v", questions)
		}
		check(t, first.Answer(t.Context(), questions[0].ID, true, "the desk"))
		var wg sync.WaitGroup
		for i := range 6 {
			wg.Go(func() { call(hosts[i%2], "send", odd) })
		}
		wg.Wait()
		check(t, second.ClearLabel(second.Context(t.Context()), "mail"))
		call(first, "send", odd)
		if ran.Load() != 4 {
			t.Errorf("%d calls ran, and not the read, the vouched, the approved and the unlabelled", ran.Load())
		}
	}
}
