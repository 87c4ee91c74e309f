// Package capability says what may be done. It does no I/O and holds no keys.
//
// A [Scope] maps the names of tools and effects to constraints on their
// arguments. Scopes are immutable, and three things always hold:
//
//   - Whatever a scope does not grant, or cannot evaluate, is refused with a
//     [Denial] that names the rule and the narrowest grant that would pass.
//   - If [Scope.Subsumes] accepts a child, the child allows no call that the
//     parent refuses.
//   - [Scope.Intersect] and [Scope.Narrow] never allow more than either input.
//
// Most programs only describe what they want, as a [Request], and hand that to
// a delegation:
//
//	ctx, done, err := w.Delegate(ctx, "fix the parser",
//		capability.Read("."), capability.Write("parser"), capability.Exec())
//
// Package policy turns a Request, with its relative paths and program names,
// into a Scope.
package capability
