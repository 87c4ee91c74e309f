package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// wellKnown are the variables that every command gets: each has one meaning wherever
// it is read, and none is a place for a secret. Toolchains add their own.
var wellKnown = strings.Fields(`LANG LANGUAGE LC_ALL LC_ADDRESS LC_COLLATE LC_CTYPE LC_IDENTIFICATION LC_MEASUREMENT
	LC_MESSAGES LC_MONETARY LC_NAME LC_NUMERIC LC_PAPER LC_TELEPHONE LC_TIME TZ POSIXLY_CORRECT USER LOGNAME
	CI SOURCE_DATE_EPOCH DO_NOT_TRACK DEBIAN_FRONTEND NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE COLORTERM
	NODE_ENV BABEL_ENV RAILS_ENV RACK_ENV APP_ENV MIX_ENV JEKYLL_ENV DJANGO_SETTINGS_MODULE
	DOTNET_ENVIRONMENT ASPNETCORE_ENVIRONMENT GOMAXPROCS GOGC GOMEMLIMIT GOTRACEBACK GORACE
	RUST_BACKTRACE RUST_LOG RUST_MIN_STACK OMP_NUM_THREADS`)

// pass copies those of the host's variables that are set.
func (b *builder) pass(names ...string) {
	for _, name := range names {
		b.set(AnyProgram, name, os.Getenv(name))
	}
}

// set gives commands a variable, unless its value is empty or holds a credential.
func (b *builder) set(program, name, value string) {
	value = withoutCredentials(value)
	switch {
	case value == "" || b.effects.Secrets[name] != nil:
	case !holdsCredential(value):
		b.env[name] = value
	case !slices.Contains(b.effects.Env, name):
		b.omit(program, name)
	}
}

// passPaths copies those that name something visible.
func (b *builder) passPaths(names ...string) {
	for _, name := range names {
		if path := os.Getenv(name); b.visible(path) {
			b.env[name] = path
		}
	}
}

// passSettings copies the variables that stand for a program's settings, as
// PIP_NO_INDEX does for "no-index".
func (b *builder) passSettings(f filter, prefix string) {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		key, ok := strings.CutPrefix(name, prefix)
		if !ok || key == "" || value == "" || b.effects.Secrets[name] != nil || slices.Contains(b.effects.Env, name) {
			continue
		}
		key = strings.ToLower(key[:1] + strings.ReplaceAll(key[1:], "_", "-"))
		if value, ok := b.portable(f, key, value); ok {
			b.env[name] = value
		}
	}
}

// seesPathsIn reports whether commands can see each absolute path among some options.
func (b *builder) seesPathsIn(options string) bool {
	words := strings.FieldsFunc(options, func(r rune) bool { return strings.ContainsRune(` ="`, r) })
	return !slices.ContainsFunc(words, func(word string) bool {
		word = strings.TrimPrefix(word, "file://")
		return filepath.IsAbs(word) && !b.visible(word)
	})
}
