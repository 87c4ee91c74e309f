package fileop

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
)

// isInGit reports whether dir is a ".git" or beneath one, where tokens name what is protected.
func isInGit(dir string) bool {
	return strings.Contains(strings.ToLower(dir)+separator, separator+".git"+separator)
}

// isGitFolder reports whether git may take dir for a repository, once it has the name with.
func (p *Plan) isGitFolder(dir, with string) bool {
	return git.IsFolder(func(name string) bool {
		return strings.EqualFold(name, with) || p.exists(filepath.Join(dir, name))
	})
}

// protectsGit reports whether the token would protect a repository in dir.
func (p *Plan) protectsGit(dir string) bool {
	return !p.isWritable(filepath.Join(dir, ".git", "config"), false)
}

// isUnnamed reports whether a git folder is one that the token would protect if it knew of it.
// Where it does know, what it lifts is lifted.
func (p *Plan) isUnnamed(dir string) bool {
	isNamed := strings.EqualFold(filepath.Base(dir), ".git") ||
		!p.isWritable(filepath.Join(dir, "config"), false) || !p.isWritable(filepath.Join(dir, "hooks"), true)
	return !isNamed && p.protectsGit(dir)
}

// guardRepositories holds what no pattern in a token can: a git folder of another name, and
// the programs of a nested repository. The token itself allows the change to path.
func (p *Plan) guardRepositories(kind capability.Kind, path string, isDir bool) {
	dir, name := filepath.Dir(path), filepath.Base(path)
	if slices.ContainsFunc(p.programsAbove(dir), func(program string) bool { return disk.Within(program, path) }) {
		p.refuse(kind, path, "git runs or obeys it, by the settings of a repository above it")
	}
	if kind != write {
		return
	}
	role := git.RoleOf(path, func(folder string) bool {
		return (p.isGitFolder(folder, "") || folder == dir && p.isGitFolder(dir, name)) && p.isUnnamed(folder)
	})
	if role != git.NoRole && role != git.GitFile && !p.isInert(role, kind, path, isDir) {
		p.refuse(kind, path, "git would run or obey it, since it is in a repository's own folder")
	}
	if git.IsMarker(name) && !p.exists(path) && p.isGitFolder(dir, name) && p.isUnnamed(dir) {
		p.MakesRepository = true
		if obeyed := p.firstActive(dir); obeyed != "" {
			p.refuse(kind, path, "it would make a repository in which git runs or obeys "+obeyed)
		}
	}
}

// firstActive vets a folder that is to become a git folder, and returns the name of
// something in it that is not inert, or "".
func (p *Plan) firstActive(dir string) string {
	for _, name := range git.Obeyed {
		path := filepath.Join(dir, name)
		info, err := p.planner.Tree.Lstat(path)
		if disk.IsAbsent(err) || !p.isWritable(path, info.IsDir()) {
			continue
		}
		role := git.RoleOf(path, func(folder string) bool { return folder == dir })
		var ok bool
		switch role {
		case git.NoRole:
			ok = info.IsDir()
		case git.Hook:
			hooks, err := p.planner.Tree.List(path)
			isActive := func(hook *disk.Info) bool { return !git.IsSample(filepath.Join(path, hook.Name()), false) }
			ok = info.IsDir() && err == nil && !slices.ContainsFunc(hooks, isActive)
		default:
			content, _, err := p.readSmall(path)
			ok = err == nil && p.vet(role, path, "", content)
		}
		if !ok {
			return name
		}
	}
	return ""
}

