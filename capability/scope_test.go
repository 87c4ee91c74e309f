package capability_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	. "github.com/writlet/writlet/capability" //nolint:revive // the tables read as policies
)

func tool(args Args) Scope { return must(NewScope(map[string]Args{"tool": args})) }

func try(s Scope, args string) error {
	call, err := ParseCall("tool", []byte(args))
	if err != nil {
		return err
	}
	return s.Check(call)
}

// says fails the test unless err mentions want, or is nil if want is "".
func says(t *testing.T, what any, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%.200v: got %.400v, want %q", what, err, want)
	}
}

func TestCheck(t *testing.T) {
	onlyGet := Args{"url": InURLs("GET a.test"), "*": Anything()}
	source := InPaths(must(NewPathSet([]string{"/work/src/"}, Exception{Base: "/work", Pattern: "*.pem", Origin: FromDeny})))
	for _, c := range []struct {
		args       Args
		call, want string
	}{
		{Args{}, ``, ""},
		{Args{}, `{"x":1}`, "not granted"},
		{Args{}, `{"writlet:none":true}`, "must be"},
		{Args{"x": Anything()}, `{}`, "required"},
		{Args{"x": Anything()}, `{"x":1,"*":1}`, "not granted"},
		{Args{"x": Anything()}, `{"x":9007199254740993}`, ""},
		{Args{"x": NotOneOf(1)}, `{"x":9007199254740993}`, "must be"},
		{Args{"x": Exact(int64(1 << 53))}, `{"x":9007199254740993}`, "must be"},
		{Args{"x": Range(0, 1)}, `{"x":1.00000000000000001}`, "must be"},
		{Args{"x": Range(0, 1)}, `{"x":"1"}`, "must be"},
		{Args{"x": Exact(100)}, `{"x": 1.0e2 }`, ""},
		{Args{"x": NotOneOf(0)}, `{"x":-0.0}`, "must be"},
		{Args{"x": NotOneOf("é/")}, `{"x":"\u00e9\/"}`, "must be"},
		{Args{"x": Subset("a")}, `{"x":null}`, "must be"},
		{Args{"x": Contains("a")}, `{"x":"a"}`, "must be"},
		{Args{"x": AnyOf(Exact(1), AllOf(Range(2, 9), NotOneOf(5)))}, `{"x":4}`, ""},
		{Args{"cc": Exact("a").Optional(), "*": Anything()}, `{"CC":"b"}`, "only in case"},
		{Args{"k": Exact("a").Optional(), "*": Anything()}, `{"\u212a":"b"}`, "only in case"},
		{onlyGet, `{"url":"https://a.test","method":"GET"}`, ""},
		{onlyGet, `{"url":"https://a.test"}`, "must be"},
		{onlyGet, `{"url":"https://a.test","method":"GET","Method":"DELETE"}`, "must be"},
		{Args{"x": source}, `{"x":"/work/src/a"}`, ""},
		{Args{"x": source}, `{"x":"/work/src-old/a"}`, "must be"},
		{Args{"x": source}, `{"x":"/work/src/../a"}`, "must be"},
		{Args{"x": source}, `{"x":"/work/src/a\u0000"}`, "must be"},
		{Args{"x": source}, `{"x":"/work/src/K.PEM"}`, `deny rule "*.pem"`},
		{AnyArgs(), `{"x":{"a":1,"a":2}}`, "repeated"},
		{AnyArgs(), `[]`, "not a JSON object"},
		{AnyArgs(), `null`, "not a JSON object"},
	} {
		says(t, fmt.Sprint(c.args, c.call), try(tool(c.args), c.call), c.want)
	}
}

func nested(depth int) Constraint {
	c := Anything()
	for range depth - 1 {
		c = AllOf(c)
	}
	return c
}

