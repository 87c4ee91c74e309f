package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/keyfile"
)

func newToken() *cobra.Command {
	return group("token", "Issue, narrow, inspect, verify and revoke tokens",
		newIssue(), newAttenuate(), newInspect(), newProve(), newVerify(), newRevoke())
}

// linkFlags say what a new link grants, and to whom.
type linkFlags struct {
	policy, holder string
	terms          delegation.Terms
}

func addLinkFlags(cmd *cobra.Command) *linkFlags {
	s := new(linkFlags)
	flags := cmd.Flags()
	flags.StringVarP(&s.policy, "policy", "p", "", "grant what the policy in `FILE` does")
	flags.StringVar(&s.holder, "holder", "", "grant it to the public key in `FILE`")
	flags.StringVar(&s.terms.Purpose, "purpose", "", "say in the token, and so in the log, what it is for")
	flags.StringArrayVar(&s.terms.Audience, "audience", nil,
		"make it good only for the verifier called `NAME`; may be repeated")
	flags.IntVar(&s.terms.Delegations, "delegations", 0, "allow only `N` further links")
	return s
}

// read returns the holder and the policy, and fills in all terms but the scope.
func (s *linkFlags) read(cmd *cobra.Command) (delegation.PublicKey, *policy.Policy, error) {
	if err := errors.Join(require(cmd, "policy", "holder"), refuseEmpty(cmd, "key", "workspace", "subject")); err != nil {
		return delegation.PublicKey{}, nil, err
	}
	holder, err := keyfile.ReadPublic(s.holder)
	if err != nil {
		return holder, nil, err
	}
	p, err := policy.Load(s.policy)
	if err != nil {
		return holder, nil, err
	}
	if cmd.Flag("delegations").Changed && s.terms.Delegations == 0 {
		s.terms.Delegations = -1
	}
	s.terms.Limits = p.Request().Limits
	s.terms.TTL = p.Request().TTL
	return holder, p, nil
}

func require(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if cmd.Flag(name).Value.String() == "" {
			return usageError(cmd, errors.New("--"+name+" is required"))
		}
	}
	return nil
}

func newIssue() *cobra.Command {
	cmd := &cobra.Command{
		Use: "issue -p POLICY --holder PUBLIC_JWK_FILE", Short: "Print a new token", Args: arguments(0, 0),
	}
	s := addLinkFlags(cmd)
	keyFile := cmd.Flags().String("key", "", "sign with the private key in `FILE`, and not the local issuer's")
	identityFlags(cmd, &s.terms.Identity.Subject, &s.terms.Identity.Claims)
	cmd.Flags().StringVar(&s.terms.Issuer, "issuer", "", "name the issuer by `URI`, and not by its key's thumbprint")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		holder, p, err := s.read(cmd)
		if err != nil {
			return err
		}
		if s.terms.Scope, err = p.Resolve(globalFlag(cmd, "workspace")); err != nil {
			return err
		}
		issuer, err := keyOrIssuer(*keyFile)
		if err != nil {
			return err
		}
		chain, err := delegation.Issue(issuer, holder, s.terms)
		return printChain(cmd, chain, err)
	}
	return cmd
}

// holderFlags name a token and its holder's key.
type holderFlags struct{ token, key string }

func addHolderFlags(cmd *cobra.Command) *holderFlags {
	h := new(holderFlags)
	cmd.Flags().StringVar(&h.token, "token", "", "start from the token in `FILE`")
	cmd.Flags().StringVar(&h.key, "key", "", "its holder's private key, in `FILE`")
	return h
}

func (h *holderFlags) read(cmd *cobra.Command) (delegation.Chain, *delegation.Key, error) {
	if err := require(cmd, "token", "key"); err != nil {
		return delegation.Chain{}, nil, err
	}
	chain, err := keyfile.ReadChain(h.token)
	if err != nil {
		return chain, nil, err
	}
	key, err := keyfile.Read(h.key)
	return chain, key, err
}

func newAttenuate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "attenuate --token FILE --key FILE -p POLICY --holder PUBLIC_JWK_FILE", Args: arguments(0, 0),
		Short: "Print a token that passes part of another on to a new holder",
	}
	h := addHolderFlags(cmd)
	s := addLinkFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		parent, key, err := h.read(cmd)
		if err != nil {
			return err
		}
		holder, p, err := s.read(cmd)
		if err != nil {
			return err
		}
		links, err := parent.UntrustedLinks()
		if err != nil {
			return err
		}
		if s.terms.Scope, err = p.Narrow(links[len(links)-1].Scope, globalFlag(cmd, "workspace")); err != nil {
			return err
		}
		chain, err := delegation.Attenuate(parent, key, holder, s.terms)
		return printChain(cmd, chain, err)
	}
	return cmd
}

func printChain(cmd *cobra.Command, chain delegation.Chain, err error) error {
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), chain)
	}
	return err
}
