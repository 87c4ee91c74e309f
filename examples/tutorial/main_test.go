package main

import (
	"context"
	"errors"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

func TestRefundsStopAtTheDailySum(t *testing.T) {
	w, err := writlet.Config{Policy: "policy.yaml", Home: t.TempDir()}.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = w.Close() }()
	paid := 0.0
	refund := tools.Wrap(w.Guard(), "refund", func(_ context.Context, in refundArgs) (string, error) {
		paid += in.Amount
		return "paid", nil
	})
	ctx, done, err := w.Issue(t.Context(), writlet.Identity{Subject: "user-17"})
	if err != nil {
		t.Fatal(err)
	}
	defer done()

	for range 2 {
		_, err = refund.Invoke(ctx, refundArgs{User: "user-17", Amount: 100})
	}
	if paid != 100 || !errors.Is(err, capability.ErrDenied) {
		t.Errorf("paid %v, and then got %v", paid, err)
	}
}
