package toolchain

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
	"github.com/writlet/writlet/internal/pathglob"
)

// The hooks that git runs on the side of a client.
var hookNames = strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit
	prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-auto-gc post-rewrite
	reference-transaction post-index-change sendemail-validate`)

// gitHookFolders returns the folders of hooks and of templates that the user's own
// settings name for the workspace.
func (h *Host) gitHookFolders() []string {
	// Settings that git itself could not read are no reason to refuse a token.
	all, _ := git.LoadConfig(h.gitFiles(), h.home, func(path, condition string) bool {
		_, within := h.gitCondition(condition, filepath.Dir(path))
		return h.exists(path) && (within == "" || within.overlaps(h.workspace))
	})
	var dirs []string
	for _, e := range all {
		if (e.Is("core", "hookspath") || e.Is("init", "templatedir")) && !isInRepository(e.Value) {
			dirs = append(dirs, git.ExpandPath(e.Value, h.home, ""))
		}
	}
	return dirs
}

// gitHooks returns those folders and the hooks in them, which may be symlinks.
func (h *Host) gitHooks() []string {
	var paths []string
	for _, dir := range h.gitHookFolders() {
		paths = append(paths, dir)
		for _, hook := range slices.Concat(under(dir, hookNames...), under(filepath.Join(dir, "hooks"), hookNames...)) {
			if at, ok := h.trusted(hook); ok && at.IsFile() {
				paths = append(paths, hook)
			}
		}
	}
	return paths
}

// hooksPath returns what stands for the user's core.hooksPath.
func (c *gitCopy) hooksPath(e git.Setting) []git.Setting {
	dir := git.ExpandPath(e.Value, c.home, c.workTree())
	if isInRepository(e.Value) {
		return append([]git.Setting{e}, c.substituteRepositoryHooks(dir)...)
	}
	e.Value = dir
	if substitute := c.substituteHooks(dir); substitute != "" {
		e.Value = substitute
	}
	return []git.Setting{e}
}

// templates returns what stands for init.templateDir, from which a new repository gets its hooks.
func (c *gitCopy) templates(e git.Setting) []git.Setting {
	if e.Value != "" {
		e.Value = git.ExpandPath(e.Value, c.home, c.workTree())
	}
	if at, err := c.view.Resolve(e.Value); err == nil && at.IsDir() && !c.visible(e.Value) {
		c.omit("git", e.Name())
		return nil
	}
	return []git.Setting{e}
}

// substituteHooks returns "" if commands can see every hook in dir. Git passes over one
// that it cannot see, so otherwise it returns a folder to use instead, in which
// such a hook fails and names its file.
func (c *gitCopy) substituteHooks(dir string) string {
	scripts, complete := map[string]string{}, true
	for _, name := range hookNames {
		hook := filepath.Join(dir, name)
		at, err := c.view.Resolve(hook)
		if err != nil || !isProgram(at) {
			continue
		}
		if c.canRead(at) && c.visible(hook) {
			scripts[name] = fmt.Sprintf("#!/bin/sh\nexec %s \"$@\"\n", shellQuote(hook))
			continue
		}
		complete = false
		status := 1
		if strings.HasPrefix(name, "post-") { // the work is done, and checkout would pass the status on
			status = 0
		}
		message := fmt.Sprintf("writlet: git's %s hook is not granted: '%s': Permission denied", name, at.Path)
		scripts[name] = fmt.Sprintf("#!/bin/sh\necho %s >&2\nexit %d\n", shellQuote(message), status)
	}
	if complete {
		return ""
	}
	substitute := c.newName("hooks")
	for name, script := range scripts {
		c.out.Files[substitute+"/"+name] = script
	}
	return filepath.Join(c.privateHome, substitute)
}

// substituteRepositoryHooks returns the setting, if one is needed, that does as substituteHooks
// says in the workspace's repository alone.
func (c *gitCopy) substituteRepositoryHooks(dir string) []git.Setting {
	if c.repo.Own == "" {
		return nil
	}
	substitute := c.substituteHooks(dir)
	if substitute == "" {
		return nil
	}
	return c.forRepository(git.Setting{Section: "core", Key: "hookspath", Value: substitute})
}

// forRepository returns an include that sets e in the workspace's repository alone.
func (c *gitCopy) forRepository(e git.Setting) []git.Setting {
	file := c.write("config", git.FormatConfig([]git.Setting{e}))
	condition := "gitdir:" + pathglob.Escape(filepath.ToSlash(c.repo.Own))
	return []git.Setting{{Section: "includeif", Subsection: condition, Key: "path", Value: file}}
}

// repositorySettings looks through the settings of the workspace's repository, which
// git reads for itself, for what they name and commands cannot see. It returns
// the settings that have to win over them.
func (c *gitCopy) repositorySettings() []git.Setting {
	all, _ := git.LoadConfig(c.repo.ConfigFiles(), c.home, func(path, _ string) bool { // git refuses too many by itself
		at, err := c.view.Resolve(path)
		if err == nil && at.IsFile() && !c.canRead(at) {
			c.omit("git", "all in "+path)
		}
		return err == nil && c.canRead(at)
	})
	var overrides []git.Setting
	for _, e := range all {
		path := git.ExpandPath(e.Value, c.home, c.workTree())
		switch {
		case e.Section == "filter":
			c.noteFilter(e)
		case e.Is("core", "hookspath"):
			overrides = c.substituteRepositoryHooks(path)
			if overrides == nil && strings.HasPrefix(e.Value, "~/") {
				overrides = c.forRepository(git.Setting{Section: "core", Key: "hookspath", Value: path})
			}
		case matchesAny(gitFileSettings, e.Section+"."+e.Key):
			if at, err := c.view.Resolve(path); err == nil && at.IsFile() && !c.canRead(at) {
				c.omit("git", e.Name())
			}
		}
	}
	return overrides
}

func isProgram(at disk.Place) bool { return at.IsFile() && at.Info.Mode()&0o111 != 0 }
