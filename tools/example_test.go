package tools_test

import (
	"context"
	"fmt"
	"os"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

func ExampleWrap() {
	state := must(os.MkdirTemp("", "state"))
	defer func() { _ = os.RemoveAll(state) }()
	w := must(writlet.Config{Home: state}.OpenWith(
		capability.Tool("greet", capability.Args{"name": capability.OneOf("world")}),
	))
	defer func() { _ = w.Close() }()

	type Input struct {
		Name string `json:"name"`
	}
	greet := tools.Wrap(w.Guard(), "greet", func(_ context.Context, in Input) (string, error) {
		return "hello, " + in.Name, nil
	})

	fmt.Println(greet.Invoke(w.Context(context.Background()), Input{"world"}))
	_, err := greet.Invoke(context.Background(), Input{"world"})
	fmt.Println(err)
	// Output:
	// hello, world <nil>
	// denied: greet: the context carries no token
}
