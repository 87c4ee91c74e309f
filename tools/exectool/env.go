package exectool

import (
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/writlet/writlet/internal/toolchain"
)

// environment returns a command's variables, and the names of those among them
// that are the host's by grant. A secret's stand-in, in proxied, wins over all else
// of that name.
func (s *confinement) environment(c *Cmd, dir string, proxied []string) (env, passed []string) {
	values := byName(s.env)
	values["HOME"], values["TMPDIR"], values["PWD"] = s.home.path, s.basic.Tmp(), dir
	if kind := os.Getenv("TERM"); kind != "" && (isTerminal(c.Stdout) || isTerminal(c.Stderr)) {
		values["TERM"] = kind // it describes the stream, which is useless without it
	}
	for _, name := range s.effects.Env {
		if value, ok := os.LookupEnv(name); ok && s.effects.Secrets[name] == nil {
			values[name], passed = value, append(passed, name)
		}
	}
	fromProxy := byName(proxied)
	maps.Copy(values, fromProxy)
	for name, value := range byName(addedEnv(c.Env)) {
		if s.effects.Secrets[name] == nil {
			values[name] = s.withStandIns(value, fromProxy)
		}
	}
	if s.hasJava() {
		toolchain.DropJavaOverrides(values, fromProxy["HTTPS_PROXY"] != "", s.hasJavaStore)
		values["JAVA_TOOL_OPTIONS"] = strings.TrimSpace(values["JAVA_TOOL_OPTIONS"] + " " + s.javaOptions(fromProxy))
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env, passed
}

func byName(variables []string) map[string]string {
	values := map[string]string{}
	for _, variable := range variables {
		if name, value, ok := strings.Cut(variable, "="); ok {
			values[name] = value
		}
	}
	return values
}

// shortestSecret is the length below which a value turns up in other text by chance.
const shortestSecret = 8

// withStandIns replaces the bound secrets in a value, as in "Bearer " and a token.
func (s *confinement) withStandIns(value string, standIns map[string]string) string {
	for name := range s.effects.Secrets {
		if actual := os.Getenv(name); len(actual) >= shortestSecret {
			value = strings.ReplaceAll(value, actual, standIns[name])
		}
	}
	return value
}

// addedEnv returns what env adds to the host's own variables. Building it from
// os.Environ, whole or filtered, is a habit from exec.Cmd that would hand a command
// the host's secrets. One of them passes only if the token grants it.
func addedEnv(env []string) []string {
	added := slices.Clone(env)
	for _, variable := range os.Environ() {
		// Only the first goes: a second was appended on purpose.
		if i := slices.Index(added, variable); i >= 0 {
			added = slices.Delete(added, i, i+1)
		}
	}
	return added
}

// withheldEnv returns the names in c.Env that the command did not get. It returns none
// if that holds all of os.Environ, which shows no wish for any one of them.
func (s *confinement) withheldEnv(c *Cmd) []string {
	added := addedEnv(c.Env)
	if len(c.Env)-len(added) == len(os.Environ()) {
		return nil
	}
	got, _ := s.environment(c, "", nil)
	has := byName(got)
	var names []string
	for name := range byName(c.Env) {
		if _, ok := has[name]; !ok && s.effects.Secrets[name] == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func isTerminal(w io.Writer) (is bool) {
	if f, ok := w.(*os.File); ok {
		if raw, err := f.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) })
		}
	}
	return is
}
