package undo

// A Call says whose changes a [Recorder] keeps. It can be sent with encoding/gob.
type Call struct {
	// ID is the action's in the log. It has only letters, digits, "-" and "_".
	ID string `json:"id"`
	// PartOf is the id of the tool call that caused the action, or else ID. Its parts are undone together.
	PartOf string `json:"part_of"`
	// Tokens are the ids of the call's token and of all its ancestors, the root's first.
	Tokens []string `json:"tokens"`
	// Tasks has, for each of Tokens, the id of the link that its task began with.
	Tasks []string `json:"tasks,omitempty"`
	// Sharers are the tasks, likewise, that made some of the call's changes but not all.
	Sharers []string `json:"sharers,omitempty"`
	// Workspace is absolute, and passes through no symlink.
	Workspace string `json:"-"` // stored apart, since it need not be UTF-8
	// Summary is one line for a person, with no secret in it.
	Summary string `json:"summary"`
}

// A Change is something that is about to be done.
type Change struct {
	Op Op
	At Name
	To Name // for Link, Rename and Exchange
}

// An Op is a kind of change.
type Op int

// The kinds of change. None follows a symlink.
const (
	// Create makes a file, folder, symlink, FIFO or socket where nothing is, or names an O_TMPFILE.
	Create Op = iota + 1
	// Link gives the file At the further name To.
	Link
	// Write opens a file for writing, and leaves its content for now.
	Write
	// Truncate changes a file's length, or opens it with O_TRUNC.
	Truncate
	// SetMeta changes a mode, owner, time or extended attribute.
	SetMeta
	// Remove removes a name, or an empty folder.
	Remove
	// Replace puts something new in the place of whatever is there, if anything.
	Replace
	// Rename moves At to To, in the place of whatever is there, if anything.
	Rename
	// Exchange swaps At and To.
	Exchange
)

func isID(id string) bool {
	for _, c := range id {
		isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !isLetter && (c < '0' || c > '9') && c != '-' && c != '_' {
			return false
		}
	}
	return id != ""
}
