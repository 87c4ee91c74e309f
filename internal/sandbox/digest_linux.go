package sandbox

import (
	"crypto/sha256"
	"io"
	"os"
	"sync"
	"time"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

const maxDigests = 1024

// digests spares reading a large compiler for each of its runs.
var digests = struct {
	sync.Mutex
	of map[kernel.Stamp][sha256.Size]byte
}{of: map[kernel.Stamp][sha256.Size]byte{}}

// digest hashes an open file, and closes it.
func digest(fd int, name string) (sum [sha256.Size]byte, err error) {
	f := os.NewFile(uintptr(fd), name)
	defer func() { _ = f.Close() }()
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return sum, err
	}
	digests.Lock()
	sum, known := digests.of[kernel.StampOf(&st)]
	digests.Unlock()
	if known {
		return sum, nil
	}
	settled := isSettled(&st)
	h := sha256.New()
	if _, err := io.Copy(h, io.NewSectionReader(f, 0, st.Size)); err != nil {
		return sum, err
	}
	h.Sum(sum[:0])
	if settled {
		digests.Lock()
		defer digests.Unlock()
		if len(digests.of) >= maxDigests {
			clear(digests.of)
		}
		digests.of[kernel.StampOf(&st)] = sum
	}
	return sum, nil
}

// isSettled reports whether any further change to a file must move its ctime.
func isSettled(st *unix.Stat_t) bool {
	const clockGrain = 2 * time.Second // the coarsest of common file systems
	return time.Since(time.Unix(st.Ctim.Unix())) > clockGrain
}
