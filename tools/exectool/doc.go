// Package exectool runs commands in a kernel sandbox that holds them to the
// token in their context. It needs Linux, and refuses elsewhere.
//
//   - A command, and all that it starts, can read and change only what the token
//     grants. Its text is never judged.
//   - The program is logged, with its digest, before it starts; how it ended, what
//     it read and changed, and what it was refused are logged after.
//   - No process outlives its command, its time limit, its token or the host.
//
// A [Cmd] is used as an exec.Cmd is:
//
//	runner := exectool.New(guard, exectool.Config{})
//	defer runner.Close()
//	out, err := runner.Command(ctx, "go", "test", "./...").CombinedOutput()
//
// The sandbox's helpers are this program run again, and taken over before main.
// Package initialisers may run in them, with an almost empty environment.
package exectool
