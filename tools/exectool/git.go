package exectool

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/toolchain"
)

// A mask has the size and mtime of the file that it hides. With these
// settings git compares no more, so has no reason to open a tracked one.
const statConfig = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"

// homeFiles returns the files of the private home, with git told to pass over
// the hidden paths: "git add -A" stops at a file that it cannot open. The unseen
// are tracked, and so not excluded: excludes hold in every repository.
func (a *access) homeFiles(setup toolchain.Setup, workspace string, hidden, unseen []string) map[string][]byte {
	files := map[string][]byte{}
	for name, content := range setup.Files {
		files[name] = []byte(content)
	}
	indexes := map[string]*gitIndex{}
	for i, name := range slices.Concat(hidden, unseen) {
		top := repositoryOf(name, workspace)
		relative := name[len(top):]
		if i < len(hidden) && !strings.ContainsAny(relative, "\r\n") {
			pattern := strings.ReplaceAll(pathglob.Escape(relative), " ", `\ `)
			for _, excludes := range setup.GitExcludes {
				files[excludes] = append(files[excludes], pattern+"\n"...)
			}
		}
		if indexes[top] == nil {
			indexes[top] = readGitIndex(top + "/")
		}
		ix := indexes[top]
		if ix.mayTrack(relative[1:]) {
			files[toolchain.GitAdditions] = []byte(statConfig)
		}
		if ix.isRacy(relative[1:]) && !ix.tried && a.writable.Contains(ix.path, false) {
			ix.settle()
		}
	}
	return files
}

// settleAhead does for a staged command what homeFiles does for others. Once it has
// its view, a new time on the index would count as the host's change.
func (a *access) settleAhead(workspace string) {
	for _, top := range append(a.partRepositories(workspace), repositoryOf(workspace+"/.git", workspace)) {
		ix := readGitIndex(top + "/")
		for relative := range ix.entries {
			if ix.isRacy(relative) && !a.canRead(top+"/"+relative, false) && a.effects.Write.Contains(ix.path, false) {
				ix.settle()
				break
			}
		}
	}
}

// repositoryOf returns the nearest folder above name that has a .git, or else
// the workspace, where one may yet be made.
func repositoryOf(name, workspace string) string {
	for dir := filepath.Dir(name); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	if strings.HasPrefix(name, workspace+"/") {
		return workspace
	}
	return ""
}
