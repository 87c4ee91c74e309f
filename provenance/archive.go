package provenance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

const archiveLockFile = "archive.lock"

// archiveStep follows each change that archiving makes on disk. Tests die there.
var archiveStep = func() {}

// A Carrier decides what the records that stay in a log need of those that leave it.
type Carrier interface {
	// See is given every record in order, beginning with those carried last time.
	See(r Record, leaves bool) error
	// Carry returns what [Verify] is to give in place of those that leave. A
	// writer that is not open will write no more.
	Carry(isOpen func(writer string) bool) ([]Record, error)
}

// ArchiveConfig says what to archive, and where.
type ArchiveConfig struct {
	// Before is the time from which records stay.
	Before time.Time
	// To is the archive's folder, which serves one log.
	To string
	// Unverified moves the records as they are, so that damage among them stops failing the
	// log. The log notes that, and checking it with its archive still finds the damage.
	Unverified bool
}

// Archived says what [Log.Archive] moved.
type Archived struct {
	// Records is the number of lines moved, other than checkpoints.
	Records int64 `json:"records"`
	// Start is the index at which the log now begins.
	Start int64 `json:"start"`
	// Undelivered says that more would have moved, but the log's sink has yet to get it.
	Undelivered bool `json:"undelivered"`
}

// Archive moves the commits that hold only records from before a time to another
// folder, compressed. Use audit.Archive, which supplies the carrier that replay needs.
//
// Other processes may write, read and ship meanwhile. If it is interrupted, the log
// begins either where it did or at the new place, and the next run tidies up. It
// never moves what a sink has yet to get. A reader that it overtakes says to try again.
func (l *Log) Archive(ctx context.Context, cfg ArchiveConfig, carrier Carrier) (Archived, error) {
	a := &archiver{ArchiveConfig: cfg, log: l, dir: l.w.dir, keys: l.w.keys}
	if err := a.run(ctx, carrier); err != nil {
		return a.Archived, fmt.Errorf("archive the log: %w", err)
	}
	return a.Archived, nil
}

type archiver struct {
	ArchiveConfig
	Archived
	log  *Log
	dir  string
	keys *keys
}

func (a *archiver) run(ctx context.Context, carrier Carrier) error {
	if carrier == nil {
		return errors.New("there is no carrier")
	}
	to, err := a.prepare(a.To)
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(a.dir, archiveLockFile), flock.SetFlag(os.O_RDWR|os.O_CREATE))
	defer lock.Close() //nolint:errcheck // nothing was written
	if isOurs, err := lock.TryLock(); err != nil {
		return err
	} else if !isOurs {
		return errors.New("another process is archiving it")
	}
	old, err := loadStart(a.dir, maxStart)
	if err != nil {
		return err
	}
	if err := old.check(a.keys.verifier); err != nil {
		return err
	}
	a.Start = old.Size
	if err := a.tidy(old.position); err != nil {
		return err
	}

	// Who is open is noted before reading: any other writer's records are all there to
	// be seen, or else lie past size and stay.
	var open map[string]bool
	var size int64
	err = a.log.withWriter(func(w *writer) (err error) {
		if open, err = w.openWriters(); err == nil {
			err = w.endCommit()
		}
		size = w.edge.Size
		return err
	})
	if err != nil {
		return err
	}
	findCut := a.findCut
	if a.Unverified {
		findCut = a.findUnverifiedCut
	}
	cut, err := findCut(ctx, size, carrier)
	if err != nil || cut.Size == 0 {
		return err
	}
	carried, err := carrier.Carry(func(writer string) bool { return open[writer] })
	if err != nil {
		return err
	}
	data, err := encodeStart(cut, carried, a.keys.signer)
	if err != nil {
		return err
	}
	if len(data) > maxStart {
		return fmt.Errorf("what the remaining records rest on is over the limit of %d bytes", maxStart)
	}
	if err := a.leave(cut, to); err != nil {
		return err
	}
	if err := a.copyOut(ctx, old.Size, cut, to); err != nil {
		return err
	}
	if err := a.publish(cut, data); err != nil {
		return err
	}
	a.Records, a.Start = cut.Size-old.Size, cut.Size
	return a.tidy(cut)
}

