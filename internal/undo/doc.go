// Package undo keeps the old state of what a call changes, and puts it back. It decides
// nothing, and works on Linux only.
//
// # Recording
//
// Whoever makes a call's changes makes each through the call's [Recorder], which first
// writes down what is about to happen and keeps what would be lost:
//
//	r := undo.NewRecorder(storeFD, call, roots)
//	defer r.Close()
//	err := r.Record(func() error { return unix.Unlinkat(entry.Dir, entry.Name, 0) },
//		undo.Change{Op: undo.Remove, At: undo.Name{Path: path, Entry: entry}})
//
// A Recorder works from descriptors alone, so it serves both the file tools, in the
// host, and a command's supervisor, to which the store has no path. It touches the disk
// only from the first change. It never syncs: what it wrote survives the death of any
// process at any moment, but not a loss of power.
//
// When the call's last process is gone, the host calls [Store.Seal], which notes the
// state that the call left, so that a later change by someone else is seen, and names
// what could not be kept. A call that nobody sealed is sealed by the next user of the
// store. To take a call back at once, as when it went over a budget, the host seals it
// and passes its id to [Store.Undo].
//
// # The store
//
// Each call that changed something has a folder, named by its id:
//
//	journal   a line with the format's version, then records: the call, and its changes
//	1, 2 ...  old files: a hard link to what was removed, or else a reflink or a copy
//	seal      the state that the call left, and which of its records no longer count
//
// The journal is locked while its Recorder lives. Beside the calls, a file named
// "undoing" holds the steps of an undo that is under way.
package undo
