package staged_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "staged")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	host, err := writlet.Config{Staged: true, Workspace: dir, Home: dir + "/state"}.OpenWith(capability.Write("."))
	check(err)
	defer func() { check(host.Close()) }()
	ctx := host.Context(context.Background())
	check(host.Files().WriteFile(ctx, "notes", []byte("hello\n"), 0o600))

	_, err = os.Stat(dir + "/notes")
	fmt.Println("there before:", err == nil)
	check(host.Stage().Diff(ctx, os.Stdout))
	check(host.Stage().Apply(ctx, nil))
	_, err = os.Stat(dir + "/notes")
	fmt.Println("there after:", err == nil)
	// Output:
	// there before: false
	// diff --git a/notes b/notes
	// new file mode 100600
	// --- /dev/null
	// +++ b/notes
	// @@ -0,0 +1,1 @@
	// +hello
	// there after: true
}
