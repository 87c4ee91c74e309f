package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// Probe returns nil if this machine has namespaces and a supervisor.
func Probe() error {
	_, err := Try(Plan{Rules: &Rules{}})
	return err
}

// Try finds out whether spaces of a plan's kind work, by building an empty one and
// entering it. No gap need be accepted, since nothing is run.
func Try(kind Plan) (Features, error) {
	plan := Plan{MaxLandlockABI: kind.MaxLandlockABI, Basic: kind.Basic}
	plan.Exposure.Accept = []string{gapMetadata, gapProcesses, gapOrphans, gapSignals}
	if kind.Rules != nil {
		state, err := os.MkdirTemp("", privatePrefix)
		if err != nil {
			return Features{}, err
		}
		defer func() { _ = os.RemoveAll(state) }()
		if state, err = filepath.EvalSymlinks(state); err != nil {
			return Features{}, err
		}
		plan.Rules = &Rules{State: state}
	}
	s, err := Open(plan)
	if err != nil {
		return Features{}, err
	}
	defer s.close()
	runner, _, err := s.takeRunner(Command{})
	if err != nil {
		return Features{}, err
	}
	s.release(runner, false)
	features := Features{LandlockABI: s.abi, Processes: howSampled, Memory: howSampled}
	if s.maxPids(Command{MaxProcesses: 1}) > 0 {
		features.Processes = howPidMax
	}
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