func TestLimitsAtTheirEdges(t *testing.T) {
	text := func(prefix string, size int) string {
		return `{"x":"` + prefix + strings.Repeat("a", size-len(prefix)) + `"}`
	}
	for name, c := range map[string]struct {
		edge int
		try  func(n int) error
		want string
	}{
		"nesting":   {32, func(n int) error { return nested(n).Err() }, "32 deep"},
		"arguments": {16 << 20, func(n int) error { return try(tool(AnyArgs()), text("", n-len(`{"x":""}`))) }, "16 MiB"},
		"pattern":   {64 << 10, func(n int) error { return try(tool(Args{"x": Pattern("*")}), text("", n)) }, "64 KiB"},
		"path": {4096, func(n int) error {
			return granted(new(Read("/"))).CheckEffect(Effect{Kind: EffectRead, Target: "/" + strings.Repeat("a", n-1)})
		}, "4096 bytes"},
		"URL": {1 << 20, func(n int) error {
			return granted(new(Net("a.test"))).CheckEffect(Effect{Kind: EffectNet, Target: "http://a.test/" + strings.Repeat("a", n-14)})
		}, "1 MiB"},
		"value's depth": {128, func(n int) error {
			return try(tool(Args{"x": NotOneOf(1)}), `{"x":`+strings.Repeat("[", n)+strings.Repeat("]", n)+`}`)
		}, "must be"},
	} {
		says(t, name, c.try(c.edge), "")
		says(t, name, c.try(c.edge+1), c.want)
	}
}

var malformed = map[string]string{
	`{}`:                          "unknown constraint type",
	`{"constraint_type":"regex"}`: "unknown constraint type",
	`{"constraint_type":"wildcard","value":1}`:                                                                 "unknown member",
	`{"constraint_type":"wildcard","optional":1}`:                                                              "true or false",
	`{"constraint_type":"exact"}`:                                                                              "exact needs",
	`{"constraint_type":"exact","value":[]}`:                                                                   "exact needs",
	`{"constraint_type":"exact","value":1e400}`:                                                                "exactly",
	`{"constraint_type":"one_of","values":[]}`:                                                                 "at least one",
	`{"constraint_type":"one_of","values":[[9007199254740993]]}`:                                               "exactly",
	`{"constraint_type":"subset"}`:                                                                             "not a JSON array",
	`{"constraint_type":"subset","allowed":null}`:                                                              "not a JSON array",
	`{"constraint_type":"range","min":2,"max":1}`:                                                              "above max",
	`{"constraint_type":"range","min":null}`:                                                                   "must be a number",
	`{"constraint_type":"range","max_inclusive":true}`:                                                         "needs",
	`{"constraint_type":"all","constraints":[]}`:                                                               "at least one",
	`{"constraint_type":"any","constraints":[{"constraint_type":"wildcard","optional":false}]}`:                "unknown member",
	`{"constraint_type":"writlet:pattern"}`:                                                                    "must be a string",
	`{"constraint_type":"writlet:path_set","roots":["a"]}`:                                                     "clean absolute",
	`{"constraint_type":"writlet:path_set","roots":["//"]}`:                                                    "clean absolute",
	`{"constraint_type":"writlet:path_set","roots":["/a/../"]}`:                                                "clean absolute",
	`{"constraint_type":"writlet:path_set","roots":[],"exceptions":null}`:                                      "must be an array",
	`{"constraint_type":"writlet:path_set","roots":[],"exceptions":[{"base":"/","pattern":"a","if":1}]}`:       "must be an array",
	`{"constraint_type":"writlet:path_set","roots":[],"exceptions":[{"base":"/","pattern":"!a"}]}`:             "negation",
	`{"constraint_type":"writlet:path_set","roots":[],"exceptions":[{"base":"/","pattern":"key[[:digit:]]"}]}`: "[0-9]",
	`{"constraint_type":"writlet:program_set","roots":[],"exceptions":[]}`:                                     "unknown member",
	`{"constraint_type":"writlet:url_set","rules":[{"host":"A.test"}]}`:                                        "canonical",
	`{"constraint_type":"writlet:url_set","rules":[{"host":"a.test","path":null}]}`:                            "canonical",
	`{"constraint_type":"writlet:url_set","rules":[{"host":"a.test","scheme":"https"}]}`:                       "canonical",
}

