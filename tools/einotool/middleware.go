package einotool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"

	"github.com/cloudwego/eino/callbacks"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

// Middleware lets a node's tools, of all four kinds, run only when the token in
// a call's context allows their names with those arguments. Their results and
// their own errors, interrupts included, are unchanged. Options, which may be nil,
// are by tool name. Put it last, so that nothing changes what it has checked.
//
// List in own the tools that you gave to [Tools] or [EnhancedTools]. It calls those itself,
// so that no other tool can run unchecked under one of their names.
//
// The other tools are gated, not confined: once one runs, it has this process's
// rights. Eino passes a node's UnknownToolsHandler through no middleware.
//
// A tool's stream ends when its token does, and vouches for nothing.
func Middleware(g *tools.Guard, own []*tools.Tool, options map[string][]tools.Option) compose.ToolMiddleware {
	m := &gate{guard: g, own: map[string]*tools.Tool{}, options: maps.Clone(options)}
	for _, t := range own {
		m.own[t.Name()] = t
	}
	return compose.ToolMiddleware{
		Invokable: func(next compose.InvokableToolEndpoint) compose.InvokableToolEndpoint {
			return invoked(m, next, func(a answer) *compose.ToolOutput { return &compose.ToolOutput{Result: a.text()} })
		},
		EnhancedInvokable: func(next compose.EnhancedInvokableToolEndpoint) compose.EnhancedInvokableToolEndpoint {
			return invoked(m, next, func(a answer) *compose.EnhancedInvokableToolOutput {
				return &compose.EnhancedInvokableToolOutput{Result: a.result()}
			})
		},
		Streamable: func(next compose.StreamableToolEndpoint) compose.StreamableToolEndpoint {
			return streamed(m, next, answer.text)
		},
		EnhancedStreamable: func(next compose.EnhancedStreamableToolEndpoint) compose.EnhancedStreamableToolEndpoint {
			return streamed(m, next, answer.result)
		},
	}
}

// An answer is what Writlet gives the model itself: a result of its own tools, or a refusal.
type answer struct {
	out json.RawMessage
	err error
}

func (a answer) text() string               { return tools.Text(a.out, a.err) }
func (a answer) result() *schema.ToolResult { return enhancedResult(a.out, a.err) }

type gate struct {
	guard   *tools.Guard
	own     map[string]*tools.Tool
	options map[string][]tools.Option
}

// An endpoint is the shape of all four of Eino's.
type endpoint[Out any] = func(context.Context, *compose.ToolInput) (Out, error)

// pass calls run if the token allows it. If there is an answer, the model gets that
// in place of what run made. A result that tools.After filtered goes to replace, which
// is nil for a stream.
func (m *gate) pass(
	ctx context.Context, in *compose.ToolInput, run endpoint[json.RawMessage], replace func([]byte) error,
) (*answer, error) {
	if t := m.own[in.Name]; t != nil {
		ctx = callbacks.OnStart(ctx, in.Arguments)
		out, err := t.Call(ctx, []byte(in.Arguments))
		callbacks.OnEnd(ctx, tools.Text(out, err))
		return &answer{out, err}, nil
	}
	options := append([]tools.Option{tools.VouchAt("Result.parts.text", "Result")}, m.options[in.Name]...)
	var ran bool
	t := tools.WrapJSON(m.guard, in.Name, func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		checked := *in
		checked.Arguments = string(args)
		ran = true
		return run(ctx, &checked)
	}, options...)
	if t.Filtered() && replace == nil {
		return nil, fmt.Errorf("tool %q streams its result, which tools.After cannot filter", in.Name)
	}
	out, err := t.Call(ctx, []byte(in.Arguments))
	if t.Filtered() && ran {
		err = cmp.Or(err, replace(out))
	}
	if err != nil && (!ran || errors.Is(err, capability.ErrDenied)) {
		return &answer{err: err}, nil
	}
	return nil, err
}

// invoked guards an endpoint that answers at once. say makes its output from an answer.
func invoked[Out any](m *gate, next endpoint[*Out], say func(answer) *Out) endpoint[*Out] {
	return func(ctx context.Context, in *compose.ToolInput) (out *Out, err error) {
		own, err := m.pass(ctx, in, func(ctx context.Context, in *compose.ToolInput) (_ json.RawMessage, err error) {
			if out, err = next(ctx, in); err != nil {
				return nil, err
			}
			logged, _ := json.Marshal(out) // a result that is not JSON is logged with no digest
			return logged, nil
		}, func(filtered []byte) error {
			out = nil
			return json.Unmarshal(filtered, &out)
		})
		if own != nil {
			return say(*own), nil
		}
		return out, err
	}
}

// stream is the shape of both of Eino's streaming outputs.
type stream[T any] = struct{ Result *schema.StreamReader[T] }

// streamed keeps the call open, and so under its token, until the stream ends.
func streamed[T any, Out ~stream[T]](m *gate, next endpoint[*Out], say func(answer) T) endpoint[*Out] {
	return func(ctx context.Context, in *compose.ToolInput) (*Out, error) {
		reader, writer := schema.Pipe[T](0)
		opened := make(chan error, 1) // only the first answer is heard
		open := func(err error) {
			select {
			case opened <- err:
			default:
			}
		}
		go func() {
			defer writer.Close()
			own, err := recovering(func() (*answer, error) {
				return m.pass(ctx, in, func(ctx context.Context, in *compose.ToolInput) (json.RawMessage, error) {
					out, err := next(ctx, in)
					if err != nil {
						return nil, err
					}
					open(nil)
					return nil, copyStream(ctx, writer, stream[T](*out).Result)
				}, nil)
			})
			open(err)
			if own != nil {
				writer.Send(say(*own), nil)
			} else if err != nil {
				writer.Send(*new(T), err)
			}
		}()
		if err := <-opened; err != nil {
			reader.Close()
			return nil, err
		}
		return &Out{Result: reader}, nil
	}
}

// recovering does for this goroutine what Eino does for its own.
func recovering[T any](f func() (T, error)) (_ T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the tool panicked: %v", p)
		}
	}()
	return f()
}

func copyStream[T any](ctx context.Context, to *schema.StreamWriter[T], from *schema.StreamReader[T]) error {
	over := make(chan struct{})
	defer close(over)
	chunks := receive(from, over)
	for {
		var got received[T]
		select {
		case got = <-chunks:
		case <-ctx.Done():
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(got.err, io.EOF):
			return nil
		case got.err != nil:
			return got.err
		case to.Send(got.chunk, nil):
			return nil // the reader has gone
		}
	}
}

type received[T any] struct {
	chunk T
	err   error
}

// receive reads a stream until over is closed. Recv cannot be cancelled, so a tool
// that falls silent holds up only this goroutine.
func receive[T any](from *schema.StreamReader[T], over <-chan struct{}) <-chan received[T] {
	chunks := make(chan received[T])
	go func() {
		defer from.Close()
		for got := (received[T]{}); got.err == nil; {
			got.chunk, got.err = recovering(from.Recv)
			select {
			case chunks <- got:
			case <-over:
				return
			}
		}
	}()
	return chunks
}
