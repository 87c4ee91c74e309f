// This program makes one call that is granted and one that is not. The file that
// scripts/check-release puts beside it says through which module.
package main

import (
	"context"
	"log"
	"slices"
	"strings"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

type email struct {
	To string `json:"to"`
}

func main() {
	w, err := writlet.Config{}.OpenWith(capability.Tool("send", capability.Args{"to": capability.Exact("ops@example.com")}))
	if err != nil {
		log.Fatal(err)
	}
	var sent []string
	send := tools.Wrap(w.Guard(), "send", func(_ context.Context, e email) (string, error) {
		sent = append(sent, e.To)
		return "sent", nil
	}).Tool

	ctx := w.Context(context.Background())
	allowed, denied := call(ctx, w, send, `{"to":"ops@example.com"}`), call(ctx, w, send, `{"to":"press@example.com"}`)
	if !slices.Equal(sent, []string{"ops@example.com"}) || strings.Contains(allowed, "denied") || !strings.Contains(denied, "denied") {
		log.Fatalf("sent to %q, with the answers %q and %q", sent, allowed, denied)
	}
	if err := w.Close(); err != nil {
		log.Fatal(err)
	}
}