func TestMalformedConstraints(t *testing.T) {
	for text, want := range malformed {
		_, err := ParseConstraint([]byte(text))
		says(t, text, err, want)
	}
	for i, c := range []Constraint{
		{}, Exact(math.NaN()), Exact("\xff"), Exact(int64(1<<53 + 1)), OneOf[string](), Range(2, 1), Range(math.NaN(), 1),
		AllOf(), AnyOf(Constraint{}), AnyOf(Anything().Optional()), Pattern("\xff"), InURLs("a b c"), InPrograms("go"),
	} {
		_, scopeErr := NewScope(map[string]Args{"tool": {"x": c}})
		_, jsonErr := c.MarshalJSON()
		if c.Err() == nil || scopeErr == nil || jsonErr == nil || !strings.HasPrefix(c.String(), "invalid") {
			t.Errorf("constraint %d, %v, was accepted", i, c)
		}
	}
	_, err := NewPathSet([]string{"/"}, Exception{Base: "/\xff", Pattern: "a"})
	says(t, "a base that no token can hold", err, "UTF-8")
}

func TestMalformedScopes(t *testing.T) {
	const wild = `{"constraint_type":"wildcard"}`
	for text, want := range map[string]string{
		`[]`:              "not a JSON object",
		`{"t":null}`:      "not a JSON object",
		`{"t":{},"t":{}}`: "repeated",
		`{"t":{"*":{"constraint_type":"exact","value":1}}}`:           "plain wildcard",
		`{"t":{"*":{"constraint_type":"wildcard","optional":false}}}`: "plain wildcard",
		`{"writlet:fs.read":{}}`:                                      "must constrain",
		`{"writlet:fs.read":{"path":` + wild + `}}`:                   "cannot be",
		`{"writlet:exec":{"program":` + wild + `,"x":` + wild + `}}`:  "cannot be",
		`{"writlet:secret":{}}`:                                       "must be named",
	} {
		_, err := ParseScope([]byte(text))
		says(t, text, err, want)
	}
}

func TestNarrowFindsAFormOrNamesTheExcess(t *testing.T) {
	x := func(c Constraint) Args { return Args{"x": c} }
	within := func(root string, exceptions ...Exception) Args {
		return x(InPaths(must(NewPathSet([]string{root}, exceptions...))))
	}
	keys := Exception{Base: "/", Pattern: "keys", Origin: FromDeny}
	for _, c := range []struct {
		parent, want Args
		excess       string
	}{
		{x(AnyOf(Exact(1), Range(5, 9))), x(OneOf(1, 6)), ""},
		{x(AllOf(Range(0, 9), NotOneOf(5))), x(Exact(4)), ""},
		{x(Exact(1)), x(OneOf(1)), ""},
		{x(Anything().Optional()), Args{}, ""},
		{within("/a/", keys), within("/a/b/"), ""},
		{x(AllOf(Range(0, 9), NotOneOf(5))), x(Exact(5)), "not within"},
		{x(NotOneOf(1)), x(Exact(2)), "restate it"},
		{x(Exact(1).Optional()), Args{}, "no arguments"},
		{x(Exact(1)), AnyArgs(), "unnamed"},
		{x(Exact(1)), x(Exact(1).Optional()), "requires"},
		{within("/a/", keys), within("/b/"), `"/b/" is not within`},
		{within("/a/", keys), within("/a/keys/k"), `deny rule "keys"`},
		{x(InURLs("a.test/v1")), x(InURLs("a.test/v10")), `"a.test/v10" is not within`},
	} {
		_, err := tool(c.parent).Narrow(tool(c.want))
		says(t, fmt.Sprint(c.parent, c.want), err, c.excess)
	}
}

