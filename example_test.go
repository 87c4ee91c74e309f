package writlet_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer func() { _ = os.RemoveAll(dir) }()

	w, err := writlet.Config{Workspace: dir, Home: dir + "/state"}.Open()
	if err != nil {
		panic(err)
	}
	defer func() { _ = w.Close() }()

	ctx, done, err := w.Delegate(w.Context(context.Background()), "write the docs", capability.Write("docs/"))
	if err != nil {
		panic(err)
	}
	defer done()

	for _, name := range []string{"docs/intro.md", "main.go"} {
		err := w.Files().WriteFile(ctx, name, []byte("hello"), 0o644)
		fmt.Println(name, "denied:", errors.Is(err, capability.ErrDenied))
	}
	// Output:
	// docs/intro.md denied: false
	// main.go denied: true
}
