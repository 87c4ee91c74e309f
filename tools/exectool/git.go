package exectool

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/toolchain"
)

// A mask has the size and mtime of the file that it stands for. With these
// settings git compares no more, so has no reason to open a tracked one.
const statConfig = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"

// homeFiles returns the files of the private home, with git told to pass over
// what is denied: "git add -A" stops at a file that it cannot open.
func (s *confinement) homeFiles(setup toolchain.Setup, workspace string) map[string][]byte {
	files := map[string][]byte{}
	for name, content := range setup.Files {
		files[name] = []byte(content)
	}
	for _, e := range s.read.Exceptions() {
		for _, name := range setup.GitExcludes {
			files[name] = append(files[name], excludes(e, workspace)...)
		}
	}
	if len(s.unseen.masks) > 0 {
		files[toolchain.GitAdditions] = []byte(statConfig)
	}
	return files
}

// excludes returns an exception as lines of a gitignore file, which holds in every repository.
func excludes(e capability.Exception, workspace string) string {
	top := repositoryOf(e.Base, workspace)
	isAnchored := strings.Contains(e.Pattern, "/")
	if isAnchored && !disk.Within(top, e.Base) ||
		strings.ContainsAny(e.Base+e.Pattern+strings.Join(e.Unless, ""), "\r\n") {
		return ""
	}
	line := func(pattern string) string {
		if !strings.Contains(strings.TrimSuffix(pattern, "/"), "/") {
			pattern = "**/" + pattern
		}
		base, isInside := strings.CutPrefix(e.Base, top)
		if !isInside {
			base = ""
		}
		base = strings.ReplaceAll(pathglob.Escape(strings.TrimSuffix(base, "/")), " ", `\ `)
		return base + "/" + strings.TrimPrefix(pattern, "/") + "\n"
	}
	lines := line(e.Pattern)
	for _, pattern := range e.Unless {
		lines += "!" + line(pattern)
	}
	return lines
}

// repositoryOf returns the nearest folder at or above dir that has a .git, or else
// the workspace, where one may yet be made.
func repositoryOf(dir, workspace string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return workspace
}
