package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// A Gap is something that the basic tier cannot enforce.
type Gap struct {
	// Name is short, and never changes.
	Name string `json:"name"`
	// Consequence says what a command can do once the gap is accepted.
	Consequence string `json:"consequence"`
	// Without is set for a gap that can be left closed, and says what then fails.
	Without string `json:"without,omitempty"`
}

// The names of the gaps.
const (
	gapMetadata  = "metadata"
	gapProcesses = "processes"
	gapOrphans   = "orphans"
	gapSignals   = "signals"
	gapHidden    = "hidden"
	gapReadOnly  = "readonly"
	gapTmp       = "tmp"
	gapTmpSize   = "tmp-size"
	gapHosts     = "hosts"
	gapLoopback  = "loopback"
	gapNetwork   = "network"
	gapSockets   = "sockets"
	gapShm       = "shm"
	gapTerminals = "terminals"
)

// A need says whether a space has a gap.
type need uint8

const (
	absentGap need = iota
	optionalGap
	requiredGap
)

func required(applies bool) need {
	if applies {
		return requiredGap
	}
	return absentGap
}

// A situation is all that decides which gaps a space has.
type situation struct {
	Basic
	abi                int
	showsTmp, boundTmp bool
}

func always(n need) func(situation) need { return func(situation) need { return n } }

var gaps = []struct {
	Gap
	need func(situation) need
}{
	{Gap{gapMetadata, "commands can look up and watch any path, and change the mode, times and attributes of any file of the user's", ""},
		always(requiredGap)},
	{Gap{gapProcesses, "commands can see the host's processes, their arguments and connections, and lower the priority of the user's", ""},
		always(requiredGap)},
	{Gap{gapOrphans, "a process that sets out to evade Writlet's helpers, or whose helpers are killed, can outlive its command; it stays confined", ""},
		always(requiredGap)},
	{Gap{gapSignals, "commands can signal and kill the user's other processes", ""},
		func(s situation) need { return required(s.abi < kernel.ABIScopes) }},
	{Gap{gapHidden, "commands can read and change denied paths, such as .env, inside a write grant", ""},
		func(s situation) need { return required(s.Hidden) }},
	{Gap{gapReadOnly, "commands can change read-only paths, such as git's hooks and config or the policy, inside a write grant", ""},
		func(s situation) need { return required(s.ReadOnly) }},
	{Gap{gapTmp, "a grant covers the host's temporary folder, and so the private folders of other tokens", ""},
		func(s situation) need { return required(s.showsTmp) }},
	{Gap{gapTmpSize, "the private temporary folder and home are on disk, with no limit on their size", ""},
		func(s situation) need { return required(s.boundTmp) }},
	{Gap{gapHosts, "commands can pass the proxy by, to any host, on the proxy's port number or a granted loopback port's, and can accept connections; " +
		"other programs on this machine can use the proxy, secrets included", ""},
		func(s situation) need { return required(s.Online) }},
	{Gap{gapLoopback, "commands reach granted loopback ports directly: with no log, no budget, no secrets and no rule on methods or paths", ""},
		func(s situation) need { return required(s.Direct) }},
	{Gap{gapNetwork, "commands share the host's network: they can reach any address, loopback included, without the proxy", "a test that starts its own server"},
		func(s situation) need { return max(optionalGap, required(s.Online && s.abi < kernel.ABITCP)) }},
	{Gap{gapSockets, "commands can reach the host's Unix sockets, and through Docker's or the desktop's can leave the sandbox", "Unix sockets other than pairs"},
		func(s situation) need { return min(optionalGap, required(s.abi < kernel.ABISockets)) }},
	{Gap{gapShm, "commands can read and change the user's files in the host's /dev/shm", "Python's multiprocessing"},
		always(optionalGap)},
	{Gap{gapTerminals, "commands can read and write the user's other terminals", "a program that makes a terminal of its own"},
		always(optionalGap)},
}

// gaps returns those that apply. Only the optional ones have Without set.
func (s situation) gaps() (list []Gap) {
	for _, g := range gaps {
		switch g.need(s) {
		case requiredGap:
			list = append(list, Gap{Name: g.Name, Consequence: g.Consequence})
		case optionalGap:
			list = append(list, g.Gap)
		case absentGap:
		}
	}
	return list
}

// open returns the names of the gaps that apply and are accepted, or a
// [*GapError] if that leaves out one that cannot be closed.
func (s situation) open() (names []string, err error) {
	var missing, closed []Gap
	for _, g := range s.gaps() {
		switch {
		case slices.Contains(s.Accept, g.Name):
			names = append(names, g.Name)
		case g.Without == "":
			missing = append(missing, g)
		default:
			closed = append(closed, g)
		}
	}
	if missing != nil {
		return nil, &GapError{Gaps: missing, Optional: closed, accepted: s.Accept, why: s.Why}
	}
	return names, nil
}

// GapsAt returns every gap that some token has with this version of Landlock.
func GapsAt(abi int) []Gap {
	s := situation{Basic{Hidden: true, ReadOnly: true, Online: true, Direct: true}, abi, true, true}
	return s.gaps()
}

// CheckGaps returns an error if a name is not that of a gap.
func CheckGaps(names []string) error {
	var known []string
	for _, g := range gaps {
		known = append(known, g.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%.40q is not a gap; each is accepted by its own name: %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// A GapError refuses a token that this machine can enforce only in part. It
// matches [ErrUnavailable].
type GapError struct {
	// Gaps have to be accepted. Optional ones stay closed unless they are.
	Gaps, Optional []Gap

	accepted []string
	why      string
}

// Error gives each gap's consequence, and the flag that accepts them.
func (e *GapError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "only the basic sandbox is available: %s. With this token it has gaps:\n", e.why)
	names := slices.Clone(e.accepted)
	for _, g := range e.Gaps {
		fmt.Fprintf(&b, "  %s: %s\n", g.Name, g.Consequence)
		names = append(names, g.Name)
	}
	fmt.Fprintf(&b, "To run with them: --accept %s\n", strings.Join(names, ","))
	for _, g := range e.Optional {
		fmt.Fprintf(&b, "For %s, add %s: %s\n", g.Without, g.Name, g.Consequence)
	}
	return b.String() + `"writlet doctor" says how to get the full sandbox`
}

// Unwrap returns [ErrUnavailable].
func (e *GapError) Unwrap() error { return ErrUnavailable }