// prepare makes the archive's folder, and returns its real path.
func (a *archiver) prepare(to string) (_ string, err error) {
	if to == "" {
		return "", errors.New("it needs a folder to move records to")
	}
	if to, err = realDir(to); err != nil {
		return "", err
	}
	if isWithin(to, a.dir) {
		return "", fmt.Errorf("%s is within the log: choose a folder outside it", to)
	}
	return to, checkOwner(to, a.keys.signer.Name())
}

// leave moves every writer past the segment to be cut, which then never changes. Its
// note also keeps a checkpoint in the log, for writers to resume from.
func (a *archiver) leave(cut position, to string) error {
	err := a.log.withWriter(func(w *writer) error {
		if w.seg.first > cut.Segment {
			return nil
		}
		if _, err := w.openWriters(); err != nil {
			return err
		}
		if err := w.endCommit(); err != nil {
			return err
		}
		return w.nextSegment()
	})
	if err != nil {
		return err
	}
	archiveStep()
	what := fmt.Sprintf("records before %d, to %s", cut.Size, to)
	if a.Unverified {
		what = "unverified " + what
	}
	_, err = a.log.Commit(Record{Kind: KindNote, Tool: "log.archiving", Reason: what})
	archiveStep()
	return err
}

// copyOut compresses the lines from the index from up to the cut.
func (a *archiver) copyOut(ctx context.Context, from int64, cut position, to string) error {
	firsts, _, err := listSegments(a.dir)
	if err != nil {
		return err
	}
	for _, first := range firsts {
		if first < from || first > cut.Segment {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		err := withSegment(a.dir, first, func(lines *io.SectionReader) error {
			size := lines.Size()
			if first == cut.Segment {
				size = cut.Offset
			}
			return pack(to, a.keys.signer.Name(), first, lines, size)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// publish is the moment at which the records move. Under the writers' lock, no sink can begin meanwhile.
func (a *archiver) publish(cut position, data []byte) error {
	return a.log.withWriter(func(*writer) error {
		if delivered, err := a.delivered(cut.Size); err != nil {
			return err
		} else if delivered < cut.Size {
			return errors.New("it has just been given a sink: try again")
		}
		return replaceFile(filepath.Join(a.dir, startFile), func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		})
	})
}

// tidy removes what lies before the log's start. Whole segments go first, which
// makes room to copy the rest of the one that is cut.
func (a *archiver) tidy(at position) error {
	firsts, _, err := listSegments(a.dir)
	if err != nil || at.Size == 0 {
		return err
	}
	if err := a.removeBefore(at.Segment); err != nil {
		return err
	}
	if !slices.Contains(firsts, at.Size) {
		err := withSegment(a.dir, at.Segment, func(lines *io.SectionReader) error {
			return replaceFile(segmentPath(a.dir, at.Size), func(w io.Writer) error {
				_, err := io.Copy(w, io.NewSectionReader(lines, at.Offset, lines.Size()-at.Offset))
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	return a.removeBefore(at.Size)
}

// removeBefore goes from the oldest, under the writers' lock, so that a writer whose
// segment is still there finds all later ones too.
func (a *archiver) removeBefore(index int64) error {
	return a.log.withWriter(func(*writer) error {
		firsts, _, err := listSegments(a.dir)
		for _, first := range firsts {
			if err == nil && first < index {
				err = os.Remove(segmentPath(a.dir, first))
				archiveStep()
			}
		}
		return err
	})
}

func withSegment(dir string, first int64, use func(*io.SectionReader) error) error {
	f, err := openRegular(segmentPath(dir, first), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // nothing was written
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return use(io.NewSectionReader(f, 0, info.Size()))
}
