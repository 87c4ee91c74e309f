package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestTheLargestFileOfSettings(t *testing.T) {
	name := filepath.Join(t.TempDir(), "settings")
	for size, fits := range map[int]bool{4 << 20: true, 4<<20 + 1: false} {
		if err := os.WriteFile(name, make([]byte, size), 0o600); err != nil {
			t.Fatal(err)
		}
		text, err := ReadFile(name)
		isRefused := text == "" && strings.Contains(fmt.Sprint(err), "4 MiB")
		if fits && (err != nil || len(text) != size) || !fits && !isRefused {
			t.Errorf("of %d bytes, got %d: %v", size, len(text), err)
		}
	}
}

func TestAsManySymlinksAreFollowedAsByTheKernel(t *testing.T) {
	top, _ := scratch(t)
	for n := 1; n <= 41; n++ {
		target := fmt.Sprint(n - 1)
		if n == 1 {
			target = "."
		}
		if err := os.Symlink(target, fmt.Sprint(top, "/", n)); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]error{"/40": nil, "/41": syscall.ELOOP} {
		_, byKernel := os.Stat(top + name)
		at, err := Resolve(top + name)
		if err = errors.Join(err, at.Err); !errors.Is(err, want) || !errors.Is(byKernel, want) {
			t.Errorf("%s: got %v, and the kernel %v", name, err, byKernel)
		}
	}
}
