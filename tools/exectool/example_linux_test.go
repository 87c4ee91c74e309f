package exectool_test

import (
	"context"
	"fmt"
	"os"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/exectool"
)

func Example() {
	scratch, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(scratch)) }()
	check(os.Mkdir(scratch+"/work", 0o755))
	host, err := writlet.Config{
		Workspace: scratch + "/work", Home: scratch + "/state",
	}.OpenWith(capability.Read("."), capability.Write("out/"), capability.Exec())
	check(err)
	defer func() { check(host.Close()) }()

	runner := exectool.New(host.Guard(), exectool.Config{CacheDir: scratch + "/cache"})
	defer func() { check(runner.Close()) }()
	cmd := runner.Command(host.Context(context.Background()), "sh", "-c", "touch out/allowed && touch refused")
	if err := cmd.Run(); cmd.Result == nil {
		panic(err) // it did not start
	}
	fmt.Println(cmd.Result.ExitCode, len(cmd.Result.Changed), cmd.Result.Denials[0].Name)
	// Output: 1 1 fs.write
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
