package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/spelling"
)

// A keySet is the keys of one kind of mapping, and where in a file that is.
type keySet struct {
	place string
	names []string
}

var (
	topKeys = keySet{"at the top level", []string{
		"version", "ttl", "files", "exec", "net", "secrets", "tools", "builtins", "limits", "ask", "flow", "vouch",
	}}
	filesKeys  = keySet{`under "files"`, []string{"read", "write", "edit", "deny", "readonly", "unprotect"}}
	execKeys   = keySet{`under "exec"`, []string{"programs", "toolchains", "env", "sockets", "publish", "timeout"}}
	netKeys    = keySet{`under "net"`, []string{"allow"}}
	secretKeys = keySet{"under a secret's name", []string{"hosts"}}
	toolKeys   = keySet{"under a tool's name", []string{"args", "max_calls", "sum", "ask", "pin"}}
	limitsKeys = keySet{`under "limits"`, []string{"calls", "files_deleted", "bytes_written", "bytes_sent"}}
	rangeKeys  = keySet{`under "range"`, []string{"min", "max", "min_inclusive", "max_inclusive"}}
	ruleKeys   = keySet{"under an argument's name", []string{
		"exact", "one_of", "not_one_of", "contains", "subset", "range", "pattern", "all", "any", "paths", "urls",
		"programs", "regex", "length", "email", "claim", "fields", "each", "vouched", "links", "optional",
	}}
	lengthKeys  = keySet{`under "length"`, []string{"min", "max"}}
	rateKeys    = keySet{`under "max_calls"`, []string{"max", "per", "by"}}
	sumKeys     = keySet{`under an argument in "sum"`, []string{"max", "per", "by", "ask_above"}}
	askKeys     = keySet{`under a tool's "ask"`, []string{"unless"}}
	labelKeys   = keySet{"under a label's name", []string{"from", "then", "else"}}
	fromKeys    = keySet{`under "from"`, []string{"files", "tools", "net", "except"}}
	thenKeys    = keySet{`under "then"`, []string{"files", "exec", "net", "secrets", "tools", "builtins"}}
	voucherKeys = keySet{"under a kind's name", []string{"tool", "path"}}

	keySets = []keySet{
		topKeys, filesKeys, execKeys, netKeys, secretKeys, toolKeys, limitsKeys, ruleKeys, rangeKeys,
		sumKeys, askKeys, labelKeys,
	}
)

// hint says what may have been meant by a key that is not in the set.
func (s keySet) hint(key string) string {
	here, distance := spelling.Nearest(key, s.names)
	hint := fmt.Sprintf("did you mean %q?", here)
	if distance > 2 {
		hint = fmt.Sprintf("the nearest is %q, of %s", here, strings.Join(s.names, ", "))
	}
	elsewhere := ""
	for _, other := range keySets {
		if name, d := spelling.Nearest(key, other.names); d < min(distance, 3) {
			elsewhere = fmt.Sprintf("%q belongs %s; here, ", name, other.place)
			distance = d
		}
	}
	return elsewhere + hint
}

// misplaced says where a key belongs that was found among names, or returns "".
func misplaced(name string) string {
	for _, keys := range keySets {
		if slices.Contains(keys.names, name) {
			return fmt.Sprintf("; the key %q belongs %s", name, keys.place)
		}
	}
	return ""
}
