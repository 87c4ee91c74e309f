package audit

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/writlet/writlet/provenance"
)

var (
	//go:embed report.html
	pageSource string
	//go:embed report.css
	pageStyle string
)

var pageFuncs = template.FuncMap{"number": number, "count": count, "hasPrefix": strings.HasPrefix}

// A View says which records a report shows. It verifies them all regardless.
type View struct {
	// Workspace is as in [Style].
	Workspace string
	// Since, Until, Token and Subject are as in [provenance.Filter].
	Since, Until   time.Time
	Token, Subject string
}

// WriteReport verifies the log in dir as [Verify] does, and writes one HTML page
// of the result, the tokens, the calls, and the files and hosts that they reached.
// The page has no script and loads nothing. For a long log it has the totals and
// the latest of each list, and says what it leaves out.
//
// After damage or [ErrOverreach] it writes a page that says so, and returns that
// error. After any other error it writes nothing.
func WriteReport(ctx context.Context, w io.Writer, dir string, c Config, view View) error {
	known := newChains()
	defer known.close()
	t := newTotals(known, view)
	last := "" // the id of the last record that verified
	result, verifyErr := verify(ctx, dir, c, known, func(r *provenance.Record) {
		last = r.ID
		t.add(r)
	})
	damage, _ := errors.AsType[*provenance.DamageError](verifyErr)
	if result == nil && damage == nil {
		return verifyErr
	}
	if damage != nil {
		readAfter(ctx, dir, c.Archive, last, known, func(r *provenance.Record) {
			if r.Index != damage.Index {
				t.add(r)
			}
		})
	}
	pageTemplate, err := template.New("report").Funcs(pageFuncs).Parse(pageSource)
	if err != nil {
		return err
	}
	p := t.page()
	if known.err != nil {
		return known.err
	}
	p.conclude(result, damage)
	p.Key = text(strings.TrimSpace(c.Key))

	// A browser hashes the style with its line ends normalised.
	style := strings.ReplaceAll(pageStyle, "\r\n", "\n")
	sum := sha256.Sum256([]byte(style))
	p.Style = template.CSS(style)
	p.StyleHash = base64.StdEncoding.EncodeToString(sum[:])
	out := bufio.NewWriter(w)
	return cmp.Or(pageTemplate.Execute(out, p), out.Flush(), verifyErr)
}

// A page is what the template shows. It escapes every string.
type page struct {
	Style     template.CSS
	StyleHash string

	Tone            tone
	Verdict         string
	Summary         []string
	Key, Checkpoint string

	Workspace, Period, Selection string

	Allowed, Denied, Errors, Unknown, Links int64

	Chart                                 *chart
	Graphs                                []*graph
	TokensCut                             bool
	Calls                                 []callRow
	Events                                int64
	Denials, Changed, Read, Hosts, Labels listing
}

func (p *page) conclude(result *Result, damage *provenance.DamageError) {
	if damage != nil {
		p.Tone, p.Verdict = toneDenied, "The log is damaged"
		p.Summary = []string{text(damage.Error()), "This page leaves that record out. What follows it is not verified."}
		return
	}
	p.Checkpoint = result.Checkpoint
	p.Summary = result.Summary()
	p.Summary[0] = strings.ToUpper(p.Summary[0][:1]) + p.Summary[0][1:]
	switch {
	case result.Replay == nil:
		p.Tone, p.Verdict = toneUnknown, "Signatures verified, calls not replayed"
	case result.Replay.Failed > 0:
		p.Tone, p.Verdict = toneDenied, "Not every call was authorised"
	case result.Unsealed > 0:
		p.Tone, p.Verdict = toneUnknown, "The end of the log is not signed"
	case result.Recovered+result.Replay.Partial > 0:
		p.Tone, p.Verdict = toneOK, "Verified, within the limits below"
	default:
		p.Tone, p.Verdict = toneOK, "Verified"
	}
}
