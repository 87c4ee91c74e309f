package toolchain

import (
	"debug/elf"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
)

// A command is an executable on PATH.
type command struct {
	disk.Place
	name    string   // its path before symlinks are followed
	manager *manager // if it is a shim
}

// lookUp returns the first executable of that name on PATH, after any shims
// that come before it: a shim may pass the call on.
func (h *Host) lookUp(name string) []command {
	var found []command
	for _, dir := range h.path {
		if at, err := h.view.Resolve(dir); err == nil && !at.IsDir() {
			continue
		}
		if c, ok := h.executable(dir, name); ok {
			c.manager = h.managerOf(dir)
			found = append(found, c)
			if c.manager == nil {
				break
			}
		}
	}
	return found
}

func (h *Host) executable(dir, name string) (command, bool) {
	path := filepath.Join(dir, name)
	if runtime.GOOS == "windows" && filepath.Ext(name) == "" {
		path += ".exe"
	}
	at, ok := h.trusted(path)
	return command{Place: at, name: path}, ok && at.IsFile() && (at.Info.Mode()&0o111 != 0 || runtime.GOOS == "windows")
}

// Program returns the real paths that a name on PATH stands for, passing over
// what is in the workspace. A shim stands for the program in each installed
// version, since any may be chosen, and not for itself.
func (h *Host) Program(name string) []string {
	var paths []string
	for _, c := range h.lookUp(name) {
		if c.manager == nil {
			return append(paths, c.Path)
		}
		for _, bin := range c.manager.bins(c.manager.versions()) {
			if c, ok := h.executable(bin, name); ok {
				paths = append(paths, c.Path)
			}
		}
	}
	return paths
}

// ToolchainOf returns the toolchain that has a real path as one of its commands on PATH, or "".
func (h *Host) ToolchainOf(program string) string {
	if at, ok := h.trusted(program); !ok || !isProgram(at) {
		return ""
	}
	for _, name := range Names() {
		for _, wanted := range presets[name].commands {
			isIt := func(c command) bool { return c.Path == program }
			if slices.ContainsFunc(h.lookUp(wanted), isIt) || slices.Contains(h.Program(wanted), program) {
				return name
			}
		}
	}
	return ""
}

// Helpers returns, as roots in a token's form, what has to be executable for
// these real paths to work: their interpreters, the dynamic loader, and the
// helpers of those among the toolchains whose commands they are.
func (h *Host) Helpers(programs, toolchains []string) []string {
	var wanted []string
	for _, name := range withUsed(toolchains) {
		for _, command := range presets[name].commands {
			for _, path := range h.Program(command) {
				if slices.Contains(programs, path) {
					wanted = append(wanted, presets[name].helpers(h, path)...)
				}
			}
		}
	}
	// A program in the workspace is not read, so it gets the system's loader.
	wanted = slices.Concat(wanted, programs, h.interpreters("/bin/sh"))
	var roots []string
	for i := 0; i < len(wanted); i++ {
		if at, ok := h.trusted(wanted[i]); ok && !h.isShared(at.Path) && !slices.Contains(roots, at.Root()) {
			roots = append(roots, at.Root())
			wanted = append(wanted, h.interpreters(at.Path)...)
		}
	}
	return roots
}

// interpreters returns what the kernel, and then env, start in order to run a file.
func (h *Host) interpreters(path string) []string {
	at, ok := h.trusted(path)
	if !ok || !at.IsFile() {
		return nil
	}
	words, err := interpreterOf(at.Path)
	if err != nil || len(words) == 0 {
		return nil
	}
	if filepath.Base(words[0]) == "env" {
		isName := func(word string) bool { return word[0] != '-' && !strings.Contains(word, "=") }
		if i := slices.IndexFunc(words[1:], isName); i >= 0 {
			return append(h.Program(words[1+i]), words[0])
		}
	}
	return words[:1]
}

// interpreterOf returns the words of a "#!" line, or the loader of an ELF file.
func interpreterOf(path string) (words []string, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	const longest = 256 // all that Linux reads of a script
	head, err := io.ReadAll(io.LimitReader(f, longest))
	if err != nil {
		return nil, err
	}
	if script, ok := strings.CutPrefix(string(head), "#!"); ok {
		line, _, _ := strings.Cut(script, "\n")
		return strings.Fields(line), nil
	}
	binary, err := elf.NewFile(f)
	if err != nil {
		return nil, err
	}
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			loader, err := io.ReadAll(io.LimitReader(segment.Open(), 4096))
			return []string{strings.TrimRight(string(loader), "\x00")}, err
		}
	}
	return nil, nil
}
