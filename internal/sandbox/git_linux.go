package sandbox

import (
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

const maxInertFile = 64 << 10

// addHooksFolders gives an empty hooks folder to each git folder that lacks one,
// so that there is something to shield. It reports whether it made any.
func (p *protector) addHooksFolders() (made bool) {
	for name, m := range p.index.marks {
		dir, base := path.Split(name)
		if base != "config" || m.kind != markReadOnly || p.index.marks[dir+"hooks"].kind != 0 {
			continue
		}
		if protection, _ := p.index.protect(dir+"hooks", true); protection != ReadOnly {
			continue
		}
		// If this fails, hooks that a command adds are quarantined instead.
		if fd, err := kernel.OpenExact(unix.AT_FDCWD, dir, unix.O_PATH); err == nil {
			made = unix.Faccessat(fd, "HEAD", unix.F_OK, 0) == nil && unix.Mkdirat(fd, "hooks", 0o755) == nil || made
			kernel.CloseFDs(fd)
		}
	}
	return made
}

// isInert reports whether a new read-only path gives no orders: it is an empty
// folder, or what git itself writes for a new repository or worktree.
func (p *protector) isInert(name string) bool {
	fd, err := kernel.OpenExact(unix.AT_FDCWD, name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return false
	}
	f := os.NewFile(uintptr(fd), name)
	defer func() { _ = f.Close() }()
	dir, base := path.Split(name)
	info, err := f.Stat()
	if err == nil && info.IsDir() {
		entries, err := f.ReadDir(-1)
		return err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
			return base != "hooks" || !e.Type().IsRegular() || !strings.HasSuffix(e.Name(), ".sample")
		})
	}
	var st unix.Stat_t
	// A second name would be a way to change it after it has been judged.
	if err != nil || !info.Mode().IsRegular() || unix.Fstat(fd, &st) != nil || st.Nlink != 1 {
		return false
	}
	content, err := io.ReadAll(io.LimitReader(f, maxInertFile+1))
	if err != nil || len(content) > maxInertFile {
		return false
	}
	switch text := strings.TrimSuffix(string(content), "\n"); base {
	case "config":
		return isInertConfig(text)
	case "commondir":
		return text == "../.." && path.Base(path.Dir(path.Clean(dir))) == "worktrees" && p.isGitFolder(dir, text)
	case "gitdir":
		return path.Base(text) == ".git" && p.index.marks[text].kind == markReadOnly
	case ".git":
		target, ok := strings.CutPrefix(text, "gitdir: ")
		return ok && p.isGitFolder(dir, target)
	}
	return false
}

// isGitFolder reports whether target, seen from dir, is a real folder whose
// config is protected, by way of no link.
func (p *protector) isGitFolder(dir, target string) bool {
	if !path.IsAbs(target) {
		target = dir + target
	}
	fd, err := kernel.OpenExact(unix.AT_FDCWD, target, unix.O_PATH|unix.O_DIRECTORY)
	kernel.CloseFDs(fd)
	target = path.Clean(target)
	return err == nil && (p.index.marks[target+"/config"].kind == markReadOnly || p.index.marks[target+"/commondir"].kind == markReadOnly)
}

// inertKeys are, by section, the keys that cannot make git run anything.
var inertKeys = map[string][]string{
	"core":       {"repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "precomposeunicode", "symlinks", "autocrlf"},
	"extensions": {"objectformat", "refstorage", "partialclone"},
	"remote":     {"url", "fetch", "mirror", "tagopt", "promisor", "partialclonefilter"},
	"branch":     {"remote", "merge"},
	"user":       {"name", "email"},
	"init":       {"defaultbranch"},
}

// configLine matches a section or a setting, in the plain form that git writes.
var configLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:\[([a-z]+)(?: "[^"\\[:cntrl:]]*")?\]|\t([a-zA-Z]+) = ([^-"\\[:cntrl:] ][^"\\[:cntrl:]]*))$`)
})

func isInertConfig(text string) bool {
	section := ""
	for line := range strings.SplitSeq(text, "\n") {
		switch m := configLine().FindStringSubmatch(line); {
		case m == nil:
			return false
		case m[1] != "":
			section = m[1]
		// "helper::address" as a remote runs a program.
		case !slices.Contains(inertKeys[section], strings.ToLower(m[2])) || strings.Contains(m[3], "::"):
			return false
		}
	}
	return true
}
