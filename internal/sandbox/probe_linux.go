package sandbox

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
	runner, err := s.supervisor.startRunner(setup)
	if err != nil {
		return Features{}, err
	}
	s.supervisor.dismiss(runner)
	return features, nil
}
