package provenance

import "slices"

// An assembler turns lines into whole records, each with its State. It holds
// them until their commit ends, since only then is the state known.
type assembler struct {
	yield func(*Record) bool

	held    []*Record
	bytes   int64
	partial *Record // waiting for the lines that continue it
	stopped bool    // yield wants no more
}

func (a *assembler) add(r *Record, size int64) {
	if r.Kind == KindRecovered && r.Recovery != nil {
		for _, held := range a.held {
			if r.Recovery.marks(held) {
				held.State = Recovered
			}
		}
	}
	a.held = append(a.held, r)
	a.bytes += size
	if len(a.held) > 2*maxCommitLines || a.bytes > 2*maxCommitBytes {
		a.release(Unsealed) // no writer leaves so long a run
	}
}

// marks reports whether the recovery marks r, which is in the same commit.
func (found *Recovery) marks(r *Record) bool {
	return r.Index < found.From || !slices.Contains(found.Live, r.Writer)
}

// release passes on the records held, in the given state unless recovered.
func (a *assembler) release(state State) {
	for _, r := range a.held {
		if r.State == "" {
			r.State = state
		}
		if a.partial == nil || !a.partial.join(r) {
			a.finish()
			a.partial = r
		}
		if a.partial.More <= 0 {
			a.finish()
		}
	}
	clear(a.held)
	a.held = a.held[:0]
	a.bytes = 0
}

// finish passes on the record being joined. Part of a link is of no use, and
// would be mistaken for the link.
func (a *assembler) finish() {
	r := a.partial
	a.partial = nil
	if r == nil || a.stopped || r.Kind == kindMore || r.Kind == KindLink && (r.More > 0 || r.Link == nil) {
		return
	}
	a.stopped = !a.yield(r)
}
