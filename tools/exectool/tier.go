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

// A Gap is something that the sandbox cannot enforce on a machine without user
// namespaces. Its Name goes in [Config.Accept], and its Consequence says what
// commands can then do. If Without is set, the gap stays closed unless it is
// accepted, and Without says what fails meanwhile.
type Gap = sandbox.Gap

// A GapError refuses a command until its Gaps are accepted. It matches
// [ErrUnavailable].
type GapError = sandbox.GapError

// Validate returns an error if Accept names something that is not a gap.
// Commands fail with the same error.
func (c Config) Validate() error { return sandbox.CheckGaps(c.Accept) }

// A tier is how much of the kernel a site uses.
type tier struct {
	basic  *sandbox.Basic // nil for the full tier
	maxABI int
}

// inBestTier calls try for the full tier and, if the machine lacks that, for the
// basic one.
func inBestTier[T any](accept []string, try func(tier) (T, error)) (result T, err error) {
	var t tier
	if text := os.Getenv(abiVariable); text != "" {
		if t.maxABI, err = strconv.Atoi(text); err != nil || t.maxABI < 1 {
			return result, fmt.Errorf("%s is %.40q; set it to a Landlock version, such as 4, or unset it", abiVariable, text)
		}
	}
	why := tierVariable + " asks for it"
	switch name := os.Getenv(tierVariable); name {
	case "basic":
	case "":
		if result, err = try(t); !errors.Is(err, sandbox.ErrNoNamespaces) {
			return result, err
		}
		why = err.Error()
	default:
		return result, fmt.Errorf("%s is %.40q; set it to basic, or unset it", tierVariable, name)
	}
	if t.basic, err = sandbox.NewBasic(why, accept); err != nil {
		return result, err
	}
	return try(t)
}

func (r *Runner) newSite(ctx context.Context) (*site, error) {
	if err := errors.Join(sandbox.Supported(), r.config.Validate()); err != nil {
		return nil, err
	}
	return inBestTier(r.config.Accept, func(t tier) (*site, error) {
		s, err := r.buildSite(ctx, t)
		if err == nil && t.basic != nil {
			if err = r.checkReserved(ctx, s.access); err != nil {
				s.release()
				return nil, err
			}
		}
		return s, err
	})
}

// fit tells the sandbox what decides its gaps. The basic tier cannot forward a
// port, since the server itself holds it: commands get the port instead.
func (s *site) fit(plan *sandbox.Plan, network *egress.Setup) error {
	plan.Basic, plan.MaxLandlockABI = s.basic, s.maxABI
	if s.basic == nil {
		return nil
	}
	for _, at := range network.Forwards {
		s.ports = append(s.ports, at.Port())
	}
	network.Forwards = nil
	s.basic.Online, s.basic.Direct = len(s.effects.Net) > 0, len(s.ports) > 0

	frozen, err := capability.NewPathSet([]string{"/"}, without(s.writable.Exceptions(), s.read.Exceptions())...)
	if err != nil {
		return err
	}
	for _, root := range s.writable.Roots() {
		if dir := disk.FromToken(root); s.writable.Contains(dir, true) {
			s.basic.Hidden = s.basic.Hidden || s.read.Covers(dir) == capability.Partial
			s.basic.ReadOnly = s.basic.ReadOnly || frozen.Covers(dir) == capability.Partial
		}
	}
	return nil
}

// checkReserved refuses a write grant that holds what is hidden from every token.
// No gap allows that: with the issuer's key, a command could grant itself anything.
func (r *Runner) checkReserved(ctx context.Context, a *access) error {
	own := tools.GrantFrom(ctx).Scope().Effects().Read.Exceptions()
	for _, e := range a.read.Exceptions() {
		dir := strings.TrimSuffix(e.Base, "/") + "/"
		name := dir + unescape.Replace(strings.TrimPrefix(e.Pattern, "/"))
		i := slices.IndexFunc(a.writable.Roots(), func(root string) bool { return strings.HasPrefix(dir, root) })
		// The token may have the same exception, and then only the guard can tell.
		if i >= 0 && (len(without([]capability.Exception{e}, own)) > 0 || r.isReserved(ctx, name)) {
			return fmt.Errorf("%w: the basic sandbox cannot hide Writlet's own %s inside the write grant %s; move it, or grant less",
				ErrUnavailable, name, a.writable.Roots()[i])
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
func (s *site) cacheKey(workspace string) (string, error) {
	if s.basic != nil {
		workspace += "\x00" + strings.Join(slices.Compact(slices.Sorted(slices.Values(s.basic.Accept))), ",")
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
func (s *site) portsFor(proxied []string) []uint16 {
	ports := slices.Clone(s.ports)
	for _, variable := range proxied {
		if address, ok := strings.CutPrefix(variable, "HTTP_PROXY=http://"); ok {
			at, _ := netip.ParseAddrPort(address) // it is a listener's
			ports = append(ports, at.Port())
		}
	}
	return ports
}

// closedGaps returns a hint for a command that the basic tier refused something
// which no grant would give.
func (s *site) closedGaps(output string, denials []*capability.Denial) string {
	if s.basic == nil || len(denials) > 0 || !patterns().symptoms[looksForbidden].MatchString(output) {
		return ""
	}
	var needs []string
	for _, gap := range sandbox.GapsAt(s.space.LandlockABI()) {
		if gap.Without != "" && !slices.Contains(s.space.Gaps(), gap.Name) {
			needs = append(needs, fmt.Sprintf("%s for %s", gap.Name, gap.Without))
		}
	}
	if needs == nil {
		return ""
	}
	return "in the basic sandbox, some commands need more gaps to be accepted: " + strings.Join(needs, "; ")
}

// isPrivate reports whether name is in the basic tier's private folders or the
// cache, which commands know by the host's names.
func (s *site) isPrivate(name string) bool {
	under := func(dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }
	return s.basic != nil && (under(s.basic.Tmp()) || under(s.basic.Home()) || s.cache != nil && under(s.cache.data()))
}
