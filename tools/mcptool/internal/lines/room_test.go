package lines_test

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

func TestLargeRequestsWaitForRoomButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var input []io.Reader
		large := strings.Repeat(" ", lines.MaxMessage/3)
		for id, padding := range []string{large, large, large, large, ""} {
			head := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"m"`, id)
			input = append(input, strings.NewReader(head), strings.NewReader(padding), strings.NewReader("}\n"))
		}
		answers, out := io.Pipe()
		conn := lines.ToClient(io.MultiReader(input...), out)
		defer func() { _ = conn.Close() }()
		requests := make(chan *jsonrpc.Request, len(input))
		go func() {
			for msg, err := conn.Read(t.Context()); err == nil; msg, err = conn.Read(t.Context()) {
				requests <- msg.(*jsonrpc.Request)
			}
		}()
		if synctest.Wait(); len(requests) != 2 {
			t.Fatalf("%d requests were let in, where two fit", len(requests))
		}
		answer := &jsonrpc.Response{ID: (<-requests).ID, Result: []byte("{}")}
		go func() { _ = conn.Write(t.Context(), answer) }()
		sent := bufio.NewScanner(answers)
		sent.Scan()
		if synctest.Wait(); len(requests) != 2 {
			t.Fatalf("after an answer, %d are in progress", len(requests))
		}
		if sent.Scan(); !strings.Contains(sent.Text(), `"id":3`) || !strings.Contains(sent.Text(), lines.ErrNoRoom.Error()) {
			t.Errorf("with no more answers, it sent %s", sent.Text())
		}
		if synctest.Wait(); len(requests) != 3 {
			t.Error("the small request was not let in")
		}
	})
}
