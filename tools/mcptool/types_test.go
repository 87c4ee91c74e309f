package mcptool_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/big"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/google/uuid"

	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool"
)

type colour uint8

var colours = []string{"red", "green"}

func (c colour) MarshalText() ([]byte, error) { return []byte(colours[c]), nil }

func (c *colour) UnmarshalText(text []byte) error {
	i := slices.Index(colours, string(text))
	if i < 0 {
		return errors.New("no such colour")
	}
	*c = colour(i)
	return nil
}

// A pair is a struct that is written as an array.
type pair struct{ A, B int }

func (p pair) MarshalJSON() ([]byte, error) { return json.Marshal([]int{p.A, p.B}) }

func (p *pair) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &[]*int{&p.A, &p.B}) }

// A renamed is an input whose members are not its fields.
type renamed struct{ N int }

func (r renamed) MarshalJSON() ([]byte, error) { return json.Marshal(map[string]int{"count": r.N}) }

func (r *renamed) UnmarshalJSON(data []byte) error {
	var members map[string]int
	err := json.Unmarshal(data, &members)
	r.N = members["count"]
	return err
}

// A defaulted has a method only to fill in what is left out.
type defaulted struct {
	N int `json:"n,omitempty"`
}

func (d *defaulted) UnmarshalJSON(data []byte) error {
	type plain defaulted
	d.N = 7
	return json.Unmarshal(data, (*plain)(d))
}

type (
	octets []byte
	Label  string
	tree   struct {
		Children []tree
		Next     *tree
	}
	nest map[string]nest
	Loop struct{ Inner *struct{ *Loop } }

	Base struct {
		ID   int
		Name string `json:"name"`
		Both int
	}
	Other struct {
		Both  string
		Extra bool
	}
	embedding struct {
		Base
		*Other
		Label
		Pair  Base `json:"-"`
		Title int  `json:"name"`
	}
	field[T any] struct{ V T }
)

// A typed is a tool for each of some Go types.
type typed struct {
	*site
	t   *testing.T
	all []*tools.Tool
}

// takes insists that each value passes its schema and reaches the function equal.
func takes[In any](s *typed, values ...In) *tools.Tool {
	s.t.Helper()
	var got In
	name := fmt.Sprint("t", len(s.all))
	tool := tools.Wrap(s.Guard, name, func(_ context.Context, in In) (bool, error) { got = in; return true, nil }).Tool
	must(s.t, tool.Err())
	s.all = append(s.all, tool)
	flat, err := tool.FlatSchema()
	must(s.t, err)
	ctx := s.Context(grant(name))
	for _, value := range values {
		written, err := json.Marshal(&value)
		must(s.t, err)
		for _, shown := range [][]byte{tool.Schema(), flat} {
			var schema jsonschema.Schema
			var instance any
			must(s.t, errors.Join(json.Unmarshal(shown, &schema), json.Unmarshal(written, &instance)))
			resolved, err := schema.Resolve(nil)
			must(s.t, err)
			if err := resolved.Validate(instance); err != nil {
				s.t.Errorf("%T: %s does not pass %s: %v", value, written, shown, err)
			}
		}
		if _, err := tool.Call(ctx, written); err != nil || !reflect.DeepEqual(got, value) {
			s.t.Errorf("%T: %s arrived as %+v: %v", value, written, got, err)
		}
	}
	return tool
}

// holds is takes for the type of a field, which must also refuse the JSON in wrong, if there is any.
func holds[T any](s *typed, wrong string, values ...T) {
	s.t.Helper()
	var inputs []field[T]
	for _, v := range values {
		inputs = append(inputs, field[T]{v})
	}
	tool := takes(s, inputs...)
	if wrong != "" && tool.Check(s.Context(grant(tool.Name())), []byte(`{"V":`+wrong+`}`)) == nil {
		s.t.Errorf("%T takes %s", values[0], wrong)
	}
}

