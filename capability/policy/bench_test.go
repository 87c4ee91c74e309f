package policy_test

import (
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

func BenchmarkResolveDefault(b *testing.B) {
	workspace := b.TempDir()
	for b.Loop() {
		if _, err := policy.Default().Resolve(workspace); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkNarrow(b *testing.B) {
	workspace := b.TempDir()
	parent, err := policy.Default().Resolve(workspace)
	if err != nil {
		b.Fatal(err)
	}
	req := capability.Request{Read: []string{"."}, Write: []string{"src/"}, Exec: true}
	for b.Loop() {
		if _, err := policy.Narrow(parent, req, workspace); err != nil {
			b.Fatal(err)
		}
	}
}
