package exectool

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox"
)

// hidden returns the denied folders that the mounts hold, and if withFiles is set the
// denied files too. A folder's listing is not supervised, so only a cover hides its names.
//
// It looks only where a rule leads. The default rules of any depth are for files, and
// would have it walk every grant, so they are left out.
func (a *access) hidden(mounts []sandbox.Mount, withFiles bool) (names []string, err error) {
	rules := slices.Concat(a.read.Exceptions(), a.toolchains.Exceptions())
	rules = slices.DeleteFunc(rules, func(e capability.Exception) bool {
		return e.Origin == capability.FromDefaults && !strings.Contains(e.Pattern, "/")
	})
	rest, err := capability.NewPathSet([]string{"/"}, rules...)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	var visit func(name string, isDir bool)
	visit = func(name string, isDir bool) {
		switch {
		case seen[name]:
		case !a.canRead(name, isDir) && (isDir && a.read.Covers(name) == capability.None || !isDir && withFiles):
			names = append(names, name)
		case isDir && rest.Covers(name) == capability.Partial:
			entries, _ := os.ReadDir(name) // commands could not list it either
			for _, entry := range entries {
				if entry.IsDir() || withFiles && entry.Type().IsRegular() {
					visit(path.Join(name, entry.Name()), entry.IsDir())
				}
			}
		}
	}
	for _, m := range mounts {
		visit(m.Path, isHostFolder(m.Path))
		seen[m.Path] = true
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
