package nettool_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/pending"
	"github.com/writlet/writlet/provenance/audit"
)

// labelled returns a token with one label, in a world where crm.test has a private address.
func (f *fixture) labelled(label string) context.Context {
	p, err := policy.Parse("policy.yaml", fmt.Appendf(nil, `{flow: {seen: %s},
  net: {allow: [crm.test, "crm.test:7", 10.0.0.5, "10.0.0.5:7", news.test, out.test, "out.test:7"]}}`, label))
	must(f.t, err)
	scope, err := p.Resolve(f.Guard.Workspace())
	must(f.t, err)
	ctx, done, err := f.Guard.Issue(f.t.Context(), f.Issuer, delegation.Terms{Scope: scope}, "")
	must(f.t, err)
	f.t.Cleanup(done)
	return ctx
}

func setupCRM(t *testing.T, env ...string) *fixture {
	f := setup(t, env...)
	f.Name("crm.test", "10.0.0.5")
	f.Name("news.test", "192.175.48.200")
	for _, name := range []string{"crm.test", "news.test", "out.test"} {
		f.Serve("http://"+name, nil)
		f.ServeTCP(name+":7", echo)
	}
	return f
}

func (f *fixture) replay() {
	trust := audit.Config{Key: f.Log.PublicKey(), Anchors: []delegation.Anchor{f.Issuer.Anchor()}}
	_, err := audit.Verify(f.t.Context(), f.LogDir(), trust)
	must(f.t, err)
}

func TestAnAddressBringsItsLabelUnderAnyName(t *testing.T) {
	f := setupCRM(t)
	for name, address := range map[string]string{"crm.test": "10.0.0.5", "news.test": "192.175.48.200"} {
		ctx := f.labelled("{from: {net: " + address + "}, then: {}, else: deny}")
		f.mustGet(ctx, "http://out.test")
		want(t, "the first read", f.mustGet(ctx, "http://"+name), name)
		_, err := f.get(ctx, "http://out.test")
		wantDenied(t, err, address)
	}

	ctx := f.labelled(`{from: {net: "10.0.0.5:7"}, then: {}, else: deny}`)
	out, err := f.net.DialContext(ctx, "tcp", "out.test:7")
	must(t, err)
	f.mustGet(ctx, "http://crm.test")
	ping(t, out)
	crm, err := f.net.DialContext(ctx, "tcp", "crm.test:7")
	must(t, err)
	_, err = out.Write([]byte("x"))
	wantDenied(t, err, "stopped")
	ping(t, crm)
	must(t, crm.Close())

	ctx = f.labelled("{from: {except: {net: [crm.test, news.test]}}, then: {}, else: deny}")
	for _, name := range []string{"crm.test", "news.test", "out.test"} {
		f.mustGet(ctx, "http://"+name)
	}
	f.replay()
}

func TestAnAddressBringsItsLabelThroughAProxy(t *testing.T) {
	f := setupCRM(t, "HTTP_PROXY", "http://proxy.test:3128")
	f.Serve("http://proxy.test:3128", f.corporateProxy(nil))
	ctx := f.labelled("{from: {net: 10.0.0.5}, then: {}, else: deny}")
	f.mustGet(ctx, "http://out.test")
	f.mustGet(ctx, "http://crm.test")
	_, err := f.get(ctx, "http://out.test")
	wantDenied(t, err, "10.0.0.5")
}

func TestANameThatALabelAllowsHasOnlyItsPublicAddresses(t *testing.T) {
	f := setupCRM(t)
	ctx := f.labelled(`{from: {net: news.test}, then: {net: {allow: ["*", "crm.test:7"]}}, else: deny}`)
	crm, err := f.net.DialContext(ctx, "tcp", "crm.test:7")
	must(t, err)
	defer func() { _ = crm.Close() }()
	f.mustGet(ctx, "http://news.test")
	_, err = crm.Write([]byte("x"))
	wantDenied(t, err, "stopped")
	f.mustGet(ctx, "http://out.test")
	_, err = f.get(ctx, "http://crm.test")
	wantDenied(t, err, "10.0.0.5")

	ctx = f.labelled(`{from: {net: any}, then: {net: {allow: [crm.test, 10.0.0.5]}}, else: deny}`)
	f.mustGet(ctx, "http://crm.test")
	f.mustGet(ctx, "http://crm.test")

	ctx = f.labelled(`{from: {net: any}, then: {net: {allow: crm.test}}, else: deny}`)
	f.mustGet(ctx, "http://crm.test") // the first read's own request
	_, err = f.get(ctx, "http://crm.test")
	wantDenied(t, err, "10.0.0.5")
	f.replay()
}

// answerAll says yes to each question that waits, and returns their texts.
func (f *fixture) answerAll() (texts string) {
	store := f.Store.(delegation.Lister)
	questions, err := pending.List(f.t.Context(), store)
	must(f.t, err)
	for _, q := range questions {
		_, err := pending.Reply(f.t.Context(), store, q.ID, true, "the desk", f.Issuer)
		must(f.t, err)
		texts += q.Text
	}
	return texts
}

func TestARequestToAPrivateAddressIsAskedAboutOnce(t *testing.T) {
	f := setupCRM(t)
	for _, then := range []string{"{}", "{net: {allow: crm.test}}"} {
		ctx := f.labelled("{from: {net: 10.0.0.5}, then: " + then + "}")
		post := func(body string) error {
			_, err := f.do(f.request(ctx, "POST", "http://crm.test", strings.NewReader(body)))
			return err
		}
		must(t, post("first"))
		wantDenied(t, post("shown"), "waits")
		f.answerAll()
		wantDenied(t, post("other"), "waits")
		must(t, post("shown"))
	}
	f.replay()
}

// A command's port is forwarded under one of its granted names, whichever the command used.
func TestLocalhostBringsItsLabelByAddress(t *testing.T) {
	f := setup(t)
	f.ServeTCP("127.0.0.1:7", echo)
	label := capability.Label{Name: "seen", From: capability.Source{Net: []string{"localhost:7"}}}
	ctx := f.Context(capability.Net("127.0.0.1:7", "localhost:7"), capability.Flow(label))
	conn, err := f.net.DialContext(ctx, "tcp", "127.0.0.1:7")
	must(t, err)
	must(t, conn.Close())
	labels, err := f.Guard.Labels(ctx)
	must(t, err)
	want(t, "labels", len(labels), 1)
}
