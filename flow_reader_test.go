package writlet_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestClearingItsParentsLabelLeavesAReadersOwn(t *testing.T) {
	s := crmShop(t)
	ctx := s.as("u1@acme")
	ok(t, s.ask(ctx, "inbox", "[]"))
	_, err := s.Consult(ctx, "sort", []string{"yes"}, func(reader context.Context) (string, error) {
		_, err := s.Files().ReadFile(reader, "crm/list")
		ok(t, s.ClearLabel(ctx, "customers"))
		failsWith(t, s.ask(reader, "contacts", "[]"), `crm/list"`)
		return "yes", err
	}, capability.Read("."), capability.Tool("contacts", nil))
	ok(t, err)
	s.gets("", ctx, "{}")
	s.replay()
}

func TestALabelStopsAReadersEarlierRequest(t *testing.T) {
	web, bodies := receiving(t)
	c := shopConfig(t, fmt.Sprintf(`{files: {read: .}, net: {allow: %q},
  flow: {customers: {from: {files: crm/}, then: {}, else: deny}}}`, web))
	testenv.Write(t, c.Workspace, map[string]string{"crm/list": "private"})
	s := openShop(t, c)
	ctx := s.as("u1@acme")
	var sendErr error
	_, err := s.Consult(ctx, "look", []string{"done"}, func(reader context.Context) (string, error) {
		r, w := io.Pipe()
		req, err := http.NewRequestWithContext(reader, http.MethodGet, web, r)
		ok(t, err)
		var sending sync.WaitGroup
		sending.Go(func() {
			defer func() { _ = r.Close() }()
			var resp *http.Response
			if resp, sendErr = s.Transport().RoundTrip(req); sendErr == nil {
				_ = resp.Body.Close()
			}
		})
		_, err = io.WriteString(w, "public")
		ok(t, err)
		data, err := s.Files().ReadFile(ctx, "crm/list")
		_, _ = w.Write(data)
		_ = w.Close()
		sending.Wait()
		return "done", err
	}, capability.Net("GET "+web))
	ok(t, err)
	if got := bodies.String(); strings.Contains(got, "private") {
		t.Errorf("%q got out", got)
	}
	failsWith(t, sendErr, "it was stopped")
	s.replay()
}
