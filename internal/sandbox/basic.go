package sandbox

import (
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// TierVariable is the host's variable that asks for a tier other than the full one.
const TierVariable = "WRITLET_TIER"

// ErrNoNamespaces means that only a plan with [Basic] will do. It matches
// [ErrUnavailable].
var ErrNoNamespaces error = noNamespaces{}

type noNamespaces struct{}

func (noNamespaces) Error() string { return "user namespaces are off or restricted" }
func (noNamespaces) Unwrap() error { return ErrUnavailable }

// Basic asks for a space with no namespace. Commands then see the host's own paths, so a
// mount with a Source is found there, and only the links in the private home are made.
type Basic struct {
	private string // holds the private folders; the keeper makes and removes it
}

// privatePrefix is short, since the path of a socket beneath it has to be.
const privatePrefix = ".writlet-"

// NewBasic chooses where the private folders of one space will be.
func NewBasic() (*Basic, error) {
	dir, err := filepath.Abs(os.TempDir())
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("finding a temporary folder: %w; set TMPDIR", err)
	}
	return &Basic{private: path.Join(dir, privatePrefix+strings.ToLower(rand.Text()[:10]))}, nil
}

// Tmp returns where commands find their temporary folder. b may be nil.
func (b *Basic) Tmp() string {
	if b == nil {
		return Tmp
	}
	return b.private + "/tmp"
}

// Home returns where commands find their home. b may be nil.
func (b *Basic) Home() string {
	if b == nil {
		return Home
	}
	return b.private + "/home"
}