func TestFolderRootDoesNotShedAFileException(t *testing.T) {
	filesOnly := Exception{Base: "/work", Pattern: "/.env", Unless: []string{"/.env/"}}
	parent := must(Effects{Read: must(NewPathSet([]string{"/work/"}, filesOnly))}.Scope(nil))
	child := granted(new(Read("/work/.env/")))
	says(t, "Subsumes", parent.Subsumes(child), "dropped")
	says(t, "Intersect", parent.Intersect(child).CheckEffect(Effect{Kind: EffectRead, Target: "/work/.env"}), ".env")
}

func TestEffects(t *testing.T) {
	files := must(NewPathSet([]string{"/a/b", "/a/", "/a", "/a-b"}))
	want := Effects{
		Read: files, Write: files, Delete: files, ToolchainPaths: must(NewPathSet([]string{"/usr/"})), Programs: []string{"/bin/"},
		Toolchains: []string{"go"}, Env: []string{"CI"}, Net: []string{"a.test/to/https://b.test"},
		Secrets: map[string][]string{"ONE": {"one.test"}, "TWO": {"two.test"}},
	}
	scope := must(ParseScope(must(must(want.Scope(nil)).MarshalJSON())))
	if diff := cmp.Diff(want, scope.Effects(), cmp.Transformer("roots", PathSet.Roots)); diff != "" || !slices.Equal(files.Roots(), []string{"/a-b", "/a/"}) {
		t.Error(diff, files.Roots())
	}
	for _, c := range [][3]string{
		{"fs.delete", `{"path":"/a/b/c"}`, ""},
		{"fs.read", `{"path":"/usr/x"}`, "not within"},
		{"fs.read", `{"path":"a"}`, "clean absolute"},
		{"fs.read", `{"path":"/a","mode":1}`, "unknown member"},
		{"exec", `{"program":"/bin/sh"}`, ""},
		{"exec", `{}`, "needs a string"},
		{"env", `{"name":"HOME"}`, "not within"},
		{"net", `{"url":"https://a.test/to/https://b.test/x"}`, ""},
		{"secret", `{"name":"ONE","host":"one.test"}`, ""},
		{"secret", `{"name":"ONE","host":"two.test"}`, "not within"},
	} {
		e, _, err := ParseEffect(c[0], []byte(c[1]))
		if err == nil {
			err = scope.CheckEffect(e)
		}
		says(t, c, err, c[2])
	}
	_, err := Effects{}.Scope(map[string]Args{string(EffectEnv): {"name": OneOf("CI")}})
	says(t, "a tool named as an effect", err, "name of an effect")
}

func TestDenialsAreSafeToShowAndToGrant(t *testing.T) {
	for _, e := range []Effect{
		{Kind: EffectWrite, Target: "/a/\x1b[2J\u202e\n"},
		{Kind: EffectRead, Target: "/a/caf\xe9/b"},
		{Kind: EffectDelete, Target: "/a", Dir: true},
		{Kind: EffectEnv, Target: "A\x1b"},
		{Kind: EffectNet, Method: "GET", Target: "https://me:hunter2@bücher.test/a*b c?key=hunter2"},
		{Kind: EffectNet, Target: "tcp://[::1]:5432"},
		{Kind: EffectSecret, Target: "KEY", Host: "a.test"},
	} {
		d, _ := errors.AsType[*Denial](Scope{}.CheckEffect(e))
		if text := d.Error(); strings.Contains(text, "hunter2") || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("unsafe to show: %q", text)
		}
		says(t, d, granted(d.Missing).CheckEffect(e), "")
	}
	for _, args := range []string{`{}`, `{"*":1,"a":9007199254740993,"b":"` + strings.Repeat("b", 999) + `"}`, `{` + joined(9999, `"%d":0`) + `}`} {
		d, _ := errors.AsType[*Denial](try(Scope{}, args))
		says(t, d, try(granted(d.Missing), args), "")
	}
}

