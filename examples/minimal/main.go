// Minimal is the shortest real use, as the README shows it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
)

func main() {
	w, err := writlet.Open("") // the default policy: this folder, any program, no network
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = w.Close() }()

	ctx, done, err := w.Delegate(w.Context(context.Background()), "review", capability.Read("."), capability.Exec())
	if err != nil {
		log.Print(err)
		return
	}
	defer done()

	out, err := w.Command(ctx, "sh", "-c", "wc -l go.mod && rm go.mod").CombinedOutput()
	fmt.Printf("%s%v\n", out, err) // wc runs; the kernel refuses rm, and err names the missing grant
}
