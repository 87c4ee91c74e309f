// Package fstool reads and changes files within a token's grants.
//
//   - The decision is made on the object that is opened. A symlink is followed
//     exactly when its final target is granted, and swapping one in after the
//     decision gains nothing.
//   - What is denied cannot be seen: it is left out of listings, and its denial
//     is the same whether or not it exists.
//   - A write is whole or does not happen, and a move never overwrites.
//   - Every call is logged, with sizes and digests and never content.
//
// The methods are those of package os, with a context that carries the token:
//
//	files := fstool.New(guard)
//	data, err := files.ReadFile(ctx, "go.mod")
//
// Errors are of type [*io/fs.PathError]. A denial matches both
// [capability.ErrDenied] and [io/fs.ErrPermission], and wraps a
// [*capability.Denial].
package fstool
