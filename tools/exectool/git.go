package exectool

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/toolchain"
)

const (
	maxGitIndex = 256 << 20

	// A mask has the size and mtime of the file that it hides. With these
	// settings git compares no more, so has no reason to open a tracked one.
	statConfigFile = ".config/git/config"
	statConfig     = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"
)

// homeFiles returns the files of the private home, with git told to pass over
// the hidden paths: "git add -A" stops at a file that it cannot open.
func homeFiles(base map[string]string, workspace string, hidden []string) map[string][]byte {
	files := map[string][]byte{}
	for name, content := range base {
		files[name] = []byte(content)
	}
	indexes := map[string][]byte{}
	for _, name := range hidden {
		top := repositoryOf(name, workspace)
		relative := name[len(top):]
		if !strings.ContainsAny(relative, "\r\n") {
			pattern := strings.ReplaceAll(pathglob.Escape(relative), " ", `\ `)
			files[toolchain.GitExcludes] = append(files[toolchain.GitExcludes], pattern+"\n"...)
		}
		if _, read := indexes[top]; !read {
			indexes[top] = gitIndex(top)
		}
		if mayTrack(indexes[top], relative[1:]) {
			files[statConfigFile] = []byte(statConfig)
		}
	}
	return files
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

func gitIndex(top string) []byte {
	dir := filepath.Join(top, ".git")
	if target, ok := bytes.CutPrefix(readRegular(dir, 4096), []byte("gitdir: ")); ok {
		dir = absolute(top, string(bytes.TrimSpace(target)))
	}
	return readRegular(filepath.Join(dir, "index"), maxGitIndex)
}

// mayTrack errs towards yes. Version 4 of the index does not spell paths out.
func mayTrack(index []byte, relative string) bool {
	return bytes.HasPrefix(index, []byte("DIRC\x00\x00\x00\x04")) || bytes.Contains(index, []byte(relative+"\x00"))
}

// readRegular returns the start of a file, or nothing if it is not a plain one.
func readRegular(name string, limit int64) []byte {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(f, limit))
	return data
}
