package fileop

import (
	"regexp"
	"strings"
	"sync"
)

var windowsAlias = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join([]string{
		`[:<>"|?*\x00-\x1f]`, // streams, and wildcards
		`[. ]$`,              // dropped when the file is opened
		`^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)`,
		`^[^.]{0,6}~[0-9]+(\.[^.]{0,3})?$`, // the 8.3 form of a long name
	}, "|"))
})

// isWindowsAlias reports whether Windows might open something by this name that
// the token's rules know by another.
func isWindowsAlias(name string) bool { return windowsAlias().MatchString(name) }
