package writlet_test

import (
	"context"
	"testing"

	"github.com/writlet/writlet/capability"
)

func TestClearingItsParentsLabelLeavesAReadersOwn(t *testing.T) {
	s := crmShop(t)
	ctx := s.as("u1@acme")
	ok(t, s.ask(ctx, "inbox", "[]"))
	_, err := s.Consult(ctx, "sort", []string{"yes"}, func(reader context.Context) (string, error) {
		_, err := s.Files().ReadFile(reader, "crm/list")
		ok(t, s.ClearLabel(ctx, "customers"))
		failsWith(t, s.ask(reader, "contacts", "[]"), `crm/list"`)
		return "yes", err
	}, capability.Read("."), capability.Tool("contacts", nil))
	ok(t, err)
	s.gets("", ctx, "{}")
	s.replay()
}
