package policy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

// FuzzFormat checks that a policy, once written out, asks for the same.
func FuzzFormat(f *testing.F) {
	f.Add(full)
	f.Add(`{"tools":{"no":{"args":{"1.10":{"any":[{"range":{"min":-1e3}},{"exact":null},{"paths":["/a/"]}]}}}},"ttl":"1.5h 2s"}`)
	f.Add("files: {read: &a [., '~/x'], deny: *a}\nlimits: {bytes_sent: 1.5KiB}\nbuiltins: {bash: false}\nask: " +
		"secret:A\n")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := policy.Parse("p.yaml", []byte(text))
		if err != nil {
			return
		}
		formatted, err := policy.Format(p.Request())
		if err != nil {
			if len(text) < 200 || text == full { // YAML limits the length of a printed key
				t.Fatal(err)
			}
			return
		}
		if d := diff(p.Request(), parse(t, string(formatted)).Request()); d != "" {
			t.Fatalf("%s\n%s", formatted, d)
		}
	})
}

// FuzzCases checks that each case of a test file is a well-formed call, and is
// the same call when it is written as JSON.
func FuzzCases(f *testing.F) {
	f.Add("allow:\n  - fs.write: {path: src/main.go}\n  - a: &x {n: 1.5, s: '1', l: [true, null, {k: " +
		"é}]}\ndeny:\n  - b: *x\n")
	f.Add(`{"deny":{"net":{"method":"GET","url":"https://example.com/\ud83d\ude00"}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		cases, err := policy.ParseCases("t.yaml", []byte(text))
		if fault, ok := errors.AsType[*policy.Error](err); err != nil && (!ok || fault.Line < 1 || fault.Column < 1) {
			t.Fatalf("an error without a place: %v", err)
		}
		for _, c := range cases {
			var args, again any
			if _, err := capability.ParseCall(c.Name, c.Args); err != nil || json.Unmarshal(c.Args, &args) != nil {
				t.Fatalf("line %d has the arguments %s: %v", c.Line, c.Args, err)
			}
			name, _ := json.Marshal(c.Name)
			asJSON := fmt.Sprintf(`{"allow":[{%s:%s}]}`, name, c.Args)
			// A file may not hold a hidden character, or a long key.
			if len(asJSON) > 200 || strings.ContainsFunc(asJSON, func(r rune) bool { return r > '~' }) {
				continue
			}
			read, err := policy.ParseCases("t.json", []byte(asJSON))
			if err != nil || read[0].Name != c.Name || json.Unmarshal(read[0].Args, &again) != nil ||
				!reflect.DeepEqual(args, again) {
				t.Fatalf("%s reads as %s, %v", asJSON, fmt.Sprint(read), err)
			}
		}
	})
}
