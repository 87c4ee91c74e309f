package writlet

import (
	"github.com/writlet/writlet/tools/fstool"
	"github.com/writlet/writlet/tools/staged"
)

// Stage returns the stage that takes this host's changes to files, or nil unless
// [Config.Staged] is set. It outlasts the host until it is applied or discarded.
func (h *Host) Stage() *staged.Stage { return h.stage }

// Stages returns all of the stages in the state folder, whichever host made them.
// This host's issuers, store and approver are those that applying one consults.
func (h *Host) Stages() *staged.Store { return h.stages }

// openFiles also settles any apply that a crash cut short.
func (h *Host) openFiles(isStaged bool) (err error) {
	if h.stages, err = staged.Open(h.guard, h.home.Stages()); err != nil {
		return err
	}
	if !isStaged {
		h.files = fstool.New(h.guard)
		return nil
	}
	h.stage, err = h.stages.New()
	h.files = fstool.NewStaged(h.guard, h.stage)
	return err
}
