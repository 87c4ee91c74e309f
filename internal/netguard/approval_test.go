package netguard

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/tools"
)

func TestTheLargestBodyThatAnApprovalHoldsFor(t *testing.T) {
	ctx := guardtest.New(t, t.TempDir()).Context(capability.Read("."))
	const flag = "body: IT IS STREAMED OR TOO LONG TO SHOW, AND MAY BE ANYTHING"
	for size, isBound := range map[int]bool{1 << 20: true, 1<<20 + 1: false} {
		states := map[string]bool{}
		for _, last := range []string{"a", "b"} {
			body := strings.Repeat(" ", size-1) + last
			x := &exchange{request: new(request)}
			x.payload = &payload{body: io.NopCloser(strings.NewReader(body)), length: int64(size)}
			var action tools.Action
			x.describe(ctx, &action)
			state, err := action.State()
			if err != nil {
				t.Fatal(err)
			}
			states[state] = true
			asked, stored := flag, flag
			if isBound {
				asked, stored = "body: "+body, "body: 1048576 bytes, withheld"
			}
			for isStored, want := range map[bool]string{false: asked, true: stored} {
				if got := action.Details(isStored); !slices.Equal(got, []string{want}) {
					t.Errorf("%d bytes are shown as %.80q, want %.80q", size, got, want)
				}
			}
			if sent, err := io.ReadAll(x.payload.body); err != nil || string(sent) != body {
				t.Errorf("of %d bytes, %d are left to send: %v", size, len(sent), err)
			}
		}
		if differ := len(states) == 2; differ != isBound {
			t.Errorf("at %d bytes, the last one changes the approval: %v", size, differ)
		}
	}
}
