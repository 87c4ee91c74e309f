package capability_test

import (
	"encoding/json"
	"errors"
	"path"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
)

// FuzzNarrowing checks that no way of deriving one scope from two allows more
// than they do, and that decisions agree with the oracle.
func FuzzNarrowing(f *testing.F) {
	on := func(c capability.Constraint) string { return string(must(c.MarshalJSON())) }
	paths := func(root string, except ...capability.Exception) capability.Constraint {
		return capability.InPaths(must(capability.NewPathSet([]string{root}, except...)))
	}
	f.Add(on(capability.Range(0, 9)), on(capability.Range(1, 2)), `2`)
	f.Add(on(capability.AnyOf(capability.Pattern("a*"), capability.OneOf(1, 2))), on(capability.OneOf("ab")), `"ab"`)
	f.Add(on(capability.AllOf(capability.Subset(1, 2), capability.NotOneOf(3))), on(capability.AllOf(capability.Contains(1), capability.Subset(1))), `[1]`)
	f.Add(on(capability.InURLs("*.a.test")), on(capability.InURLs("https://b.a.test/v1")), `"https://b.a.test/v1/x"`)
	f.Add(on(paths("/a/", capability.Exception{Base: "/", Pattern: "*.pem", Unless: []string{"b.pem"}})), on(paths("/a/c/")), `"/a/c/b.pem"`)
	f.Add(on(capability.InPrograms("/bin/")), on(capability.Exact("/bin/sh").Optional()), `"/bin/sh"`)
	f.Add(on(capability.Links(capability.Vouched("site"))), on(capability.Vouched("site")), `"a.test"`)
	f.Fuzz(func(t *testing.T, parentText, childText, value string) {
		parent, parentErr := capability.ParseScope([]byte(`{"tool":{"x":` + parentText + `}}`))
		child, childErr := capability.ParseScope([]byte(`{"tool":{"x":` + childText + `}}`))
		args := `{"x":` + value + `}`
		call, callErr := capability.ParseCall("tool", []byte(args))
		if errors.Join(parentErr, childErr, callErr) != nil {
			return
		}
		call = call.Given(isVouched)
		byParent, byChild := parent.Check(call) == nil, child.Check(call) == nil
		if byChild && !byParent && parent.Subsumes(child) == nil {
			t.Fatal("the parent accepts a child that allows more")
		}
		if parent.Intersect(child).Check(call) == nil && (!byParent || !byChild) {
			t.Fatal("the intersection allows more")
		}
		if narrowed, err := parent.Narrow(child); err == nil && narrowed.Check(call) == nil && (!byParent || !byChild) {
			t.Fatal("the narrowed scope allows more")
		}
		if byParent && isForOracle(parent, args) && !modelOf(parent).allowsCall("tool", decode[map[string]any]([]byte(args))) {
			t.Fatal("the oracle refuses what was allowed")
		}
		if denial, ok := errors.AsType[*capability.Denial](parent.Check(call)); ok {
			if err := must(capability.NewScope(denial.Missing.Tools)).Check(call); err != nil {
				t.Fatalf("the grant that a denial names does not pass: %v", err)
			}
		}
	})
}

// isForOracle leaves out URLs and paths, of which the oracle knows only a few
// forms, and what would take it exponential time.
func isForOracle(s capability.Scope, args string) bool {
	text, err := s.MarshalJSON()
	return err == nil && !strings.Contains(string(text), "_set") && strings.Count(string(text), "*") < 4 &&
		!strings.Contains(string(text), ":links") && args != `{"x":"2"}` && // which passes for the vouched number
		len(args) < 100 && json.Unmarshal([]byte(args), new(any)) == nil
}

// FuzzPathSet checks that what is said of a whole folder holds for a path in it,
// and that an exception is never dropped where it matters.
func FuzzPathSet(f *testing.F) {
	f.Add("/w/", "/", ".env.*", "*.example", "/w/a", ".ENV.example", false)
	f.Add("/w/a/", "/W", "a/**/hooks", "hooks/ok/", "/w/a/b", "hooks/ok", true)
	f.Add("/w/é", "/w", "/É", "x", "/w", "é", false)
	f.Fuzz(func(t *testing.T, root, base, pattern, unless, folder, below string, isDir bool) {
		exception := capability.Exception{Base: base, Pattern: pattern, Unless: []string{unless}}
		set, err := capability.NewPathSet([]string{root}, exception)
		name := path.Join(folder, path.Clean("/"+below))
		if err != nil || name == folder || len(name) > 1024 || strings.ContainsRune(name, 0) || !path.IsAbs(folder) || path.Clean(folder) != folder {
			return
		}
		holds := set.Contains(name, isDir)
		if coverage := set.Covers(folder); coverage == capability.Whole && !holds || coverage == capability.None && holds {
			t.Fatalf("the folder's coverage is %d, and of %q the set says %v", coverage, name, holds)
		}
		roots, rest := must(capability.NewPathSet([]string{root})), must(capability.NewPathSet([]string{"/"}, exception))
		inRoot := name == root || strings.HasSuffix(root, "/") && strings.HasPrefix(name+"/", root)
		if want := inRoot && rest.Contains(name, isDir); holds != want || roots.Intersect(rest).Contains(name, isDir) != want {
			t.Fatalf("of %q the set says %v, and its parts %v", name, holds, want)
		}
	})
}

// FuzzEffect checks that an effect is what encoding/json reads, and that its
// denial is one line that a terminal would not act on.
func FuzzEffect(f *testing.F) {
	f.Add("fs.read", `{"path":"/a\n\u001b[2J"}`)
	f.Add("writlet:net", `{"method":"GET","url":"https://user:password@a.test/v1?q"}`)
	f.Add("secret", `{"name":"TOKEN","host":"a.test"}`)
	f.Add("exec", `{"program":"/bin/sh"}`)
	f.Add("env", `{"name":"\u202e"}`)
	f.Fuzz(func(t *testing.T, name, args string) {
		e, isEffect, err := capability.ParseEffect(name, []byte(args))
		if err != nil || !isEffect {
			return
		}
		want := decode[map[string]string]([]byte(args))
		if e.Target != want["path"]+want["program"]+want["url"]+want["name"] || e.Method != want["method"] || e.Host != want["host"] {
			t.Fatalf("read %+v", e)
		}
		err = capability.Scope{}.CheckEffect(e)
		if !errors.Is(err, capability.ErrDenied) || strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' || r == '\u202e' }) {
			t.Fatalf("the empty scope says %q", err)
		}
	})
}
