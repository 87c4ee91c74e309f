package toolset

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/html"

	"github.com/writlet/writlet/capability"
)

// serve starts a server, and returns its URL and a desk that may reach it.
func serve(t *testing.T, handler http.HandlerFunc) (string, *desk) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL, newDesk(t, nil).with(capability.Net(server.URL), capability.Request{Secrets: map[string][]string{"API_TOKEN": {server.URL}}})
}

func fetched(t *testing.T, contentType, body string, want ...string) string {
	t.Helper()
	url, d := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = strings.Fields(contentType)
		fmt.Fprint(w, body)
	})
	return d.says("fetch", args{"url": url + "/docs/page"}, want...)
}

func TestHTMLComesAsMarkdown(t *testing.T) {
	text := fetched(t, "text/html", `<script>hidden()</script><h1>Title</h1>*a_b*<p>See <a href="next">this</a>.<img src="data:image/png;base64,AAAA">
		<pre><code>a := 1</code></pre><table><tr><th>K<th>V<tr><td>a<td colspan=1000000000>1</table>`,
		"HTTP 200 OK", "# Title", "\n*a_b*\n", "[this](http://127.0.0.1:", "/docs/next)", "```\na := 1\n```", "| a | 1 |")
	lacks(t, text, "hidden", "AAAA")
	fetched(t, "application/json", `{"a":"<b>"}`, `{"a":"<b>"}`)
	fetched(t, "image/png", "\x89PNG\r\n\x1a\n\x00", "Binary content (image/png)")
}

func TestTangledPagesComeAsText(t *testing.T) {
	for _, tangle := range []string{
		strings.Repeat("<div>", 100_000), strings.Repeat("<blockquote>", 100),
		"<table><tr>" + strings.Repeat("<td>", 20_000) + strings.Repeat("<tr><td>", 20_000),
	} {
		lacks(t, fetched(t, "text/html", "<style>hidden</style>"+tangle+"words", "\n\nwords"), "hidden")
	}
}

func TestUnclosedTagsAreNotMultiplied(t *testing.T) {
	page := "<p>"
	for i := range 100 {
		page += fmt.Sprintf("<B id=%d>", i)
	}
	page += strings.Repeat("<p>x", 1000)
	parsing := testing.AllocsPerRun(1, func() { _, _ = html.Parse(strings.NewReader(page)) })
	converting := testing.AllocsPerRun(1, func() { holds(t, markdown([]byte(page), new(url.URL)), "x\n\nx") })
	if parsing < 100*1000 || converting > parsing/4 {
		t.Errorf("%.0f allocations to parse it as it is, and %.0f to convert it", parsing, converting)
	}
}

func TestTextIsRightOrFlagged(t *testing.T) {
	const flag = "could not be read"
	ascii := strings.Repeat(" ", 2000)
	for name, c := range map[string]struct{ contentType, body, want string }{
		"in the header":          {"text/plain;charset=koi8-r", "\xcd\xc9\xd2", "мир"},
		"in a meta tag":          {"text/html", `<meta charset="shift_jis"><p>` + "\x93\xfa\x96\x7b", "日本"},
		"Latin-1 in a meta tag":  {"text/html", `<meta charset="iso-8859-1"><p>` + "caf\xe9", "café"},
		"in a BOM":               {"text/plain;charset=koi8-r", "\xff\xfeh\x00\xe9\x00", "\n\nhé"},
		"in a BOM, of HTML":      {"text/html", "\xef\xbb\xbf<meta charset=koi8-r>é", "\n\né"},
		"nowhere, late in UTF-8": {"text/html", "<p>" + ascii + "café", "café"},
		"quoted in JSON":         {"application/json", `["<meta charset=koi8-r>", "é"]`, `"é"`},
		"nowhere":                {"text/plain", "a \xec\xe8\xf0", flag},
		"nowhere, with no type":  {"", "<html><p><b>caf\xe9</b>", flag},
		"too late":               {"text/html", "<!--" + ascii + "--><meta charset=windows-1251>\xec\xe8\xf0", flag},
		"wrongly":                {"text/plain;charset=utf-8", "caf\xe9", flag},
	} {
		t.Run(name, func(t *testing.T) {
			if text := fetched(t, c.contentType, c.body, c.want); c.want != flag {
				lacks(t, text, flag)
			}
		})
	}
}

func TestFetchFailsWhereItWouldMislead(t *testing.T) {
	url, d := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/cut" {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nhalf\n")
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
	})
	d.fails("fetch", args{"url": url + "/cut"})
	text, _ := d.call("fetch", args{"url": url, "headers": map[string]string{"host": "example.com"}})
	holds(t, text, "Host header names another host")
}

func TestFetchIsCappedAndCanGoOn(t *testing.T) {
	url, d := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; ; i++ { // a body with no end
			if _, err := fmt.Fprintf(w, "%09d\n", i); err != nil {
				return
			}
		}
	})
	d.says("fetch", args{"url": url}, "000002999\n\n[", "use offset 30000.]")
	d.says("fetch", args{"url": url, "offset": 30000}, "\n\n000003000\n")
	d.says("fetch", args{"url": url, "offset": maxBody - 100}, "Only the first 2 MiB")
	d.fails("fetch", args{"url": url, "method": "post", "offset": 1}, "only for GET")
	d.fails("fetch", args{"url": "example.com"}, "https://")
}

func TestFetchSendsAllAndLogsLittle(t *testing.T) {
	var reached atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer other.Close()
	url, d := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/away":
			http.Redirect(w, r, other.URL+"/?k=private-redirect", http.StatusFound)
		case "/hang-up":
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusTeapot)
			fmt.Fprintln(w, r.Method, r.URL.RawQuery, r.Header.Get("X-Note"), string(body), r.Header.Get("Authorization") == "Bearer "+secret)
		}
	})
	standIn := regexp.MustCompile(`write (\S+) in a header`).FindStringSubmatch(d.says("permissions", nil))[1]
	d.says("fetch", args{
		"url": url + "/echo?k=private-query", "method": "post", "body": "private-body",
		"headers": map[string]string{"X-Note": "private-header", "Authorization": "Bearer " + standIn},
	}, "HTTP 418", "POST k=private-query private-header private-body true")
	d.says("fetch", args{"url": url + "/echo?k=" + standIn}, "since it was in a URL", "GET k="+standIn)
	d.fails("fetch", args{"url": url + "/hang-up?k=private-query"})
	d.denies("fetch", args{"url": other.URL + "/?k=private-query"})
	if text, _ := d.call("fetch", args{"url": url + "/away"}); reached.Load() || !strings.HasPrefix(text, "denied: net") {
		t.Errorf("redirected: %s", text)
	}
	holds(t, d.log(), url+"/echo")
	lacks(t, d.log(), "private-", secret)
}