// isInert reports whether a change to a path that has a role gives git nothing new to run.
func (p *Plan) isInert(role git.Role, kind capability.Kind, path string, isDir bool) bool {
	switch verb := p.op.Verb; {
	case role == git.NoRole || verb == Symlink || verb == HardLink || verb == Exchange:
		return false
	case kind == remove:
		return role == git.Todo || role == git.Strategy || role == git.Options || p.isInMade(path)
	case role == git.Hook:
		return git.IsSample(path, isDir)
	case isDir:
		return false
	case verb == SetMeta:
		return true // git learns whether modes count by changing that of its config
	}
	if source, isMoved := p.sourceOf(kind, path); isMoved {
		// It was protected where it was, so nobody has it open for writing.
		content, _, err := p.readSmall(source)
		wasProtected := !p.isWritable(source, false) || p.isGitFolder(filepath.Dir(source), "")
		return err == nil && wasProtected && p.isInMade(source) &&
			p.isInertContent(role, path, string(content), string(content))
	}
	before, _, err := p.readSmall(path)
	if err != nil && p.exists(path) {
		return false
	}
	switch {
	case p.op.Content != nil:
		return p.vet(role, path, string(before), *p.op.Content)
	case p.op.Verb == Rename || p.op.Verb == Replace:
		after, _, err := p.readSmall(p.At.Path)
		return err == nil && p.vet(role, path, string(before), after)
	}
	// Git replaces a config by a rename. Whoever writes one in place is best told at once.
	isHopeless := role == git.Config && err == nil || role == git.Common && !isOfWorktree(path)
	p.Known, p.IsDraft = before, p.op.CanDraft && !isHopeless
	return p.IsDraft
}

// vet has the plan install content at path, if it is inert.
func (p *Plan) vet(role git.Role, path, before string, content []byte) bool {
	return p.isInertContent(role, path, before, string(content)) && p.install(path, content)
}

func (p *Plan) isInertContent(role git.Role, path, before, after string) bool {
	dir := filepath.Dir(path)
	line := strings.TrimSuffix(after, "\n")
	switch role {
	case git.Config:
		return git.IsInertChange(before, after, func(tree string) bool { return p.isWritableFrom(dir, tree) })
	case git.GitFile:
		folder, ok := strings.CutPrefix(line, git.FilePrefix)
		return ok && p.isOwnGitFolder(dir, folder)
	case git.Common:
		return isOfWorktree(path) && line == "../.."
	case git.Backlink:
		return filepath.Base(line) == ".git" && p.isWritableFrom(dir, filepath.Dir(line))
	case git.Todo:
		return git.IsInertTodo(before, after)
	case git.Strategy:
		return git.IsOwnStrategy(line)
	case git.Options:
		return git.IsInertOptions(after)
	default:
		return false
	}
}

func isOfWorktree(path string) bool {
	return filepath.Base(filepath.Dir(filepath.Dir(path))) == "worktrees"
}

// isPlain reports whether a path means the same to git as to [filepath.Join].
func isPlain(path string) bool {
	return filepath.Clean(path) == path && !strings.ContainsAny(path, "\x00\r\n")
}

func (p *Plan) isWritableFrom(dir, folder string) bool {
	at := p.planner.Locate(disk.From(dir, folder), true)
	return isPlain(folder) && at.Symlinks == nil && p.isWritable(at.Path, true)
}

// isOwnGitFolder reports whether a ".git" in dir may name folder: a submodule's or a
// worktree's, of a repository that no command can swap for another.
func (p *Plan) isOwnGitFolder(dir, folder string) bool {
	if !isPlain(folder) {
		return false
	}
	folder = filepath.Clean(disk.From(dir, folder))
	isIn := func(common string) bool {
		return strings.HasPrefix(folder, filepath.Join(common, "modules")+separator) ||
			strings.HasPrefix(folder, filepath.Join(common, "worktrees")+separator)
	}
	for ; p.isWritable(dir, true) && p.isBelowTop(dir); dir = filepath.Dir(dir) {
		if isIn(filepath.Join(dir, ".git")) {
			return true
		}
	}
	common := git.Find(new(disk.View), p.planner.Finder.Workspace).Common
	return common != "" && isIn(common)
}

// programsAbove returns what the nested repositories at or above dir have git run or
// include. Those of the workspace's own repository are in the token.
func (p *Plan) programsAbove(dir string) []string {
	if !p.isBelowTop(dir) {
		return nil
	}
	f := p.planner.Finder
	f.mu.Lock()
	programs, isFound := f.programs[dir]
	f.mu.Unlock()
	if isFound {
		return programs
	}
	programs = slices.Clip(p.programsAbove(filepath.Dir(dir)))
	if p.exists(filepath.Join(dir, ".git")) && p.protectsGit(dir) {
		repository, _ := git.At(new(disk.View), dir)
		programs = append(programs, repository.Programs()...)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.programs == nil {
		f.programs = map[string][]string{}
	}
	f.programs[dir] = programs
	return programs
}
