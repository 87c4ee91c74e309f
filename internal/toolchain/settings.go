package toolchain

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
)

// A setting is one "key = value" of an INI file, as it was written.
type setting struct{ section, key, value string }

// settings reads the one-line settings of such a file. With continued, an
// indented line adds to the value before it, as pip has it. A key alone is true.
func settings(text string, continued bool) []setting {
	var all []setting
	section, open := "", false
	for raw := range strings.Lines(text) {
		line := strings.TrimSpace(raw)
		key, value, isPair := strings.Cut(line, "=")
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case continued && open && (raw[0] == ' ' || raw[0] == '\t'):
			all[len(all)-1].value += " " + line
		case line[0] == '[':
			section, _, _ = strings.Cut(line[1:], "]")
			open = false
		case isPair:
			all = append(all, setting{section, strings.TrimSpace(key), strings.TrimSpace(value)})
			open = true
		case strings.Trim(line, "abcdefghijklmnopqrstuvwxyz-") == "":
			all = append(all, setting{section, line, "true"})
		}
	}
	return all
}

// A filter says which of one program's settings commands get. Its lists hold
// patterns for [path.Match]. A setting in neither is copied only if it is a switch.
type filter struct {
	program string
	// text are those that hold no credential, but for one in a URL.
	text []string
	// hosts are those that only the host has a use for: its caches, proxies and logins.
	hosts []string
}

func matchesAny(patterns []string, name string) bool {
	name = strings.ReplaceAll(name, "/", "_") // so that "*" takes in a URL
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(pattern, name) // the patterns are well formed
		return ok
	})
}

// portable returns a setting's value as commands may have it. If they may not, and
// that could change a result, it notes the setting as omitted.
func (b *builder) portable(f filter, name, value string) (string, bool) {
	switch {
	case matchesAny(f.hosts, name):
		return "", false
	case matchesAny(f.text, name):
		value = withoutCredentials(value)
		if !holdsCredential(value) {
			return value, true
		}
	case namesCredential(name):
		return "", false
	case isSwitch(value):
		return value, true
	}
	b.omit(f.program, name)
	return "", false
}

// omit notes one of the user's settings for a program that commands do not get.
func (b *builder) omit(program, name string) {
	name = withoutCredentials(name)
	if !slices.Contains(b.out.Omitted[program], name) {
		b.out.Omitted[program] = append(b.out.Omitted[program], name)
	}
}

// readSettings returns the text of one of the user's files of settings. One that the
// workspace has a say in, as in a repository of dotfiles, could lead to any file
// of the host, so it is read only if commands can read it too.
func (b *builder) readSettings(program, path string) string {
	text, _ := b.settingsText(program, path, true)
	return text
}

// settingsText also reports whether the text is the user's word, which it can be
// only if the path is.
func (b *builder) settingsText(program, path string, byUser bool) (text string, trusted bool) {
	at, err := b.view.Resolve(path)
	if err != nil || !at.IsFile() {
		return "", false
	}
	trusted = byUser && at.Avoids(b.workspace)
	// Where the workspace holds the home, a file that no symlink leads to is still that file.
	inPlace := byUser && len(at.Symlinks) == 0 && disk.Within(b.workspace, b.home)
	if trusted || inPlace || b.canRead(at) {
		if text, err = disk.ReadFile(at.Path); err == nil {
			return text, trusted
		}
	}
	if !errors.Is(err, fs.ErrPermission) { // the user could not read it either
		b.omit(program, "all in "+path)
	}
	return "", false
}