func everyType(t *testing.T) *typed {
	s := &typed{site: newSite(t), t: t}
	addr := netip.MustParseAddr("192.0.2.1")
	holds(s, `1`, uuid.UUID{}, uuid.New())
	holds(s, `{}`, netip.Addr{}, addr)
	holds(s, `1`, nil, &addr)
	holds(s, `[1]`, nil, net.ParseIP("2001:db8::1"))
	holds[colour](s, `"blue"`, 0, 1)
	holds(s, `"AA=="`, nil, []colour{1, 0})
	holds(s, `1`, time.Time{}, time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC))
	holds(s, `"1s"`, time.Second)
	holds(s, `4`, slog.LevelWarn)
	holds(s, `"1"`, nil, new(big.Int).Lsh(big.NewInt(1), 100))
	holds(s, `1`, big.NewRat(1, 3))
	holds[json.Number](s, `true`, "1.50", "9007199254740993")
	holds(s, ``, json.RawMessage(`{"a":[1]}`), json.RawMessage(`null`))
	holds[any](s, ``, nil, "a", 1.5, map[string]any{"a": []any{true}})
	holds(s, `{}`, nil, []any{1.0, nil})
	holds(s, `[1]`, nil, []byte("hi"))
	holds(s, `[1]`, nil, octets("hi"))
	holds(s, `[1]`, [2]byte{1, 2})
	holds[int64](s, `1.5`, math.MinInt64, math.MaxInt64)
	holds[uint64](s, `-1`, math.MaxUint64)
	holds[int8](s, `128`, -128, 127)
	holds[float32](s, `"1"`, 0.1)
	holds(s, `"a"`, nil, new(new(2)))
	holds(s, `{"a":"b"}`, nil, map[string]int{"a": 1})
	holds(s, `{"a":"b"}`, map[int]string{-1: "a"})
	holds(s, `[]`, map[netip.Addr][]uuid.UUID{addr: {uuid.New()}})
	holds(s, `{"a":1}`, struct{}{})
	holds(s, `{}`, pair{1, 2})
	holds(s, `{"N":1}`, defaulted{1})
	holds(s, `{"a":{"b":1}}`, nil, nest{"a": {"b": nil}})
	holds(s, `{"Children":[{}],"Next":null}`, tree{Children: []tree{{Next: &tree{}}}})
	takes(s, tree{}, tree{Next: &tree{Children: []tree{{}}}})
	takes(s, Loop{}, Loop{&struct{ *Loop }{&Loop{}}})
	takes(s, embedding{}, embedding{Base: Base{ID: 1}, Other: &Other{Extra: true}, Label: "a", Title: 2})
	takes(s, struct {
		Base `json:"base"`
	}{Base{1, "a", 2}})
	type quoted struct {
		N    int64    `json:"n,string"`
		B    bool     `json:",string"`
		S    string   `json:"s,string"`
		F    *float64 `json:"f,string"`
		Dash int      `json:"-,"` //nolint:staticcheck // it is named "-"
		Zero pair     `json:",omitzero"`
	}
	takes(s, quoted{}, quoted{math.MaxInt64, true, "a", new(1.5), 1, pair{1, 2}})
	takes(s, renamed{3})
	takes(s, defaulted{3})
	takes(s, &field[int]{1})
	takes(s, map[string]any{}, map[string]any{"a": 1.0})
	takes(s, struct{}{})
	return s
}

func TestWhatEncodingJSONWritesReachesAWrappedFunction(t *testing.T) {
	for _, tool := range everyType(t).all {
		contains(t, string(tool.Schema()), `"properties"`)
		lacks(t, strings.ReplaceAll(string(tool.Schema()), `"additionalProperties":true`, ""), "true")
	}
}

func TestTheTypeScriptClientListsEveryType(t *testing.T) {
	node := testenv.Program(t, "node")
	if _, err := os.Stat("testdata/node/node_modules"); err != nil {
		testenv.Unavailable(t, `the TypeScript SDK is not installed; run "npm ci --ignore-scripts" in testdata/node`)
	}
	s := everyType(t)
	var names []string
	for _, tool := range s.all {
		names = append(names, tool.Name())
	}
	slices.Sort(names)
	server, err := mcptool.NewServer(s.config, s.all...)
	must(t, err)
	onBothRevisions(t, func(t *testing.T, revision string) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer func() { _ = l.Close() }()
		ctx := s.Context(grant(names...))
		go func() {
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				go func() {
					_ = server.Run(ctx, mcptool.Stdio(conn, conn))
					_ = conn.Close()
				}()
			}
		}()
		// The client starts its server itself, so it is given one that leads here.
		relay := fmt.Sprintf(`process.stdin.pipe(net.connect(%d, "127.0.0.1")).pipe(process.stdout)`,
			l.Addr().(*net.TCPAddr).Port)
		target, err := json.Marshal(map[string]any{"revision": revision, "command": []string{node, "-e", relay}})
		must(t, err)
		client := exec.CommandContext(t.Context(), node, "testdata/node/client.mjs", string(target))
		client.Stdin, client.Stderr = strings.NewReader("{}\n"), t.Output()
		out, err := client.Output()
		must(t, err)
		contains(t, string(out), `"text":"`+strings.Join(names, " ")+`"`, `"faults":[]`)
	})
}

func TestAnImageReachesTheClient(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		draw := tools.Wrap(s.Guard, "draw", func(context.Context, struct{}) (tools.Content, error) {
			dot := tools.Image{MediaType: "image/png", Data: []byte("dot")}
			return tools.Content{Text: "a dot", Images: []tools.Image{dot}}, nil
		})
		server, err := mcptool.NewServer(s.config, draw.Tool)
		must(t, err)
		got := dial(s.Context(grant("draw")), t, server, revision).call("draw", "{}")
		contains(t, got, `"text":"a dot"`, `"type":"image"`, `"mimeType":"image/png"`, `"data":"ZG90"`)
	})
}

func TestANameOutsideTheProtocolIsAnError(t *testing.T) {
	s := newSite(t)
	for name, ok := range map[string]bool{"mail.send": true, "send mail": false, strings.Repeat("a", 129): false} {
		tool := tools.Wrap(s.Guard, name, func(context.Context, struct{}) (bool, error) { return true, nil })
		if _, err := mcptool.NewServer(s.config, tool.Tool); (err == nil) != ok {
			t.Errorf("%q: %v", name, err)
		}
	}
}
