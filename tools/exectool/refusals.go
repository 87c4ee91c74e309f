package exectool

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"github.com/writlet/writlet/tools"
)

// maxLogged bounds the causes of refusal that one command adds to the log.
const maxLogged = 64

// refusals logs what the supervisor refused, once for each cause, and returns the first
// few. text is the command's output.
func (r *run) refusals(exit sandbox.Exit, text string) []*capability.Denial {
	refused := slices.DeleteFunc(slices.Clone(exit.Refused), func(f supervisor.Refusal) bool {
		return exit.Code == 0 && isRoutine(f.Effect)
	})
	text += "\n" + strings.Join(r.cmd.Args[1:], "\n")
	for _, e := range exit.Missed {
		if e.Kind == capability.EffectSocket {
			if socket, ok := r.neededSocket(e.Target, text, exit.Code); ok {
				refused = append(refused, supervisor.Refusal{Effect: capability.Effect{Kind: e.Kind, Target: socket}})
			}
		} else if r.isNamed(e.Target, text) && r.mayBeHosts(e.Target) && !r.isGrantedByRealPath(e) {
			refused = append(refused, supervisor.Refusal{Effect: e})
		}
	}
	var denials []*capability.Denial
	causes, more := map[string]bool{}, exit.RefusedMore
	for _, f := range refused {
		d := r.explainRefusal(f, text)
		if d == nil || causes[causeOf(d)] {
			continue
		}
		if len(causes) == maxLogged {
			more = true
			break
		}
		causes[causeOf(d)] = true
		// Which returns d.
		_ = r.guard.Refuse(r.op.Context(), tools.Action{Effects: []tools.Effect{{Effect: f.Effect}}}, d)
		denials = append(denials, d)
	}
	if more { // the result's own record reports a log that fails
		_ = r.guard.Note(r.op.Context(), "refusals.incomplete", "the command was refused more than is logged")
	}
	return denials[:min(len(denials), maxDenials)]
}

// causeOf is the same for denials that one grant, or none, would lift.
func causeOf(d *capability.Denial) string {
	if d.Missing != nil {
		return d.Missing.String()
	}
	return d.Name + d.Rule
}

// withNew adds the denials whose causes are not there yet.
func withNew(denials, more []*capability.Denial) []*capability.Denial {
	for _, d := range more {
		same := func(o *capability.Denial) bool { return o.Target == d.Target || causeOf(o) == causeOf(d) }
		if !slices.ContainsFunc(denials, same) {
			denials = append(denials, d)
		}
	}
	return denials
}

// isRoutine reports whether e only keeps a cache, which programs do without.
func isRoutine(e capability.Effect) bool {
	isCache := strings.Contains(e.Target+"/", "/__pycache__/") || strings.HasSuffix(e.Target, "/index.lock")
	return e.Kind == capability.EffectWrite && isCache
}

// isNamed reports whether text has a path, as a person or a program would spell it. Programs
// look for many settings outside the grants, and mention only those that they need.
func (r *run) isNamed(target, text string) bool {
	spellings := []string{target}
	if relative, err := filepath.Rel(r.dir, target); err == nil {
		spellings = append(spellings, "../"+strings.ReplaceAll(relative, "../", ""))
	}
	return slices.ContainsFunc(spellings, func(name string) bool {
		_, after, found := strings.Cut(text+"\n", name)
		return found && strings.ContainsRune(" \t\r\n:;,|&)>'\"`’", []rune(after[:min(len(after), utf8.UTFMax)])[0])
	})
}

// isGrantedByRealPath reports whether only a symlink was missing, which no grant would bring.
func (r *run) isGrantedByRealPath(e capability.Effect) bool {
	target := realPath("", e.Target)
	return target != e.Target && r.sandbox.canRead(target, isHostFolder(target))
}

// neededSocket returns the host's socket that a command did not find, unless it tried that as all programs do.
func (r *run) neededSocket(name, text string, status int) (socket string, ok bool) {
	socket = realPath("", name)
	info, err := os.Lstat(socket)
	isRoutine := status == 0 || socket == realPath("", "/dev/log") || strings.Contains(socket, "/nscd/") ||
		strings.HasPrefix(socket, "/run/systemd/")
	return socket, err == nil && info.Mode().Type() == os.ModeSocket && (!isRoutine || r.isNamed(name, text))
}

// mayBeHosts reports whether a path that a command did not find may be one of the host's.
// Outside the folders that the sandbox has its own of, it does not tell whether it is there.
func (r *run) mayBeHosts(name string) bool {
	if !r.sandbox.isInPrivate(name) {
		return !r.sandbox.isOwn(name)
	}
	_, exists := lookAt(name)
	return exists || r.nearGrant(name)
}

// isInPrivate reports whether name is beneath a private folder that covers one of the host's.
func (s *confinement) isInPrivate(name string) bool {
	return s.basic == nil && (sandbox.IsPrivate(name) || s.home.coversHosts && disk.Within(s.home.path, name))
}

// explainRefusal returns a refusal in the token's terms.
func (r *run) explainRefusal(f supervisor.Refusal, text string) *capability.Denial {
	d := r.denial(f.Effect)
	switch {
	case d == nil && f.Rule != "":
		return &capability.Denial{Name: f.Kind.String(), Target: f.Target, Rule: f.Rule}
	case d == nil:
		return r.explainMountPoint(f.Effect)
	case d.Missing == nil || len(d.Missing.Write)+len(d.Missing.Edit) == 0:
		return d
	}
	if len(d.Missing.Unprotect) > 0 || f.Kind == capability.EffectDelete {
		return d
	}
	switch _, exists := lookAt(f.Target); {
	case !exists && !f.Dir: // it may have another name next time, as a temporary one has
		d.Missing.Edit, d.Missing.Write = nil, []string{disk.FolderRoot(filepath.Dir(f.Target))}
	case !exists:
		d.Missing.Edit, d.Missing.Write = nil, []string{disk.FolderRoot(f.Target)}
	case f.Dir && f.Kind == capability.EffectWrite && !r.sandbox.canRead(f.Target, true):
		// It made a folder that the host has, on its way to another, as "mkdir -p" does.
		d.Missing = nil
		if deeper := regexp.MustCompile(regexp.QuoteMeta(f.Target) + `/[^\s'"’;|&)]+`).FindString(text); deeper != "" {
			d.Missing = new(capability.Write(disk.FolderRoot(filepath.Clean(deeper))))
		}
	}
	return d
}

// What git and package managers say when they find nothing above them.
var lacksRoot = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)not a git repository|cannot find (module|package)|workspace root|go\.work|Cargo\.toml`)
})

// widerWorkspace returns a hint for a failed command that needed more of the repository which its workspace is in.
func (r *run) widerWorkspace(text string, denials []*capability.Denial) string {
	top := repositoryOf(r.workspace(), "")
	isInside := func(d *capability.Denial) bool { return disk.Within(top, d.Target) }
	if top == "" || r.sandbox.canRead(top, true) || !lacksRoot().MatchString(text) && !slices.ContainsFunc(denials, isInside) {
		return ""
	}
	inner, _ := filepath.Rel(top, r.dir) // both are absolute
	return fmt.Sprintf("the rest of the repository is outside the workspace; to include it, give -C %q --dir %q", top, inner)
}
