package git

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// inertKeys are, by section, the keys that cannot make git run anything. "*" is any key.
var inertKeys = map[string][]string{
	"core": {
		"repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "precomposeunicode",
		"symlinks", "autocrlf", "safecrlf", "eol", "quotepath", "longpaths", "sparsecheckout", "sparsecheckoutcone",
	},
	"extensions": {"objectformat", "refstorage", "partialclone", "worktreeconfig", "relativeworktrees"},
	"remote":     {"url", "pushurl", "fetch", "push", "mirror", "tagopt", "prune", "promisor", "partialclonefilter"},
	"branch":     {"remote", "pushremote", "merge", "rebase", "description"},
	"submodule":  {"url", "active", "branch"},
	"user":       {"name", "email"},
	"init":       {"defaultbranch"},
	"index":      {"sparse"},
	"pull":       {"rebase", "ff"},
	"push":       {"default", "autosetupremote"},
	"fetch":      {"prune"},
	"gc":         {"auto"},
	"lfs":        {"repositoryformatversion", "access"},
	"rerere":     {"enabled", "autoupdate"},
	"merge":      {"conflictstyle", "ff"},
	"rebase":     {"autosquash", "autostash", "updaterefs"},
	"advice":     {"*"},
	"color":      {"*"},
}

// isInert reports whether a setting cannot make git run anything.
func (s Setting) isInert() bool {
	switch {
	// "helper::address" as a remote runs a program, and ssh would take "-host" for an option.
	case helperAddress().MatchString(s.Value), strings.HasPrefix(s.Value, "-"):
		return false
	case s.Section == "submodule" && s.Key == "update": // "!command" is the other form
		return slices.Contains([]string{"checkout", "rebase", "merge", "none"}, s.Value)
	case s.Is("commit", "gpgsign"), s.Is("tag", "gpgsign"):
		return s.Value == "false"
	}
	return slices.Contains(inertKeys[s.Section], s.Key) || slices.Contains(inertKeys[s.Section], "*")
}

var (
	helperAddress = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^/\[]*::`) })
	// A header and a setting, in the form that git writes.
	plainHeader = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\[([a-zA-Z]+)(?: "([^"\\[:cntrl:]]*)")?\]$`)
	})
	plainSetting = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[\t ]*([a-zA-Z]+) = (?:"([^"\\[:cntrl:]]*)"|([^"\\[:cntrl:] #;][^"\\[:cntrl:]#;]*))$`)
	})
)

// IsInertChange reports whether two texts of a config file differ only in settings
// that cannot make git run anything. isOwnTree is asked about a value of core.worktree,
// which decides where git writes.
func IsInertChange(before, after string, isOwnTree func(value string) bool) bool {
	old := otherLines(before, Setting.isInert)
	isInert := func(s Setting) bool { return s.isInert() || s.Is("core", "worktree") && isOwnTree(s.Value) }
	return slices.Equal(old, otherLines(after, Setting.isInert)) ||
		slices.Equal(otherLines(before, isInert), otherLines(after, isInert))
}

// A configLine is a line of a config file, and the last before it that may be a header.
type configLine struct{ header, text string }

// otherLines returns the lines that are not sure to be inert.
//
// It does not use [ParseConfig], which passes over what it does not understand. Only
// lines in git's own plain form are left out, so that no version can read them otherwise.
func otherLines(text string, isInert func(Setting) bool) []configLine {
	var others []configLine
	var s Setting
	header, continues := "", false
	for whole := range strings.Lines(text) {
		line := strings.TrimSuffix(whole, "\n")
		continued := continues
		continues = strings.HasSuffix(strings.TrimSuffix(line, "\r"), `\`)
		trimmed := strings.TrimLeft(line, " \t\r")

		if m := plainHeader().FindStringSubmatch(line); m != nil && !continued {
			header = line
			s = Setting{Section: strings.ToLower(m[1]), Subsection: m[2]}
			continue
		}
		if m := plainSetting().FindStringSubmatch(line); m != nil && !continued {
			s.Key, s.Value = strings.ToLower(m[1]), m[2]+m[3]
			if isInert(s) {
				continue
			}
		}
		isComment := trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';'
		if isComment && !continued && !continues {
			continue
		}
		if strings.HasPrefix(trimmed, "[") {
			header = line
			s = Setting{}
		}
		if strings.HasSuffix(line, "\r") { // which git takes for text, unless a newline follows
			line = whole
		}
		others = append(others, configLine{header, line})
	}
	return others
}

// todoVerbs are the steps of a rebase, other than exec.
var todoVerbs = strings.Fields(
	"pick p reword r edit e squash s fixup f break b drop d label l reset t merge m update-ref u noop revert")

// IsInertTodo reports whether a rebase's list of steps runs no command that it did not before.
func IsInertTodo(before, after string) bool {
	old := strings.Split(before, "\n")
	for line := range strings.SplitSeq(after, "\n") {
		verb, _, _ := strings.Cut(strings.Trim(line, " \t\r"), " ")
		// Which character begins a comment is a setting, but no step begins with other than a letter.
		isStep := verb != "" && 'a' <= verb[0] && verb[0] <= 'z'
		if isStep && !slices.Contains(todoVerbs, verb) && !slices.Contains(old, line) {
			return false
		}
	}
	return true
}

// IsOwnStrategy reports whether a merge strategy is built in. Any other names a program.
func IsOwnStrategy(name string) bool {
	return slices.Contains([]string{"", "ort", "recursive", "resolve", "octopus", "ours", "subtree"}, name)
}

// IsInertOptions reports whether the options of a paused cherry-pick or revert name no program.
func IsInertOptions(text string) bool {
	return otherLines(text, func(s Setting) bool {
		return s.Section == "options" && (s.Key != "strategy" || IsOwnStrategy(s.Value))
	}) == nil
}
