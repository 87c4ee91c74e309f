package exectool

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop/guarded"
	"github.com/writlet/writlet/internal/toolchain"
)

// completeDenial has a hint ask for all that the command needs of its target, and not
// only for the first thing that it was refused.
func (r *run) completeDenial(d *capability.Denial) {
	switch {
	case d.Hint() == nil:
		return
	case d.Name == capability.EffectSocket.String():
		// One under a deny cannot be granted.
		if read := r.denial(capability.Effect{Kind: capability.EffectRead, Target: d.Target}); read != nil &&
			read.Missing != nil && read.Hint() == nil {
			d.Rule, d.Missing = read.Rule, nil
		}
	case d.Name == capability.EffectDelete.String() || slices.Contains(r.replaced, d.Target):
		r.askToReplace(d)
	case len(d.Missing.Read)+len(d.Missing.Programs) > 0:
		r.askToRun(d)
	}
	if r.unprotect == nil {
		r.unprotect = guarded.Unprotecting(r.cmd.ctx, r.workspace())
	}
	r.unprotect(d)
}

// askToRun completes the denial of an environment's Python, or of a program on PATH.
func (r *run) askToRun(d *capability.Denial) {
	host, held := toolchain.NewHost(r.workspace()), r.sandbox.effects
	isRead := len(d.Missing.Read) > 0
	if file := r.outside().find(d.Target); isRead && file != nil && file.Environment != "" {
		d.Rule += fmt.Sprintf("; it is the Python of %q", file.Environment)
		d.Missing.Read = slices.Clone(file.Needs)
		return
	}
	if r.sandbox.canRead(d.Target, false) {
		return
	}
	if name := host.ToolchainOf(d.Target); name != "" && !slices.Contains(held.Toolchains, name) {
		d.Rule += fmt.Sprintf("; it belongs to the toolchain %q", name)
		// A request has toolchains only along with programs.
		*d.Missing = capability.Request{AnyProgram: held.AnyProgram, Toolchains: []string{name}}
		if !held.AnyProgram {
			d.Missing.Programs = []string{d.Target}
		}
	} else if needs := host.Needs(d.Target); isRead && needs != nil {
		d.Missing.Read = needs
	}
}

// askToReplace completes the denial of something that the command meant to remove or replace.
// A grant of that alone would make it a mount point, which can be neither.
func (r *run) askToReplace(d *capability.Denial) {
	folder := filepath.Dir(d.Target)
	isDir := r.sandbox.canRead(folder, true) && isHostFolder(d.Target)
	isDeletion := d.Name == capability.EffectDelete.String()
	isWritable := slices.ContainsFunc(r.sandbox.write.Roots(), func(root string) bool {
		return isFolder(root) && disk.Within(disk.FromToken(root), folder)
	})
	d.Missing.Read, d.Missing.Edit = nil, nil
	switch {
	case isDir && isWritable:
		d.Missing.Write = []string{disk.FolderRoot(d.Target)}
	case isWritable, isDeletion && !isDir && r.sandbox.canRead(folder, true):
		d.Missing.Write = []string{d.Target}
	default:
		d.Rule += "; removing or replacing it takes a write grant of its folder"
		d.Missing.Write = []string{disk.FolderRoot(folder)}
		if home, _ := os.UserHomeDir(); disk.Within(folder, realPath("", home)) || folder == "/" {
			d.Missing = nil // too much to offer for one file
		}
	}
}

// explainMountPoint returns the denial for the removal of something that is granted alone.
func (r *run) explainMountPoint(e capability.Effect) *capability.Denial {
	if e.Kind != capability.EffectDelete {
		return nil
	}
	folder := capability.Effect{Kind: capability.EffectWrite, Target: filepath.Dir(e.Target), Dir: true}
	if r.denial(folder) == nil {
		return nil
	}
	d := &capability.Denial{
		Code: capability.CodeNotGranted, Name: e.Kind.String(), Target: e.Target,
		Rule: "it is granted alone", Missing: new(capability.Request),
	}
	r.completeDenial(d)
	return d
}

var replacePatterns = sync.OnceValue(func() (p struct{ complaint, inPlace *regexp.Regexp }) {
	p.complaint = regexp.MustCompile(
		`\b(?:rm|rmdir|unlink|mv): (?:cannot|can't|failed to) (?:remove|unlink|stat|move|rename) ['‘]([^'’\n]+)`)
	const word = `(?:'[^']*'|"[^"]*"|[^\s;|&<>'"])+`
	p.inPlace = regexp.MustCompile(
		`\b(?:sed|perl)(?: +` + word + `)*? +(?:-[Enprsuz0lw]*i|--in-place)\S*((?: +` + word + `)+)`)
	return p
})

// findReplaced returns the paths that a command seems to have meant to remove or replace. The
// usual programs look at one first, and give up before a supervisor can see what they want.
func (r *run) findReplaced(output string) (paths []string) {
	for _, m := range replacePatterns().complaint.FindAllStringSubmatch(output, maxComplaints) {
		paths = append(paths, absolute(r.dir, m[1]))
	}
	for _, m := range replacePatterns().inPlace.FindAllStringSubmatch(r.commandLine(), maxComplaints) {
		words := strings.Fields(m[1])
		for i, word := range words {
			if i == 0 || words[i-1] != "-f" { // which names a script
				paths = append(paths, absolute(r.dir, strings.Trim(word, `'"`)))
			}
		}
	}
	return paths
}

// commandLine is as a shell would be given it. A script among the arguments is a line of its own.
func (r *run) commandLine() string {
	words := slices.Clone(r.cmd.Args)
	for i, word := range words {
		if i > 0 && strings.HasPrefix(r.cmd.Args[i-1], "-") && strings.HasSuffix(r.cmd.Args[i-1], "c") {
			words[i] = "\n" + word + "\n"
		} else {
			words[i] = strings.NewReplacer(";", "_", "|", "_", "&", "_", "<", "_", ">", "_").Replace(word)
		}
	}
	return strings.Join(words, " ")
}
