package lines_test

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

func TestAnAnswerIsLookedForAtSoManyBraces(t *testing.T) {
	const answers = `{"jsonrpc":"2.0","id":1,"result":{}}` + "\n" + `{"jsonrpc":"2.0","id":2,"result":{}}` + "\n"
	for place, want := range map[int]int64{64: 1, 65: 2} {
		conn := lines.ToServer(strings.NewReader(strings.Repeat("{x ", place-1)+answers), io.Discard)
		msg, err := conn.Read(t.Context())
		if response, _ := msg.(*jsonrpc.Response); response == nil || response.ID.Raw() != want {
			t.Errorf("at brace %d: got %+v, %v", place, msg, err)
		}
		_ = conn.Close()
	}
}

func TestOnlyASmallRequestNeedsNoRoom(t *testing.T) {
	var room lines.Room
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // so that none waits
	for _, c := range []struct {
		size int
		fits bool
	}{{lines.MaxMessage, true}, {64 << 10, true}, {64<<10 + 1, false}} {
		if _, err := room.Take(ctx, c.size); (err == nil) != c.fits {
			t.Errorf("%d bytes: %v", c.size, err)
		}
	}
}
