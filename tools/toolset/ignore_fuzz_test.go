package toolset

import (
	"path"
	"regexp"
	"strings"
	"testing"
)

// FuzzIgnore checks that a last negation holds after any rules, that an escaped name matches
// itself, and that a pattern agrees with path.Match where the two have one syntax.
func FuzzIgnore(f *testing.F) {
	f.Add("*.[a-c]?", "x.bz")
	f.Add("a/**/b\n!c\\ \n[[:digit:]]/", "a/x/b")
	f.Add(`[^\]]*\*`, "a*")
	common := regexp.MustCompile(`^(?:[\w.?*]|\\[ -.]|\[\^?(?:\w|a-[b-z]|0-[1-9])+\])+$`)
	plain := regexp.MustCompile(`^[ -.0-~]+$`)
	f.Fuzz(func(t *testing.T, rules, name string) {
		var none *ignoreFile
		got := none.with("/", []byte(rules)).ignores("/"+name, false)
		if path.Base("/"+name) == ".git" || !plain.MatchString(name) {
			return
		}
		if none.with("/", []byte(rules+"\n!*")).ignores("/"+name, false) {
			t.Error("it is ignored after a negation of all")
		}
		if !none.with("/", []byte(rules+"\n\\"+strings.Join(strings.Split(name, ""), `\`))).ignores("/"+name, false) {
			t.Error("it does not match itself")
		}
		if want, err := path.Match(rules, name); err == nil && common.MatchString(rules) && got != want {
			t.Errorf("it is ignored: %v", got)
		}
	})
}
