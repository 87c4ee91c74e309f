package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/keyfile"
	"github.com/writlet/writlet/internal/limit"
)

// maxPresentation is above the library's own limit, so that the library names it.
const maxPresentation = 32 << 20

// callFlags describe one call.
type callFlags struct{ tool, args, audience string }

func addCallFlags(cmd *cobra.Command, audienceUsage string) *callFlags {
	c := new(callFlags)
	cmd.Flags().StringVar(&c.tool, "tool", "",
		"the tool's `NAME`, as the token has it: a built-in's begins with \""+capability.Reserved+`"`)
	cmd.Flags().StringVar(&c.args, "args", "{}", "its arguments, as a `JSON` object")
	cmd.Flags().StringVar(&c.audience, "audience", "", audienceUsage)
	return c
}

func newProve() *cobra.Command {
	cmd := &cobra.Command{
		Use: "prove --token FILE --key FILE --tool NAME --args JSON", Args: arguments(0, 0),
		Short: "Print a presentation: a token, and its holder's proof for one call",
	}
	h := addHolderFlags(cmd)
	call := addCallFlags(cmd, "make it good only for the verifier called `NAME`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := require(cmd, "tool"); err != nil {
			return err
		}
		chain, key, err := h.read(cmd)
		if err != nil {
			return err
		}
		if builtinMeant(chain, call.tool) {
			return usageError(cmd,
				fmt.Errorf("the token has no tool %q; the built-in is %q", call.tool, capability.Reserved+call.tool))
		}
		presentation, err := delegation.Prove(chain, key,
			delegation.Invocation{Tool: call.tool, Args: []byte(call.args), Audience: call.audience})
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", presentation)
		}
		return err
	}
	return cmd
}

// builtinMeant reports whether the chain has name only as a built-in. The name is not
// resolved, since a verifier must never take a built-in for its own tool of that name.
func builtinMeant(chain delegation.Chain, name string) bool {
	links, err := chain.UntrustedLinks()
	if err != nil {
		return false // proving says why
	}
	names := links[len(links)-1].Scope.Names()
	return !slices.Contains(names, name) && slices.Contains(names, capability.Reserved+name)
}

func newVerify() *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify --trust FILE --tool NAME --args JSON FILE", Args: arguments(1, 1),
		Short: "Verify a presentation for one call",
		Long: `Verify a presentation for one call: the chain, the arguments, the proof and revocation.
It does not use the proof up. The trust file is [{"iss": ..., "jwk": ...}], and "-" is standard input.`,
	}
	call := addCallFlags(cmd, "verify as the audience called `NAME`")
	asJSON := jsonFlag(cmd)
	trust := cmd.Flags().String("trust", "", "trust the issuers in `FILE`")
	at := cmd.Flags().Int64("at", 0, "verify as at `UNIX` time, and not now")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := require(cmd, "trust", "tool"); err != nil {
			return err
		}
		config := delegation.Config{Audience: call.audience}
		if cmd.Flag("at").Changed {
			config.Now = func() time.Time { return time.Unix(*at, 0) }
		}
		var err error
		if config.Anchors, err = keyfile.ReadAnchors(*trust); err != nil {
			return err
		}
		presentation, err := keyfile.ReadAtMost(fileOrStdin(args[0]), maxPresentation)
		if err != nil {
			return err
		}
		grant, err := verify(cmd, config, presentation, delegation.Invocation{Tool: call.tool, Args: []byte(call.args)})
		return answer(cmd, *asJSON,
			fmt.Sprintf("%s, by link %.12s%s", call.tool, grant.ID(), unchecked(grant.Limits())), err)
	}
	return cmd
}

func fileOrStdin(name string) string {
	if name == "-" {
		return os.Stdin.Name()
	}
	return name
}

func verify(
	cmd *cobra.Command, config delegation.Config, presentation []byte, call delegation.Invocation,
) (*delegation.Grant, error) {
	store, release, err := openStore(cmd)
	if err != nil {
		return nil, err
	}
	defer release()
	config.Store = readOnlyStore{store}
	verifier, err := delegation.NewVerifier(config)
	if err != nil {
		return nil, err
	}
	return verifier.Verify(cmd.Context(), presentation, call)
}

// unchecked names the limits that bind only when a call is really made.
func unchecked(limits capability.Limits) string {
	if len(limits.Budgets)+len(limits.Quotas) == 0 && !limit.MayAsk(limits) {
		return ""
	}
	return "; the token's budgets and approvals apply when the call is made"
}

// A readOnlyStore lets a proof be checked without being used up.
type readOnlyStore struct{ delegation.Store }

func (s readOnlyStore) Add(ctx context.Context, charges []delegation.Charge) (string, error) {
	for _, c := range charges {
		values, err := s.Read(ctx, []string{c.Counter})
		if err != nil || values[0]+c.Amount > c.Limit {
			return c.Counter, err
		}
	}
	return "", nil
}
