package exectool

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/toolchain"
)

// outside is what the workspace depends on and the token does not grant. Each such
// file is masked, since some tools delete what depends on a file that is absent.
type outside struct {
	environments []string // the folders that were looked at for a virtual environment
	files        []toolchain.Outside
	links        map[string]string
}

func (a *access) findOutside(workspace string, environments []string) outside {
	files, links := toolchain.NewHost(workspace).Outside(a.effects, environments)
	return outside{environments, files, links}
}

func (o *outside) addTo(plan *sandbox.Plan) {
	maps.Copy(plan.Links, o.links)
	o.links = plan.Links // a new environment may go through any of them
	for _, file := range o.files {
		if _, tracked := plan.Masks[file.Path]; !tracked {
			plan.Masks[file.Path] = sandbox.Mask{}
		}
	}
}

// covers reports whether a sandbox that was built for o will do for another.
func (o *outside) covers(other outside) bool {
	for name, target := range other.links {
		if o.links[name] != target {
			return false
		}
	}
	return !slices.ContainsFunc(other.files, func(file toolchain.Outside) bool { return o.find(file.Path) == nil })
}

func (o *outside) find(name string) *toolchain.Outside {
	if i := slices.IndexFunc(o.files, func(file toolchain.Outside) bool { return file.Path == name }); i >= 0 {
		return &o.files[i]
	}
	return nil
}

func (o *outside) leadsThrough(dir string) bool {
	return slices.ContainsFunc(o.files, func(file toolchain.Outside) bool { return disk.Within(dir, file.Path) })
}

// outside looks again, since the basic tier has no masks to keep up to date.
func (r *run) outside() *outside {
	return new(r.sandbox.findOutside(r.workspace(), r.sandbox.outside.environments))
}

// explainEnvironments returns the denials for the environments whose Python a failed
// command names. Their tools put the name and the complaint on separate lines.
func (r *run) explainEnvironments(text string) []*capability.Denial {
	var denials []*capability.Denial
	for _, file := range r.outside().files {
		if file.Environment == "" || !strings.Contains(text, filepath.Base(file.Environment)+"/bin/") {
			continue
		}
		named := func(d *capability.Denial) bool { return d.Target == file.Path }
		d := r.denial(capability.Effect{Kind: capability.EffectRead, Target: file.Path})
		if d != nil && patterns().symptoms[looksForbidden].MatchString(text) && !slices.ContainsFunc(denials, named) {
			denials = append(denials, d)
		}
	}
	return denials
}
