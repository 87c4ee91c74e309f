package git

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
)

// commandKeys are, by section, the keys whose value is a command line that git runs unasked.
var commandKeys = map[string][]string{
	"core":       {"fsmonitor", "editor", "pager", "sshcommand", "askpass"},
	"sequence":   {"editor"},
	"credential": {"helper"},
	"gpg":        {"program"},
	"filter":     {"clean", "smudge", "process"},
	"diff":       {"textconv", "command", "external"},
	"merge":      {"driver"},
}

// Runs returns the files, and folders of hooks, that a setting has git run in the work
// tree top. They need not exist. It cannot know what those go on to run.
func (s Setting) Runs(home, top string) []string {
	if s.Is("core", "hookspath") && s.Value != "" {
		hooks := ExpandPath(s.Value, home, top)
		if filepath.Base(hooks) == "_" { // husky's stubs run the scripts beside their folder
			return []string{hooks, filepath.Dir(filepath.Clean(hooks))}
		}
		return []string{hooks}
	}
	if !slices.Contains(commandKeys[s.Section], s.Key) {
		return nil
	}
	var files []string
	for _, word := range strings.FieldsFunc(s.Value, func(r rune) bool {
		return strings.ContainsRune(" \t\n;|&<>()!=", r)
	}) {
		word = strings.Trim(word, `"'`)
		file := ExpandPath(word, home, top)
		// Any word may be a script, as in "sh clean.sh".
		info, err := os.Stat(file)
		if err == nil && info.Mode().IsRegular() || err != nil && strings.ContainsAny(word, "/.") {
			files = append(files, file)
		}
	}
	return files
}

// Programs returns what a repository's own settings have git run or include, but for
// what they name in the user's home.
func (r Repository) Programs() (files []string) {
	own := r.ConfigFiles()
	settings, _ := LoadConfig(own, "", func(file, _ string) bool { // git stops at what cannot be read
		if !slices.Contains(own, file) {
			files = append(files, file)
		}
		return true
	})
	for _, s := range settings {
		files = append(files, s.Runs("", r.Top)...)
	}
	var view disk.View
	for i, file := range files {
		files[i] = cmp.Or(realPath(&view, file), file)
	}
	return files
}
