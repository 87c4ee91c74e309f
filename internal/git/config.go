package git

import (
	"cmp"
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

// A Setting is one key and its value. Section and Key are in lower case.
type Setting struct{ Section, Subsection, Key, Value string }

// Is reports whether the setting has that section and key, and no subsection.
func (s Setting) Is(section, key string) bool {
	return s.Section == section && s.Subsection == "" && s.Key == key
}

// IsInclude reports whether the setting names another file of settings.
func (s Setting) IsInclude() bool {
	return s.Is("include", "path") || s.Section == "includeif" && s.Key == "path"
}

// Name returns the setting's name as git's command line has it.
func (s Setting) Name() string {
	if s.Subsection == "" {
		return s.Section + "." + s.Key
	}
	return s.Section + "." + s.Subsection + "." + s.Key
}

// SettingNamed returns the setting that has that [Setting.Name], without a value.
func SettingNamed(name string) (Setting, bool) {
	section, rest, ok := strings.Cut(name, ".")
	last := strings.LastIndex(rest, ".")
	s := Setting{Section: strings.ToLower(section), Key: strings.ToLower(rest[last+1:])}
	s.Subsection = rest[:max(last, 0)]
	return s, ok
}

// IsTrue reports whether git takes a value for true.
func IsTrue(value string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(value))
}

// UserConfigFiles returns the system's files and the user's, weakest first.
func UserConfigFiles(home string) []string {
	system := cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")
	if file := os.Getenv("GIT_CONFIG_GLOBAL"); file != "" {
		return []string{system, file}
	}
	return []string{system, filepath.Join(UserFolder(home), "config"), filepath.Join(home, ".gitconfig")}
}

// UserFolder returns the folder of the user's config, ignore and attributes files.
func UserFolder(home string) string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "git")
	}
	return filepath.Join(home, ".config", "git")
}

// ExpandPath returns the file that a setting names, taken from dir if it is relative.
func ExpandPath(value, home, dir string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return disk.From(home, rest)
	}
	return disk.From(dir, value)
}

// maxFiles bounds the work that a file which includes itself can cause.
const maxFiles = 256

// LoadConfig reads files in order, with what they include. It asks accept about each
// file first, present or not, giving the condition of an includeIf or else "".
func LoadConfig(files []string, home string, accept func(path, condition string) bool) ([]Setting, error) {
	l := loader{home: home, accept: accept}
	for _, file := range files {
		if err := l.load(file, ""); err != nil {
			return nil, err
		}
	}
	return l.settings, nil
}

type loader struct {
	home     string
	accept   func(path, condition string) bool
	settings []Setting
	files    int
}

func (l *loader) load(path, condition string) error {
	if !filepath.IsAbs(path) || !l.accept(path, condition) {
		return nil
	}
	l.files++
	if l.files > maxFiles {
		return fmt.Errorf("git's configuration includes more than %d files, at %q", maxFiles, path)
	}
	text, err := disk.ReadFile(path)
	if err != nil {
		return unlessAbsent(err)
	}
	dir, _ := filepath.Split(path)
	for _, s := range ParseConfig(text) {
		l.settings = append(l.settings, s)
		if s.IsInclude() {
			if err := l.load(ExpandPath(s.Value, l.home, dir), s.Subsection); err != nil {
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

// ParseConfig returns the settings in one file. It passes over what git would refuse.
func ParseConfig(text string) []Setting {
	var settings []Setting
	var s Setting
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n") + "\n"
	for {
		text = strings.TrimLeft(text, " \t\r\n")
		switch {
		case text == "":
			return settings
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			s.Section, s.Subsection, text = scanHeader(text[1:])
		default:
			var key string
			key, text = scan(text, "=#;")
			s.Key = strings.ToLower(key)
			s.Value = "true" // what a key alone means
			if rest, hasValue := strings.CutPrefix(text, "="); hasValue {
				s.Value, text = scan(rest, "#;")
			}
			settings = append(settings, s)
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

// FormatConfig returns settings as the text of a file.
func FormatConfig(settings []Setting) string {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`, "\b", `\b`).Replace
	var b strings.Builder
	for _, s := range settings {
		header := s.Section
		if s.Subsection != "" {
			header += ` "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", "").Replace(s.Subsection) + `"`
		}
		fmt.Fprintf(&b, "[%s]\n\t%s = \"%s\"\n", header, s.Key, quote(s.Value))
	}
	return b.String()
}
