package exectool

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/tools"
)

const (
	maxDenials    = 8
	maxComplaints = 200 // lines looked into, each of which costs system calls
	maxLine       = 8 << 10
)

// A symptom is how the sandbox's refusal looks to a program.
type symptom int

const (
	looksMissing   symptom = iota // it is not mounted
	looksForbidden                // it is covered, or Landlock refused
)

// patterns are compiled on the first failure, and not by every helper process.
var patterns = sync.OnceValue(func() (p struct {
	symptoms              [2]*regexp.Regexp
	quoted, verb, noShell *regexp.Regexp
}) {
	p.symptoms[looksMissing] = regexp.MustCompile(`(?i)no such file|ENOENT|not found|does not exist|can't cd|cannot open`)
	p.symptoms[looksForbidden] = regexp.MustCompile(`(?i)permission denied|EACCES|operation not permitted`)
	p.quoted = regexp.MustCompile("(?:^|\\W)(?:'([^']+)'|\"([^\"]+)\"|‘([^’]+)’|`([^`']+)')")
	p.verb = regexp.MustCompile(`^(?:cannot open|can't cd to|open|stat|lstat|fork/exec) (.+?)(?: \([^()]+\))?$`)
	p.noShell = regexp.MustCompile(`([^\s:]+): (?:command )?not found`)
	return p
})

// explain finds, in a failed command's output, the paths that it may not read. It is for
// what no supervisor sees: stat, chdir, and the listing of a folder.
func (r *run) explain(text string) []*capability.Denial {
	denials := r.explainEnvironments(text)
	complaints := 0
	for line := range strings.Lines(text) {
		s, ok := symptomOf(line)
		if !ok || len(line) > maxLine {
			continue
		}
		for _, d := range r.explainLine(strings.TrimSpace(line), s) {
			same := func(o *capability.Denial) bool { return o.Name == d.Name && o.Target == d.Target }
			if d != nil && len(denials) < maxDenials && !slices.ContainsFunc(denials, same) {
				denials = append(denials, d)
			}
		}
		if complaints++; complaints == maxComplaints {
			break
		}
	}
	return denials
}

func symptomOf(line string) (symptom, bool) {
	for _, s := range []symptom{looksForbidden, looksMissing} {
		if patterns().symptoms[s].MatchString(line) {
			return s, true
		}
	}
	return 0, false
}

func (r *run) explainLine(line string, s symptom) (denials []*capability.Denial) {
	if m := patterns().noShell.FindStringSubmatch(line); m != nil {
		return []*capability.Denial{r.explainProgram(m[1])}
	}
	for _, name := range r.pathsIn(line, s) {
		d := r.explainPath(name)
		if d == nil && s == looksForbidden && !r.sandbox.effects.AnyProgram {
			d = r.explainProgram(name)
		}
		denials = append(denials, d)
	}
	return denials
}

// pathsIn returns what an error message might be about: what it quotes, or else
// what comes just before the complaint, as in "cat: a b: Permission denied" and
// "open a: permission denied".
func (r *run) pathsIn(line string, s symptom) (names []string) {
	for _, m := range patterns().quoted.FindAllStringSubmatch(line, 4) {
		if name := strings.Join(m[1:], ""); !patterns().symptoms[s].MatchString(name) {
			names = append(names, name)
		}
	}
	if names != nil || !strings.Contains(line, ": ") || strings.HasPrefix(line, "code: ") {
		return names
	}
	fields := strings.Split(line, ": ")
	i := len(fields) - 1
	for i > 0 && !patterns().symptoms[s].MatchString(fields[i]) {
		i--
	}
	subject := fields[max(i-1, 0)]
	if i > 1 && strings.EqualFold(subject, "cannot open") { // tar's order
		subject = fields[i-2]
	}
	for _, text := range []string{subject, fields[i]} {
		if m := patterns().verb.FindStringSubmatch(text); m != nil {
			return m[1:]
		}
	}
	if at := strings.Index(subject, " /"); at >= 0 {
		subject = subject[at+1:]
	}
	// Only the file system can tell a name with spaces from other words.
	if _, exists := lookAt(absolute(r.dir, subject)); !exists && !filepath.IsAbs(subject) &&
		strings.Contains(subject, " ") {
		// As in "sed: can't read ../a", where the last word looks like a path.
		subject = subject[strings.LastIndex(subject, " ")+1:]
		if !strings.Contains(subject, "/") && !strings.HasPrefix(subject, ".") {
			return nil
		}
	}
	return []string{subject}
}

