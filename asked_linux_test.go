package writlet_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

func TestCommandsChangeNothingBeforeTheYes(t *testing.T) {
	inTiers(t, func(t *testing.T) {
		c := scratch(t, map[string]string{"yes": "1", "no": "1", "later": "1"})
		c.Exec.CacheDir = testenv.Dir(t)
		var asked []string
		c.Approve = func(_ context.Context, q tools.Question) (bool, error) {
			target := q.Effects[0].Target
			_, err := os.Stat(target)
			asked = append(asked, strings.TrimPrefix(target, c.Workspace))
			return strings.HasSuffix(target, "/yes"), err
		}
		request := capability.Request{Write: []string{"."}, Exec: true, Toolchains: []string{}}
		request.Limits.Ask = []string{string(capability.EffectDelete)}
		host := openWith(t, c, request)
		cmd := host.Command(host.Context(t.Context()), "sh", "-c", "touch own; rm own yes no later")
		err := cmd.Run()
		if err == nil || strings.Join(asked, " ") != "/yes /no" || !errors.Is(cmd.Result.Denials[0], tools.ErrDeclined) {
			t.Errorf("%v, having asked about %q", err, asked)
		}
		stagetest.Tree{"no": "-rw-r--r-- 1", "later": "-rw-r--r-- 1"}.Expect(t, c.Workspace)
	})
}
