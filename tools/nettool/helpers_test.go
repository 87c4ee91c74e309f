package nettool_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/nettest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools/nettool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*nettest.World
	*guardtest.Host
	t   *testing.T
	net *nettool.Transport
}

// setup takes the host's variables, as names and values in turn.
func setup(t *testing.T, env ...string) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{World: nettest.New(t), Host: guardtest.New(t, testenv.Dir(t)), t: t}
	for i := 0; i < len(env); i += 2 {
		f.Setenv(env[i], env[i+1])
	}
	f.net = nettool.New(f.Guard, nettool.Config(f.Config()))
	return f
}

func (f *fixture) allow(rules ...string) context.Context { return f.Context(capability.Net(rules...)) }

// request takes headers as names and values in turn, and keeps their spelling.
func (f *fixture) request(ctx context.Context, method, url string, body io.Reader, header ...string) *http.Request {
	f.t.Helper()
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	must(f.t, err)
	for i := 0; i < len(header); i += 2 {
		req.Header[header[i]] = append(req.Header[header[i]], header[i+1])
	}
	return req
}

func (f *fixture) get(ctx context.Context, url string, header ...string) (string, error) {
	f.t.Helper()
	return f.do(f.request(ctx, http.MethodGet, url, nil, header...))
}

func (f *fixture) do(req *http.Request) (string, error) { return text(f.net.Client(), req) }

func text(client *http.Client, req *http.Request) (string, error) {
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), errors.Join(err, resp.Body.Close())
}

func (f *fixture) mustGet(ctx context.Context, url string, header ...string) string {
	f.t.Helper()
	body, err := f.get(ctx, url, header...)
	must(f.t, err)
	return body
}

func (f *fixture) results() (results []provenance.Record) {
	for _, r := range f.Records(provenance.Filter{}) {
		if r.Kind == provenance.KindResult {
			results = append(results, r)
		}
	}
	return results
}

func (f *fixture) wantNotLogged(texts ...string) {
	f.t.Helper()
	files, err := filepath.Glob(filepath.Join(f.LogDir(), "*.jsonl"))
	if err != nil || len(files) == 0 {
		f.t.Fatalf("no log files: %v", err)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(f.t, err)
		for _, text := range texts {
			if strings.Contains(string(data), text) {
				f.t.Errorf("the log holds %q", text)
			}
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantDenied(t *testing.T, err error, saying string) {
	t.Helper()
	if !errors.Is(err, capability.ErrDenied) || !strings.Contains(err.Error(), saying) {
		t.Errorf("got %v, want a denial saying %q", err, saying)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// redirect sends the client to the URL in the parameter "to", if there is one.
func redirect(w http.ResponseWriter, r *http.Request) {
	if to := r.URL.Query().Get("to"); to != "" {
		w.Header().Set("Location", to)
		w.WriteHeader(http.StatusTemporaryRedirect)
	}
}
