package sandbox

import (
	"fmt"
	"runtime"

	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// Probe returns nil if this machine has the full tier.
func Probe() error {
	_, err := Try(nil, 0)
	return err
}

// Try finds out whether a tier works, by building an empty space and entering it.
// The arguments are as in a [Plan], but no gap need be accepted: nothing is run.
func Try(basic *Basic, maxLandlockABI int) (Features, error) {
	plan := Plan{MaxLandlockABI: maxLandlockABI}
	if basic != nil {
		plan.Basic = &Basic{private: basic.private, Accept: []string{gapMetadata, gapProcesses, gapOrphans, gapSignals}}
	}
	s, err := Open(plan)
	if err != nil {
		return Features{}, err
	}
	defer s.close()
	features := Features{LandlockABI: s.landlock.ABI, Processes: howSampled, Memory: howSampled}
	if !s.isBasic() {
		if kernelLimitsPids() {
			features.Processes = howPidMax
		}
		return features, nil
	}
	setup, _ := s.basicSetupFor(Command{})
	runner, err := s.keeper.startRunner(setup)
	if err != nil {
		return Features{}, err
	}
	s.keeper.dismiss(runner)
	return features, nil
}

// Supported returns nil if there is a sandbox for this system and processor.
// Unlike [Probe], it costs nothing and does not try the kernel.
func Supported() error {
	if kernel.AuditArch[runtime.GOARCH] == 0 {
		return fmt.Errorf("%w: there is no system call filter for %s", ErrUnavailable, runtime.GOARCH)
	}
	return nil
}