func lookAt(name string) (isDir, exists bool) {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir(), err == nil
}

// explainPath returns the denial for a read of name.
func (r *run) explainPath(name string) *capability.Denial {
	spelt, target := absolute(r.dir, name), realPath(r.dir, name)
	if granted, ok := r.sandbox.home.hostPath(spelt); ok {
		spelt, target = granted, realPath("", granted)
	}
	isDir, _ := lookAt(target)
	inside := r.sandbox.granted.Contains(target, isDir) || r.sandbox.toolchains.Contains(target, isDir)
	switch {
	case strings.ContainsAny(name, "\x00\n") || strings.Contains(name, "://"), !inside && !r.mayBeHosts(target):
		return nil
	case inside && spelt != target && r.sandbox.basic == nil && r.sandbox.lacksSymlinkTo(spelt):
		return &capability.Denial{
			Code: capability.CodeNotGranted, Name: capability.EffectRead.String(), Target: spelt,
			Rule: fmt.Sprintf("it goes through a symlink that commands are not shown; use its real path, %q", target),
		}
	case !inside && !r.sandbox.canRead(spelt, false):
		target, isDir = spelt, false // what lies outside the grants is not looked into
	}
	if r.sandbox.canRead(target, isDir) {
		return nil
	}
	return r.denial(capability.Effect{Kind: capability.EffectRead, Target: target, Dir: isDir})
}

// lacksSymlinkTo reports whether the way to name has a symlink that the sandbox does not.
func (s *confinement) lacksSymlinkTo(name string) bool {
	at, _ := disk.Resolve(name) // a broken way is not the sandbox's doing
	return slices.ContainsFunc(at.Symlinks, func(link disk.Symlink) bool {
		return s.outside.links[link.Path] == "" && !s.canRead(filepath.Dir(link.Path), true) && !s.isOwn(link.Path)
	})
}

// isOwn reports whether name is in a folder that every sandbox has its own of.
func (s *confinement) isOwn(name string) bool {
	holds := func(dir string) bool { return disk.Within(dir, name) }
	return s.isPrivate(name) || slices.ContainsFunc([]string{"/proc", "/dev", sandbox.Home, sandbox.Caches}, holds)
}

// nearGrant reports whether name shares a folder of /tmp with a grant, and so is
// not the command's own.
func (r *run) nearGrant(name string) bool {
	rest, inTmp := strings.CutPrefix(name, sandbox.Tmp+"/")
	first, _, _ := strings.Cut(rest, "/")
	return inTmp && r.sandbox.granted.Covers(sandbox.Tmp+"/"+first) != capability.None
}

// explainProgram returns the denial for a program that the host has and the
// command could not start.
func (r *run) explainProgram(name string) *capability.Denial {
	if strings.Contains(name, "/") {
		name = absolute(r.dir, name)
	}
	found, _ := exec.LookPath(name)
	if !filepath.IsAbs(found) {
		return nil
	}
	target := realPath("", found)
	if d := r.denial(capability.Effect{Kind: capability.EffectExec, Target: target}); d != nil ||
		r.sandbox.canRead(target, false) {
		return d
	}
	return r.denial(capability.Effect{Kind: capability.EffectRead, Target: target})
}

// explainLookup returns the denial behind a program or folder that the sandbox
// could not find or open.
func (r *run) explainLookup(e *sandbox.LookupError) *capability.Denial {
	if !e.IsDir {
		return r.explainProgram(e.Path)
	}
	if target := realPath("", e.Path); !r.sandbox.canRead(target, true) && !r.sandbox.isOwn(target) {
		return r.denial(capability.Effect{Kind: capability.EffectRead, Target: target, Dir: true})
	}
	return nil
}

// denial asks the guard about one effect. The end of the token explains nothing.
func (r *run) denial(e capability.Effect) *capability.Denial {
	err := r.guard.Check(r.latest, tools.Action{Effects: []tools.Effect{{Effect: e}}})
	if d, ok := errors.AsType[*capability.Denial](err); ok && d.Err == nil {
		r.completeDenial(d)
		return d
	}
	return nil
}
