package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// identityFlags gives a command that issues a token the flags that say for whom.
func identityFlags(cmd *cobra.Command, subject *string, claims *map[string]string) {
	cmd.Flags().StringVar(subject, "subject", "", "issue the token for the person or account `S`")
	cmd.Flags().Var(claimsValue{claims}, "claim", "say `KEY=VALUE` of the subject; may be repeated")
}

// A claimsValue is not pflag's map, which splits values at commas and lets the last of a name win.
type claimsValue struct{ claims *map[string]string }

func (v claimsValue) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("expected KEY=VALUE")
	}
	if _, isRepeated := (*v.claims)[name]; isRepeated {
		return fmt.Errorf("the claim %.80q is given twice", name)
	}
	if *v.claims == nil {
		*v.claims = map[string]string{}
	}
	(*v.claims)[name] = value
	return nil
}

func (claimsValue) String() string { return "" }
func (claimsValue) Type() string   { return "claim" }
