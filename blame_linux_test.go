package writlet_test

import (
	"fmt"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

func TestBlameListsAnUndoAndNothingThatIsOnlyStaged(t *testing.T) {
	// Unstaged, there are more ids than a record holds. Staged, the last file is by the second author.
	for isStaged, files := range map[bool]int{false: 120, true: 2} {
		c := scratch(t, nil)
		c.Staged = isStaged
		host := open(t, c)
		root := host.Context(t.Context())
		child, done, err := host.Delegate(root, "task", capability.Write("."))
		noError(t, err, host.Files().WriteFile(root, "first", nil, 0o644))
		for i := range files {
			noError(t, host.Files().WriteFile(child, fmt.Sprint(i), nil, 0o644))
		}
		done()
		blame := func() []audit.Change {
			changes, err := audit.Blame(root, host.LogDir(), fmt.Sprint(c.Workspace, "/", files-1), 9)
			noError(t, err)
			return changes
		}
		if isStaged {
			if changes := blame(); len(changes) > 0 {
				t.Errorf("before the apply: %+v", changes)
			}
			noError(t, host.Stage().Apply(root, nil))
		}
		_, err = host.Undo(root, writlet.UndoSelection{Token: tools.GrantFrom(root).ID()})
		noError(t, err)
		if changes := blame(); len(changes) != 2 || len(changes[0].Undoes) != 1 {
			t.Errorf("staged %v, after the undo: %+v", isStaged, changes)
		}
	}
}
