package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/tools"
)

func newCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check NAME [ARGS_JSON]", Args: arguments(1, 2),
		Short: "Say whether a tool call or effect would pass, and why",
		Example: `  writlet check fs.write '{"path": "src/main.go"}'
  writlet check -p policy.yaml net '{"method": "GET", "url": "https://example.com/"}'
  writlet check --token t --key k send_email '{"to": "ops@example.com"}'`,
	}
	a := authFlags(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, callArgs := args[0], argumentOr(args, 1, "{}")
		err := a.with(cmd, func(ctx context.Context, host *writlet.Host) error {
			grant := tools.GrantFrom(ctx)
			why := fmt.Sprintf("%s is within every link of token %.12s%s", name, grant.ID(), unchecked(grant))
			_, hasOther := grant.Scope().Args(name)
			if _, hasBuiltin := grant.Scope().Args(capability.Reserved + name); hasOther && hasBuiltin {
				why += "; this is about another tool of that name: " + builtin.HowToLimit(name)
			}
			return answer(cmd, *asJSON, why, host.Check(ctx, name, []byte(callArgs)))
		})
		if errors.Is(err, capability.ErrDenied) { // the token itself
			return answer(cmd, *asJSON, "", err)
		}
		return err
	}
	return cmd
}
