package provenance

import (
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/internal/recent"
)

// A Filter selects the records that match all of its fields that are set.
//
// An intent and its result go together: if one matches, so does the other,
// within the limits of time. An intent that matches only through its result
// comes just before that result.
type Filter struct {
	Since time.Time // at or after
	Until time.Time // before
	// Token matches a link's id, those of the links that later took its place, and all below them.
	Token string
	// Subject matches what was done for that subject, under any token.
	Subject string
	Tool    string
	// Path, which is absolute, matches a file or all within a folder, in
	// effects and among a command's changed files. It also matches the writing
	// or deleting of a folder above it.
	Path string
	// Host matches an effect's host or address, on any port unless it has one.
	Host     string
	Decision Decision

	// Archive, if set, is the folder that older records were moved to. They are then read too.
	Archive string
}

// intentsKept bounds the intents remembered while awaiting their results.
const intentsKept = 4096

// linksAwaiting bounds the links remembered while awaiting a note of whose place they took.
const linksAwaiting = 256

// A matcher applies a Filter to the records of a log, in order.
type matcher struct {
	Filter
	yield  func(*Record) bool
	tokens map[string]bool
	// intents holds those that did not match, and nil for those that did.
	intents recent.Map[string, *Record]
	// links holds those that did not match, since a note may follow that one took another's place.
	links recent.Map[string, *Record]
}

func newMatcher(f Filter, yield func(*Record) bool) *matcher {
	if f.Path != "" {
		f.Path = filepath.Clean(f.Path)
	}
	// The log has long names only in this form.
	f.Token = clip(f.Token, maxName)
	f.Subject = clip(f.Subject, maxName)
	f.Tool = clip(f.Tool, maxName)
	s := &matcher{Filter: f, yield: yield, tokens: map[string]bool{f.Token: true}}
	s.intents.Limit, s.links.Limit = intentsKept, linksAwaiting
	return s
}

func (s *matcher) offer(r *Record) bool {
	if s.Token != "" {
		if link := s.follow(r); link != nil && s.matches(link) && !s.pass(link) {
			return false
		}
	}
	match := s.matches(r)
	switch {
	case r.Kind == KindIntent && match:
		s.intents.Put(r.ID, nil, 1)
	case r.Kind == KindIntent:
		s.intents.Put(r.ID, r, 1)
	case r.Kind == KindResult:
		intent, known := s.intents.Get(r.Cause)
		s.intents.Remove(r.Cause)
		if match && intent != nil && !s.pass(intent) {
			return false
		}
		match = match || known && intent == nil
	}
	return !match || s.pass(r)
}

// follow adds to the tokens that match. It returns the record of a link that was passed over until now.
func (s *matcher) follow(r *Record) (link *Record) {
	switch earlier := r.InPlaceOf(); {
	case r.Link != nil && s.tokens[r.Link.Parent]:
		s.tokens[r.Link.ID] = true
	case r.Link != nil:
		s.links.Put(r.Link.ID, r, 1)
	case s.tokens[earlier] && !s.tokens[r.Token]:
		s.tokens[r.Token] = true
		link, _ = s.links.Get(r.Token)
	}
	return link
}

func (s *matcher) pass(r *Record) bool {
	if r.Time.Before(s.Since) || !s.Until.IsZero() && !r.Time.Before(s.Until) {
		return true
	}
	return s.yield(r)
}

func (s *matcher) matches(r *Record) bool {
	return (s.Token == "" || s.tokens[r.Token]) &&
		(s.Subject == "" || s.Subject == r.Subject) &&
		(s.Tool == "" || s.Tool == r.Tool) &&
		(s.Decision == "" || s.Decision == r.Decision) &&
		(s.Path == "" || touchesPath(r, s.Path)) &&
		(s.Host == "" || slices.ContainsFunc(r.Effects, func(e Effect) bool { return reachesHost(e, s.Host) }))
}

func touchesPath(r *Record, path string) bool {
	for _, e := range r.Effects {
		changesFolder := e.Dir && (e.Name == "fs.write" || e.Name == "fs.delete")
		if within(e.Target, path) || changesFolder && within(path, e.Target) {
			return true
		}
	}
	return r.Outcome != nil && slices.ContainsFunc(r.Outcome.Changed, func(p string) bool { return within(p, path) })
}

func within(path, dir string) bool {
	path, dir = filepath.ToSlash(path), filepath.ToSlash(dir)
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && path != "" && dir != "" && (rest == "" || rest[0] == '/')
}

func reachesHost(e Effect, want string) bool {
	if isHost(e.Host, want) || isHost(e.Address, want) {
		return true
	}
	u, err := url.Parse(e.Target)
	return e.Name == "net" && err == nil && isHost(u.Host, want)
}

func isHost(hostport, want string) bool {
	host, _, err := net.SplitHostPort(hostport)
	if err != nil {
		host = strings.Trim(hostport, "[]")
	}
	return strings.EqualFold(hostport, want) || strings.EqualFold(host, strings.Trim(want, "[]"))
}
