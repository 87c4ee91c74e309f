package exectool

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/egress"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/tools"
)

// These variables can make Writlet use less of the kernel. Neither accepts a gap.
const (
	tierVariable = sandbox.TierVariable
	abiVariable  = "WRITLET_LANDLOCK_ABI"
)

// A Gap is something that the sandbox cannot enforce on a machine that cannot supervise
// commands. Its Name goes in [Config.Accept], and its Consequence says what
// commands can then do. If Without is set, the gap stays closed unless it is
// accepted, and Without says what fails meanwhile.
type Gap = sandbox.Gap

// A GapError refuses a command until its Gaps are accepted. It matches
// [ErrUnavailable].
type GapError = sandbox.GapError

// Validate returns an error if Accept names something that is not a gap.
// Commands fail with the same error.
func (c Config) Validate() error { return sandbox.CheckGaps(c.Accept) }

// A tier is how much of the kernel a confinement uses.
type tier struct {
	basic        *sandbox.Basic // nil with namespaces
	unsupervised bool
	maxABI       int
	exposure     sandbox.Exposure
}

func (t tier) name() Tier {
	switch {
	case t.unsupervised:
		return TierKernel
	case t.basic != nil:
		return TierBasic
	}
	return TierFull
}

// isBare reports whether commands have neither namespaces nor a supervisor.
func (t tier) isBare() bool { return t.basic != nil && t.unsupervised }

// inBestTier calls try for the full tier, and again without whatever the machine lacks.
func inBestTier[T any](accept []string, try func(tier) (T, error)) (result T, err error) {
	t := tier{exposure: sandbox.Exposure{Accept: accept}}
	if text := os.Getenv(abiVariable); text != "" {
		if t.maxABI, err = strconv.Atoi(text); err != nil || t.maxABI < 1 {
			return result, fmt.Errorf("%s is %.40q; set it to a Landlock version, such as 4, or unset it",
				abiVariable, text)
		}
	}
	var lacks []string
	var isBasic bool
	if asked := os.Getenv(tierVariable); asked != "" {
		names := strings.Split(asked, ",")
		isBasic, t.unsupervised = slices.Contains(names, string(TierBasic)), slices.Contains(names, string(TierKernel))
		if slices.ContainsFunc(names, func(name string) bool {
			return Tier(name) != TierBasic && Tier(name) != TierKernel
		}) {
			return result, fmt.Errorf("%s is %.40q; set it to basic, kernel or basic,kernel, or unset it",
				tierVariable, asked)
		}
		lacks = append(lacks, tierVariable+" asks for less")
	}
	for {
		if isBasic {
			if t.basic, err = sandbox.NewBasic(); err != nil {
				return result, err
			}
		}
		t.exposure.Why = strings.Join(lacks, "; ")
		switch result, err = try(t); {
		case !isBasic && errors.Is(err, sandbox.ErrNoNamespaces):
			isBasic = true
		case !t.unsupervised && errors.Is(err, sandbox.ErrNoSupervisor):
			t.unsupervised = true
		default:
			return result, err
		}
		lacks = append(lacks, err.Error())
	}
}

func (r *Runner) newConfinement(ctx context.Context) (*confinement, error) {
	if err := errors.Join(sandbox.Supported(), r.config.Validate()); err != nil {
		return nil, err
	}
	return inBestTier(r.config.Accept, func(t tier) (*confinement, error) {
		s, err := r.buildConfinement(ctx, t)
		if err == nil && t.isBare() {
			if err = r.checkReserved(ctx, s.access); err != nil {
				s.release()
				return nil, err
			}
		}
		return s, err
	})
}

// expose tells a sandbox with no supervisor what decides its gaps. Without namespaces too,
// it cannot forward a port, since the server itself holds it: commands get the port instead.
func (s *confinement) expose(plan *sandbox.Plan, network *egress.Setup) error {
	if s.basic != nil {
		for _, at := range network.Forwards {
			s.ports = append(s.ports, at.Port())
		}
		network.Forwards = nil
	}
	e := &plan.Exposure
	e.Online, e.Direct = len(s.effects.Net) > 0, len(s.ports) > 0
	frozen, err := capability.NewPathSet([]string{"/"}, without(s.write.Exceptions(), s.read.Exceptions())...)
	if err != nil {
		return err
	}
	isPartial := func(set capability.PathSet) func(string) bool {
		return func(root string) bool {
			return isFolder(root) && set.Covers(disk.FromToken(root)) == capability.Partial
		}
	}
	e.Hidden = slices.ContainsFunc(s.read.Roots(), isPartial(s.read))
	e.ReadOnly = slices.ContainsFunc(s.write.Roots(), isPartial(frozen))
	return nil
}

