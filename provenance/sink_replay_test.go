package provenance_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

// A forgetfulSink loses every other acknowledgement, and so gets each batch twice.
type forgetfulSink struct{ got []provenance.Batch }

func (s *forgetfulSink) Store(_ context.Context, b provenance.Batch) error {
	s.got = append(s.got, b)
	if len(s.got)%2 == 1 {
		return errors.New("the connection was reset")
	}
	return nil
}

func TestALogRebuiltFromItsSinkReplays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const months = 12
		h, sink := guardtest.New(t, t.TempDir()), new(forgetfulSink)
		stop, err := h.Log.Ship(sink, nil)
		check(err)
		echo := func(_ context.Context, args json.RawMessage) (json.RawMessage, error) { return args, nil }
		refund := tools.WrapJSON(h.Guard, "refund", echo)
		for range months {
			ctx := h.Context(capability.Tool("refund", capability.Args{"amount": capability.Range(0, 100)}))
			_, err := refund.Call(ctx, []byte(`{"amount":5}`))
			check(err)
			time.Sleep(30 * 24 * time.Hour)
		}
		check(errors.Join(h.Log.Close(), stop(t.Context()), os.RemoveAll(h.State)))

		rebuilt := bucket(t.TempDir())
		for _, b := range sink.got {
			check(rebuilt.Store(t.Context(), b))
		}
		last := sink.got[len(sink.got)-1]
		result, err := audit.Verify(t.Context(), string(rebuilt), audit.Config{
			Key: last.Key, Checkpoint: last.Checkpoint, Anchors: []delegation.Anchor{h.Issuer.Anchor()},
		})
		if err != nil || result.Replay.Verified != months || result.Unsealed != 0 || len(sink.got) < 2*months {
			t.Errorf("from %d batches: %+v, %v", len(sink.got), result, err)
		}
	})
}
