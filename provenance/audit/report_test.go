package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/html"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
)

func (w *world) report(view View) (string, error) {
	w.must(w.Log.Close())
	var out strings.Builder
	view.Workspace = w.workspace
	err := WriteReport(context.Background(), &out, w.LogDir(), w.config(), view)
	return out.String(), err
}

// visible returns the text of the element with an id, or of all for "".
func visible(t *testing.T, page, id string) string {
	t.Helper()
	var words []string
	for n := range parse(t, page).Descendants() {
		if id == "" && n.Data == "main" || slices.Contains(n.Attr, html.Attribute{Key: "id", Val: id}) {
			for n := range n.Descendants() {
				if n.Type == html.TextNode {
					words = append(words, strings.Fields(n.Data)...)
				}
			}
		}
	}
	return strings.Join(words, " ")
}

func parse(t *testing.T, page string) *html.Node {
	t.Helper()
	root, err := html.Parse(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	return root
}

func TestReport(t *testing.T) {
	w := newWorld(t)
	b := w.twoWorkers()
	url := w.server().URL
	w.must(w.get(w.Context(capability.Net(url)), url+"/page", ""))
	page, err := w.report(View{})
	w.must(err)
	for id, wants := range map[string][]string{
		"":             {"6 allowed 2 denied 1 ended in an error 1 outcome unknown 2 files changed 1 host Denials"},
		"verification": {"Verified Verified", "6 verified, 0 partial", "No kept checkpoint", w.Log.PublicKey()},
		"denials":      {"fs.write b/b.go", "fix a", "no token"},
		"delegation":   {"fix a read .; write a/; call tidy 3 allowed 1 denied " + idOf(b)[:8] + " fix b"},
		"timeline":     {"outcome unknown mail", "failed tidy EOF"},
		"files":        {"a/a.go fs.remove 1", "README.md 1"},
		"hosts":        {"127.0.0.1 GET " + url + "/page 1 0"},
	} {
		wantAll(t, visible(t, page, id), wants...)
	}

	page, err = w.report(View{Token: idOf(b)})
	w.must(err)
	wantAll(t, visible(t, page, ""), "6 verified", "Only token "+idOf(b)[:8], "2 allowed 0 denied")
	page, err = w.report(View{Since: time.Now().Add(time.Hour)})
	w.must(err)
	wantAll(t, visible(t, page, ""), "6 verified", "No records.", "No call was made.")

	var out strings.Builder
	if err := WriteReport(t.Context(), &out, w.LogDir(), Config{}, View{}); !errors.Is(err, provenance.ErrNoKey) ||
		out.Len() > 0 {
		t.Errorf("with no key: %v, and %d bytes", err, out.Len())
	}
	segment, err := os.OpenFile(filepath.Join(w.LogDir(), "0000000000000000.jsonl"), os.O_WRONLY|os.O_APPEND, 0)
	w.must(err)
	_, err = segment.WriteString(`{"v":1,"ind`)
	w.must(errors.Join(err, segment.Close()))
	page, err = w.report(View{})
	w.must(err)
	wantAll(t, visible(t, page, "verification"), "The end of the log is not signed", "1 unsealed line")

	w.damage("README.md", "README.me")
	page, err = w.report(View{})
	_, ok := errors.AsType[*provenance.DamageError](err)
	if !ok || strings.Contains(page, "README.me") || strings.Contains(page, "Verified") {
		t.Errorf("a damaged log gave %v, or the page vouches for it", err)
	}
	wantAll(t, visible(t, page, "verification"), "The log is damaged", "record ")
}

func TestReportOfALongLogIsShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		root := w.Context(capability.Read("."), capability.TTL(90*24*time.Hour))
		w.denied(w.write(root, "early"))
		for task := range tokensShown + 10 {
			ctx, done := w.delegate(root, fmt.Sprint("task ", task), capability.Read("."))
			for i := range 100 {
				read := []provenance.Effect{{Name: "fs.read", Target: w.path(fmt.Sprint(task, "/", i))}}
				w.forge(provenance.Record{
					Kind: provenance.KindCall, Decision: provenance.Allowed, Token: idOf(ctx), Tool: "fs.read",
					Effects: read,
				})
			}
			done()
			time.Sleep(time.Duration(task) * time.Minute)
		}
		page, err := w.report(View{})
		if w.must(err); len(page) > 1<<20 {
			t.Errorf("the page has %d bytes", len(page))
		}
		wantAll(t, visible(t, page, ""), "11,000 allowed 1 denied", "fs.write early", "The last 500 of 11,001",
			"The last 200 of over", "109/99", "of 111 links", "Each bar is 1 hour")
	})
}

// browse loads a page in Chromium from a server on loopback. It returns the
// document as the browser left it, and counts the requests that the page made.
func browse(t *testing.T, page string) (document, console string, requests int64) {
	t.Helper()
	var made atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			_, _ = io.WriteString(w, page)
		} else if r.URL.Path != "/favicon.ico" {
			made.Add(1)
		}
	}))
	defer server.Close()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--enable-logging=stderr",
		"--user-data-dir=" + t.TempDir(), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it will not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, testenv.Program(t, "chromium"), append(args, server.URL)...)
	var stderr strings.Builder
	cmd.Stderr, cmd.WaitDelay = &stderr, 30*time.Second
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &stderr)
	}
	return string(out), strings.Join(regexp.MustCompile(`:CONSOLE.*`).FindAllString(stderr.String(), -1), "\n"),
		made.Load()
}

func TestReportInABrowser(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a browser")
	}
	const markup = `"'></title></code></svg><img src=/image><script>document.documentElement.id='ran'</script>`
	const ran = ` id="ran"`
	w := newWorld(t)
	w.spray(markup)
	page, err := w.report(View{})
	if !errors.Is(err, ErrOverreach) {
		t.Fatal(err)
	}
	unpoliced := regexp.MustCompile(`<meta http-equiv[^>]*>`).ReplaceAllString(page, "")
	unescaped := func(page string) string { return strings.Replace(page, "<main>", "<main>"+markup, 1) }

	t.Run("as written", func(t *testing.T) {
		document, console, requests := browse(t, page)
		if console != "" || requests > 0 { // a style that the policy refused would be on the console
			t.Errorf("%d requests, and on the console: %s", requests, console)
		}
		wantAll(t, visible(t, document, "verification"), "Not every call was authorised")
		for _, id := range []string{"verification", "denials", "delegation", "timeline", "files", "hosts"} {
			wantAll(t, visible(t, document, id), markup)
		}
		for n := range parse(t, document).Descendants() {
			if n.Type == html.ElementNode && (n.Data == "img" || n.Data == "script") {
				t.Errorf("the page has an element %s", n.Data)
			}
		}
	})
	for name, c := range map[string]struct {
		page string
		acts bool
	}{
		"escaping alone": {unpoliced, false}, "the policy alone": {unescaped(page), false},
		"neither": {unescaped(unpoliced), true},
	} {
		t.Run(name, func(t *testing.T) {
			document, console, requests := browse(t, c.page)
			if strings.Contains(document, ran) != c.acts || (requests > 0) != c.acts {
				t.Errorf("the script ran: %t, and there were %d requests; want both to be %t",
					strings.Contains(document, ran), requests, c.acts)
			}
			if name == "the policy alone" {
				wantAll(t, console, "Content Security Policy")
			}
		})
	}
}
