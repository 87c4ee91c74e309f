package tools

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/redact"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/internal/urlrule"
	"github.com/writlet/writlet/provenance"
)

// Refuse logs that an action was denied for a reason that the caller found, and
// returns that reason. [Guard.Begin] logs its own denials.
func (g *Guard) Refuse(ctx context.Context, action Action, reason error) error {
	if !errors.Is(reason, capability.ErrDenied) {
		reason = &capability.Denial{Rule: action.errorText(reason), Err: reason}
	}
	reason = action.named(reason)
	if g == nil || g.log == nil {
		return reason
	}
	if invalid, ok := errors.AsType[*delegation.InvalidError](reason); ok && invalid.Grant != nil {
		ctx = WithGrant(ctx, invalid.Grant)
	}
	// The call is refused whether or not the log can say so.
	var grant *delegation.Grant
	if a := authorityOf(ctx); a != nil && g.verifier.Made(a.grant) {
		grant = a.grant
		_ = g.logChain(a)
	}
	r := action.record(ctx, grant)
	r.Kind = provenance.KindCall
	r.Decision = provenance.Denied
	r.Reason = action.errorText(reason)
	if d, ok := errors.AsType[*capability.Denial](reason); ok {
		r.Code = string(d.Code)
	}
	for i, e := range action.Effects {
		if e.Kind == capability.EffectExec { // a whole command line is easily given for a program
			r.Effects[i].Target = redact.Text(e.Target)
		}
	}
	_, _ = g.log.Append(r)
	return reason
}

// Note logs an event that is not a call, such as "leftovers.ended", under
// the token and the call that ctx carries.
func (g *Guard) Note(ctx context.Context, event, text string, effects ...Effect) error {
	if g == nil || g.log == nil {
		return errNoGuard()
	}
	var grant *delegation.Grant
	if a := authorityOf(ctx); a != nil && g.verifier.Made(a.grant) {
		if err := g.logChain(a); err != nil {
			return err
		}
		grant = a.grant
	}
	r := Action{Label: event, Effects: effects}.record(ctx, grant)
	r.Kind = provenance.KindNote
	r.Reason = text
	_, err := g.log.Append(r)
	return err
}

// logChain writes each link before the first record that rests on it.
func (g *Guard) logChain(a *authority) error {
	segment := g.log.Segment() // each gets the links that are in use
	if a.loggedBy.Load() == g && a.loggedIn.Load() == segment {
		return nil
	}
	rememberSecrets(a.grant)
	anchor, err := strictjson.Marshal(a.grant.Anchor())
	if err != nil {
		return err
	}
	parent := ""
	for _, l := range a.grant.Links() {
		link := provenance.Link{ID: l.ID, Parent: parent, Purpose: l.Purpose, JWS: l.JWS, Anchor: []byte(anchor)}
		if err := g.log.AppendLink(link); err != nil {
			return err
		}
		parent = l.ID
		anchor = nil // only a root has one
	}
	a.loggedIn.Store(segment)
	a.loggedBy.Store(g)
	return nil
}

// rememberSecrets has the log withhold the values of a token's secrets, whatever they are named.
func rememberSecrets(grant *delegation.Grant) {
	for _, name := range grant.Scope().Names() {
		if variable, ok := strings.CutPrefix(name, string(capability.EffectSecret)+":"); ok {
			redact.Remember(os.Getenv(variable))
		}
	}
}

// recordUnder begins a record with who acted, and for whom.
func recordUnder(grant *delegation.Grant) provenance.Record {
	id := grant.Identity()
	return provenance.Record{Token: grant.ID(), Subject: id.Subject, Claims: id.Claims}
}

func (a Action) record(ctx context.Context, grant *delegation.Grant) provenance.Record {
	r := recordUnder(grant)
	r.Context = ctx
	r.Tool = a.name()
	r.Args = a.Args
	r.Bulky = a.Bulky
	r.Sensitive = a.Sensitive
	r.Effects = loggedEffects(a.Effects)
	if outer := opOf(ctx); outer != nil {
		r.Cause = outer.id
	}
	return r
}

// holdsSecret reports whether the log keeps a part of the action even from those who can guess it.
func (a Action) holdsSecret() bool {
	if len(a.Sensitive) > 0 || a.StateIsSecret {
		return true
	}
	for _, e := range a.Effects {
		if redact.Text(e.Target) != e.Target || redact.Text(e.Host) != e.Host {
			return true
		}
	}
	args, err := strictjson.Object(a.Args)
	if err != nil {
		return len(a.Args) > 0 && !bytes.Equal(redact.JSON("", a.Args), a.Args)
	}
	for name, value := range args {
		// A bulky one has its plain digest in the log in any case.
		if !hasName(a.Bulky, name) && !bytes.Equal(redact.JSON(name, value), value) {
			return true
		}
	}
	return false
}

// errorText keeps arguments' values out of the log: a denial's missing grant
// repeats them, and a tool's own error might.
func (a Action) errorText(err error) string {
	if err == nil {
		return ""
	}
	if d, ok := errors.AsType[*capability.Denial](err); ok {
		short := *d
		short.Missing = nil
		if _, isOwn := errors.AsType[checkError](d.Err); isOwn && len(a.Sensitive) > 0 {
			short.Rule = "a check refused it; " + leftOut
		}
		return short.Error()[len("denied: "):]
	}
	if _, ok := errors.AsType[*delegation.InvalidError](err); !ok && len(a.Sensitive) > 0 {
		return "it failed; " + leftOut
	}
	// An error of net/http quotes the whole URL. It is logged as its effect is.
	return urlInText.ReplaceAllStringFunc(err.Error(), func(found string) string {
		if !strings.ContainsAny(found, "?@#") {
			return found
		}
		text, _ := publicURL(found)
		return text
	})
}

const leftOut = "the message is left out, as it might repeat a sensitive argument"

var urlInText = regexp.MustCompile(`(?i)\bhttps?://(?:\\.|[^\s"])+`)

func loggedEffects(effects []Effect) []provenance.Effect {
	out := make([]provenance.Effect, len(effects))
	for i, e := range effects {
		out[i] = e.logged()
	}
	return out
}

// whole returns the effect in the log's form, with nothing left out.
func (e Effect) whole() provenance.Effect {
	return provenance.Effect{
		Name: e.Kind.String(), Target: e.Target, Dir: e.Dir, Facts: e.Facts.String(), Method: e.Method, Host: e.Host,
		Address: e.Address, Size: e.Size, Digest: e.Digest, Before: e.Before, After: e.After,
	}
}

func (e Effect) logged() provenance.Effect {
	out := e.whole()
	out.Host = ""
	switch e.Kind {
	case capability.EffectNet:
		out.Target, out.Host = publicURL(e.Target)
	case capability.EffectSecret:
		out.Host = e.Host
		if _, host := publicURL(e.Host); host != "" {
			out.Host = host
		}
	}
	return out
}

// publicURL leaves out the user name, query and fragment. They often hold
// credentials, and no rule looks at them.
func publicURL(raw string) (text, host string) {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return "(not a URL)", ""
	}
	host, _ = urlrule.CanonicalHost(u.Hostname())
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: urlrule.EscapedPath(u)}).String(), host
}
