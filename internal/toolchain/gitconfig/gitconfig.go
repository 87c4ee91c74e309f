// Package gitconfig reads git's configuration files without running git.
package gitconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/writlet/writlet/internal/disk"
)

// An Entry is one setting. Section and Key are in lower case.
type Entry struct{ Section, Subsection, Key, Value string }

// Is reports whether the entry has that section and key, and no subsection.
func (e Entry) Is(section, key string) bool {
	return e.Section == section && e.Subsection == "" && e.Key == key
}

// IsInclude reports whether the entry names another file of settings.
func (e Entry) IsInclude() bool {
	return e.Is("include", "path") || e.Section == "includeif" && e.Key == "path"
}

// Name returns the entry's name as git's command line has it.
func (e Entry) Name() string {
	if e.Subsection == "" {
		return e.Section + "." + e.Key
	}
	return e.Section + "." + e.Subsection + "." + e.Key
}

// Named returns the entry that has that [Entry.Name], without a value.
func Named(name string) (Entry, bool) {
	section, rest, ok := strings.Cut(name, ".")
	last := strings.LastIndex(rest, ".")
	e := Entry{Section: strings.ToLower(section), Key: strings.ToLower(rest[last+1:])}
	e.Subsection = rest[:max(last, 0)]
	return e, ok
}

// IsTrue reports whether git takes a value for true.
func IsTrue(value string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(value))
}

// UserFiles returns the system's files and the user's, weakest first.
func UserFiles(home string) []string {
	files := []string{"/etc/gitconfig", filepath.Join(UserFolder(home), "config"), filepath.Join(home, ".gitconfig")}
	if file := os.Getenv("GIT_CONFIG_SYSTEM"); file != "" {
		files[0] = file
	}
	if file := os.Getenv("GIT_CONFIG_GLOBAL"); file != "" {
		files = append(files[:1], file)
	}
	return files
}

// UserFolder returns the folder of the user's config, ignore and attributes files.
func UserFolder(home string) string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "git")
	}
	return filepath.Join(home, ".config", "git")
}

// Path returns the file that a setting names, taken from dir if it is relative.
func Path(value, home, dir string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return disk.From(home, rest)
	}
	return disk.From(dir, value)
}

// maxFiles bounds the work that a file which includes itself can cause.
const maxFiles = 256

// Load reads files in order, with what they include. It asks accept about each
// file first, present or not, giving the condition of an includeIf or else "".
func Load(files []string, home string, accept func(path, condition string) bool) ([]Entry, error) {
	l := loader{home: home, accept: accept}
	for _, file := range files {
		if err := l.load(file, ""); err != nil {
			return nil, err
		}
	}
	return l.entries, nil
}

type loader struct {
	home    string
	accept  func(path, condition string) bool
	entries []Entry
	files   int
}

func (l *loader) load(path, condition string) error {
	if !filepath.IsAbs(path) || !l.accept(path, condition) {
		return nil
	}
	if l.files++; l.files > maxFiles {
		return fmt.Errorf("git's configuration includes more than %d files, at %q", maxFiles, path)
	}
	text, err := disk.ReadFile(path)
	if err != nil {
		return unlessAbsent(err)
	}
	dir, _ := filepath.Split(path)
	for _, e := range Parse(text) {
		l.entries = append(l.entries, e)
		if e.IsInclude() {
			if err := l.load(Path(e.Value, l.home, dir), e.Subsection); err != nil {
				return err
			}
		}
	}
	return nil
}

// unlessAbsent drops the errors that mean that git would find no settings either.
func unlessAbsent(err error) error {
	for _, absent := range []error{fs.ErrNotExist, fs.ErrPermission, fs.ErrInvalid, syscall.ENOTDIR} {
		if errors.Is(err, absent) {
			return nil
		}
	}
	return err
}

// Parse returns the settings in one file. It passes over what git would refuse.
func Parse(text string) []Entry {
	var entries []Entry
	var e Entry
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n") + "\n"
	for {
		switch text = strings.TrimLeft(text, " \t\r\n"); {
		case text == "":
			return entries
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			e.Section, e.Subsection, text = scanHeader(text[1:])
		default:
			var key string
			key, text = scan(text, "=#;")
			e.Key, e.Value = strings.ToLower(key), "true"
			if rest, hasValue := strings.CutPrefix(text, "="); hasValue {
				e.Value, text = scan(rest, "#;")
			}
			entries = append(entries, e)
		}
	}
}

// scanHeader reads what follows a "[" in text that ends a line. In a subsection, a
// backslash only keeps the next character.
func scanHeader(text string) (section, subsection, rest string) {
	end := strings.IndexAny(text, "] \t\r\n")
	rest, quoted := strings.CutPrefix(strings.TrimLeft(text[end:], " \t\r"), `"`)
	var b []byte
	for ; quoted && rest[0] != '"' && rest[0] != '\n'; rest = rest[1:] {
		if rest[0] == '\\' && rest[1] != '\n' {
			rest = rest[1:]
		}
		b = append(b, rest[0])
	}
	return strings.ToLower(text[:end]), string(b), strings.TrimPrefix(strings.TrimPrefix(rest, `"`), "]")
}

var escapes = map[byte]string{'\n': "", 'n': "\n", 't': "\t", 'b': "\b"}

// scan unquotes text up to the end of the line, or one of stops outside quotes.
func scan(text, stops string) (value, rest string) {
	var b []byte
	kept, quoted, i := 0, false, 0
	for ; i < len(text) && text[i] != '\n' && (quoted || strings.IndexByte(stops, text[i]) < 0); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(text):
			i++
			escaped, ok := escapes[text[i]]
			if !ok {
				escaped = text[i : i+1]
			}
			b = append(b, escaped...)
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(b) > 0 {
				b = append(b, c)
			}
			continue
		default:
			b = append(b, c)
		}
		kept = len(b)
	}
	return string(b[:kept]), text[i:]
}

// Format returns entries as the text of a file.
func Format(entries []Entry) string {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`, "\b", `\b`).Replace
	var b strings.Builder
	for _, e := range entries {
		header := e.Section
		if e.Subsection != "" {
			header += ` "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", "").Replace(e.Subsection) + `"`
		}
		fmt.Fprintf(&b, "[%s]\n\t%s = \"%s\"\n", header, e.Key, quote(e.Value))
	}
	return b.String()
}
