// Tutorial is the program that docs/tutorial.md builds. Run it in this folder.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

type refundArgs struct {
	User   string  `json:"user"`
	Amount float64 `json:"amount"`
}

func payBack(_ context.Context, in refundArgs) (string, error) {
	return fmt.Sprintf("paid %v to %s", in.Amount, in.User), nil
}

func main() {
	home, err := os.MkdirTemp("", "writlet-tutorial-")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(context.Background(), home), os.RemoveAll(home)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, home string) error {
	w, err := writlet.Config{Policy: "policy.yaml", Home: home}.Open()
	if err != nil {
		return err
	}
	if err := errors.Join(converse(ctx, w), w.Close()); err != nil {
		return err
	}
	trusted := audit.Config{Key: w.Log().PublicKey(), Anchors: w.Anchors()}
	result, err := audit.Verify(ctx, w.LogDir(), trusted)
	if err != nil {
		return err
	}
	fmt.Println(result.Replay.Verified, "calls verified")
	return nil
}

func converse(ctx context.Context, w *writlet.Host) error {
	refund := tools.Wrap(w.Guard(), "refund", payBack)

	ctx, done, err := w.Issue(ctx, writlet.Identity{Subject: "user-17"})
	if err != nil {
		return err
	}
	defer done()
	fmt.Println(tools.Text(refund.Call(ctx, []byte(`{"user": "user-17", "amount": 80}`))))

	small := capability.Tool("refund", capability.Args{
		"user": capability.Claim("subject"), "amount": capability.Range(0, 10),
	})
	sub, end, err := w.Delegate(ctx, "small refunds", small)
	if err != nil {
		return err
	}
	defer end()
	fmt.Println(tools.Text(refund.Call(sub, []byte(`{"user": "user-17", "amount": 5}`))))

	_, err = refund.Invoke(sub, refundArgs{User: "user-17", Amount: 50})
	var denial *capability.Denial
	if errors.As(err, &denial) {
		fmt.Println("denied:", denial.Code, denial.Arg)
	}
	return nil
}
