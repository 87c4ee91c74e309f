package audit

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/fstool"
	"github.com/writlet/writlet/tools/nettool"
)

// A world is a real guard on a small workspace, whose approver always agrees.
type world struct {
	*guardtest.Host
	t         testing.TB
	workspace string
	files     *fstool.Files
	approver  *delegation.Key
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, workspace: testenv.Dir(t), approver: delegation.GenerateKey()}
	testenv.Write(t, w.workspace,
		map[string]string{"README.md": "read me", "a/a.go": "package a", "b/b.go": "package b", ".env": "KEY=1"})
	w.Host = guardtest.New(t, w.workspace, func(c *tools.Config) {
		c.Approver = tools.NewApprover(w.approver, func(context.Context, tools.Question) (bool, error) {
			return true, nil
		})
		c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	})
	w.files = fstool.New(w.Guard)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) denied(err error) {
	w.t.Helper()
	if !errors.Is(err, capability.ErrDenied) {
		w.t.Fatalf("got %v, want a denial", err)
	}
}

func (w *world) delegate(
	ctx context.Context, purpose string, requests ...capability.Request,
) (context.Context, func()) {
	w.t.Helper()
	ctx, done, err := w.Guard.Delegate(ctx, purpose, requests...)
	w.must(err)
	return ctx, done
}

func (w *world) read(ctx context.Context, name string) error {
	_, err := w.files.ReadFile(ctx, name)
	return err
}

func (w *world) write(ctx context.Context, name string) error {
	return w.files.WriteFile(ctx, name, []byte("new"), 0o644)
}

func (w *world) tool(name string, options ...tools.Option) *tools.Tool {
	return tools.WrapJSON(w.Guard, name,
		func(context.Context, json.RawMessage) (json.RawMessage, error) { return []byte("{}"), nil }, options...)
}

func (w *world) call(ctx context.Context, name, args string, options ...tools.Option) error {
	_, err := w.tool(name, options...).Call(ctx, []byte(args))
	return err
}

func (w *world) server() *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w.t.Cleanup(server.Close)
	return server
}

func (w *world) get(ctx context.Context, url, authorization string) error {
	getenv := func(name string) string { return map[string]string{"API_TOKEN": "a value that is secret"}[name] }
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	w.must(err)
	request.Header.Set("Authorization", authorization)
	response, err := nettool.New(w.Guard, nettool.Config{Getenv: getenv}).RoundTrip(request)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	return errors.Join(err, response.Body.Close())
}

func (w *world) path(name string) string { return disk.ToToken(filepath.Join(w.workspace, name)) }

// forge writes a record with the log's own key, past the guard.
func (w *world) forge(r provenance.Record) string {
	w.t.Helper()
	if r.Kind == "" {
		r.Kind, r.Decision = provenance.KindIntent, provenance.Allowed
	}
	id, err := w.Log.Append(r)
	w.must(err)
	return id
}

func (w *world) config() Config {
	return Config{
		Key: w.Log.PublicKey(), Anchors: []delegation.Anchor{w.Issuer.Anchor()},
		Approvers: []delegation.PublicKey{w.approver.Public()},
	}
}

// verify seals the log first.
func (w *world) verify() (*Result, error) {
	w.must(w.Log.Close())
	return Verify(context.Background(), w.LogDir(), w.config())
}

func (w *world) all() iter.Seq2[provenance.Record, error] {
	return provenance.Read(context.Background(), w.LogDir(), provenance.Filter{})
}

// damage changes the first place in the log that holds old.
func (w *world) damage(old, changed string) {
	w.must(w.Log.Close())
	segment := filepath.Join(w.LogDir(), "0000000000000000.jsonl")
	data, err := os.ReadFile(segment)
	w.must(err)
	w.must(os.WriteFile(segment, []byte(strings.Replace(string(data), old, changed, 1)), 0o600))
}

func idOf(ctx context.Context) string { return tools.GrantFrom(ctx).ID() }

func asking(names ...string) capability.Request {
	return capability.Request{Limits: capability.Limits{Ask: names}}
}

func mail() capability.Request {
	return capability.Tool("mail",
		capability.Args{"to": capability.OneOf("ops@example.com"), "body": capability.Anything().Optional()})
}

const toOps = `{"to":"ops@example.com"}`

func wantAll(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%.6000s", want, got)
		}
	}
}
