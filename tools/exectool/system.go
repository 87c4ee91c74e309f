package exectool

import (
	"cmp"
	"fmt"
	"os"
	osuser "os/user"
	"path"
	"strconv"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/egress"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/toolchain"
)

// replacedFolder, in the private home, holds what commands read in place of the system's files.
const replacedFolder = ".writlet-system"

// replace has commands read text where they open the host's file. That takes a supervisor.
// A file that they may change is left as it is, or an edit would save the text.
func (s *confinement) replace(plan *sandbox.Plan, file, text string) {
	if plan.Rules == nil || s.write.Contains(realPath("", file), false) {
		return
	}
	if plan.Rules.Replaced == nil {
		plan.Rules.Replaced = map[string]string{}
	}
	name := path.Join(replacedFolder, file)
	plan.HomeFiles[name] = []byte(text)
	plan.Rules.Replaced[file] = path.Join(s.basic.Home(), name)
}

// readable returns the real path and the text of a file, or "" if commands cannot read it.
func (a *access) readable(file string) (resolved, text string) {
	resolved = realPath("", file)
	if a.canRead(resolved, false) {
		text, _ = disk.ReadFile(resolved) // an absent one is left so
	}
	return resolved, text
}

// provide completes a plan with what toolchains want besides their files and variables.
func (s *confinement) provide(plan *sandbox.Plan, setup toolchain.Setup) {
	for file, text := range setup.Replaced {
		s.replace(plan, file, text)
	}
	s.nameUser(plan)
	if plan.Rules != nil && s.cache != nil && setup.GoCache != nil {
		plan.Rules.Supplied = path.Join(s.cacheAt(), toolchain.GoCacheDir)
		cache := s.cache.data()
		s.supply = func(name string) bool { return setup.GoCache.Supply(cache, name, s.canReadSource) == nil }
	}
}

func (a *access) canReadSource(name string) bool { return a.canRead(name, false) }

// trust has commands trust the proxy's authority, wherever their programs look for one.
func (s *confinement) trust(plan *sandbox.Plan, network egress.Setup) {
	if network.Bundle == nil {
		return
	}
	plan.HomeFiles[bundleFile] = network.Bundle
	for _, file := range egress.SystemBundles() {
		if file, roots := s.readable(file); roots != "" {
			s.replace(plan, file, withLine(roots, string(network.Authority)))
		}
	}
}

// nameUser adds the user and the group to their files, if they come from a directory
// service, which commands cannot reach, or from nowhere, as in a container.
func (s *confinement) nameUser(plan *sandbox.Plan) {
	uid, gid := strconv.Itoa(os.Getuid()), strconv.Itoa(os.Getgid())
	if file, users := s.readable("/etc/passwd"); users != "" && !listsID(users, uid) {
		name := os.Getenv("USER")
		if u, err := osuser.LookupId(uid); err == nil {
			name = u.Username
		}
		home := cmp.Or(asField(s.home.path), "/")
		entry := fmt.Sprintf("%s:x:%s:%s::%s:/bin/sh\n", unusedName(users, name, "user"+uid), uid, gid, home)
		s.replace(plan, file, withLine(users, entry))
	}
	if file, groups := s.readable("/etc/group"); groups != "" && !listsID(groups, gid) {
		name := ""
		if g, err := osuser.LookupGroupId(gid); err == nil {
			name = g.Name
		}
		s.replace(plan, file, withLine(groups, unusedName(groups, name, "group"+gid)+":x:"+gid+":\n"))
	}
}

func listsID(table, id string) bool {
	for line := range strings.Lines(table) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == id {
			return true
		}
	}
	return false
}

// unusedName returns name, unless it is another's or cannot stand in the table.
func unusedName(table, name, otherwise string) string {
	if asField(name) == "" || strings.Contains("\n"+table, "\n"+name+":") {
		return otherwise
	}
	return name
}

func asField(text string) string {
	if strings.ContainsAny(text, ":\n") {
		return ""
	}
	return text
}

func withLine(text, line string) string { return strings.TrimSuffix(text, "\n") + "\n" + line }

// cacheAt returns where commands find their caches.
func (s *confinement) cacheAt() string {
	switch {
	case s.cache == nil:
		return s.basic.Home() + "/.cache"
	case s.basic != nil:
		return s.cache.data()
	}
	return sandbox.Caches
}

// moveMounts shows toolchains' folders at other paths, as [toolchain.Setup] asks.
func moveMounts(plan *sandbox.Plan, moved map[string]string) {
	for i, m := range plan.Mounts {
		if to := moved[m.Path]; to != "" {
			plan.Mounts[i] = sandbox.Mount{Path: to, Source: m.Path, IsOwn: true, Fixed: true}
		}
	}
}
