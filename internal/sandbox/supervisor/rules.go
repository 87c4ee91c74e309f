package supervisor

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/undo"
)

// ErrUnavailable means that commands cannot be supervised on this machine.
var ErrUnavailable = errors.New("system calls cannot be supervised")

// Rules are what commands may do with the host's files.
type Rules struct {
	// Within the roots of Read, that decides alone: a toolchain's folder that happens
	// to hold the workspace lifts none of its protections.
	Read, Write, Delete, Toolchains Paths
	// HostSockets are the real paths of the host's sockets that may be connected to.
	HostSockets []string
	// Asks are the kinds of change that need the host's approval.
	Asks []capability.Kind
	// Tells are the kinds of effect that the host must hear of beforehand, and may refuse.
	Tells []capability.Kind
	// Counts says that the host must be told what is deleted and written.
	Counts bool
	// State is a folder that no command can reach, and that all supervisors of the
	// user's share.
	State string
	// Made is the folder of the notes of package made. If it is empty, no change yields.
	Made      string
	Workspace string
	// Undo is the folder of the store of old files, or empty if none are kept.
	Undo string

	// Replaced maps the path of a file to that of another, which is read in its place.
	Replaced map[string]string
	// Supplied, unless empty, is a folder of the sandbox's own. The host is asked for any
	// file in it that is opened to be read, and is absent.
	Supplied string
}

// Paths are a [capability.PathSet] in a form that can be sent to another process.
type Paths struct {
	Roots      []string
	Exceptions []capability.Exception
}

// PathsOf takes a set apart.
func PathsOf(set capability.PathSet) Paths { return Paths{set.Roots(), set.Exceptions()} }

// A Setup is all that a supervisor knows before its first command.
type Setup struct {
	Rules
	// Areas divide the paths that commands see. The deepest that holds a path counts.
	Areas []Area
	// With OnlyPrograms, nothing is started but what is at or beneath Programs.
	OnlyPrograms bool
	Programs     []string
	// Sockets is an empty folder, shared by the supervisors of one sandbox, in which
	// they note their commands' sockets.
	Sockets     string
	LandlockABI int
	// Trace has every use recorded, and the listing of folders too.
	Trace bool

	// Shared is set where there are no namespaces, so that the host's processes,
	// network and devices are in sight.
	Shared *Shared
	// FirstPid and LastPid, unless zero, are the range of pids that commands are first given
	// in their namespace. Whether another is alive is for the host to say.
	FirstPid, LastPid int
}

// An Area is a folder of the sandbox's own, in which all is allowed, or else a place
// where the host's files show.
type Area struct {
	Path  string
	IsOwn bool
	// IsWritable says that files of the host's can be changed in it.
	IsWritable bool
	// Shadows says that the host has a folder of the same name, such as /tmp.
	Shadows bool
}

// Shared stands in for namespaces.
type Shared struct {
	// Shm is the private folder that /dev/shm leads to.
	Shm string
	// PrivatePrefix starts the path of every sandbox's private folders.
	PrivatePrefix string
}

// A Command is what a supervisor knows of one command.
type Command struct {
	// Served maps the loopback addresses at which the host serves the command to those
	// at which it really listens. It is for where the network is shared.
	Served map[netip.AddrPort]netip.AddrPort
	// Call names the command in the store of old files.
	Call undo.Call
}

// A Question is for the host to answer, with yes or no. At most one field is set.
type Question struct {
	// Approve asks whether these effects, which the rules allow, may go ahead.
	Approve []capability.Effect
	// Tell is as Approve, for those of [Rules].Tells.
	Tell []capability.Effect
	// Charge asks whether the command may have used this much in all.
	Charge Usage
	// HasRoom asks whether any bytes are left to write.
	HasRoom bool
	// IsAlive asks whether the host has a process with this pid.
	IsAlive int
	// Supply asks for the file with this name in [Rules].Supplied to be made.
	Supply string
	// Keys asks for what is typed to go to the command's terminal.
	Keys bool
}

// Usage is what a command has done that a budget counts.
type Usage struct {
	// FilesDeleted leaves out folders, and what the command itself made.
	FilesDeleted int64
	// BytesWritten is the size of the files that it made or changed, and that are left.
	BytesWritten int64
}

// SourceName is the entry in [Setup].Sockets which says that a connection to the host
// is a command's. The host removes it.
func SourceName(from netip.AddrPort, toPort uint16) string {
	return fmt.Sprintf("from-%v-%d-to-%d", from.Addr().Unmap(), from.Port(), toPort)
}
