package main

import (
	"testing"

	"github.com/writlet/writlet/internal/testenv"
)

func needPolicyCommand(t *testing.T) {
	if cmd, _, _ := newRoot().Find([]string{"policy"}); cmd.Name() != newPolicy().Name() {
		testenv.Unavailable(t, "the policy command is not under the root command")
	}
}

func TestPolicyScripts(t *testing.T) {
	needPolicyCommand(t)
	scripts(t, "policy", nil)
}
