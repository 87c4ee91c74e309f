// Package undo keeps the old state of what a call changes, and puts it back. It decides
// nothing, and works on Linux only.
//
// # Recording a command
//
// The host, with a Store that may be nil if undo is off:
//
//	folder, err := store.Folder()  // once for each supervisor; nil if undo is off
//	call := guarded.Call(guard, op, summary)
//	err = store.Begin()            // before each command, whose supervisor is sent call
//	lost, err := store.End(call.ID) // once its Recorder is closed or dead; name lost in the result
//	left, err := store.TakeBack(ctx, call.ID) // after End, if it went over a budget
//
// The supervisor, which needs no path to the store and no capability:
//
//	r := undo.NewRecorder(folderFD, call, roots) // for each command; or a nil *Recorder
//	err := r.Record(func() error { return unix.Unlinkat(entry.Dir, entry.Name, 0) },
//		undo.Change{Op: undo.Remove, At: undo.Name{Path: path, Entry: entry}})
//	err = r.Close() // when the command's last process is gone, before the host is told
//
// Each change to the host's files goes through Record, as one [Change]:
//
//	open that makes a file, mkdir, mknod, symlink, bind   Create
//	open of a regular file for writing                    Write, or with O_TRUNC Truncate
//	truncate                                              Truncate
//	chmod, chown, utimes, setxattr, removexattr           SetMeta
//	unlink, rmdir                                         Remove
//	link                                                  Link, from At to To
//	rename, with or without RENAME_NOREPLACE              Rename, or with RENAME_EXCHANGE Exchange
//	vetted bytes installed in a fresh inode               Replace
//
// A Name is where symlinks led, and for a change by descriptor the file's present path. What has
// no name, or lies in a private folder or under a stage, is not recorded; so a rename or link
// between such a place and the host's files must fail with EXDEV. Writes and ftruncate need no record.
//
// The supervisor's Landlock must let it read, write, make and remove files and folders in the store,
// and refer both there and in the writable grants. A link may gain no right, so the store must
// have none on files, such as execution, that a writable grant lacks. Commands get no right on it.
//
// A Recorder briefly takes a lease on a file that its call has written. Another Recorder's caller
// that opens the file just then with O_NONBLOCK gets EAGAIN, and should try again.
//
// A Recorder touches the disk only from the first change. It never syncs: what it wrote survives
// the death of any process at any moment, but not a loss of power. A call that nobody ended is
// sealed by the next user of the store.
//
// # The store
//
// Each call that changed something has a folder, named by its id:
//
//	journal   a line with the format's version, then records: the call, and its changes
//	1, 2 ...  old files: a hard link to what was removed, or else a reflink or a copy
//	seal      the state that the call left, and which of its records no longer count
//
// The journal is locked while its Recorder lives. Once sealed, the folder moves into sealed.d,
// under a name that adds its time and size. dropped.list has the tokens of calls that were pruned,
// and links.list the links that took the place of others.
//
// # Taking back
//
// The chosen journals are replayed into a tree of net changes, and each of those is compared with
// the disk. Then the undo works in steps that destroy nothing, and writes each to a stack in
// undoing.d before it takes it. To commit, it replaces the stack, in one rename, with the steps
// that clear up. Whoever next holds the store's lock empties the stack: so after an error or a
// kill, the files end wholly as they were, or wholly undone.
package undo
