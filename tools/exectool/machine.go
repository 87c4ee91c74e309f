package exectool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/toolchain"
)

// A Tier says how well a machine can confine commands.
type Tier string

// The tiers.
const (
	TierFull   Tier = "full"   // a supervisor, in namespaces
	TierBasic  Tier = "basic"  // a supervisor, and no namespaces
	TierKernel Tier = "kernel" // no supervisor, and so gaps
	TierNone   Tier = "none"   // commands are refused
)

// A Machine is what this machine can enforce.
type Machine struct {
	Tier Tier `json:"tier"`
	// Why says what keeps it from the full tier, and Remedies how to get there.
	Why      string   `json:"why,omitempty"`
	Remedies []string `json:"remedies,omitempty"`
	// Landlock is the version in use, or zero.
	Landlock int `json:"landlock"`
	// Gaps are all that a token can have here. Most tokens have fewer.
	Gaps []Gap `json:"gaps,omitempty"`
	// Differences are what commands notice of the lack of namespaces.
	Differences []string `json:"differences,omitempty"`
	// Limits maps the name of each [Limit] that can be held to how it is.
	Limits map[string]string `json:"limits,omitempty"`
	// Toolchains are those on PATH.
	Toolchains []string `json:"toolchains,omitempty"`
	// StateDir is the default state folder, or empty if the user has none.
	StateDir string `json:"state_dir,omitempty"`
}

// Diagnose finds out what this machine can enforce, by building a sandbox and
// entering it. It runs no command and leaves nothing behind.
func Diagnose() Machine {
	var isBasic bool
	m, err := inBestTier(nil, func(t tier) (Machine, error) {
		isBasic = t.basic != nil
		features, err := sandbox.Try(*t.kind())
		return t.describe(features), err
	})
	if err != nil {
		m = Machine{Tier: TierNone, Why: err.Error()}
	}
	if m.Tier != TierNone && (isBasic || os.Getenv(tierVariable) != "") {
		program, _ := os.Executable() // Linux always knows
		m.Remedies = remedies(os.DirFS("/"), program)
	}
	m.Toolchains = toolchain.NewHost("").Installed()
	if dir, err := home.Find(""); err == nil {
		m.StateDir = string(dir)
	}
	return m
}

func (t tier) describe(f sandbox.Features) Machine {
	m := Machine{Tier: t.name(), Landlock: f.LandlockABI, Limits: map[string]string{
		"time": howTime, "output": howOutput, "processes": f.Processes, "memory": f.Memory, "tmp": howTmp,
	}}
	m.Why, m.Gaps = t.exposure.Why, t.kind().PossibleGaps(f.LandlockABI)
	if t.basic != nil {
		m.Differences = basicDifferences
		delete(m.Limits, "tmp")
	}
	return m
}

var basicDifferences = []string{
	"names, sizes and times can be looked up outside the grants, and in a denied folder",
	"the private temporary folder is $TMPDIR, and /tmp itself is refused",
}

const (
	dockerRemedy = `In Docker, start the container with
  --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
They let it make namespaces, mount, and mount /proc. They also loosen Docker's own hold on the
container, so run it as a user other than root.`
	ubuntuRemedy = `On Ubuntu 24.04 and later, AppArmor has to allow user namespaces for this program. Keep it where only
root can replace it, and save this as /etc/apparmor.d/writlet:
  abi <abi/4.0>,
  include <tunables/global>
  profile writlet %q flags=(unconfined) {
    userns,
  }
Then run: sudo apparmor_parser -r /etc/apparmor.d/writlet
On a throwaway machine, this does it for every program: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`
)

// remedies returns those for the causes that root shows, or else the usual two.
func remedies(root fs.FS, program string) (list []string) {
	if os.Getenv(tierVariable) != "" {
		return []string{"Unset " + tierVariable + "."}
	}
	setting := func(name string) string {
		value, _ := fs.ReadFile(root, "proc/sys/"+name) // most kernels lack one or another
		return strings.TrimSpace(string(value))
	}
	ubuntu := fmt.Sprintf(ubuntuRemedy, program)
	if _, err := fs.Stat(root, ".dockerenv"); !errors.Is(err, fs.ErrNotExist) {
		list = append(list, dockerRemedy)
	}
	if setting("kernel/apparmor_restrict_unprivileged_userns") == "1" {
		list = append(list, ubuntu)
	}
	if setting("user/max_user_namespaces") == "0" {
		list = append(list, "Allow user namespaces: sudo sysctl -w user.max_user_namespaces=16384")
	}
	if setting("kernel/unprivileged_userns_clone") == "0" {
		list = append(list, "Allow them to ordinary users: sudo sysctl -w kernel.unprivileged_userns_clone=1")
	}
	if list == nil {
		return []string{dockerRemedy, ubuntu}
	}
	return list
}