// checkReserved refuses a write grant that holds what is hidden from every token.
// No gap allows that: with the issuer's key, a command could grant itself anything.
func (r *Runner) checkReserved(ctx context.Context, a *access) error {
	own := tools.GrantFrom(ctx).Scope().Effects().Read.Exceptions()
	for _, e := range a.read.Exceptions() {
		dir := strings.TrimSuffix(e.Base, "/") + "/"
		name := dir + unescape.Replace(strings.TrimPrefix(e.Pattern, "/"))
		i := slices.IndexFunc(a.write.Roots(), func(root string) bool { return strings.HasPrefix(dir, root) })
		// The token may have the same exception, and then only the guard can tell.
		if i >= 0 && (len(without([]capability.Exception{e}, own)) > 0 || r.isReserved(ctx, name)) {
			return fmt.Errorf("%w: this machine cannot hide Writlet's own %s inside the write grant %s; move it, or grant less",
				ErrUnavailable, name, a.write.Roots()[i])
		}
	}
	return nil
}

var unescape = strings.NewReplacer(`\\`, `\`, `\`, "")

// isReserved reports whether the guard itself, and no link of a token, denies name.
func (r *Runner) isReserved(ctx context.Context, name string) bool {
	read := tools.Effect{Effect: capability.Effect{Kind: capability.EffectRead, Target: name}}
	d, denied := errors.AsType[*capability.Denial](r.guard.Check(ctx, tools.Action{Effects: []tools.Effect{read}}))
	return denied && d.Link == "" && d.Err == nil
}

// cacheKey keeps apart the caches of commands that run with gaps: they can learn
// and fetch what their token alone would not let them.
func (s *confinement) cacheKey(workspace string) (string, error) {
	if s.basic != nil {
		workspace += "\x00basic" // it knows the cache by another path
	}
	if s.unsupervised {
		workspace += "\x00" + strings.Join(slices.Compact(slices.Sorted(slices.Values(s.exposure.Accept))), ",")
	}
	return s.access.cacheKey(workspace)
}

func without(all, others []capability.Exception) []capability.Exception {
	return slices.DeleteFunc(slices.Clone(all), func(e capability.Exception) bool {
		return slices.ContainsFunc(others, func(o capability.Exception) bool {
			return o.Base == e.Base && o.Pattern == e.Pattern && slices.Equal(o.Unless, e.Unless)
		})
	})
}

// portsFor returns the ports for a command whose proxy these variables name.
func (s *confinement) portsFor(proxied []string) []uint16 {
	ports := slices.Clone(s.ports)
	for _, variable := range proxied {
		if address, ok := strings.CutPrefix(variable, "HTTP_PROXY=http://"); ok {
			at, _ := netip.ParseAddrPort(address) // it is a listener's
			ports = append(ports, at.Port())
		}
	}
	return ports
}

// closedGaps returns a hint for a command with no supervisor that was refused something
// which no grant would give.
func (s *confinement) closedGaps(output string, denials []*capability.Denial) string {
	if !s.unsupervised || len(denials) > 0 || !patterns().symptoms[looksForbidden].MatchString(output) {
		return ""
	}
	var needs []string
	for _, gap := range s.kind().PossibleGaps(s.space.LandlockABI()) {
		if gap.Without != "" && !slices.Contains(s.space.Gaps(), gap.Name) {
			needs = append(needs, fmt.Sprintf("%s for %s", gap.Name, gap.Without))
		}
	}
	if needs == nil {
		return ""
	}
	return "on this machine, some commands need more gaps to be accepted: " + strings.Join(needs, "; ")
}

// kind returns an empty plan of the tier.
func (t tier) kind() *sandbox.Plan {
	plan := &sandbox.Plan{Basic: t.basic, MaxLandlockABI: t.maxABI}
	if !t.unsupervised {
		plan.Rules = &sandbox.Rules{}
	}
	return plan
}

// isPrivate reports whether name is in the basic tier's private folders or the
// cache, which commands know by the host's names.
func (s *confinement) isPrivate(name string) bool {
	under := func(dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }
	return s.basic != nil && (under(s.basic.Tmp()) || under(s.basic.Home()) || s.cache != nil && under(s.cache.data()))
}
