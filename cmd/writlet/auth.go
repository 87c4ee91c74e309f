package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/agent"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/tools"
)

// An auth is the flags that say where a command's authority comes from.
type auth struct {
	config writlet.Config
	// powerless has a host that is given no policy or token hold nothing, and not the default policy.
	powerless bool
	vouched   []string

	added capability.Request   // by flags
	agent *agent.Agent         // nil unless one was named
	lasts bool                 // a policy with no ttl gives a token that lasts as long as one can
	given []capability.Request // all of those, as they were at the start
	state home.Dir
	saved []savedGrant // those that the host was opened with
	links issuedLinks
}

func authFlags(cmd *cobra.Command) *auth {
	a := new(auth)
	flags := cmd.Flags()
	flags.StringVarP(&a.config.Policy, "policy", "p", "",
		"issue a token for the policy in `FILE`, and not the default policy")
	flags.StringVar(&a.config.Shadow, "shadow", "", "log what the policy in `FILE` would have refused, and enforce none of it")
	identityFlags(cmd, &a.config.Subject, &a.config.Conversation, &a.config.Claims)
	flags.StringArrayVar(&a.vouched, "vouch", nil, "vouch for a value, as `KIND=VALUE`; may be repeated")
	flags.StringVar(&a.config.Token, "token", "", "use the token in `FILE`")
	flags.StringVar(&a.config.Key, "key", "", "the token's holder's private key, in `FILE`")
	flags.StringVar(&a.config.Trust, "trust", "", "also trust the issuers in `FILE`")
	flags.StringVar(&a.config.Audience, "audience", "", "accept tokens and proofs addressed to `NAME`")
	flags.StringSliceVar(&a.config.Exec.Accept, "accept", nil,
		"where commands cannot be supervised, run with these gaps: `GAP,...`")
	return a
}

// with opens a host, and calls f with all of its authority.
func (a *auth) with(cmd *cobra.Command, f func(context.Context, *writlet.Host) error) error {
	// An unset shell variable must not fall back on the default policy.
	if err := refuseEmpty(cmd, "policy", "token", "key", "trust", "workspace", "shadow", "subject", "conversation"); err != nil {
		return err
	}
	if err := a.config.Exec.Validate(); err != nil {
		return usageError(cmd, err)
	}
	config := a.config
	config.Workspace = globalFlag(cmd, "workspace")
	config.Approve = askOnTerminal()
	config.Exec.Until = a.links.until
	var err error
	if config.Also, err = a.additions(cmd); err != nil {
		return err
	}
	if cmd.Flag("store").Changed {
		store, release, err := openStore(cmd)
		if err != nil {
			return err
		}
		defer release()
		config.Store = store
	}
	open := config.Open
	if a.powerless && config.Policy == "" && config.Token == "" {
		open = func() (*writlet.Host, error) { return config.OpenWith() }
	}
	host, err := open()
	if err != nil {
		return namingFlags(err)
	}
	if ctx := host.Context(cmd.Context()); tools.GrantFrom(ctx) != nil {
		if err = vouch(ctx, host, a.vouched); err == nil {
			err = f(ctx, host)
		}
	} else { // the policy needs a claim, and this names it
		_, _, err = host.Issue(ctx, writlet.Identity{})
		err = namingFlags(err)
	}
	if closeErr := host.Close(); closeErr != nil && (err == nil || errors.Is(err, errReported)) {
		return closeErr
	}
	return err
}

func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return usageError(cmd, errors.New("--"+name+" is empty"))
		}
	}
	return nil
}

// askOnTerminal asks on the controlling terminal, since standard input and output
// may be the agent's.
func askOnTerminal() func(context.Context, tools.Question) (bool, error) {
	open := sync.OnceValues(func() (func(context.Context, tools.Question) (bool, error), error) {
		name := "/dev/tty"
		if runtime.GOOS == "windows" {
			name = "CONIN$"
		}
		tty, err := os.OpenFile(name, os.O_RDWR, 0)
		if err != nil {
			return nil, fmt.Errorf("%w: there is no terminal to ask on", tools.ErrNobodyToAsk)
		}
		if runtime.GOOS == "windows" {
			return tools.Prompt(tty, os.Stderr), nil
		}
		return tools.Prompt(tty, tty), nil
	})
	return func(ctx context.Context, q tools.Question) (bool, error) {
		ask, err := open()
		if err != nil {
			return false, err
		}
		return ask(ctx, q)
	}
}
