// Package writlet gives an AI agent exactly the authority that its task needs.
//
// One signed token decides which tools may be called and what the kernel lets
// their processes touch, and every call leaves a record that others can verify.
//
//   - No token, no effect. What is not granted, not understood or cannot be
//     logged is denied.
//   - Authority only narrows. Only an issuer widens.
//   - Effects are enforced, never command text.
//   - What was checked is what is used: the opened file, the dialled address, the
//     started executable.
//   - A denial names the rule that refused, and the narrowest grant that would pass.
//
// The context carries the authority, and delegating reads like
// [context.WithCancel]:
//
//	w, err := writlet.Open("policy.yaml") // "" is the default policy
//	defer w.Close()
//
//	ctx, done, err := w.Delegate(w.Context(ctx), "fix the parser",
//		capability.Read("."), capability.Write("parser"), capability.Exec())
//	defer done()
//
//	out, err := w.Command(ctx, "go", "test", "./parser").CombinedOutput()
//
// This package wires the others with defaults. Package capability says what may
// be done, delegation who may do it, tools guards each call, and provenance
// keeps the log.
package writlet
