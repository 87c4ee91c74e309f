package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/toolchain/gitconfig"
)

func gitHelpers(_ *Host, git string) []string {
	return under(prefixOf(git), "libexec/git-core", "lib/git-core")
}

func gitReads(h *Host, git string) []string {
	return append(gitHelpers(h, git), filepath.Join(prefixOf(git), "share/git-core"))
}

// The settings that change what git records, and that name no program or credential.
var gitSettings = []string{
	"user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
	"init.defaultbranch", "core.autocrlf", "core.eol", "core.safecrlf", "core.quotepath",
	"pull.rebase", "pull.ff", "push.default", "merge.conflictstyle",
}

func configureGit(b *builder) {
	// Settings that git itself could not read are no reason to refuse a command.
	all, _ := gitconfig.Load(gitconfig.UserFiles(b.home), b.home, func(path, condition string) bool {
		return b.exists(path) && b.meets(condition)
	})
	// Other users' files have no owner in a user namespace, and whatever a
	// repository makes git run is confined like the rest.
	kept := []gitconfig.Entry{{Section: "safe", Key: "directory", Value: "*"}}
	excludes := filepath.Join(gitconfig.UserFolder(b.home), "ignore")
	for _, e := range all {
		switch {
		case e.Subsection == "" && slices.Contains(gitSettings, e.Section+"."+e.Key):
			kept = append(kept, e)
		case e.Is("core", "excludesfile"):
			excludes = gitconfig.Path(e.Value, b.home, b.workspace)
		}
	}
	b.out.Files[".gitconfig"] = gitconfig.Format(kept)
	b.out.Files[GitExcludes] = b.read(excludes) + "\n"
	b.env["GIT_CONFIG_NOSYSTEM"] = "1"             // git gives up on a file that is there and denied
	b.env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1" // each write grant is a mount of its own
	for _, name := range []string{"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"} {
		if value := os.Getenv(name); value != "" {
			b.env[name] = value
		}
	}
}

// meets reports whether an include applies to the workspace. Of git's
// conditions it knows "gitdir", by which people keep a work identity apart.
func (h *Host) meets(condition string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if kind != "gitdir" && kind != "gitdir/i" {
		return condition == ""
	}
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
		home, _ := h.view.Resolve(h.home)
		pattern = pathglob.Escape(strings.TrimSuffix(filepath.ToSlash(home.Path), "/")) + "/" + rest
	} else if !strings.HasPrefix(pattern, "/") {
		pattern = "**/" + pattern
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	dir := strings.TrimPrefix(filepath.ToSlash(filepath.Join(h.workspace, ".git")), "/")
	if kind == "gitdir/i" {
		pattern, dir = pathglob.Fold(pattern), pathglob.Fold(dir)
	}
	glob, err := pathglob.Compile(pattern)
	if err != nil {
		return false
	}
	// A match of a folder above counts only if the pattern goes on beneath it.
	depth, _ := glob.Match(dir, true)
	return depth == strings.Count(dir, "/")+1 || depth > 0 && strings.HasSuffix(pattern, "/**")
}
