package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/keyfile"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/printable"
)

func newPolicyDiff() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff OLD NEW", Args: arguments(2, 2),
		Short: "Show what one policy or token gains and loses against another",
		Long: `Show what one policy or token gains and loses against another, as they resolve in the workspace.
The exit status is 1 if anything is gained, or might be. A token's signer is not checked.`,
		Example: "  git show main:policy.yaml | writlet policy diff - policy.yaml\n" +
			"  writlet policy diff ceiling.yaml token",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		sides, err := readSides(cmd, args)
		if err != nil {
			return err
		}
		gained, lost := policy.Diff(sides[0], sides[1])
		if *asJSON {
			err = printJSON(cmd, struct {
				Gained []policy.Change `json:"gained"`
				Lost   []policy.Change `json:"lost"`
			}{append([]policy.Change{}, gained...), append([]policy.Change{}, lost...)})
		} else {
			printChanges(cmd, "gained", gained)
			printChanges(cmd, "lost", lost)
		}
		if err == nil && len(gained) > 0 {
			return answeredNo
		}
		return err
	}
	return cmd
}

func printChanges(cmd *cobra.Command, word string, changes []policy.Change) {
	for _, c := range changes {
		if c.Possible {
			printLine(cmd, "possibly %s %s: %s", word, c.Name, c.Detail)
		} else {
			printLine(cmd, "%s %s: %s", word, c.Name, c.Detail)
		}
		if c.Example != nil {
			printLine(cmd, "    example: %s %s", c.Example.Name, printable.JSON(c.Example.Args))
		}
	}
}

func readSides(cmd *cobra.Command, names []string) (sides [2]policy.Authority, err error) {
	if names[0] == "-" && names[1] == "-" {
		return sides, usageError(cmd, errors.New("only one of the two can be standard input"))
	}
	var texts [2][]byte
	for i, name := range names {
		if texts[i], err = keyfile.ReadAtMost(fileOrStdin(name), maxPolicy); err != nil {
			return sides, err
		}
	}
	for i, name := range names {
		if isToken(texts[i]) {
			if sides[i], err = tokenAuthority(name, texts[i]); err != nil {
				return sides, err
			}
		}
	}
	for i, name := range names {
		if !isToken(texts[i]) {
			ownFile := isToken(texts[1-i]) && protects(sides[1-i], name)
			if sides[i], err = policyAuthority(name, texts[i], globalFlag(cmd, "workspace"), ownFile); err != nil {
				return sides, err
			}
		}
	}
	return sides, nil
}

// protects reports whether a token cannot change a file, as one issued from it cannot.
func protects(token policy.Authority, file string) bool {
	at, err := disk.Resolve(file)
	return err == nil && at.IsFile() && !token.Scope.Effects().Write.Contains(disk.ToToken(at.Path), false)
}

// isToken also goes by how a JWS starts, so that a damaged token is reported as one.
func isToken(text []byte) bool {
	_, err := delegation.ParseChain(text)
	return err == nil || bytes.HasPrefix(bytes.TrimSpace(text), []byte("eyJ"))
}

// policyAuthority leaves out the policy's protection of its own file, unless
// ownFile is set: otherwise a copy under another name would differ.
func policyAuthority(name string, text []byte, workspace string, ownFile bool) (policy.Authority, error) {
	p, err := policy.Parse(name, text)
	if err == nil && ownFile {
		p, err = policy.Load(name)
	}
	if err != nil {
		return policy.Authority{}, err
	}
	return p.Authority(workspace)
}

func tokenAuthority(name string, text []byte) (policy.Authority, error) {
	chain, err := delegation.ParseChain(text)
	var links []delegation.Link
	if err == nil {
		links, err = chain.UntrustedLinks()
	}
	if err != nil {
		// A token that cannot be read is no answer, so this must not be a denial.
		return policy.Authority{}, exit{statusUsage, fmt.Errorf("%s: %w", name, err)}
	}
	var a policy.Authority
	for i, link := range links {
		// The last link says what is granted, but the labels of each bind.
		labelled, _ := links[len(links)-1].Scope.WithFlow(link.Scope.Flow()) // they came from a scope
		if i > 0 {
			labelled = a.Scope.Intersect(labelled)
		}
		a.Scope, a.TTL = labelled, link.Expires.Sub(link.IssuedAt)
		a.Limits = a.Limits.Intersect(limit.Resolve(link.Limits, link.Scope))
		if a.Audience == nil {
			a.Audience = slices.Clone(link.Audience)
		} else if link.Audience != nil {
			a.Audience = slices.DeleteFunc(a.Audience, func(name string) bool {
				return !slices.Contains(link.Audience, name)
			})
		}
	}
	return a, nil
}
