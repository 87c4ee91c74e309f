// Guarded is the README's guarded tool.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

type refundArgs struct {
	Amount float64 `json:"amount"`
}

func payBack(_ context.Context, in refundArgs) (string, error) {
	return fmt.Sprint("paid ", in.Amount), nil
}

func main() {
	w, err := writlet.Config{}.OpenWith(capability.Tool("refund", capability.Args{"amount": capability.Range(0, 100)}))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = w.Close() }()
	refund := tools.Wrap(w.Guard(), "refund", payBack) // a function that you already have

	ctx := w.Context(context.Background())
	fmt.Println(tools.Text(refund.Call(ctx, []byte(`{"amount": 80}`))))  // paid 80
	fmt.Println(tools.Text(refund.Call(ctx, []byte(`{"amount": 800}`)))) // denied, and payBack never runs
}
