// This file is laid over cmd/writlet, and makes it list its subcommands and flags.

package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func init() {
	listForAPI(newRoot())
	os.Exit(0)
}

func listForAPI(cmd *cobra.Command) {
	path := cmd.CommandPath()
	fmt.Println(path)
	for _, alias := range cmd.Aliases {
		fmt.Printf("%s, or %s\n", path, alias)
	}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		fmt.Printf("%s --%s %s, default %q", path, f.Name, f.Value.Type(), f.DefValue)
		if cmd.PersistentFlags().Lookup(f.Name) != nil {
			fmt.Print(", inherited")
		}
		if f.Annotations[cobra.BashCompOneRequiredFlag] != nil {
			fmt.Print(", required")
		}
		if fmt.Println(); f.Shorthand != "" {
			fmt.Printf("%s --%s, or -%s\n", path, f.Name, f.Shorthand)
		}
	})
	for _, child := range cmd.Commands() {
		listForAPI(child)
	}
}
