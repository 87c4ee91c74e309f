package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/git"
)

// Names below are "section.key", with any subsection left out.
var (
	// The sections of git itself and of LFS. Other programs keep tokens in theirs.
	gitSections = strings.Fields(`add advice alias am apply attr author blame branch checkout clean clone color column
		commit commitgraph committer core diff difftool fastimport feature fetch filter format fsck gc gpg grep help
		hook i18n index init interactive lfs log lsrefs mailinfo mailmap maintenance merge mergetool notes pack pager
		pretty protocol pull push rebase receive remote remotes repack rerere revert safe sequence showbranch sparse
		splitindex stash status submodule tag tar trailer transfer uploadpack url user versionsort worktree`)

	// These are credentials, ways to them or to the network, or the host's daemons and folders.
	gitHostSettings = strings.Fields(`credential.* http.* https.* sendemail.* imap.* ssh.* trace2.* fsmonitor.*
		gui.* scalar.* core.askpass core.sshcommand core.gitproxy core.fsmonitor remote.proxy* maintenance.repo
		safe.directory`)
	gitHTTPSettings = strings.Fields(`http.postbuffer http.version http.lowspeed* http.followredirects`)

	gitChecks = strings.Fields(`core.hookspath core.attributesfile hook.* filter.* *.gpgsign tag.forcesignannotated`)

	gitFileSettings = strings.Fields(`core.excludesfile core.attributesfile commit.template mailmap.file
		blame.ignorerevsfile diff.orderfile format.signaturefile fsck.skiplist
		gpg.allowedsignersfile gpg.revocationfile`)
	gitURLSettings = strings.Fields(`remote.url remote.pushurl remote.lfsurl submodule.url lfs.url lfs.pushurl`)
	// Output is lost if one of these cannot start, and none changes what git records.
	gitViewers = strings.Fields(`core.pager pager.* interactive.difffilter`)
	// If one of these were left out, git would go on without it.
	gitCommands = strings.Fields(`alias.* filter.clean filter.smudge filter.process hook.command merge.driver`)
)

// setting returns what stands for one of the user's settings. Unless it is trusted,
// the workspace has a say in it.
func (c *gitCopy) setting(e git.Setting, trusted bool) []git.Setting {
	section, _, _ := strings.Cut(e.Section, ".")
	name := section + "." + e.Key
	if section == "filter" {
		c.noteFilter(e)
	}
	switch {
	case c.onlyChecks && !matchesAny(gitChecks, name):
		return nil
	case matchesAny(gitHostSettings, name) && !matchesAny(gitHTTPSettings, name):
		return nil
	case section == "url":
		return c.rewrite(e)
	case holdsCredential(e.Subsection):
		c.omit("git", name)
		return nil
	case name == "core.hookspath":
		return c.hooksPath(e)
	case name == "init.templatedir":
		return c.templates(e)
	case name == "user.signingkey":
		return c.signingKey(e)
	case matchesAny(gitFileSettings, name):
		return c.namedFile(e, trusted)
	case matchesAny(gitURLSettings, name) && strings.HasPrefix(e.Value, "http"):
		e.Value = withoutCredentials(e.Value)
	case matchesAny(gitViewers, name) && !isSwitch(e.Value) && !c.canStart(e.Value):
		return nil
	}
	known := slices.Contains(gitSections, section) || matchesAny(gitHTTPSettings, name)
	isSecret := holdsCredential(e.Value) || section != "alias" && namesCredential(e.Key)
	switch {
	case !isSecret && (known || isSwitch(e.Value)):
		return []git.Setting{e}
	case matchesAny(gitCommands, name):
		refusal := "echo " + shellQuote("writlet: "+e.Name()+" is withheld, as it seems to hold a credential")
		e.Value = refusal + " >&2; false"
		if section == "alias" {
			e.Value = "!" + e.Value
		}
		return []git.Setting{e}
	}
	c.omit("git", e.Name())
	return nil
}

// rewrite keeps a rewriting of URLs unless it leads to ssh, whose keys stay
// outside. The URL as it was written names the same repository.
func (c *gitCopy) rewrite(e git.Setting) []git.Setting {
	scheme, _, hasScheme := strings.Cut(e.Subsection, ":")
	if hasScheme && !slices.Contains([]string{"http", "https", "file"}, scheme) || holdsCredential(e.Value) {
		return nil
	}
	e.Subsection = withoutCredentials(e.Subsection)
	if holdsCredential(e.Subsection) {
		return nil
	}
	return []git.Setting{e}
}

// namedFile returns a setting that names a file, with a copy in that file's place.
func (c *gitCopy) namedFile(e git.Setting, trusted bool) []git.Setting {
	path := git.ExpandPath(e.Value, c.home, c.workTree())
	if e.Value == "" || isInRepository(e.Value) && e.Key != "excludesfile" {
		return []git.Setting{e}
	}
	text := ""
	if !c.onlyChecks || e.Key != "excludesfile" {
		text, _ = c.settingsText("git", path, trusted)
	}
	switch e.Key {
	case "excludesfile":
		text += "\n" // the sandbox adds lines
	case "attributesfile":
		if !git.IsTrue(os.Getenv("GIT_ATTR_NOSYSTEM")) {
			text = c.read("/etc/gitattributes") + "\n" + text
		}
	}
	e.Value = c.write(e.Key, text)
	return []git.Setting{e}
}

// isInRepository reports whether git takes a path from the top of each work tree.
func isInRepository(path string) bool { return !filepath.IsAbs(path) && !strings.HasPrefix(path, "~") }

// signingKey is kept only where it can be used. Otherwise git, which is still told
// to sign, refuses to commit.
func (c *gitCopy) signingKey(e git.Setting) []git.Setting {
	if path := git.ExpandPath(e.Value, c.home, c.workTree()); c.visible(path) {
		e.Value = path
		return []git.Setting{e}
	}
	hasKeys := slices.Contains(c.effects.Env, "SSH_AUTH_SOCK") || c.visible(c.folder("GNUPGHOME", ".gnupg"))
	if hasKeys && !holdsCredential(e.Value) {
		return []git.Setting{e}
	}
	return nil
}

// canStart reports whether commands can run the program that a shell line begins with.
func (c *gitCopy) canStart(line string) bool {
	words := strings.Fields(line)
	if len(words) == 0 {
		return true
	}
	if filepath.IsAbs(words[0]) {
		return c.effects.AnyProgram && c.visible(words[0])
	}
	return c.mayRun(words[0]) && slices.ContainsFunc(c.Program(words[0]), c.visible)
}

func (c *gitCopy) noteFilter(e git.Setting) {
	runs := slices.Contains([]string{"clean", "smudge", "process"}, e.Key) && e.Value != ""
	if runs && e.Subsection != "" && !holdsCredential(e.Subsection) && !slices.Contains(c.filters, e.Subsection) {
		c.filters = append(c.filters, e.Subsection)
	}
}

// requireFilters makes git fail where a filter does. It would otherwise record the
// file as it is, and a filter's program may well not be granted.
func (c *gitCopy) requireFilters() []git.Setting {
	var all []git.Setting
	for _, name := range c.filters {
		all = append(all, git.Setting{Section: "filter", Subsection: name, Key: "required", Value: "true"})
	}
	return all
}

// filterDefaults gives each filter both directions, which a required one must have.
func (c *gitCopy) filterDefaults() []git.Setting {
	var all []git.Setting
	for _, name := range c.filters {
		for _, key := range []string{"clean", "smudge"} {
			all = append(all, git.Setting{Section: "filter", Subsection: name, Key: key, Value: "cat"})
		}
	}
	return all
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
