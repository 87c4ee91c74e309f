package capability

import (
	"errors"
	"math/big"
	"slices"
	"strings"
	"sync"

	"github.com/writlet/writlet/internal/defaults"
)

// A shorthand names defaults that a path set has, which would take kilobytes to spell out.
// Each mask has a bit for each place in a list that never changes, in hex.
type shorthand struct {
	Version int `json:"v"`
	// Anywhere is of the protections that hold at any depth.
	Anywhere string `json:"anywhere,omitempty"`
	// InHome is of those in the home folder, which Home gives as a pattern.
	InHome string `json:"in_home,omitempty"`
	Home   string `json:"home,omitempty"`
	// System is of roots: each of the system's paths as a file, and then as a folder.
	System string `json:"system,omitempty"`
}

const (
	defaultsVersion = 1
	// maxHome is small, since each protection in the home has a copy.
	maxHome = 256
)

type defaultLists struct {
	anywhere       []*exception
	inHome, system []string
}

var listedDefaults = sync.OnceValue(func() (l defaultLists) {
	add := func(prefix string, rules []defaults.Rule) {
		for _, r := range rules {
			e, err := compileException(Exception{"/", prefix + r.Pattern, r.Unless, Facts(r.Yields), FromDefaults})
			if err != nil {
				panic(err) // the list is a constant
			}
			l.anywhere = append(l.anywhere, e)
		}
	}
	add("", defaults.DeniedAnywhere)
	add(defaults.InGit, defaults.ReadOnlyInGit)
	add("", defaults.ReadOnlyAnywhere)
	l.inHome = slices.Concat(defaults.DeniedInHome, defaults.ReadOnlyInHome)
	for _, path := range defaults.SystemPaths {
		l.system = append(l.system, path, path+"/")
	}
	return l
})

func (e Exception) equal(o Exception) bool {
	return e.Base == o.Base && e.Pattern == o.Pattern && slices.Equal(e.Unless, o.Unless) && e.Yields == o.Yields &&
		e.Origin == o.Origin
}

func inHome(home, name string) Exception {
	return Exception{Base: "/", Pattern: home + "/" + name, Origin: FromDefaults}
}

// abbreviated moves what it can of a path set into a shorthand. A default that
// has been changed, as by unprotect, stays spelt out.
func abbreviated(e encoded, hasSystem bool) encoded {
	lists := listedDefaults()
	s := shorthand{Version: defaultsVersion}
	s.Anywhere = takeListed(&e.Exceptions, func(x Exception) int {
		return slices.IndexFunc(lists.anywhere, func(listed *exception) bool { return listed.equal(x) })
	})
	s.InHome = takeListed(&e.Exceptions, func(x Exception) int {
		return slices.IndexFunc(lists.inHome, func(name string) bool {
			home, ok := strings.CutSuffix(x.Pattern, "/"+name)
			fits := ok && home != "" && len(home) <= maxHome && (s.Home == "" || s.Home == home)
			if !fits || !x.equal(inHome(home, name)) {
				return false
			}
			s.Home = home
			return true
		})
	})
	if hasSystem {
		s.System = takeListed(&e.Roots, func(root string) int { return slices.Index(lists.system, root) })
	}
	if s.Anywhere+s.InHome+s.System != "" {
		e.Defaults = s
	}
	return e
}

// takeListed removes the items that have a place in a list, and returns the mask of those places.
func takeListed[T any](items *[]T, place func(T) int) string {
	var mask big.Int
	*items = slices.DeleteFunc(*items, func(item T) bool {
		i := place(item)
		if i >= 0 {
			mask.SetBit(&mask, i, 1)
		}
		return i >= 0
	})
	return strings.TrimPrefix(mask.Text(16), "0")
}

var errMask = errors.New(`"defaults" has a mask that is not hex, or that names what is not listed`)

// listed returns the items of a list that a mask names.
func listed[T any](list []T, text string) (items []T, err error) {
	var mask big.Int
	if len(text) > len(list) || strings.Trim(text, "0123456789abcdef") != "" {
		return nil, errMask
	}
	if _, ok := mask.SetString("0"+text, 16); !ok || mask.BitLen() > len(list) {
		return nil, errMask
	}
	for i, item := range list {
		if mask.Bit(i) == 1 {
			items = append(items, item)
		}
	}
	return items, nil
}

func (s shorthand) expand() (roots []string, exceptions []*exception, err error) {
	if s.Version == 0 {
		return nil, nil, nil
	}
	lists := listedDefaults()
	if exceptions, err = listed(lists.anywhere, s.Anywhere); err != nil {
		return nil, nil, err
	}
	names, err := listed(lists.inHome, s.InHome)
	if err != nil {
		return nil, nil, err
	}
	if (names == nil) != (s.Home == "") || len(s.Home) > maxHome {
		return nil, nil, errors.New(`in "defaults", "in_home" goes with a "home" of up to 256 bytes`)
	}
	for _, name := range names {
		e, err := compileException(inHome(s.Home, name))
		if err != nil {
			return nil, nil, err
		}
		exceptions = append(exceptions, e)
	}
	roots, err = listed(lists.system, s.System)
	return roots, exceptions, err
}
