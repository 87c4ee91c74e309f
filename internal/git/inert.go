package git

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// inertKeys are, by section, the keys that cannot make git run anything.
var inertKeys = map[string][]string{
	"core": {
		"repositoryformatversion", "filemode", "bare", "logallrefupdates",
		"ignorecase", "precomposeunicode", "symlinks", "autocrlf",
	},
	"extensions": {"objectformat", "refstorage", "partialclone"},
	"remote":     {"url", "fetch", "mirror", "tagopt", "promisor", "partialclonefilter"},
	"branch":     {"remote", "merge"},
	"user":       {"name", "email"},
	"init":       {"defaultbranch"},
}

// plainLine matches a section or a setting, in the form that git writes. A value
// cannot begin with "-", since ssh would take such a host for an option.
var plainLine = sync.OnceValue(func() *regexp.Regexp {
	const section = `\[([a-z]+)(?: "[^"\\[:cntrl:]]*")?\]`
	const setting = `\t([a-zA-Z]+) = ([^-"\\[:cntrl:] ][^"\\[:cntrl:]]*)`
	return regexp.MustCompile(`^(?:` + section + `|` + setting + `)$`)
})

// IsInertConfig reports whether a file of settings cannot make git run anything,
// as is so of those that git writes for a new repository or a clone.
//
// It does not use [ParseConfig], which passes over what it does not understand.
// Only lines in git's own plain form count, so that no version can read them otherwise.
func IsInertConfig(content []byte) bool {
	section := ""
	for line := range strings.SplitSeq(strings.TrimSuffix(string(content), "\n"), "\n") {
		match := plainLine().FindStringSubmatch(line)
		if match == nil {
			return false
		}
		header, key, value := match[1], match[2], match[3]
		if header != "" {
			section = header
			continue
		}
		// "helper::address" as a remote runs a program.
		if !slices.Contains(inertKeys[section], strings.ToLower(key)) || strings.Contains(value, "::") {
			return false
		}
	}
	return true
}
