package toolset_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

func Example() {
	home, err := os.MkdirTemp("", "writlet")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(home) }()
	w, err := writlet.Config{Home: home}.OpenWith(capability.Read("."))
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = w.Close() }()
	ctx := w.Context(context.Background())

	for _, t := range w.Tools(ctx) {
		if t.Name() == "grep" {
			fmt.Print(tools.Text(t.Call(ctx, []byte(`{"pattern": "^package", "include": "example_*.go"}`))))
		}
	}
	// Output: example_test.go:1:package toolset_test
}
