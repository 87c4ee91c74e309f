package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/printable"
	"github.com/writlet/writlet/tools/mcptool"
)

func pinsDir() (string, error) {
	dir, err := home.Find("")
	return filepath.Join(string(dir), "pins"), err
}

func readPins() (dir string, pins []mcptool.Pin, err error) {
	if dir, err = pinsDir(); err == nil {
		pins, err = mcptool.ReadPins(dir)
	}
	return dir, pins, err
}

func newPins() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pins", Args: arguments(0, 0),
		Short: "List the pinned tools, with a diff of each that has changed",
		Long:  "List the pinned tools, with a diff of each that has changed. The status is 1 if any has.",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		_, pins, err := readPins()
		if err != nil {
			return err
		}
		for i, pin := range pins {
			if !*asJSON {
				printPin(cmd, pin, i == 0 || pins[i-1].Server != pin.Server)
			} else if err := printJSON(cmd, pin); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(pins, func(p mcptool.Pin) bool { return p.Offered != "" }) {
			return answeredNo
		}
		return nil
	}
	return cmd
}

func printPin(cmd *cobra.Command, pin mcptool.Pin, withServer bool) {
	out := cmd.OutOrStdout()
	if withServer {
		fmt.Fprintln(out, printable.Text(pin.Server))
	}
	if pin.Offered == "" {
		fmt.Fprintf(out, "  %s %s\n", printable.Text(pin.Tool), pin.Digest)
		return
	}
	fmt.Fprintf(out, "  %s is withheld\n%sTo accept it: writlet proxy accept %s\n",
		printable.Text(pin.Tool), printableLines(pin.Diff), pin.Offered)
}

func newAccept() *cobra.Command {
	return &cobra.Command{
		Use: "accept DIGEST", Args: arguments(1, 1),
		Short: "Accept the changed definition that has this digest",
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, pins, err := readPins()
			if err != nil {
				return err
			}
			pins = slices.DeleteFunc(pins, func(p mcptool.Pin) bool { return p.Offered == "" || p.Offered != args[0] })
			if len(pins) == 0 {
				return exit{statusNo,
					fmt.Errorf(`no withheld definition has the digest %.80q; see "writlet proxy pins"`, args[0])}
			}
			return powerless().with(cmd, func(ctx context.Context, host *writlet.Host) error {
				for _, pin := range pins {
					if err := mcptool.AcceptPin(dir, pin); err != nil {
						return exit{statusNo, err}
					}
					printLine(cmd, "accepted %s of %s", pin.Tool, pin.Server)
					if err := host.Guard().Note(ctx, "pin.accepted", pin.Tool+" "+pin.Offered); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
}
