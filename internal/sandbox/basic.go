package sandbox

import (
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// TierVariable is the host's variable that asks for a tier other than the full one.
const TierVariable = "WRITLET_TIER"

// ErrNoNamespaces means that only the basic tier is to be had. It matches
// [ErrUnavailable].
var ErrNoNamespaces error = noNamespaces{}

type noNamespaces struct{}

func (noNamespaces) Error() string { return "user namespaces are off or restricted" }
func (noNamespaces) Unwrap() error { return ErrUnavailable }

// Basic asks for the basic tier, which uses no namespace. Commands then see the
// host's own paths, so a mount with a Source is found there, and only the links
// in the private home are made.
type Basic struct {
	// Why completes the refusal for gaps that are not in Accept.
	Why    string
	Accept []string

	// Hidden and ReadOnly say that Protect may give that answer in a writable mount.
	Hidden, ReadOnly bool
	// Online says that commands will be given Ports, and Direct that not all of
	// those are the proxy's.
	Online, Direct bool

	private string // holds the private folders; the keeper makes and removes it
}

// NewBasic chooses where the private folders of one space will be.
func NewBasic(why string, accept []string) (*Basic, error) {
	dir, err := filepath.Abs(os.TempDir())
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("finding a temporary folder: %w; set TMPDIR", err)
	}
	// The name is short, since the path of a socket beneath it has to be.
	return &Basic{Why: why, Accept: accept, private: path.Join(dir, "writlet-"+strings.ToLower(rand.Text()[:10]))}, nil
}

// Tmp returns where commands find their temporary folder. A nil Basic is the full tier.
func (b *Basic) Tmp() string {
	if b == nil {
		return Tmp
	}
	return b.private + "/tmp"
}

// Home returns where commands find their home. A nil Basic is the full tier.
func (b *Basic) Home() string {
	if b == nil {
		return Home
	}
	return b.private + "/home"
}

// HasNetwork reports whether commands can connect to anything, a proxy included.
func (b *Basic) HasNetwork() bool {
	return b == nil || b.Online || slices.Contains(b.Accept, gapNetwork)
}
