package policy

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"
	"math"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/resolve"
	"github.com/writlet/writlet/internal/urlrule"
)

// Samples are guesses at what a rule allows, or just fails to. Each is checked
// before it is shown, so a poor one costs an example and never a wrong answer.

// A form is a constraint as a token holds it.
type form struct {
	Type                                string `json:"constraint_type"`
	Value                               json.RawMessage
	Values, Excluded, Required, Allowed []json.RawMessage
	Min, Max                            *float64
	Constraints                         []form
	Roots                               []string
	Exceptions                          []capability.Exception
	Rules                               []urlrule.Rule
	Pattern, Regex, Claim, Kind         string
	Domains                             []string
	Fields                              map[string]form
	Constraint                          *form

	text []byte // all of the above
}

func (f *form) UnmarshalJSON(data []byte) error {
	type members form
	f.text = slices.Clone(data)
	return json.Unmarshal(data, (*members)(f))
}

// formOf returns the zero form for the zero Constraint.
func formOf(c capability.Constraint) (f form) {
	if data, err := c.MarshalJSON(); err == nil {
		_ = json.Unmarshal(data, &f) // it was just encoded
	}
	return f
}

// parts returns f and all the constraints within it.
func (f form) parts() []form {
	all := []form{f}
	for _, clause := range f.Constraints {
		all = append(all, clause.parts()...)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Fields)) {
		all = append(all, f.Fields[name].parts()...)
	}
	if f.Constraint != nil {
		all = append(all, f.Constraint.parts()...)
	}
	return all
}

func encodeEach[T any](values ...T) []json.RawMessage {
	var all []json.RawMessage
	for _, v := range values {
		if data, err := json.Marshal(v); err == nil {
			all = append(all, data)
		}
	}
	return all
}

func (f form) arrays() []json.RawMessage {
	var all [][]json.RawMessage
	if f.Type == "contains" {
		all = append(all, f.Required, slices.Concat(f.Required, encodeEach("other")))
	}
	for _, element := range f.Allowed {
		all = append(all, []json.RawMessage{element})
	}
	return encodeEach(all...)
}

func (f form) numbers() []float64 {
	var round, near []float64
	for _, bound := range []*float64{f.Min, f.Max} {
		if bound != nil {
			round = append(round, *bound, *bound+1, *bound-1)
			near = append(near, math.Nextafter(*bound, math.Inf(1)), math.Nextafter(*bound, math.Inf(-1)))
		}
	}
	return append(round, near...)
}

func (f form) texts() []string {
	var all []string
	if f.Pattern != "" {
		all = append(all, strings.ReplaceAll(f.Pattern, "*", "example"), strings.ReplaceAll(f.Pattern, "*", ""))
	}
	for _, root := range f.Roots {
		all = append(all, rootSamples(root)...)
	}
	for _, e := range f.Exceptions {
		all = append(all, patternSamples(e.Base, append(e.Unless, e.Pattern), f.Roots)...)
	}
	for _, rule := range f.Rules {
		for _, url := range requestSamples(rule) {
			all = append(all, url)
		}
	}
	return slices.Compact(all)
}

// methodSamples returns no method, and those that URL rules insist on.
func methodSamples(args capability.Args) []json.RawMessage {
	var methods []string
	for _, c := range args {
		for _, f := range formOf(c).parts() {
			for _, rule := range f.Rules {
				methods = append(methods, rule.Method)
			}
		}
	}
	methods = without(slices.Compact(slices.Sorted(slices.Values(methods))), []string{""})
	return append([]json.RawMessage{nil}, encodeEach(methods...)...)
}

func rootSamples(root string) []string {
	p, isFolder := splitRoot(root)
	if !isFolder {
		return []string{p}
	}
	return []string{path.Join(p, "example"), path.Join(p, "other.txt"), p}
}

// patternSamples returns paths that the patterns may match, from base or, for
// those of any depth, from the roots.
func patternSamples(base string, patterns, roots []string) []string {
	var all []string
	for _, pattern := range patterns {
		for _, filler := range []string{"example", ""} {
			var names []string
			for _, name := range without(resolve.Split(pattern), []string{"**"}) {
				names = append(names, nameSample(name, filler))
			}
			rel := path.Join(names...)
			for _, dir := range append(slices.Clip(roots), base) {
				all = append(all, path.Join(dir, rel), path.Join(dir, rel, "example"))
			}
			for _, root := range roots { // the match may begin above a root
				all = append(all, path.Join(root, path.Base(rel)))
			}
		}
	}
	for _, root := range roots {
		all = append(all, rootSamples(root)...)
	}
	return all
}

var globPart = lazyRegexp(`\\.|\[(?:\\.|[^\]\\])+\]|[*?]`)

func nameSample(pattern, filler string) string {
	return globPart().ReplaceAllStringFunc(pattern, func(part string) string {
		switch part[0] {
		case '\\':
			return part[1:]
		case '*':
			return filler
		}
		class, err := pathglob.Compile(part)
		for _, c := range "x0_" + part {
			if depth, _ := class.Match(string(c), false); err == nil && depth > 0 {
				return string(c)
			}
		}
		return part
	})
}

// requestSamples yields methods and URLs that a rule may allow, plainest first.
func requestSamples(r urlrule.Rule) iter.Seq2[string, string] {
	hosts := []string{r.Host}
	if r.Host == "*" {
		hosts = []string{"example.com", "other.example"}
	} else if suffix, wild := strings.CutPrefix(r.Host, "*"); wild {
		hosts = []string{"www" + suffix, "other" + suffix}
	}
	var urls []string
	for _, host := range hosts {
		for _, scheme := range []string{"https", "http"} {
			for _, port := range slices.Backward(r.Ports()) {
				urls = append(urls, urlrule.Rule{
					Scheme: cmp.Or(r.Scheme, scheme), Host: host, Port: port, Path: cmp.Or(r.Path, "/"),
				}.String())
			}
		}
		for _, port := range r.Ports() {
			urls = append(urls, "tcp://"+net.JoinHostPort(host, strconv.Itoa(int(port))))
		}
	}
	return func(yield func(method, url string) bool) {
		for _, url := range urls {
			for _, method := range []string{"GET", "POST", "DELETE", "OPTIONS"} {
				if !yield(cmp.Or(r.Method, method), url) {
					return
				}
			}
		}
	}
}
