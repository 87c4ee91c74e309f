package capability_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
)

// joined returns format, filled with 0, 1, ..., until it is about size bytes.
func joined(size int, format string) string {
	var b strings.Builder
	for i := 0; b.Len() < size; i++ {
		fmt.Fprintf(&b, format+",", i)
	}
	return strings.TrimSuffix(b.String(), ",")
}

const (
	linkRoom = 46 << 10 // about what 64 KiB of base64 leaves for a scope
	callRoom = 16<<20 - 1<<10
)

func clauses(kind, format string) string {
	return `{"constraint_type":"` + kind + `","constraints":[` + joined(linkRoom, format) + `]}`
}

func scopeOf(constraint string) capability.Scope {
	return must(capability.ParseScope([]byte(`{"tool":{"x":` + constraint + `}}`)))
}

// costlyCalls are the largest scopes against the largest arguments, in shapes
// that take minutes or hours if work is repeated for each clause or name.
func costlyCalls(size int) map[string]struct {
	scope   capability.Scope
	args    string
	allowed bool
} {
	text := func(s string) string { return `{"x":"` + s + `"}` }
	long, array := strings.Repeat("a", size), `{"x":[`+joined(size, `"%0100d"`)+`]}`
	var host strings.Builder
	for i := 0; host.Len() < size/20; i++ {
		host.WriteRune(rune(0x4e00 + i%20000))
	}
	site := `{"constraint_type":"writlet:url_set","rules":[{"host":"h%d.test"}]}`
	return map[string]struct {
		scope   capability.Scope
		args    string
		allowed bool
	}{
		"exact":      {scopeOf(clauses("any", `{"constraint_type":"exact","value":%d}`)), text(long), false},
		"not_one_of": {scopeOf(clauses("all", `{"constraint_type":"not_one_of","excluded":[%d]}`)), array, true},
		"contains":   {scopeOf(clauses("any", `{"constraint_type":"contains","required":[%d]}`)), array, false},
		"range":      {scopeOf(clauses("all", `{"constraint_type":"range","min":-%d}`)), `{"x":1.` + strings.Repeat("0", size) + `}`, true},
		"pattern":    {scopeOf(clauses("any", `{"constraint_type":"writlet:pattern","pattern":"*aaa%d*"}`)), text(long), false},
		"url":        {scopeOf(clauses("any", site)), text("https://a.test/" + strings.Repeat("%2f", size/50)), false},
		"host":       {scopeOf(fmt.Sprintf(site, 0)), text("https://" + host.String()), false},
		"path": {
			scopeOf(`{"constraint_type":"writlet:path_set","roots":[` + joined(linkRoom, `"/%d/"`) + `]}`), text(strings.Repeat("/a", size/2)), false,
		},
		"names": {
			must(capability.ParseScope([]byte(`{"tool":{"*":{"constraint_type":"wildcard"},` +
				joined(linkRoom, `"%020d!":{"constraint_type":"wildcard","optional":true}`) + `}}`))), `{` + joined(size, `"%021d":0`) + `}`, true,
		},
		"nesting": {
			scopeOf(`{"constraint_type":"not_one_of","excluded":[]}`),
			`{"x":` + strings.Repeat(`{"b":0,"a":`, 9000) + `"` + long[size/100:] + `"` + strings.Repeat(`}`, 9000) + `}`, false,
		},
	}
}

// costlyPairs are the largest parents, each with a child that it accepts late.
func costlyPairs(linkRoom int) map[string][2]capability.Scope {
	set := func(kind, member, list string) capability.Scope {
		return scopeOf(`{"constraint_type":"writlet:` + kind + `_set",` + member + `:[` + list + `]}`)
	}
	hosts := joined(linkRoom, `{"host":"h%d"}`)
	return map[string][2]capability.Scope{
		"any": {
			scopeOf(`{"constraint_type":"any","constraints":[` + joined(linkRoom, `{"constraint_type":"range","max":-%d}`) + `,{"constraint_type":"range"}]}`),
			scopeOf(`{"constraint_type":"any","constraints":[` + joined(linkRoom, `{"constraint_type":"exact","value":1%d}`) + `]}`),
		},
		"hosts":            {set("url", `"rules"`, hosts), set("url", `"rules"`, hosts)},
		"hosts with paths": {set("url", `"rules"`, joined(linkRoom, `{"host":"*","path":"/%d"}`)+`,{"host":"*"}`), set("url", `"rules"`, hosts)},
		"exceptions": {
			set("path", `"roots":["/"],"exceptions"`, joined(linkRoom, `{"base":"/","pattern":"/x%d"}`)),
			set("path", `"roots"`, joined(linkRoom, `"/A%d/"`)),
		},
	}
}

// No time is asserted. Were the work quadratic, the test would not end.
func TestCostlyCallsAreDecided(t *testing.T) {
	size := callRoom / 4
	if racing {
		size = 128 << 10
	}
	for name, c := range costlyCalls(size) {
		t.Run(name, func(t *testing.T) {
			err := c.scope.Check(must(capability.ParseCall("tool", []byte(c.args))))
			if (err == nil) != c.allowed || err != nil && len(err.Error()) > 4<<10 {
				t.Errorf("got %.200v", err)
			}
		})
	}
}

func TestCostlyPairsStaySmall(t *testing.T) {
	for name, p := range costlyPairs(linkRoom / 8) {
		t.Run(name, func(t *testing.T) {
			if err := p[0].Subsumes(p[1]); err != nil {
				t.Fatal(err)
			}
			if size := len(must(p[0].Intersect(p[1]).MarshalJSON())); size > linkRoom/4 {
				t.Errorf("the intersection takes %d bytes", size)
			}
		})
	}
}

func BenchmarkCostly(b *testing.B) {
	for name, c := range costlyCalls(callRoom) {
		b.Run("check "+name, func(b *testing.B) {
			for b.Loop() {
				_ = c.scope.Check(must(capability.ParseCall("tool", []byte(c.args))))
			}
		})
	}
	for name, p := range costlyPairs(linkRoom) {
		b.Run("subsume "+name, func(b *testing.B) {
			for b.Loop() {
				must(0, p[0].Subsumes(p[1]))
			}
		})
	}
}