func TestZeroValuesAllowNothing(t *testing.T) {
	var zero Scope
	open := must(NewScope(map[string]Args{"": AnyArgs()}))
	for i, err := range []error{
		try(zero, `{}`), zero.CheckEffect(Effect{}), zero.Subsumes(open), open.Check(Call{}), open.CheckEffect(Effect{}),
		try(tool(nil), `{"x":1}`), try(tool(Args{"x": InPaths(PathSet{})}), `{"x":"/"}`), try(tool(AnyArgs()).Intersect(zero), `{}`), &Denial{},
	} {
		if !errors.Is(err, ErrDenied) || err.Error() == "" {
			t.Errorf("case %d: %v", i, err)
		}
	}
	if text := string(must(must(zero.Effects().Scope(nil)).MarshalJSON())); text != "{}" || (PathSet{}).Covers("/") != None {
		t.Errorf("the zero scope is %s", text)
	}
}

func TestScopesDoNotShareWhatTheyAreGiven(t *testing.T) {
	args := Args{"x": Exact(1)}
	scope := tool(args)
	args["x"] = Anything()
	got, _ := scope.Args("tool")
	got["x"] = Anything()
	says(t, "after changing the maps", try(scope, `{"x":2}`), "must be")
}

func TestMerge(t *testing.T) {
	got := must(Merge(
		Read("a"), Read("b"), Write("c"), Edit("d"), Deny("e"), ReadOnly("f"), Programs("go"), Env("CI"), Net("a.test"),
		TTL(time.Hour), TTL(time.Minute), Budget(Calls, 9), Budget(Calls, 5), Budget(CallsTo("t"), 1), Tool("t", Args{"x": Range(0, 1).Optional()}),
	))
	const want = `{ttl: 1m0s, files: {read: ["a", "b"], write: ["c"], edit: ["d"], deny: ["e"], readonly: ["f"]}, exec: {programs: ["go"], env: ["CI"]}, ` +
		`net: {allow: ["a.test"]}, tools: {"t": {args: {"x": {range: {min: 0, max: 1}, optional: true}}, max_calls: 1}}, limits: {calls: 5}}`
	if got.String() != want || must(Merge(TTL(0), TTL(time.Hour))).TTL >= 0 {
		t.Errorf("got %v", got)
	}
	_, err := Merge(Tool("t", nil), Tool("t", nil))
	says(t, "one tool twice", err, "twice")
	says(t, "a misspelt meter", Budget("call", 1).Limits.Err(), "unknown budget")
	says(t, "a negative budget", Budget(Calls, -1).Limits.Err(), "from 0")
	says(t, "a negative timeout", Limits{Timeout: -1}.Err(), "negative")
}

func FuzzParseScope(f *testing.F) {
	for text := range malformed {
		f.Add(`{"tool":{"x":`+text+`}}`, `{"x":1}`)
	}
	every := AnyOf(
		Exact(1), OneOf("a"), Range(0, 1), Subset(1), Contains(1), AllOf(NotOneOf(2), Pattern("a*")), InURLs("GET a.test/v1"), InPrograms("/bin/"),
		InPaths(must(NewPathSet([]string{"/a/"}, Exception{Base: "/", Pattern: "*.pem", Unless: []string{"b/"}}))),
	)
	f.Add(string(must(tool(Args{"x": every}).MarshalJSON())), `{"x":"/a/b.pem"}`)
	f.Fuzz(func(t *testing.T, text, args string) {
		scope, err := ParseScope([]byte(text))
		if err != nil {
			return
		}
		encoded, err := scope.MarshalJSON()
		if err != nil {
			return // a value nests too deep to sign
		}
		again := must(ParseScope(encoded))
		if err := scope.Subsumes(again); err != nil {
			t.Fatal(err)
		}
		for _, same := range []Scope{again, must(scope.Narrow(scope))} {
			if (try(scope, args) == nil) != (try(same, args) == nil) {
				t.Fatalf("%v decides otherwise", modelOf(same))
			}
		}
		if try(scope.Intersect(again), args) == nil && try(scope, args) != nil {
			t.Fatal("the intersection allows more")
		}
	})
}
