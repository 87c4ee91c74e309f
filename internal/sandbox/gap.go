package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// A Gap is something that a space cannot enforce, for want of a supervisor or of namespaces.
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

// An Exposure is what decides the gaps of a plan, besides the machine.
type Exposure struct {
	// Why completes the refusal for gaps that are not in Accept.
	Why    string
	Accept []string

	// Hidden says that a denied path could lie in a mount, and ReadOnly that a read-only
	// one could lie in a writable mount.
	Hidden, ReadOnly bool
	// Online says that commands will be given Ports, and Direct that not all of
	// those are the proxy's.
	Online, Direct bool
}

// HasNetwork reports whether commands can connect to anything, a proxy included.
func (p *Plan) HasNetwork() bool {
	return p.Basic == nil || p.Rules != nil || p.Exposure.Online || slices.Contains(p.Exposure.Accept, gapNetwork)
}

// A situation is all that decides which gaps a space has.
type situation struct {
	Exposure
	abi                  int
	shared, unsupervised bool // it has no namespaces; it has no rules
	showsTmp, boundTmp   bool
}

// withNeither is for a gap that namespaces or a supervisor would each close.
func withNeither(n func(situation) need) func(situation) need {
	return func(s situation) need {
		if s.shared && s.unsupervised {
			return n(s)
		}
		return absentGap
	}
}

func always(n need) func(situation) need { return func(situation) need { return n } }

var gaps = []struct {
	name, consequence, without string
	need                       func(situation) need
}{
	{gapMetadata, "commands can look up and watch any path, " +
		"and change the mode, times and attributes of any file of the user's", "",
		withNeither(always(requiredGap))},
	{gapProcesses, "commands can see the host's processes, their arguments and connections, " +
		"and lower the priority of the user's", "",
		withNeither(always(requiredGap))},
	{gapOrphans, "a process that sets out to evade Writlet's helpers, or whose helpers are killed, " +
		"can outlive its command; it stays confined", "",
		withNeither(always(requiredGap))},
	{gapSignals, "commands can signal and kill the user's other processes", "",
		withNeither(func(s situation) need { return required(s.abi < kernel.ABIScopes) })},
	{gapHidden, "commands can read denied paths, such as .env, inside a grant, and change them inside a write grant",
		"",
		func(s situation) need { return required(s.unsupervised && s.Hidden) }},
	{gapReadOnly, "commands can change read-only paths, such as git's hooks and config or the policy, " +
		"inside a write grant", "",
		func(s situation) need { return required(s.unsupervised && s.ReadOnly) }},
	{gapTmp, "a grant covers the host's temporary folder, and so the private folders of other tokens", "",
		withNeither(func(s situation) need { return required(s.showsTmp) })},
	{gapTmpSize, "the private temporary folder and home are on disk, with no limit on their size", "",
		func(s situation) need { return required(s.shared && s.boundTmp) }},
	{gapHosts, "commands can pass the proxy by, to any host, on the proxy's port number or a granted loopback port's, " +
		"and can accept connections; other programs on this machine can use the proxy, secrets included", "",
		withNeither(func(s situation) need { return required(s.Online) })},
	{gapLoopback, "commands reach granted loopback ports directly: " +
		"with no log, no budget, no secrets and no rule on methods or paths", "",
		withNeither(func(s situation) need { return required(s.Direct) })},
	{gapNetwork, "commands share the host's network: they can reach any address, loopback included, without the proxy",
		"a test that starts its own server",
		withNeither(func(s situation) need { return max(optionalGap, required(s.Online && s.abi < kernel.ABITCP)) })},
	{gapSockets, "commands can reach the host's Unix sockets, and through Docker's or the desktop's can leave the sandbox",
		"Unix sockets other than pairs",
		func(s situation) need { return min(optionalGap, required(s.unsupervised && s.abi < kernel.ABISockets)) }},
	{gapShm, "commands can read and change the user's files in the host's /dev/shm", "Python's multiprocessing",
		withNeither(always(optionalGap))},
	{gapTerminals, "commands can read and write the user's other terminals",
		"a program that makes a terminal of its own",
		withNeither(always(optionalGap))},
}

// gaps returns those that apply. Only the optional ones have Without set.
func (s situation) gaps() (list []Gap) {
	for _, g := range gaps {
		switch g.need(s) {
		case requiredGap:
			list = append(list, Gap{Name: g.name, Consequence: g.consequence})
		case optionalGap:
			list = append(list, Gap{g.name, g.consequence, g.without})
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

// PossibleGaps returns every gap that some token has in a space of this kind.
func (p *Plan) PossibleGaps(abi int) []Gap {
	worst := Exposure{Hidden: true, ReadOnly: true, Online: true, Direct: true}
	return situation{worst, abi, p.Basic != nil, p.Rules == nil, true, true}.gaps()
}

// CheckGaps returns an error if a name is not that of a gap.
func CheckGaps(names []string) error {
	var known []string
	for _, g := range gaps {
		known = append(known, g.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%.40q is not a gap; each is accepted by its own name: %s",
				name, strings.Join(known, ", "))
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
	fmt.Fprintf(&b, "the full sandbox is not available: %s. With this token it has gaps:\n", e.why)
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
