package toolset

import (
	"bytes"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

func TestACommandsCredentialsReachItsServerAndNotTheLog(t *testing.T) {
	testenv.Program(t, "curl")
	t.Setenv("DEPLOY_TOKEN", "hush-of-the-host")
	url, d := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		_, _ = w.Write([]byte(r.Header.Get("Authorization") + password + r.URL.RawQuery + r.Header.Get("Cookie") + "\n"))
	})
	shell := capability.Request{Exec: true, Toolchains: []string{}}
	d = d.withShell().with(capability.Write("."), shell, capability.Net(url))
	var shown bytes.Buffer
	stop := d.Log.Observe(provenance.Slog(slog.New(slog.NewTextHandler(&shown, nil))))
	withPassword := strings.Replace(url, "//", "//me:hush-3@", 1)
	command := strings.Join([]string{
		`curl -sS -H "Authorization: Bearer hush-1" '` + url + `/a?sig=hush-2'`,
		`curl -sS ` + withPassword,
		`curl -sS -u me:hush-4 -b 'id=hush-5' ` + url,
		`API_TOKEN=hush-6 printenv API_TOKEN`,
		`echo hush-of-the-host`,
	}, " && ")
	d.says("bash", args{"command": command}, "hush-1", "hush-2", "hush-3", "hush-4", "hush-5", "hush-6", "hush-of")
	d.with(capability.Read(".")).denies("bash", args{"command": command})
	stop()
	must(t, d.Log.Close())

	config := audit.Config{Key: d.Log.PublicKey(), Anchors: []delegation.Anchor{d.Issuer.Anchor()}}
	must(t, audit.WriteReport(t.Context(), &shown, d.LogDir(), config, audit.View{}))
	must(t, audit.WriteTree(&shown, provenance.Read(t.Context(), d.LogDir(), provenance.Filter{}), audit.Style{}))
	lacks(t, d.log()+shown.String(), "hush-")
	for _, tool := range []string{"exec", "writlet:bash"} {
		logged := string(d.Records(provenance.Filter{Tool: tool})[0].Args)
		holds(t, logged, `curl -sS -H \"Authorization: Bearer [withheld]\" '`+url+`/a?[withheld]' && curl`, "printenv")
	}
}
