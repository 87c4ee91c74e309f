package toolchain

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
	"github.com/writlet/writlet/internal/pathglob"
)

const (
	gitFolder = ownFolder + "/git"
	// GitAdditions is a file in the private home that git reads if the sandbox makes it.
	GitAdditions = gitFolder + "/additions"

	maxGitFiles = 64 // bounds the work that a file which includes itself can cause
)

func gitHelpers(h *Host, program string) []string {
	own := under(prefixOf(program), "libexec/git-core", "lib/git-core")
	return slices.Concat(own, h.Program("git-lfs"), h.gitHooks())
}

func gitReads(h *Host, program string) []string {
	return append(gitHelpers(h, program), filepath.Join(prefixOf(program), "share/git-core"))
}

// gitFiles returns the system's file of settings and the user's, weakest first.
func (h *Host) gitFiles() []string {
	files := git.UserConfigFiles(h.home)
	if git.IsTrue(os.Getenv("GIT_CONFIG_NOSYSTEM")) {
		return files[1:]
	}
	if found := h.Program("git"); len(found) > 0 && os.Getenv("GIT_CONFIG_SYSTEM") == "" {
		if own := filepath.Join(prefixOf(found[0]), "etc", "gitconfig"); h.exists(own) {
			files[0] = own
		}
	}
	return files
}

// A gitCopy is the user's settings for git, on their way into the private home.
// Each included file is copied by itself, so that git decides on its condition.
type gitCopy struct {
	*builder
	repo git.Repository
	// onlyChecks is for a token that can run git without its toolchain. It gets the
	// settings without which a commit would be unhooked, unfiltered or unsigned.
	onlyChecks bool
	loaded     int // files of settings
	written    int // files in the private home
	filters    []string
}

func configureGit(b *builder) {
	c := &gitCopy{builder: b, onlyChecks: !slices.Contains(b.toolchains, "git")}
	c.repo = git.Find(&b.view, b.workspace)
	// A gc in the background would be killed with its command, and leave its lock.
	forced := []git.Setting{
		{Section: "gc", Key: "autodetach", Value: "false"},
		{Section: "maintenance", Key: "autodetach", Value: "false"},
	}
	all := c.defaults()
	for _, file := range b.gitFiles() {
		all = append(all, c.included(file, true)...)
	}
	overrides := slices.Concat(c.repositorySettings(), c.variableSettings(), forced)
	all = slices.Concat(c.filterDefaults(), all, c.requireFilters(), forced)

	name := b.place(".gitconfig", "GIT_CONFIG_GLOBAL", ".config/git")
	b.out.Files[name] = git.FormatConfig(all)
	b.env["GIT_CONFIG_COUNT"] = strconv.Itoa(len(overrides)) // these win over a repository's own
	for i, e := range overrides {
		b.env[fmt.Sprint("GIT_CONFIG_KEY_", i)] = e.Name()
		b.env[fmt.Sprint("GIT_CONFIG_VALUE_", i)] = e.Value
	}
	b.env["GIT_CONFIG_NOSYSTEM"] = "1" // git gives up on a file that is there and denied
	b.env["GIT_ATTR_NOSYSTEM"] = "1"
	b.env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1" // each write grant is a mount of its own
	if !c.onlyChecks {
		b.pass("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE", "EMAIL")
		b.pass("GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_DATE")
		b.pass("GIT_DEFAULT_HASH", "GIT_DEFAULT_REF_FORMAT", "GIT_LFS_SKIP_SMUDGE", "GIT_TERMINAL_PROMPT")
	}
}

// defaults returns the settings that the user's may replace.
func (c *gitCopy) defaults() []git.Setting {
	all := []git.Setting{
		// Other users' files have no owner in a user namespace, and whatever a
		// repository makes git run is confined like the rest.
		{Section: "safe", Key: "directory", Value: "*"},
		{Section: "include", Key: "path", Value: filepath.Join(c.privateHome, GitAdditions)},
	}
	for _, e := range [...]struct{ key, file string }{{"excludesfile", "ignore"}, {"attributesfile", "attributes"}} {
		path := filepath.Join(git.UserFolder(c.home), e.file)
		all = append(all, c.namedFile(git.Setting{Section: "core", Key: e.key, Value: path}, true)...)
	}
	if c.repo.Common != "" {
		all = append(all, c.substituteRepositoryHooks(filepath.Join(c.repo.Common, "hooks"))...)
	}
	return all
}

