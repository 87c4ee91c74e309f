// Package delegation says who may act: it issues tokens, narrows them offline,
// and verifies them.
//
// A [Chain] is inert data: signed links from an issuer down to a holder, as in
// the Internet-Draft on Attenuating Authorization Tokens (version 02). A [Grant]
// is the handle that calls need, and three things always hold:
//
//   - Only a [Verifier] makes a Grant, from a chain that leads to one of its
//     anchors, together with the holder's key or a fresh proof by that key.
//   - A Grant allows a call only if every link does.
//   - Expiry, revocation and budgets of every link bind all below it.
//
// The shortest use:
//
//	chain, err := delegation.Issue(issuer, holder.Public(), delegation.Terms{Scope: scope})
//	verifier, err := delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{issuer.Anchor()}})
//	grant, err := verifier.Hold(ctx, chain, holder)
//
// Every refusal matches [capability.ErrDenied].
package delegation
