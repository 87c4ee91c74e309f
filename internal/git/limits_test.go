package git

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnIndexThatIsTooLargeIsNamedAsSuch(t *testing.T) {
	name := filepath.Join(t.TempDir(), "index")
	if err := errors.Join(os.WriteFile(name, nil, 0o600), os.Truncate(name, 256<<20+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadIndex(filepath.Dir(name)); !strings.Contains(fmt.Sprint(err), "256 MiB") {
		t.Errorf("got %v", err)
	}
}
