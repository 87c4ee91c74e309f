// Package mcptool puts a token in front of the Model Context Protocol, on the
// official Go SDK, for revisions up to 2025-11-25 and for 2026-07-28.
//
//   - A request runs under the presentation that it brings. On stdio, one that
//     brings none runs under the token in the context given to Run. Over HTTP it
//     is refused, whatever that context carries.
//   - A caller is shown only what its token names. Resources, prompts and all
//     other methods are denied unless it grants them, by the method's name.
//   - A refused tool call is a result with isError, whose text is for the model.
//   - A malformed call, or one to no tool, is invalid and not denied. So a caller with
//     a good token can learn whether a name is a tool's.
//   - An approval is good for the one call that asked for it. On 2026-07-28 the request
//     ends with "input_required", and the call waits for its retry, so nothing is done twice.
//   - A client that asks for progress gets it at least every ten seconds. Behind
//     [Middleware], that is left to the handlers.
//   - Requests over 64 KiB share 40 MiB and wait their turn, until none has ended for
//     15 seconds. Past a limit, the request gets an error and the server goes on.
//   - A proxy syncs the log for each call, and a server only before a change.
//
// To serve the built-in tools:
//
//	server, err := mcptool.NewServer(mcptool.Config{Guard: w.Guard()}, w.Builtins()...)
//	err = server.Run(w.Context(ctx), mcptool.Stdio(os.Stdin, os.Stdout))
//
// [Middleware] guards a server that you already have, [Proxy] someone else's,
// local or remote, and [Present] is the client's side.
package mcptool
