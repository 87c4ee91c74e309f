// Package policy reads policy files, and turns requests into scopes.
//
//   - A file means one thing or is refused. An unknown or repeated key, or a
//     value that YAML readers disagree on, is an [*Error] with its position.
//   - Paths and programs are resolved once. Nothing in the workspace adds a grant:
//     a path that starts there, or goes through a symlink there, must end there.
//   - An issued scope carries the default protections, and a narrowed one all
//     the exceptions of its parent.
//
// To issue what a file asks for:
//
//	p, err := policy.Load("policy.yaml")
//	if err != nil {
//		return err
//	}
//	scope, err := p.Resolve(".")
//
// The lifetime and limits, which a scope does not hold, are in [Policy.Request].
//
// For those who write policies there are [Init], [Policy.Lint], [Diff] and [Test].
package policy