// included returns what stands for one file's settings.
func (c *gitCopy) included(path string, byUser bool) []git.Setting {
	c.loaded++
	if c.loaded > maxGitFiles {
		c.omit("git", fmt.Sprintf("all after the first %d files", maxGitFiles))
		return nil
	}
	text, trusted := c.settingsText("git", path, byUser)
	dir, _ := filepath.Split(path)
	var all []git.Setting
	for _, e := range git.ParseConfig(text) {
		if e.IsInclude() {
			all = append(all, c.include(e, dir, trusted)...)
		} else {
			all = append(all, c.setting(e, trusted)...)
		}
	}
	return all
}

// include returns what stands for an include in a file in dir.
func (c *gitCopy) include(e git.Setting, dir string, trusted bool) []git.Setting {
	path := git.ExpandPath(e.Value, c.home, dir)
	if e.Section == "include" {
		return c.included(path, trusted)
	}
	condition, within := c.gitCondition(e.Subsection, dir)
	// The settings for another client's projects are none of this token's business.
	if within != "" && !slices.ContainsFunc(append(c.grants(), c.workspace), within.overlaps) {
		return nil
	}
	if holdsCredential(condition) {
		c.omit("git", "all in "+path)
		return nil
	}
	e.Subsection = condition
	e.Value = c.write("config", git.FormatConfig(c.included(path, trusted)))
	return []git.Setting{e}
}

// workTree returns the folder that git takes a relative path from.
func (c *gitCopy) workTree() string { return cmp.Or(c.repo.Top, c.workspace) }

// write puts a file in the private home, and returns where commands find it.
func (c *gitCopy) write(kind, text string) string {
	name := c.newName(kind)
	c.out.Files[name] = text
	if kind == "excludesfile" {
		c.out.GitExcludes = append(c.out.GitExcludes, name)
	}
	return filepath.Join(c.privateHome, name)
}

func (c *gitCopy) newName(kind string) string {
	c.written++
	return fmt.Sprintf("%s/%s-%d", gitFolder, kind, c.written)
}

// A gitFolderLimit is a folder outside which a condition cannot hold.
type gitFolderLimit string

// overlaps ignores case, as "gitdir/i" does.
func (l gitFolderLimit) overlaps(path string) bool {
	a := pathglob.FoldCase(string(l))
	b := pathglob.FoldCase(path)
	return disk.Within(a, b) || disk.Within(b, a)
}

// gitCondition spells the condition of an includeIf in a file in dir so that it
// means the same in another file and under another home.
func (h *Host) gitCondition(condition, dir string) (string, gitFolderLimit) {
	kind, pattern, _ := strings.Cut(condition, ":")
	if kind != "gitdir" && kind != "gitdir/i" {
		return condition, ""
	}
	base := ""
	first, rest, _ := strings.Cut(pattern, "/")
	switch {
	case first == "~":
		base, pattern = h.home, rest
	case first == "." && pattern != ".":
		base, pattern = dir, rest
	case first == "" && pattern != "":
		base, pattern = "/", rest
	default:
		return condition, ""
	}
	// Commands know a repository by its real path, and the user may not.
	literal := pattern[:strings.IndexAny(pattern+"*", `*?[\`)]
	literal = literal[:strings.LastIndex(literal, "/")+1]
	at, _ := h.view.Resolve(filepath.Join(base, literal))
	folder := cmp.Or(at.Path, filepath.Join(base, literal))
	escaped := pathglob.Escape(strings.TrimSuffix(filepath.ToSlash(folder), "/"))
	return kind + ":" + escaped + "/" + pattern[len(literal):], gitFolderLimit(folder)
}

// variableSettings returns those that the host has in GIT_CONFIG_COUNT and its like.
func (c *gitCopy) variableSettings() []git.Setting {
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT")) // git refuses a bad one by itself
	var all []git.Setting
	for i := range min(count, len(os.Environ())) {
		e, ok := git.SettingNamed(os.Getenv(fmt.Sprint("GIT_CONFIG_KEY_", i)))
		e.Value = os.Getenv(fmt.Sprint("GIT_CONFIG_VALUE_", i))
		if ok && e.IsInclude() {
			all = append(all, c.include(e, c.workspace, true)...)
		} else if ok {
			all = append(all, c.setting(e, true)...)
		}
	}
	return all
}
