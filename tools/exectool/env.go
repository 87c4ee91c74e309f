package exectool

import (
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"
)

// environment returns a command's variables, and the names of those among them
// that are the host's by grant. A secret's stand-in, in proxied, wins over a grant
// of the same name.
func (s *site) environment(c *Cmd, dir string, proxied []string) (env, passed []string) {
	values := map[string]string{"TMPDIR": s.basic.Tmp(), "PWD": dir}
	set := func(variables []string) {
		for _, variable := range variables {
			if name, value, ok := strings.Cut(variable, "="); ok {
				values[name] = value
			}
		}
	}
	set(s.env)
	if kind := os.Getenv("TERM"); kind != "" && (isTerminal(c.Stdout) || isTerminal(c.Stderr)) {
		values["TERM"] = kind // it describes the stream, which is useless without it
	}
	for _, name := range s.effects.Env {
		if value, ok := os.LookupEnv(name); ok && s.effects.Secrets[name] == nil {
			values[name], passed = value, append(passed, name)
		}
	}
	set(proxied)
	set(addedEnv(c.Env))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env, passed
}

// addedEnv undoes append(os.Environ(), ...), a habit from exec.Cmd that would
// hand a command every secret of the host.
func addedEnv(env []string) []string {
	if len(env) == 0 {
		return nil
	}
	added := slices.Clone(env)
	for _, variable := range os.Environ() {
		i := slices.Index(added, variable)
		if i < 0 {
			return env
		}
		added = slices.Delete(added, i, i+1)
	}
	return added
}

func isTerminal(w io.Writer) (is bool) {
	if f, ok := w.(*os.File); ok {
		if raw, err := f.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) })
		}
	}
	return is
}
