package fstool_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/fstool"
)

func Example() {
	state, workspace := must(os.MkdirTemp("", "state")), must(os.MkdirTemp("", "workspace"))
	defer func() { _, _ = os.RemoveAll(state), os.RemoveAll(workspace) }()
	w := must(writlet.Config{Home: state, Workspace: workspace}.OpenWith(capability.Write("notes/")))
	defer func() { _ = w.Close() }()
	files, ctx := fstool.New(w.Guard()), w.Context(context.Background())

	fmt.Println(files.WriteFile(ctx, "notes/today.txt", []byte("hello"), 0o644))
	fmt.Println(files.Edit(ctx, "notes/today.txt", func(old []byte) ([]byte, error) { return bytes.ToUpper(old), nil }))
	fmt.Printf("%s\n", must(fs.ReadFile(files.FS(ctx), "notes/today.txt")))

	_, err := files.ReadFile(ctx, "notes/../diary.txt")
	fmt.Println(errors.Is(err, capability.ErrDenied))
	// Output:
	// <nil>
	// <nil>
	// HELLO
	// true
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
