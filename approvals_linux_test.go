package writlet_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func commandShop(t *testing.T, rules string, isStaged bool) *shop {
	if err := sandbox.Probe(); err != nil {
		testenv.Unavailable(t, err.Error())
	}
	c := shopConfig(t, "{files: {write: .}, exec: {programs: any, toolchains: []}, "+rules+"}")
	c.Exec.CacheDir, c.Staged = testenv.Dir(t), isStaged
	return openShop(t, c)
}

func TestAnAnswerThatWaitsIsGoodOnlyForItsInput(t *testing.T) {
	s := commandShop(t, "ask: [exec]", false)
	var out bytes.Buffer
	run := func(input io.Reader) error {
		cmd := s.Command(s.Context(t.Context()), "sh")
		cmd.Stdin, cmd.Stdout = input, &out
		return cmd.Run()
	}
	failsWith(t, run(nil), "waits")
	failsWith(t, run(strings.NewReader("echo harmless")), "waits")
	if text := s.answerAll(); !strings.Contains(text, "13 bytes") || strings.Contains(text, "harmless") {
		t.Errorf("it kept the questions:\n%s", text)
	}
	failsWith(t, run(strings.NewReader("echo personal")), "waits")
	failsWith(t, run(io.MultiReader(strings.NewReader("echo streamed"))), "waits")
	ok(t, run(bytes.NewBufferString("echo harmless")))
	if out.String() != "harmless\n" {
		t.Errorf("it printed %q", &out)
	}
}

func TestAnAnswerToAnApplyIsGoodOnlyForItsModes(t *testing.T) {
	s := commandShop(t, "ask: [fs.write]", true)
	ctx := s.Context(t.Context())
	ok(t, s.Command(ctx, "sh", "-c", "echo a > file").Run())
	failsWith(t, s.Stage().Apply(ctx, nil), "waits")
	s.answerAll()
	ok(t, s.Command(ctx, "chmod", "755", "file").Run())
	failsWith(t, s.Stage().Apply(ctx, nil), "waits")
	s.answerAll()
	ok(t, s.Stage().Apply(ctx, nil))
	s.replay()
}

func TestAnAnswerToAStagedCommandDoesNotPassARealOne(t *testing.T) {
	staged := commandShop(t, "ask: [exec]", true)
	c := staged.config
	c.Staged = false
	direct := openShop(t, c)
	run := func(s *shop) error { return s.Command(s.Context(t.Context()), "touch", "file").Run() }
	failsWith(t, run(staged), "waits")
	staged.answerAll()
	failsWith(t, run(direct), "waits")
	ok(t, run(staged))
}
