// Package stage holds changes to files back, and applies them.
//
// A stage is a table of paths, each with what the host had there, what is to be
// there instead, and who asked for that. File tools change the table directly. A
// command gets a [Layer]: an overlay of its own on a snapshot of the table, which
// is read back when the command is gone. So no folder is changed under a mounted
// overlay, and each change has a known author.
//
// Package staged gives users [Store] and [Stage], methods and all. What only Writlet's
// own tools may do with them is therefore a function of this package.
//
// On disk, a stage is a folder of the store:
//
//	manifest.jsonl   a header with the format's version, then authors and changes
//	objects/         a file, symlink or empty folder for each path, never changed
//	preparing, swapping or applied   one of these, while an apply is under way
//
// Whoever uses a folder holds a lock on it. One that is not locked, and is scratch
// or has no manifest, was abandoned and is removed.
package stage
